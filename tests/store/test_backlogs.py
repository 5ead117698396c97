"""One unit of work costs the same beside a backlog and beside one ten times as long."""

import pytest
from django.db import connection

from tests.executions import Execution
from tests.stepping import ERROR, OK, URL, LocalApi, finish
from tests.store.test_queries import Statements, put_many, steps_taken
from timers.models import DeferredEdit, Wakeup
from timers.store.firing import announcing, claims, edit_propagation, planning, pulls, results, wakeups
from timers.targets import Outcome


def cost(work):
    """Statements, and rows read."""
    with connection.execute_wrapper(statements := Statements()):
        rows = steps_taken(work)
    return len(statements), rows


def at_most_doubles(small, large):
    return all(after <= 2 * before for before, after in zip(small, large, strict=True))


def lane_of(name):
    return Execution.objects.filter(timer__name=name, finished_at=None).values_list("lane", flat=True)[0]


def pile_up(api, clock, service, name, seconds, **fields):
    """A one-second timer that nobody has served for so long."""
    api.set(name, {"every": "1s", "max_runs": seconds}, **fields)
    for _ in range(0, seconds, 500):
        clock.advance(min(seconds, 500))
        service.plan()


@pytest.mark.parametrize("overlap", ["queue", "skip"])
def test_the_next_call_of_an_ordered_timer_costs_the_same_at_any_length(api, clock, service, overlap):
    def next_call(length):
        name = f"job-{length}"
        span = {"start": clock.now // 1000 - length, "end": clock.now // 1000 - 1}
        api.set(name, {"cron": "* * * * * *", "dialect": "seconds"}, overlap=overlap, paused=True)
        assert api.post(f"/timers/{name}/backfill", span).json() == {"count": length}
        running, lane = service.claim(), lane_of(name)

        def end_one_and_start_the_next():
            service.record(running)
            running[:] = pulls.pull({lane: 256}, "worker@test").claimed

        spent = cost(end_one_and_start_the_next)
        assert [ticket.scheduled_for // 1000 for ticket in running] == [span["start"] + 1]
        return spent

    assert at_most_doubles(next_call(200), next_call(2000))


def test_catching_up_with_the_latest_takes_steps_of_one_size(api, clock, service):
    def first_step(length):
        pile_up(api, clock, service, name := f"job-{length}", length, catch_up="latest")
        lane = lane_of(name)
        spent = cost(lambda: pulls.pull({lane: 100}, "worker@test"))
        assert [ticket.turn for ticket in service.fire()] == [length - 1]
        return spent

    assert at_most_doubles(first_step(200), first_step(2000))


def test_the_safety_nets_round_does_not_grow_with_the_lanes_that_wait(api, clock, service):
    def one_round(count):
        retry = {"backoff": "1h"}
        for number in range(count // 10):
            api.put(f"/throttles/{count}-{number}", {"paused": True})
            api.set(f"held-{count}-{number}", {"after": 0}, throttle=f"{count}-{number}")
        timers = [
            {"schedule": {"after": 0}, "target": {"url": f"http://h{count}-{n}/"}, "retry": retry, "parts": 2}
            for n in range(count)
        ]
        api.post("/batch", {"put": timers})
        assert len(service.fire(ERROR)) == 2 * count
        clock.advance("1s")
        while wakeups.overdue(clock.now)[1]:
            pass
        assert not Wakeup.objects.exists()
        return cost(lambda: wakeups.overdue(clock.now, wakeups.Sweep().step()))

    assert at_most_doubles(one_round(50), one_round(500))


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "", {"labels": {"team": "billing"}}),
        ("PATCH", "", {"target": {"url": "http://other/"}}),
        ("POST", "/pause", None),
        ("DELETE", "", None),
        ("GET", "", None),
    ],
)
def test_a_request_costs_the_same_with_any_backlog(api, clock, service, method, path, body):
    def request(seconds):
        pile_up(api, clock, service, name := f"big-{seconds}", seconds, parts=100)
        answers = []
        spent = cost(lambda: answers.append(api.request(method, f"/timers/{name}{path}", body)))
        assert answers[0].status_code == 200
        return spent

    assert at_most_doubles(request(3), request(30))


