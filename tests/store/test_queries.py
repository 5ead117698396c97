"""What keeps the firing path fast, shown without a stopwatch."""

import re

import pytest
from django.db import connection

from tests.executions import Execution
from tests.stepping import ERROR, OK, URL
from timers.background.step import Step
from timers.models import AuditEntry, Timer
from timers.store import audit, sql
from timers.store.firing import claims, horizon, planning, tickets
from timers.store.queries.executions import ExecutionSelection


class Statements(list):
    def __call__(self, execute, statement, params, many, context):
        self.append((statement, None if many else params))
        return execute(statement, params, many, context)


def put_many(api, count, prefix, schedule, **fields):
    timers = [
        {"name": f"{prefix}{n}", "schedule": schedule, "target": {"url": URL}, **fields} for n in range(count)
    ]
    assert api.post("/batch", {"put": timers}).status_code == 200


@pytest.mark.parametrize("schedule", [{"after": "1m"}, {"cron": "* * * * *"}])
@pytest.mark.parametrize("rules", [{}, {"overlap": "queue", "catch_up": "latest"}])
def test_statements_do_not_grow_with_the_batch(api, clock, service, schedule, rules):
    def statements_for(count):
        with connection.execute_wrapper(statements := Statements()):
            put_many(api, count, "t", schedule, labels={"size": "any"}, **rules)
            clock.advance("1m")
            read_ahead = service.read_ahead()
            claimed = claims.claim(read_ahead, "worker@test", clock.now) + service.claim(room=1000)
            service.record(claimed, OK)
        api.post("/batch", {"delete": [f"t{n}" for n in range(count)]})
        assert len(claimed) == count
        return len(statements)

    statements_for(1)  # an app's first execution makes its fence
    assert statements_for(25) == statements_for(250)


def scans(statement, params):
    if connection.vendor == "sqlite":
        steps = [row[-1] for row in sql.fetch(f"EXPLAIN QUERY PLAN {statement}", params)]
        return [
            step
            for step in steps
            if re.match(r"SCAN (timers_(execution|history|timer|attempt)|[et])\b", step)
        ]
    with connection.cursor() as cursor:
        cursor.execute(f"EXPLAIN {statement}", params)
        steps = [dict(zip([c[0] for c in cursor.description], row, strict=True)) for row in cursor.fetchall()]
    large = ("timers_execution", "timers_history", "timers_timer", "timers_attempt", "e", "t")
    return [step for step in steps if step["table"] in large and step["type"] in ("ALL", "index")]


def test_every_query_on_the_firing_path_uses_an_index(api, clock, service):
    put_many(api, 1000, "history", {"after": 0})
    service.fire()
    api.put("/throttles/sms", {"per_second": 1000, "max_in_flight": 100})
    with connection.execute_wrapper(statements := Statements()):
        put_many(api, 3, "plain", {"after": "1s"})
        put_many(api, 3, "ordered", {"every": "1s"}, overlap="queue", catch_up="latest", throttle="sms")
        clock.advance("3s")
        claimed = claims.claim(service.read_ahead(), "worker@test", clock.now)
        claims.renew([ticket.id for ticket in claimed], "worker@test")
        service.record(claimed + service.claim()[:2], ERROR)
        clock.advance("9s")
        service.reap()
        service.fire()
        api.post("/timers/ordered0/pause")
        api.delete("/timers/ordered1")
    queries = [
        (text, params) for text, params in statements if text.startswith(("SELECT", "UPDATE", "DELETE"))
    ]

    assert len(queries) > 50
    assert [(text, found) for text, params in queries if (found := scans(text, params))] == []


def steps_taken(work):
    """Index entries read by MySQL, or tens of instructions run by SQLite."""
    if connection.vendor == "sqlite":
        steps = []
        connection.connection.set_progress_handler(lambda: steps.append(1), 10)
        work()
        connection.connection.set_progress_handler(None, 0)
        return len(steps)
    status = "SHOW SESSION STATUS LIKE 'Handler_read%%'"
    before = sum(int(count) for _, count in sql.fetch(status))
    work()
    return sum(int(count) for _, count in sql.fetch(status)) - before


@pytest.mark.parametrize("state", [None, "succeeded", "failed"])
def test_a_page_from_deep_in_the_history_reads_neither_newer_nor_older_rows(api, clock, service, state):
    for age in ("old", "middle", "new"):
        for outcome in (ERROR, OK):
            api.set(f"{age}-{outcome.status_code}", {"after": 0}, parts=500, retry={"max_attempts": 1})
            service.fire(outcome)
        clock.advance("1h")
    found = ExecutionSelection([api.app.pk], state=state, until=clock.now - 5_400_000).latest_first()

    assert len(found.matches(None, 10)) == 10
    assert steps_taken(lambda: found.matches(None, 10)) < 50


@pytest.mark.parametrize(
    "names", [["100% 'a' \\ %s %(x)s 订单😀"] * 3, ["%s", "'); --", "\\"], ["a1", "订单", ""]]
)
def test_text_in_a_bulk_insert_stays_text_however_the_statement_is_split(api, monkeypatch, names):
    for most in (1, 1000):
        monkeypatch.setattr(sql.inserts, "STATEMENT_CHARACTERS", most)
        audit.log_many(api.actor, most, [("test", name, "") for name in names])

        assert [entry.subject for entry in AuditEntry.objects.filter(at=most).order_by("pk")] == names


def test_text_that_is_no_id_of_an_execution_finds_none(api, service):
    api.set("order", {"after": 0})
    service.plan()
    real = Execution.objects.get().pk

    assert [ticket.id for ticket in tickets.load([real, "') OR ('1' = '1", "100%", ""])] == [real]
    assert tickets.lock(["') OR ('1' = '1"]) == {}


@pytest.mark.parametrize("shards", [range(64), range(0, 64, 2)])
def test_a_burst_is_planned_in_batches_of_adjacent_rows_and_none_is_left_out(api, clock, shards):
    for batch in range(6):
        put_many(api, 1000, f"t{batch}-", {"at": (clock.now + 5000) / 1000})
    sight = horizon.Sight(list(shards), clock.now, clock.now + 10_000)
    own = list(Timer.objects.filter(shard__in=shards).order_by("pk").values_list("pk", flat=True))

    due = horizon.DueTimers(lambda: sight)
    assert [item.id for item in due.nearest(()).items] == own[:1000]
    assert [item.id for item in due.farthest(()).items] == own[:-1001:-1]

    while items := due.nearest(()).items:
        planning.plan(Step(items), sight.now, sight.horizon)
    assert list(Execution.objects.order_by("pk").values_list("timer_id", flat=True)) == own


def test_an_id_in_other_letters_finds_no_execution(api):
    path = "/executions/订单1"
    answers = api.get(path), api.post(f"{path}/cancel"), api.post(f"{path}/heartbeat", {"attempt": 1})

    assert [each.status_code for each in answers] == [404] * 3
