"""`on_success` and `on_failure`, and what else an execution sends beside its timer's target."""

import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from callbacks.targets.celery import CeleryTarget
from callbacks.worker.attempts import _call
from tests.executions import Execution
from tests.stepping import ERROR, OK, URL, LocalApi
from timers.models import Ending, FollowUp
from timers.store.editing import follow_up_runs, removals
from timers.store.firing import wakeups
from timers.store.housekeeping import retention

MANUAL, NOW, ONCE = {"manual": True}, {"after": 0}, {"max_attempts": 1}
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


@pytest.fixture
def shop(api, clock):
    """With the follow-ups 'done' and 'alarm'."""
    api.set("done", MANUAL)
    api.set("alarm", MANUAL)
    return api


def timer(name, **fields):
    return {"name": name, "schedule": MANUAL, "target": {"url": URL}, **fields}


def refund(api, **fields):
    return api.set("refund", NOW, **{"retry": ONCE, "on_success": "done", "on_failure": "alarm", **fields})


def claimed(service):
    service.plan()
    return service.claim()


def sent(service):
    """The timer and the JSON of each call that is made now."""
    return [(ticket.name, _call(ticket, 0).target.get("json")) for ticket in service.fire()]


def problem(response):
    [error] = response.json()["errors"]
    return response.status_code, error["attr"]


@pytest.mark.parametrize(
    ("outcome", "event", "name"), [(OK, "succeeded", "done"), (ERROR, "failed", "alarm")]
)
def test_a_follow_up_is_told_once_how_it_ended(shop, service, outcome, event, name):
    refund(shop, labels={"order": "1042"})
    [ticket] = service.fire(outcome)
    execution = shop.get(f"/executions/{ticket.id}").json()
    del execution["followed_by"], execution["attempts"][0]["request"]

    assert sent(service) == [(name, {"event": event, "execution": execution, "labels": {"order": "1042"}})]
    assert (execution["state"], execution["duration_ms"]) == (event, 1)
    assert sent(service) == []


def test_a_retry_a_cancel_and_a_skip_are_no_failure(shop, service, clock):
    refund(shop, retry={"max_attempts": 2})
    shop.set("late", {"after": 1}, expires_after=1, on_failure="alarm")
    [ticket] = service.fire(ERROR)
    shop.post(f"/executions/{ticket.id}/cancel")
    clock.advance("1m")
    service.fire()

    assert (sent(service), shop.states()) == ([], ["cancelled", "skipped"])


def test_an_execution_that_kills_its_workers_has_failed(shop, service, clock):
    refund(shop)
    for _ in range(8):
        assert len(claimed(service)) == 1
        clock.advance("10s")
        service.reap()
        clock.advance("10m")

    assert [name for name, _ in sent(service)] == ["alarm"]


def test_each_outcome_of_a_due_time_is_followed_once_however_it_is_replayed(shop, service):
    refund(shop)
    [ticket] = service.fire(ERROR)
    for outcome in (ERROR, OK, OK, ERROR):
        shop.post(f"/executions/{ticket.id}/retry")
        service.record([each for each in claimed(service) if each.name == "refund"], outcome)
    service.plan()

    assert sorted(each["timer"] for each in shop.executions()) == ["alarm", "done", "refund"]


@pytest.mark.parametrize(("failing", "told"), [((), ("done", 0)), ((1, 2), ("alarm", 1))])
def test_parts_are_followed_together_even_after_their_retention(shop, service, clock, failing, told):
    refund(shop, parts=4)
    *first, last = claimed(service)
    for ticket in first:
        service.record([ticket], ERROR if ticket.part_index in failing else OK)
    assert sent(service) == []
    clock.advance("1h")
    retention.purge(clock.now, 1)
    service.record([last])
    clock.advance("1h")
    retention.purge(clock.now, 1)

    assert [(name, event["execution"]["part_index"]) for name, event in sent(service)] == [told]
    assert retention.purge(clock.now, 1)["executions"] == 4


def test_a_step_that_is_cut_off_is_done_again_whole(shop, service, monkeypatch):
    refund(shop)
    service.fire(ERROR)
    start = follow_up_runs._insert
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(follow_up_runs, "_insert", lambda *args: (start(*args), 1 / 0))
        service.plan()

    assert [name for name, _ in sent(service)] == ["alarm"]


def test_it_runs_though_the_timer_was_deleted_just_after_and_may_have_one_of_its_own(shop, service):
    shop.set("done", MANUAL, target={"url": URL, "json": {"own": 1}}, on_success="alarm")
    refund(shop)
    service.fire()
    shop.delete("/timers/refund")

    assert sent(service) == [("done", {"own": 1})]
    assert [name for name, _ in sent(service)] == ["alarm"]


def test_a_paused_follow_up_is_held_until_it_is_resumed(shop, service):
    shop.post("/timers/alarm/pause")
    refund(shop)
    service.fire(ERROR)
    assert sent(service) == []

    shop.post("/timers/alarm/resume")
    assert [name for name, _ in sent(service)] == ["alarm"]


