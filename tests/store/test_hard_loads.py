"""Loads of awkward shapes are harmless, as counted in statements, rows, bytes and virtual time."""

import tracemalloc

import pytest
from django.db import connection

from callbacks.worker.attempts import _call
from tests.executions import Execution
from tests.stepping import ERROR, URL, LocalApi
from tests.store.test_queries import Statements, put_many
from timers import timing
from timers.models import Attempt, PastExecution
from timers.store import sql
from timers.store.firing import planning
from timers.store.housekeeping import retention

MANUAL, NOW, ONCE = {"manual": True}, {"after": 0}, {"max_attempts": 1}
URLS = [f"http://h{n}/{'x' * 1000}" for n in range(100)]


def add_failed_attempts(executions, count, urls=()):
    """Before the one that each has."""
    tried = [{"host": "h", "url": url, "status_code": 500, "error": "No."} for url in urls] or None
    blank = {"started_at": 0, "lateness_ms": 0, "error": "No.", "tried": tried}
    for execution in executions:
        Attempt.objects.filter(execution_id=execution.pk).update(number=count + 1)
        Attempt.objects.bulk_create(
            Attempt(execution_id=execution.pk, number=n + 1, **blank) for n in range(count)
        )
    executions.update(attempt_count=count + 1)


class Changed(list):
    """How many rows each statement changed."""

    def __call__(self, execute, statement, params, many, context):
        result = execute(statement, params, many, context)
        if statement.startswith(("DELETE", "UPDATE")):
            self.append(context["cursor"].rowcount)
        return result


def test_a_hundred_small_apps_take_no_more_statements_than_five(db, clock, service):
    def statements_with(more_apps):
        for name in more_apps:
            timers = [
                {"name": "next", "schedule": MANUAL},
                {"name": "sync", "schedule": {"fixed_delay": "2s"}, "on_success": "next"},
            ]
            LocalApi(f"app{name}").post("/batch", {"put": [{**t, "target": {"url": URL}} for t in timers]})
        clock.advance("2s")
        service.fire()
        with connection.execute_wrapper(statements := Statements()):
            assert len(service.plan()) == more_apps.stop
        assert len(service.fire()) == more_apps.stop
        return len(statements)

    assert statements_with(range(5)) == statements_with(range(5, 100))


def test_timers_that_are_dear_to_plan_keep_no_other_app_waiting(api, clock, service, monkeypatch):
    put_many(api, 150, "dear", {"every": "1m"})
    clock.advance("1m")
    (other := LocalApi("other")).set("tick", NOW)
    next_after, insert, inserts = timing.Schedule.next_after, planning.insert, [(clock.now, set())]

    def slowly(schedule, due):
        clock.advance("165ms")
        return next_after(schedule, due)

    def noting(rows):
        inserts.append((clock.now, {row[1] for row in rows}))
        insert(rows)

    monkeypatch.setattr(timing.Schedule, "next_after", slowly)
    monkeypatch.setattr(planning, "insert", noting)
    service.plan()

    times = [at for at, _ in inserts]
    assert max(later - earlier for earlier, later in zip(times, times[1:], strict=False)) <= 165
    assert next(at for at, apps in inserts if other.app.pk in apps) - times[0] <= 330
    assert Execution.objects.filter(app=api.app).count() == 150


def test_follow_ups_of_huge_histories_read_only_what_their_events_can_hold(api, service):
    api.set("done", MANUAL)
    put_many(api, 5, "wide", NOW, target={"urls": URLS}, on_success="done")
    service.fire()
    add_failed_attempts(PastExecution.objects.all(), 30, URLS)

    tracemalloc.start()
    try:
        service.follow()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    events = [_call(ticket, 0).target["json"] for ticket in service.fire()]
    assert [[each["number"] for each in event["execution"]["attempts"]] for event in events] == [[31]] * 5
    assert peak < 3 << 20


def test_a_step_of_follow_ups_is_bounded_by_the_bytes_of_their_attempts(api, service):
    api.set("done", MANUAL)
    put_many(api, 3, "wide", NOW, target={"urls": URLS}, on_success="done")
    service.fire()
    PastExecution.objects.update(attempt_count=30)

    service.stages().follow_ups.step()

    assert len(api.executions("timer=done")) == 1


@pytest.mark.parametrize(
    ("target", "attempts", "most"), [({"url": URL}, 5000, 4000), ({"urls": URLS}, 100, 40)]
)
def test_retention_deletes_long_histories_a_part_at_a_time(api, clock, service, target, attempts, most):
    put_many(api, 2, "long", NOW, target=target)
    service.fire()
    add_failed_attempts(PastExecution.objects.all(), attempts)
    clock.advance("2d")

    with connection.execute_wrapper(changed := Changed()):
        assert retention.purge(clock.now, retention.DAY)["executions"] == 2

    assert max(changed) <= most and not Attempt.objects.exists()


def test_the_parts_of_a_follow_up_share_one_copy_of_its_event(api, service):
    api.set("alarm", MANUAL, parts=1000)
    put_many(api, 10, "refund", NOW, retry=ONCE, on_failure="alarm")
    service.fire(ERROR)

    service.follow()

    (written,) = sql.column("SELECT SUM(LENGTH(extras)) FROM timers_execution")
    assert (Execution.objects.count(), written < 50_000) == (10_010, True)


def test_every_part_sends_the_event_even_when_it_is_retried_after_the_first_parts_retention(
    api, clock, service
):
    api.set("alarm", MANUAL, parts=2, retry=ONCE)
    api.set("refund", NOW, retry=ONCE, on_failure="alarm")
    service.fire(ERROR)
    service.plan()
    first, second = service.claim()
    service.record([first])
    service.record([second], ERROR)
    clock.advance("2d")
    retention.purge(clock.now, retention.DAY)
    api.post(f"/executions/{second.id}/retry")

    sent = [_call(ticket, 0).target.get("json") for ticket in (first, second, *service.fire())]

    assert sent[0]["execution"]["timer"] == "refund" and sent == [sent[0]] * 3
    clock.advance("5d")
    for _ in range(2):
        retention.purge(clock.now, retention.DAY)
    assert not Execution.objects.exists()