class TestDeferredEdits:
    @pytest.fixture(autouse=True)
    def small_steps(self, monkeypatch):
        for name, rows in (("FEWEST_AT_ONCE", 2), ("ROWS_OF_ONE_TIMER", 2), ("BATCH", 3)):
            monkeypatch.setattr(edit_propagation, name, rows)

    @pytest.fixture
    def read_ahead(self, api, service):
        """Ten executions that are due, and in a worker's memory."""
        api.set("big", {"after": 0}, parts=10)
        assert len(tickets := service.read_ahead()) == 10
        return tickets

    def test_a_delete_is_final_before_any_row_has_followed(self, api, clock, service, read_ahead):
        assert api.delete("/timers/big").json() == {"outcome": "cancelled"}
        assert api.states() == ["pending"] * 10

        assert claims.claim(read_ahead, "worker@test", clock.now) == []
        assert claims.preload([ticket.id for ticket in read_ahead], clock.now)[0] == []
        assert service.claim() == []
        assert api.states() == ["cancelled"] * 10

    def test_the_rows_follow_without_a_worker(self, api, service, read_ahead):
        api.delete("/timers/big")
        finish(service.stages().edits)

        assert api.states() == ["cancelled"] * 10
        assert not DeferredEdit.objects.exists()

    @pytest.mark.parametrize("cut_off", [False, True])
    def test_a_delete_knows_of_a_call_deep_in_the_backlog(self, api, clock, service, read_ahead, cut_off):
        under_way = claims.claim(read_ahead[-1:], "worker@test", clock.now)
        if cut_off:
            clock.advance("9s")
            service.reap()

        assert api.delete("/timers/big").json() == {"outcome": "in_flight"}
        service.record(under_way, ERROR)
        clock.advance("1m")
        assert (service.claim(), api.states()) == ([], ["cancelled"] * 10)

    def test_edits_add_up_and_leave_later_executions_alone(self, api, clock, service, read_ahead):
        api.post("/timers/big/pause")
        api.patch("/timers/big", {"target": {"url": "http://other/"}, "parts": None})
        by_hand = api.post("/timers/big/run").json()["id"]

        assert claims.claim(read_ahead, "worker@test", clock.now) == []
        assert [ticket.id for ticket in service.claim()] == [by_hand]
        api.post("/timers/big/resume")
        assert [ticket.host for ticket in service.fire()] == ["other"] * 10

    def test_one_that_is_retried_after_a_new_schedule_is_not_cancelled_by_it(
        self, api, clock, service, read_ahead
    ):
        service.record(done := claims.claim(read_ahead[:1], "worker@test", clock.now), OK)
        api.set("big", {"after": "1h"})
        api.post(f"/executions/{done[0].id}/retry")

        assert [ticket.id for ticket in service.fire()] == [done[0].id]
        assert api.states() == ["succeeded"] + ["cancelled"] * 9

    @pytest.mark.parametrize("edits", [["patch"], ["pause", "resume"]])
    def test_an_edit_wakes_only_the_front_of_a_queue(self, api, clock, service, monkeypatch, edits):
        monkeypatch.setattr(edit_propagation, "BATCH", 100)
        pile_up(api, clock, service, "line", 20, overlap="queue", parts=2)
        for edit in edits:
            if edit == "patch":
                api.patch("/timers/line", {"target": {"url": "http://other/"}})
            else:
                api.post(f"/timers/line/{edit}")
            finish(service.stages().edits)

        assert len(announcing.take(service.sight())) == 2
        called = [ticket.scheduled_for for ticket in service.fire()]
        assert called == [called[0] + 1000 * (n // 2) for n in range(40)]

    @pytest.mark.parametrize(
        ("change", "called", "skipped"),
        [
            ({"overlap": "allow"}, 20, 0),
            ({"catch_up": "latest"}, 1, 19),
            ({"expires_after": "4500ms"}, 1, 15),
        ],
    )
    def test_an_edit_that_ends_the_waiting_reaches_the_whole_queue(
        self, api, clock, service, monkeypatch, change, called, skipped
    ):
        monkeypatch.setattr(edit_propagation, "BATCH", 100)
        pile_up(api, clock, service, "line", 20, overlap="queue")
        api.patch("/timers/line", change)
        finish(service.stages().edits)

        assert (len(service.claim()), api.states().count("skipped")) == (called, skipped)

    def test_another_apps_tickets_stay_good(self, api, clock, service, read_ahead):
        LocalApi("other").set("small", {"after": 0})
        others = service.read_ahead()
        api.delete("/timers/big")

        assert claims.claim(read_ahead + others, "worker@test", clock.now) == others != []


class TestPlanningInTurns:
    def first_round(self, service):
        announced = []
        planning = service.stages(publish=lambda announcements, _: announced.extend(announcements)).planning
        planning.step()
        return {each.lane for each in announced}, planning.has_work()

    @pytest.mark.parametrize(("timers", "parts"), [(1000, None), (20, 1000)])
    def test_an_app_is_planned_at_once_beside_anothers_backlog(self, api, clock, service, timers, parts):
        put_many(api, timers, "behind", {"after": 0}, parts=parts)
        clock.advance("1m")
        (other := LocalApi("other")).set("tick", {"after": 0})

        planned, behind = self.first_round(service)
        assert f"{other.app.pk}:orders:8000" in planned and behind

    def test_in_a_step_of_its_own_and_the_backlog_in_the_next(self, api, clock, service):
        put_many(api, 1000, "behind", {"after": 0})
        other, steps = LocalApi("other"), []
        planning = service.stages(
            publish=lambda some, _: steps.append({each.app_id for each in some})
        ).planning
        for name in ("first", "second"):
            other.set(name, {"after": 0})
            planning.step()

        assert steps == [{other.app.pk}, {api.app.pk}]

    def test_so_is_another_destination_of_the_same_app(self, api, clock, service):
        put_many(api, 20, "behind", {"after": 0}, parts=1000)
        clock.advance("1m")
        api.set("tick", {"after": 0}, target={"url": "http://other/"})
        clock.advance("1m")

        assert f"{api.app.pk}:other" in self.first_round(service)[0]

    def test_so_is_what_can_still_be_on_time_at_the_same_destination(self, api, clock, service):
        put_many(api, 20, "behind", {"after": 0}, parts=1000)
        clock.advance("1m")
        api.set("tick", {"after": 0})
        self.first_round(service)

        assert api.states("timer=tick") == ["pending"]

    def test_a_long_list_of_parts_is_not_read_before_its_turn(self, api):
        api.set("wide", {"after": 0}, parts=[f"shop-{n}" for n in range(1000)])
        (timer,) = planning.read([api.app.timers.get().pk])

        assert (timer.parts, len(planning.parts(timer))) == ("", 1000)

    def test_a_retry_is_announced_before_an_older_backlog_is_through(self, api, clock, service, monkeypatch):
        monkeypatch.setattr(announcing, "BATCH", 10)
        api.set("big", {"every": "1h"}, parts=100)
        api.post("/timers/big/run")
        clock.advance("5s")
        (other := LocalApi("other")).set("small", {"every": "1h"})
        other.post("/timers/small/run")

        assert other.app.pk in {each.app_id for each in announcing.take(service.sight())}


class TestWakeups:
    def overdue(self, clock):
        return [head.lane.partition(":")[2] for head in wakeups.overdue(clock.now)[0]]

    def test_a_lane_whose_message_was_lost_is_found_until_it_is_served(self, api, clock, service):
        api.set("order", {"after": "5s"})
        service.plan()
        found = []
        for step in ("5249ms", "1ms", "1m", "5s"):
            clock.advance(step)
            found += [self.overdue(clock)]
        service.fire()
        clock.advance("5s")

        assert found == [[], *[["orders:8000"]] * 3]
        assert (self.overdue(clock), Wakeup.objects.count()) == ([], 0)

    @pytest.mark.parametrize(
        "but", [None, "it is idle", "the claim is its own", "a later call", "an old claim", "a renewed claim"]
    )
    def test_a_busy_worker_leaves_a_backlog_to_one_that_is_working_it_off(self, api, clock, service, but):
        api.set("first", {"after": "1s"}, parts=2)
        api.set("later", {"after": "2s"})
        read, _ = claims.preload([each.id for each in service.plan()], clock.now)
        clock.advance("1m")
        [claimed] = service.claim_as_read([read[-1 if but == "a later call" else 0]])
        clock.advance("2s" if but in ("an old claim", "a renewed claim") else "100ms")
        if but == "a renewed claim":
            claims.renew([claimed.id], claimed.worker)
        name = claimed.worker if but == "the claim is its own" else "worker@other"
        workload = wakeups.Workload(name, {}, is_busy=but != "it is idle")

        assert bool(wakeups.overdue(clock.now, workload=workload)[0]) == bool(but)
        if not but:  # and then the other one dies
            clock.advance("500ms")
            assert wakeups.overdue(clock.now, workload=workload)[0]

    @pytest.mark.parametrize("but", [None, "it is idle", "the sweep finds an older call"])
    def test_a_busy_worker_is_not_told_of_the_backlog_in_its_hands(self, api, clock, service, but):
        api.set("first", {"after": "1s"})
        api.set("later", {"after": "2s"})
        read, _ = claims.preload([each.id for each in service.plan()], clock.now)
        clock.advance("1m")
        held = read[-1 if but == "the sweep finds an older call" else 0]
        workload = wakeups.Workload("worker@own", {held.lane: held.ready_at}, is_busy=but != "it is idle")

        assert bool(wakeups.overdue(clock.now, wakeups.Sweep().step(), workload)[0]) == bool(but)
        if not but:  # and then it dies
            clock.advance("500ms")
            assert wakeups.overdue(clock.now)[0]

    @pytest.mark.parametrize("opened_by", ["resume", "report"])
    def test_a_closed_throttle_is_left_alone_until_it_opens(self, api, clock, service, opened_by):
        api.put("/throttles/one", {"max_in_flight": 1, "paused": opened_by == "resume"})
        api.set("job", {"after": 0}, parts=2, throttle="one", target={"url": URL, "complete_within": "1h"})
        running = service.plan() and service.claim()
        clock.advance("1s")
        assert (self.overdue(clock), Wakeup.objects.count()) == ([], 0)

        if opened_by == "resume":
            api.put("/throttles/one", {"paused": False})
        else:
            api.post(f"/executions/{running[0].id}/complete", {"attempt": 1, "ok": True})
        clock.advance("250ms")
        assert len(self.overdue(clock)) == 1

    def test_the_sweep_finds_every_lane_that_has_no_wakeup(self, api, clock, service):
        put_many(api, 2, "backlog", {"after": 0}, parts=1000)
        for host in ("a", "z"):
            api.set(host, {"after": 0}, target={"url": f"http://{host}/"})
        service.plan()
        sweep, found = wakeups.Sweep(), []

        def lap():
            while len(found) < 3:
                found.extend(sweep.step())

        assert steps_taken(lap) < 200
        assert [head.lane.partition(":")[2] for head in found] == ["a", "orders:8000", "z"]


def test_many_throttles_are_pulled_with_as_few_statements_as_one(api, clock, service):
    def statements(count):
        for number in range(count):
            api.put(f"/throttles/{count}-{number}", {"per_second": 5, "max_in_flight": 5})
            api.set(f"{count}-{number}", {"after": 0}, throttle=f"{count}-{number}")
        rooms = {each.lane: 4 for each in service.plan()}
        claimed = []
        spent = cost(lambda: claimed.extend(pulls.pull(rooms, "worker@test").claimed))
        assert len(claimed) == count
        return spent[0]

    statements(1)  # an app's first execution makes its fence
    assert statements(2) == statements(20)


def test_a_throttle_keeps_its_rate_and_spacing_when_pulls_are_slow(api, clock, service):
    api.put("/throttles/sms", {"per_second": 50})
    api.set("many", {"after": 0}, parts=300, throttle="sms")
    lane, starts = service.plan()[0].lane, []
    for _ in range(20):
        starts += [clock.now + t.delay for t in pulls.pull({lane: 256}, "worker@test", lead=300).claimed]
        clock.advance("150ms")

    gaps = [later - earlier for earlier, later in zip(starts, starts[1:], strict=False)]
    assert len(starts) > 150 and set(gaps[3:]) == {20}


def test_failures_at_many_destinations_are_recorded_with_as_few_statements_as_at_a_few(api, clock, service):
    def statements(count):
        timers = [
            {"schedule": {"after": 0}, "target": {"url": f"http://h{count}-{n}/"}} for n in range(count)
        ]
        api.post("/batch", {"put": timers})
        claimed = service.plan() and service.claim()
        failures = [results.Result(each, Outcome(f"{each.host} is down."), clock.now, 1) for each in claimed]
        spent = cost(lambda: results.record(failures, clock.now))
        reasons = Execution.objects.filter(pk__in=[each.id for each in claimed]).values_list("host", "reason")
        assert [reason for _, reason in reasons] == [f"{host} is down." for host, _ in reasons] != []
        return spent[0]

    assert statements(15) == statements(150)