@pytest.mark.parametrize("overlap", ["skip", "queue"])
def test_follow_ups_that_must_not_overlap_take_turns(shop, service, clock, overlap):
    shop.set("alarm", MANUAL, overlap=overlap)
    for number in range(3):
        shop.set(f"refund-{number}", NOW, retry=ONCE, on_failure="alarm")
    service.fire(ERROR)
    service.plan()
    shop.set("alarm", MANUAL, overlap=overlap, parts=1)  # an edit takes back only what the schedule planned
    clock.advance(1)

    for _ in range(3):
        [ticket] = claimed(service)
        service.record([ticket])
    assert shop.states("timer=alarm") == ["succeeded"] * 3


def test_a_flood_of_failures_is_followed_in_steps_beside_other_work(shop, service, clock):
    other = LocalApi("other")
    other.set("alarm", MANUAL)
    other.set("refund", NOW, retry=ONCE, on_failure="alarm")
    shop.set("sync", {"fixed_delay": 60, "start": 0}, retry=ONCE)
    flood = [timer(f"r{n}", schedule=NOW, retry=ONCE, on_failure="alarm") for n in range(250)]
    shop.post("/batch", {"put": flood})
    service.fire(ERROR)

    stages = service.stages()
    stages.delays.step()
    stages.follow_ups.step()

    assert len(other.executions("timer=alarm")) == 1
    assert shop.get("/timers/sync").json()["next_run_at"]
    assert 0 < len(shop.executions("timer=alarm")) <= 128
    assert len({event["execution"]["id"] for _, event in sent(service)}) == 251


def test_timers_that_use_none_of_it_touch_none_of_its_tables(shop, service):
    with CaptureQueriesContext(connection) as statements:
        shop.set("plain", NOW)
        service.record(claimed(service))
        shop.delete("/timers/plain")

    assert not Ending.objects.exists()
    assert [each for each in statements if "timers_followup" in each["sql"]] == []


def test_a_missing_name_and_a_cycle_are_refused(shop):
    LocalApi("other").set("theirs", MANUAL)
    refund(shop)
    shop.patch("/timers/alarm", {"on_success": "done"})

    assert problem(shop.patch("/timers/done", {"on_failure": "theirs"})) == (400, "on_failure")
    assert problem(shop.post("/timers", timer("new", on_success="new"))) == (400, "on_success")
    cycle = shop.patch("/timers/done", {"on_failure": "refund"})
    assert problem(cycle) == (400, "on_failure")
    assert "done → refund → done" in cycle.json()["errors"][0]["detail"]


def test_a_batch_is_judged_as_a_whole(api, clock):
    def batch(*put, **more):
        return api.post("/batch", {"put": list(put), **more})

    assert problem(batch(timer("a", on_success="b"), timer("b", on_failure="a"))) == (400, "put.1.on_failure")
    assert batch(timer("a", on_success="b"), timer("b")).status_code == 200
    assert batch(timer("b", on_success="a"), timer("a")).status_code == 200
    assert batch(delete=["a"]).status_code == 409
    assert problem(batch(timer("b", on_success="a"), delete=["a"])) == (400, "put.0.on_success")
    assert batch(timer("b", on_success="c"), timer("c"), delete=["a"]).status_code == 200
    assert batch(delete=["c", "b"]).status_code == 200
    assert not FollowUp.objects.exists()


def test_a_follow_up_in_use_is_neither_deleted_nor_purged(api, service, clock):
    api.set("once", NOW)
    api.set("nightly", {"every": "1000d"}, on_failure="once")
    service.fire()
    for _ in range(2):
        clock.advance("1d")
        retention.purge(clock.now, 1)

    refusal = api.delete("/timers/once")
    assert (refusal.status_code, "nightly" in refusal.content.decode()) == (409, True)
    api.patch("/timers/nightly", {"on_failure": None})
    assert api.delete("/timers/once").status_code == 200


def test_a_bulk_delete_takes_follow_ups_with_all_that_name_them_or_nothing(shop, monkeypatch):
    monkeypatch.setattr("timers.store.editing.bulk.STEP", 1)
    shop.patch("/timers/done", {"on_failure": "alarm"})
    shop.set("do", MANUAL)
    refund(shop)

    refusal = shop.post("/bulk", {"action": "delete", "prefix": "do"})
    assert (refusal.status_code, "on_success of 'refund'" in refusal.content.decode()) == (409, True)
    assert shop.post("/bulk", {"action": "delete", "all": True}).json() == {"count": 4}


def test_follow_ups_do_not_hold_up_the_removal_of_their_app(shop, monkeypatch):
    monkeypatch.setattr("timers.store.editing.bulk.STEP", 1)
    shop.set("job", MANUAL, on_failure="alarm")

    assert removals.go_on(shop.app, 5)
    assert not removals.live_timers(shop.app).exists()


