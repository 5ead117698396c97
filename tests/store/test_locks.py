"""Two connections, interleaved by hand: one stops just before its commit, and the other runs into it."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from django.db import DatabaseError, connection
from django.db.transaction import atomic

from callbacks.worker.recorder import Recorder
from tests.executions import Execution
from tests.stepping import ERROR, URL, LocalApi
from timers.store import heartbeats, sql
from timers.store.firing import claims, planning, pulls, tickets
from timers.targets import Outcome

pytestmark = [pytest.mark.mysql_only, pytest.mark.django_db(transaction=True)]

# A step that passes over locked rows may ask again and again. After this many statements it has had its turn.
PATIENCE = 200


class Rival:
    """Runs one step on a connection of its own."""

    def __init__(self, pool):
        self.pool, self.connection_id, self.statements, self.errors = pool, None, 0, []

    def _watch(self, execute, *args):
        self.statements += 1
        try:
            return execute(*args)
        except DatabaseError as error:
            self.errors.append(error.args[0])
            raise

    def _run(self, step):
        try:
            sql.execute("SET innodb_lock_wait_timeout = 50")
            self.connection_id = sql.column("SELECT CONNECTION_ID()")[0]
            with connection.execute_wrapper(self._watch):
                return step()
        finally:
            connection.close()

    def _waits_for_a_lock(self):
        query = "SELECT trx_state FROM information_schema.innodb_trx WHERE trx_mysql_thread_id = %s"
        return sql.column(query, [self.connection_id]) == ["LOCK WAIT"]

    def start(self, step):
        """Returns once the step has ended, or can get no further."""
        self.future = self.pool.submit(self._run, step)
        # The server refreshes that table only when it was left alone for 0.1 s.
        while not (wait([self.future], 0.15).done or self.statements > PATIENCE or self._waits_for_a_lock()):
            pass

    @property
    def result(self):
        return self.future.result()


@contextmanager
def uncommitted():
    """What the block does is committed at its end, and then the rival may finish."""
    with ThreadPoolExecutor(1) as pool, atomic():
        yield (rival := Rival(pool))
    rival.future.result()


def seconds(tickets):
    return [ticket.scheduled_for // 1000 % 60 for ticket in tickets]


def test_a_claim_that_was_locked_while_it_was_to_be_renewed_is_not_taken_over(api, clock, service):
    api.set("order", {"after": 0})
    service.plan()
    (ticket,) = service.claim()
    recorder = Recorder(ticket.worker, SimpleNamespace(now=lambda: clock.now), lambda _: None)
    recorder._held[ticket.id, ticket.claim] = 0
    clock.advance("60s")

    with uncommitted() as rival:
        tickets.lock([ticket.id])
        rival.start(recorder.renew)
    heartbeats.heartbeat(ticket.worker, clock.now, renewed_at=recorder.renewed_at)
    service.reap()

    assert api.states() == ["running"]


class TestEdits:
    def test_two_edits_of_one_timer_are_both_kept(self, api):
        api.set("tick", {"every": "1m"})

        with uncommitted() as rival:
            api.patch("/timers/tick", {"labels": {"team": "billing"}})
            rival.start(lambda: api.patch("/timers/tick", {"overlap": "skip"}))

        timer = api.get("/timers/tick").json()
        assert (timer["labels"], timer["overlap"]) == ({"team": "billing"}, "skip")

    def test_an_edit_does_not_bring_back_a_timer_that_is_being_deleted(self, api):
        api.set("tick", {"every": "1m"})

        with uncommitted() as rival:
            api.delete("/timers/tick")
            rival.start(lambda: api.patch("/timers/tick", {"overlap": "skip"}))

        assert rival.result.status_code == 404
        assert api.get("/timers/tick").status_code == 404

    @pytest.mark.parametrize("path", ["/executions/{id}/retry", "/executions/replay"])
    def test_nothing_is_sent_again_for_a_timer_that_is_being_deleted(self, api, service, path):
        api.set("once", {"after": 0}, retry={"max_attempts": 1})
        (failed,) = service.fire(ERROR)

        with uncommitted() as rival:
            api.delete("/timers/once")
            rival.start(lambda: api.post(path.format(id=failed.id), {}))

        assert rival.result.status_code in (200, 409)
        assert service.fire() == []
        assert api.states() == ["failed"]

    def test_a_changed_calendar_does_not_rearm_a_timer_that_is_being_deleted(self, api, service):
        assert api.put("/calendars/open", {"off": ["2027-06-01"]}).status_code == 201
        api.set("report", {"cron": "0 9 * * *", "calendar": "open"})

        with uncommitted() as rival:
            api.delete("/timers/report")
            rival.start(lambda: api.put("/calendars/open", {"off": ["2027-06-02"]}))

        assert rival.result.status_code == 200
        assert service.fire_at("2027-01-05T00:00:00Z") == []

    def test_a_plan_locks_timers_before_their_calendar_as_applying_does(self, api):
        api.put("/calendars/open", {"off": ["2027-06-01"]})
        api.set("report", schedule := {"cron": "0 9 * * *", "calendar": "open"})
        file = {
            "calendars": [{"name": "open", "off": ["2027-06-02"]}],
            "timers": [{"name": "report", "schedule": schedule, "target": {"url": URL}}],
        }

        with uncommitted() as rival:
            for n in range(10):  # so that the plan would be the loser of a deadlock
                api.set(f"ballast-{n}", {"every": "1m"})
            api.patch("/timers/report", {"overlap": "skip"})
            rival.start(lambda: api.post("/plan", file))
            assert api.put("/calendars/open", {"off": ["2027-06-03"]}).status_code == 200

        assert (rival.errors, rival.result.status_code) == ([], 200)


@pytest.mark.parametrize("same_app", [True, False])
def test_a_pull_does_not_hold_the_execution_that_comes_after_those_it_takes(api, clock, service, same_app):
    api.set("pulled", {"after": "5s"}, overlap="queue")
    (api if same_app else LocalApi("other")).set("next", {"after": "6s"})
    read_ahead = service.read_ahead()
    (lane,) = Execution.objects.filter(due_at=clock.now + 5000).values_list("lane", flat=True)
    clock.advance("5s")

    with uncommitted() as rival:
        assert seconds(pulls.pull({lane: 10}, "one").claimed) == [5]
        clock.advance("1s")
        rival.start(lambda: claims.claim(read_ahead, "two", clock.now))
        assert rival.future.done()

    assert seconds(rival.result) == [6]


class TestOverlap:
    def test_two_workers_do_not_start_two_runs_of_one_timer(self, api, clock, service):
        api.set("tick", {"every": "5s"}, overlap="skip")
        service.plan()
        clock.advance("5s")

        with uncommitted() as rival:
            assert seconds(service.claim()) == [5]
            clock.advance("5s")
            rival.start(service.claim)

        assert rival.result + service.claim() == []
        assert api.states("timer=tick") == ["running", "skipped"]

    @pytest.mark.parametrize("ending", ["result", "report", "silence"])
    def test_a_run_that_is_queued_just_as_the_one_before_ends_is_woken(self, api, clock, service, ending):
        target = {"url": URL, "complete_within": "3s"}
        api.set("tick", {"every": "5s"}, overlap="queue", target=target, retry={"max_attempts": 1})
        service.plan(lookahead=15_000)
        clock.advance("5s")
        (first,) = service.claim()
        if ending != "result":
            service.record([first], Outcome("", 202, wait_for_report=3000))
        end = {
            "result": lambda: service.record([first]),
            "report": lambda: api.post(f"/executions/{first.id}/complete", {"attempt": 1, "ok": True}),
            "silence": service.reap,
        }[ending]
        clock.advance("5s")

        with uncommitted() as rival:
            assert service.claim() == []
            rival.start(end)
        end()  # a worker comes back to what it found locked

        assert seconds(service.claim()) == [10]


class TestPlanning:
    def test_two_dispatchers_move_a_cursor_once(self, api, clock, service):
        api.set("tick", {"every": "10s"})

        with uncommitted() as rival:
            service.plan()
            rival.start(service.plan)
        clock.advance("30s")

        assert seconds(service.fire()) == [10, 20, 30]

    def test_a_schedule_that_is_being_replaced_is_not_planned(self, api, clock, service):
        api.set("tick", {"every": "10s"})

        with uncommitted() as rival:
            api.set("tick", {"every": "25s"})
            rival.start(service.plan)
        clock.advance("50s")

        assert seconds(service.fire()) == [25, 50]


def test_the_loser_of_a_deadlock_is_tried_again(api):
    timers = [{"name": name, "schedule": {"every": "1m"}, "target": {"url": URL}} for name in ("a", "b")]
    api.post("/batch", {"put": timers})

    with uncommitted() as rival:
        for n in range(10):  # the server rolls back the transaction that has written less
            api.set(f"ballast-{n}", {"every": "1m"})
        api.patch("/timers/b", {"overlap": "skip"})
        rival.start(lambda: api.post("/batch", {"put": [{**t, "overlap": "queue"} for t in timers]}))
        assert api.patch("/timers/a", {"overlap": "skip"}).status_code == 200

    assert sql.DEADLOCK in rival.errors
    assert rival.result.status_code == 200
    assert [api.get(f"/timers/{name}").json()["overlap"] for name in "ab"] == ["queue", "queue"]


class TestClaims:
    def test_a_locked_row_holds_up_no_other(self, api, clock, service):
        api.set("wide", {"after": 0}, parts=3)
        first, *others = read_ahead = service.read_ahead()

        with uncommitted() as rival:
            tickets.lock([first.id])
            rival.start(lambda: claims.claim(read_ahead, "worker@test", clock.now))
            assert rival.future.done()

        assert rival.result == others

    def test_a_backlog_whose_timer_is_locked_is_not_read_over_and_over(self, api, clock, service):
        api.set("wide", {"after": 0}, parts=200, overlap="queue")
        service.plan()
        timer_id, lane = Execution.objects.values_list("timer_id", "lane")[0]

        with uncommitted() as rival:
            tickets.lock_timers({timer_id})
            rival.start(lambda: [pulls.pull({lane: room}, "worker@test") for room in (1, 200)])

        assert [(pulled.claimed, pulled.again_at[lane] - clock.now) for pulled in rival.result] == [
            ([], 11),
            ([], 210),
        ]

    def test_nothing_is_claimed_while_a_deferred_delete_commits(self, api, clock, service):
        api.set("wide", {"after": 0}, parts=300)
        read_ahead = service.read_ahead()

        with uncommitted() as rival:
            assert api.delete("/timers/wide").json() == {"outcome": "cancelled"}
            rival.start(
                lambda: (
                    claims.claim(read_ahead, "worker@test", clock.now)
                    + pulls.pull({read_ahead[0].lane: 9}, "worker@test").claimed
                )
            )

        assert rival.result == []

    @pytest.mark.parametrize("in_a_pull", [True, False])
    def test_a_deferred_delete_sees_a_claim_that_was_being_made(
        self, api, clock, service, monkeypatch, in_a_pull
    ):
        monkeypatch.setattr(sql.statements, "in_transaction", lambda: in_a_pull)
        api.set("wide", {"after": 0}, parts=300)
        read_ahead = service.read_ahead()

        with uncommitted() as rival:
            assert claims.claim(read_ahead[-1:], "worker@test", clock.now)
            rival.start(lambda: api.delete("/timers/wide"))

        assert rival.result.json() == {"outcome": "in_flight"}


def test_a_due_time_whose_execution_is_just_ending_is_not_planned_again(api, clock, service):
    api.set("order", {"after": 0})
    service.plan()
    (ticket,) = service.claim()
    (timer,) = planning.read([ticket.timer_id])
    rows = planning.rows_for(timer, ticket.scheduled_for, ticket.due_at, 0, "schedule", timer.series, True)

    with uncommitted() as rival:
        service.record([ticket])
        rival.start(lambda: sql.transaction(planning.insert)(rows))

    assert [(each.pk, each.state) for each in Execution.objects.all()] == [(ticket.id, "succeeded")]