def test_a_run_has_a_body_of_its_own_on_every_attempt(api, service, clock):
    api.set("job", MANUAL, target={"url": URL, "body": "usual"})
    api.post("/timers/job/run", {"json": {"day": 3}})
    service.fire(ERROR)
    clock.advance("1m")
    api.post("/timers/job/run")

    targets = [_call(ticket, 0).target for ticket in service.fire()]

    assert [(each.get("json"), each.get("body")) for each in targets] == [({"day": 3}, None), (None, "usual")]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"args": [1]}, "args"),
        ({"url": URL}, "url"),
        ({"json": 1, "body": "a"}, "body"),
        ({"body": "a" * 9000}, "body"),
    ],
)
def test_a_run_takes_only_a_body_that_its_target_could_have(api, clock, body, field):
    api.set("job", MANUAL, parts=1000)

    assert problem(api.post("/timers/job/run", body)) == (400, field)
    assert not Execution.objects.exists()


def test_a_celery_task_gets_the_event_only_if_it_has_no_arguments():
    kind, bare, own = CeleryTarget(), {"args": [], "kwargs": {}}, {"args": [1], "kwargs": {}}

    assert kind.with_event(bare, {"event": "failed"}) == {"args": [], "kwargs": {"event": "failed"}}
    assert kind.with_event(own, {"event": "failed"}) == own
    assert kind.with_body(own, {"kwargs": {"a": 2}}) == {"args": [1], "kwargs": {"a": 2}}


@pytest.mark.parametrize(
    ("header", "passed_on"),
    [
        (TRACE, TRACE),
        (f" {TRACE.upper()}", TRACE),
        (TRACE[:-1], None),
        (f"00-{'0' * 32}-{'1' * 16}-01", None),
    ],
)
def test_trace_context_is_passed_on_for_one_shots_and_runs(api, service, clock, header, passed_on):
    def post(path, body):
        return api.client.post(
            f"/api/v1{path}", json.dumps(body), "application/json", HTTP_TRACEPARENT=header
        )

    post("/timers", timer("once", schedule={"after": 1}))
    assert api.post("/timers", timer("once", schedule={"after": 1})).status_code == 200
    post("/timers", timer("often", schedule={"every": 1}))
    post("/timers/often/run", {})
    api.post("/timers/once/run")
    clock.advance(1)

    assert {(t.name, t.origin): _call(t, 0).traceparent for t in service.fire()} == {
        ("once", "schedule"): passed_on,
        ("once", "run"): None,
        ("often", "schedule"): None,
        ("often", "run"): passed_on,
    }


@pytest.mark.parametrize(
    "parent, header, passed_on",
    [
        (True, "rojo=00f067aa0ba902b7, congo=t61rcWkgMzE", "rojo=00f067aa0ba902b7,congo=t61rcWkgMzE"),
        (True, "a=1,,tenant@vendor=x y", "a=1,tenant@vendor=x y"),
        (True, f"a={'1' * 250},b={'2' * 250},c={'3' * 250},d=4", f"a={'1' * 250},b={'2' * 250},d=4"),
        (True, "not a list", None),
        (True, "a=é", None),
        (False, "a=1", None),
    ],
)
def test_tracestate_goes_with_its_traceparent(api, service, clock, parent, header, passed_on):
    headers = {"tracestate": header, "traceparent": f"00-{'a' * 32}-{'b' * 16}-01" * parent}
    for path, body in (("", timer("once", schedule={"after": 1})), ("/once/run", {})):
        api.client.post(f"/api/v1/timers{path}", json.dumps(body), "application/json", headers=headers)
    clock.advance(1)

    assert [_call(ticket, 0).tracestate for ticket in service.fire()] == [passed_on] * 2


def test_a_follow_up_is_published_as_soon_as_it_is_committed(shop, clock, service):
    refund(shop)
    service.record(claimed(service), OK)
    clock.advance("1s")
    wakeups.overdue(clock.now)
    published, outside = [], len(connection.atomic_blocks)

    def publish(announcements, now):
        assert len(connection.atomic_blocks) == outside
        published.extend(announcements)

    service.stages(publish=publish).follow_ups.step()

    assert [each.id for each in published] == [Execution.objects.get(timer__name="done").id]
    assert [head.lane for head in wakeups.overdue(clock.now + 1000)[0]] == [published[0].lane]


def test_a_failure_is_followed_when_the_replay_of_its_last_open_part_is_cancelled(api, service):
    api.set("alarm", {"manual": True})
    api.set("job", {"after": 0}, parts=2, retry={"max_attempts": 1}, on_failure="alarm")
    service.plan()
    first, second = service.claim()
    service.record([first], ERROR)
    api.post("/executions/replay", {})
    service.record([second])
    service.follow()

    api.post(f"/executions/{first.id}/cancel")

    assert [ticket.name for ticket in service.fire()] == ["alarm"]
