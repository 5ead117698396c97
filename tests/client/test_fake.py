"""Most of these run against both the fake and the real service, which is stepped in this process."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from xtimer_client import (
    ApiError,
    Callback,
    Client,
    Conflict,
    InvalidCallback,
    NotFound,
    PreconditionFailed,
    Unreachable,
    verify,
)
from xtimer_client.testing import FakeXtimer, NotImitated, sign

from callbacks.worker.attempts import _call
from rig.api import wait_for
from tests.client.support import client_of
from tests.stepping import START, URL
from timers.targets import Outcome

TARGET = {"url": URL}
MANUAL = {"schedule": {"manual": True}, "target": TARGET}
NOW = datetime.fromisoformat(START)
SECOND = timedelta(seconds=1)


class Real:
    def __init__(self, api, service):
        self.timers, self.service, self.bodies = client_of(api), service, []

    def step(self, status):
        self.service.clock.advance(1)
        self.service.plan(lookahead=0)
        names = []
        while tickets := self.service.claim():
            self.bodies += [_call(ticket, 0).target.get("json") for ticket in tickets]
            error, wait = "" if status < 300 else "It failed.", 30_000 if status == 202 else None
            self.service.record(tickets, Outcome(error, status, wait_for_report=wait))
            self.service.plan(lookahead=0)
            names += [ticket.name for ticket in tickets]
        return names


class Fake:
    def __init__(self):
        self.fake = FakeXtimer(now=NOW)
        self.timers = self.fake.client()

    @property
    def bodies(self):
        return [json.loads(call.body or "null") for call in self.fake.calls]

    def step(self, status):
        self.fake.receiver = lambda call: status
        return [call.timer for call in self.fake.advance(1)]


@pytest.fixture(params=["fake", "real"])
def xtimer(request):
    return Fake() if request.param == "fake" else Real(*map(request.getfixturevalue, ("api", "service")))


@pytest.fixture
def timers(xtimer):
    return xtimer.timers


@pytest.fixture
def wait(xtimer):
    """The names of the timers that are called in so many seconds."""
    return lambda seconds, status=200: [name for _ in range(seconds) for name in sorted(xtimer.step(status))]


def states(timers, name):
    return [execution.state for execution in timers.executions(timer=name)]


@pytest.mark.parametrize(
    "definition",
    [
        {"schedule": {"after": timedelta(minutes=15)}, "target": TARGET | {"json": {"order": "订单"}}},
        {"schedule": {"at": "2027-06-01T08:00:00.0001+08:00"}, "target": TARGET, "paused": True},
        MANUAL,
        {"schedule": {"after": "PT15M"}, "target": TARGET},
        {"schedule": {"cron": "0 9 * * MON", "timezone": "Europe/Berlin", "max_runs": 3}, "target": TARGET},
        {"schedule": {"rrule": "FREQ=MONTHLY;BYDAY=-1FR", "start": NOW}, "target": TARGET},
        {"schedule": {"fixed_delay": "30m"}, "target": TARGET},
        {"schedule": {"at": 1900000000}, "target": TARGET, "labels": {"order": 7}, "source": "shop"},
        {
            "schedule": {"every": "1H 30m"},
            "target": TARGET,
            "retry": {"backoff": "500ms"},
            "expires_after": "2d",
        },
        {
            "schedule": {"after": 0.5},
            "target": TARGET | {"method": "put", "body": "a", "headers": {"X-Key": "k"}},
        },
    ],
)
def test_a_timer_reads_back_alike(api, clock, definition):
    fake, real = (each.create("订单 #1?a=%41", **definition) for each in (Fake().timers, client_of(api)))
    assert fake == real


def test_a_one_shot_fires_once_unless_it_is_deleted_in_time(timers, wait):
    for name in ("paid", "unpaid"):
        timers.create(name, schedule={"after": 3}, target=TARGET)

    assert (wait(2), timers.delete("paid"), wait(1), wait(2)) == ([], "cancelled", ["unpaid"], [])
    assert (timers.get("unpaid").state, timers.get("unpaid").next_run_at) == ("finished", None)
    assert (timers.delete("unpaid"), states(timers, "unpaid")) == ("already_fired", ["succeeded"])
    assert timers.now() == NOW + 5 * SECOND
    with pytest.raises(NotFound):
        timers.delete("paid")


@pytest.mark.parametrize(
    ("schedule", "statuses", "outcome"),
    [
        ({"after": 1}, [500, 503], "cancelled"),
        ({"after": 1}, [502], "in_flight"),
        ({"after": 1}, [504, 500], "in_flight"),
        ({"after": 1}, [504, 410], "already_fired"),
        ({"every": 1}, [504], "cancelled"),
    ],
)
def test_a_delete_says_whether_the_receiver_may_have_acted(timers, wait, schedule, statuses, outcome):
    timers.create("a", schedule=schedule, target=TARGET, retry={"backoff": 1, "max_backoff": 1})
    for status in statuses:
        assert wait(1, status) or wait(1, status)

    assert (timers.delete("a"), wait(3)) == (outcome, [])


def test_creating_again_changes_nothing_but_setting_again_counts_anew(timers, wait):
    alarm = {"schedule": {"after": 3}, "target": TARGET}
    first = timers.create("a", **alarm)
    wait(1)
    assert timers.create("a", **alarm) == first
    with pytest.raises(Conflict):
        timers.create("a", schedule={"after": 4}, target=TARGET)
    timers.set("a", **alarm)
    assert (wait(2), wait(1)) == ([], ["a"])
    assert (timers.create("a", **alarm).state, wait(4)) == ("finished", [])


def test_a_pause_drops_an_intervals_due_times_and_holds_a_one_shot(timers, wait):
    timers.create("every", schedule={"every": 2}, target=TARGET)
    timers.create("once", schedule={"after": 4}, target=TARGET)
    assert wait(3) == ["every"]
    assert [timers.pause(name).state for name in ("every", "once")] == ["paused", "paused"]
    assert timers.set("every", schedule={"every": 2}, target=TARGET).paused
    timers.run("every")
    assert wait(4) == ["every"]

    assert timers.resume("every").next_run_at == NOW + 8 * SECOND
    timers.resume("once")
    assert wait(3) == ["every", "once", "every"]


@pytest.mark.parametrize(
    "schedule",
    [
        {"cron": "*/2 * * * * *", "dialect": "seconds", "max_runs": 3},
        {"rrule": "FREQ=SECONDLY;INTERVAL=2;COUNT=3", "start": NOW + 2 * SECOND},
        {"every": 2, "end": NOW + 7 * SECOND},
        {"fixed_delay": 2, "max_runs": 3},
    ],
)
def test_every_kind_of_schedule_repeats_to_its_end(timers, wait, schedule):
    timers.create("a", schedule=schedule, target=TARGET)

    assert [wait(2) for _ in range(4)] == [["a"], ["a"], ["a"], []]
    assert timers.get("a").state == "finished"


def test_a_failing_call_is_retried_until_its_attempts_run_out(timers, wait):
    timers.create("a", schedule={"after": 1}, target=TARGET, retry={"max_attempts": 3, "backoff": 2})
    assert (wait(2, 500), states(timers, "a")) == (["a"], ["pending"])
    assert (wait(3, 500), wait(9, 500), states(timers, "a")) == (["a"], ["a"], ["failed"])

    [failed] = timers.executions(state="failed")
    with pytest.raises(Conflict):
        timers.cancel(failed.id)
    assert (timers.retry(failed.id).state, wait(1)) == ("pending", ["a"])
    assert [attempt.status_code for attempt in timers.execution(failed.id).attempts] == [500, 500, 500, 200]


@pytest.mark.parametrize(
    ("status", "options", "act", "state"),
    [
        (410, {}, lambda timers, id: None, "failed"),
        (500, {"expires_after": 1}, lambda timers, id: None, "failed"),
        (500, {}, lambda timers, id: timers.cancel(id), "cancelled"),
        (500, {}, lambda timers, id: timers.delete("a"), "cancelled"),
        (500, {}, lambda timers, id: timers.update("a", schedule={"after": "1h"}), "cancelled"),
        (500, {}, lambda timers, id: timers.pause("a"), "pending"),
    ],
)
def test_what_stops_retries(timers, wait, status, options, act, state):
    timers.create("a", schedule={"after": 1}, target=TARGET, retry={"backoff": 2}, **options)
    wait(1, status)
    act(timers, next(timers.executions()).id)

    assert (wait(4), states(timers, "a")) == ([], [state])


def test_a_time_in_the_past_fires_unless_it_has_expired(timers, wait):
    past = {"schedule": {"at": NOW - 60 * SECOND}, "target": TARGET}
    timers.create("late", **past)
    timers.create("stale", **past, expires_after=5)

    assert (wait(1), states(timers, "stale")) == (["late"], ["skipped"])
    assert list(timers.executions(since=NOW)) == []


def test_a_batch_is_all_or_nothing_and_lists_filter(timers):
    def timer(name, every=60, **labels):
        return {"name": name, "schedule": {"every": every}, "target": TARGET, "labels": labels}

    timers.batch(put=[timer("b"), timer("a", x="1"), timer("c"), timer("d")])
    with pytest.raises(ApiError) as caught:
        timers.batch(put=[timer("e"), timer("f", every=-1)], delete=["a"])
    outcomes = timers.batch(put=[timer("b", x="1", y="2"), timer("c"), timer("ab")], delete=["d", "e"])

    assert caught.value.field == "put.1.schedule.every"
    assert list(outcomes.values()) == ["updated", "unchanged", "created", "cancelled", "not_found"]
    lists = [timers.timers(), timers.timers(prefix="a"), timers.timers(label=["x:1", "y:2"])]
    assert [[each.name for each in found] for found in lists] == [["a", "ab", "b", "c"], ["a", "ab"], ["b"]]


def test_a_batch_of_patches_revives_nothing(timers):
    for name in ("a", "b"):
        timers.create(name, **MANUAL)
    patches = [{"name": "a", "labels": {"x": "1"}}, {"name": "b", "labels": {}}, {"name": "gone", **MANUAL}]

    assert timers.batch(patch=patches) == {"a": "updated", "b": "unchanged", "gone": "not_found"}
    assert [(timer.name, timer.labels) for timer in timers.timers()] == [("a", {"x": "1"}), ("b", {})]


def test_a_conditional_write_overwrites_nothing_unseen(timers):
    timers.create("a", **MANUAL)
    stale = timers.get("a").etag
    changed = timers.update("a", labels={"x": "1"}, if_match=stale)
    for write in (timers.update, timers.pause, timers.resume, timers.delete):
        with pytest.raises(PreconditionFailed):
            write("a", if_match=stale)

    assert timers.delete("a", if_match=timers.set("a", **MANUAL, if_match=changed.etag).etag) == "cancelled"
    with pytest.raises(PreconditionFailed):
        timers.set("a", **MANUAL, if_match="*")


def test_a_bulk_action_counts_what_it_changes(timers):
    for name in ("a", "b", "c"):
        timers.create(name, **MANUAL, labels={"customer": "other" if name == "c" else "acme"})
    for filters in ({}, {"prefix": ""}, {"label": []}, {"label": None, "prefix": "c"}):
        with pytest.raises(ApiError):
            timers.bulk("delete", **filters)

    assert timers.bulk("delete", all=True, dry_run=True) == 3
    assert [timers.bulk("pause", label="customer:acme") for _ in range(2)] == [2, 0]
    assert (timers.bulk("resume", prefix="a"), timers.bulk("delete", state="active")) == (1, 2)
    assert [(timer.name, timer.state) for timer in timers.timers()] == [("b", "paused")]


def test_a_final_failure_is_followed_up_once(xtimer, timers, wait):
    timers.create("alarm", **MANUAL, retry={"max_attempts": 1})
    options = {"retry": {"max_attempts": 2}, "on_failure": "alarm", "labels": {"order": "7"}}
    timers.create("refund", schedule={"after": 1}, target=TARGET, **options)
    assert wait(4, 500) == ["refund", "alarm", "refund"]

    event, [failed] = xtimer.bodies[-1], timers.executions(timer="refund")
    shown, [alarm] = timers.request("GET", f"/executions/{failed.id}"), timers.executions(timer="alarm")
    assert (shown.pop("followed_by"), alarm.origin, alarm.caused_by) == ([alarm.id], "follow_up", failed.id)
    for attempt in shown["attempts"]:
        attempt.pop("request", None)
    assert event == {"event": "failed", "execution": shown, "labels": {"order": "7"}}
    timers.retry(failed.id)
    assert wait(4, 500) == ["refund", "refund"]


def test_follow_ups_form_no_cycle_and_stay_while_they_are_named(xtimer, timers, wait):
    own = {"name": "b", **MANUAL, "target": TARGET | {"json": "own"}}
    timers.batch(put=[{"name": "a", **MANUAL, "on_success": "b"}, own])
    with pytest.raises(ApiError, match="on_failure"):
        timers.update("b", on_failure="a")
    with pytest.raises(Conflict):
        timers.delete("b")
    timers.run("a")

    assert (wait(1), xtimer.bodies) == (["a", "b"], [None, "own"])
    assert timers.batch(patch=[{"name": "a", "on_success": None}], delete=["b"])["b"] == "cancelled"


def test_a_runs_parameters_are_its_own(xtimer, timers, wait):
    timers.create("a", schedule={"after": 2}, target=TARGET | {"json": "usual"})
    timers.run("a", json={"day": 1})

    assert (wait(2), xtimer.bodies) == (["a", "a"], [{"day": 1}, "usual"])


def test_a_fixed_delay_counts_from_the_end(timers, wait):
    timers.create("a", schedule={"fixed_delay": 3}, target=TARGET, retry={"backoff": "1h"})
    assert (wait(8, 500), timers.get("a").next_run_at, timers.get("a").state) == (["a"], None, "active")
    timers.cancel(next(timers.executions()).id)

    assert (wait(2), wait(1), timers.get("a").next_run_at) == ([], ["a"], NOW + 14 * SECOND)


def test_a_long_job_is_retried_until_it_reports_success(timers, wait):
    target = TARGET | {"complete_within": 30}
    timers.create("a", schedule={"after": 1}, target=target, retry={"backoff": 1, "max_backoff": 1})
    assert (wait(2, 202), states(timers, "a")) == (["a"], ["waiting"])
    first, second = (Callback(next(timers.executions()).id, "a", NOW, attempt, b"") for attempt in (1, 2))
    timers.heartbeat(first)
    timers.complete(first, ok=False)
    assert wait(2, 202) == ["a"]

    with pytest.raises(Conflict):
        timers.complete(first)
    timers.complete(second)
    timers.complete(second)
    assert states(timers, "a") == ["succeeded"]


def test_an_endpoint_reads_back_masked_and_stays_while_it_is_used(timers):
    stored = timers.set_endpoint("orders", url="http://orders:8000/api", headers={"Authorization": "secret"})
    timer = timers.create("a", schedule={"after": 1}, target={"endpoint": "orders", "headers": {"X-A": "b"}})
    timers.create("b", **MANUAL)
    with pytest.raises(Conflict):
        timers.delete_endpoint("orders")

    assert (stored["headers"], timer.target["headers"]) == ({"Authorization": "********"}, {"X-A": "b"})
    assert [timers.endpoint("orders")] == list(timers.endpoints()) == [stored]
    assert timers.bulk("delete", endpoint="orders") == 1
    timers.delete_endpoint("orders")
    assert list(timers.endpoints()) == []


@pytest.mark.parametrize(
    ("mistake", "field"),
    [
        ({"name": "a/b"}, "name"),
        ({"schedule": {}}, "schedule"),
        ({"schedule": {"at": datetime.fromisoformat("2099-01-01")}}, "schedule.at"),
        ({"schedule": {"at": 1900000000000}}, "schedule.at"),
        ({"schedule": {"every": 0.5}}, "schedule.every"),
        ({"schedule": {"cron": "61 * * * *"}}, "schedule.cron"),
        ({"schedule": {"cron": "0 0 30 2 *"}}, "schedule"),
        ({"schedule": {"rrule": "FREQ=YEARLY;BYMONTHDAY=1", "start": NOW}}, "schedule.rrule"),
        ({"target": {"url": "/cancel"}}, "target.url"),
        ({"target": TARGET | {"json": {}, "body": "a"}}, "target.body"),
        ({"target": {"endpoint": "missing"}}, "target.endpoint"),
        ({"on_failure": "missing"}, "on_failure"),
        ({"name": "a", "on_success": "a"}, "on_success"),
        ({"retry": {"backoff": "3h"}}, "retry.max_backoff"),
    ],
)
def test_a_common_mistake_is_refused_by_name(timers, mistake, field):
    with pytest.raises(ApiError) as caught:
        timers.create(**{"schedule": {"after": 1}, "target": TARGET} | mistake)

    assert (caught.value.status, caught.value.field) == (400, field)


@pytest.mark.parametrize(
    "content", [{"json": {"order": "订单", "paid": None}}, {"body": "a=1", "endpoint": "e", "path": "/b"}]
)
def test_the_fakes_call_is_the_one_that_a_real_worker_makes(embedded, receiver, content):
    api, fake = embedded.create_app(f"fake-{next(iter(content))}"), FakeXtimer()
    address = {} if "endpoint" in content else {"url": f"{receiver.url}/a/b"}
    alarm = {"schedule": {"at": fake.now}, "target": {**address, "headers": {"X-Own": "o"}, **content}}
    with Client(api.url, api.key, timeout=30) as client:
        for each in (client, fake.client()):
            each.set_endpoint("e", url=f"{receiver.url}/a/", headers={"X-Key": "k"})
            each.create("回调 100%", **alarm)
    [imitated], [real] = fake.advance(), wait_for(lambda: receiver.calls)

    sent = {key.lower(): value for key, value in real.headers.items()}
    own = {key: value for key, value in imitated.headers.items() if not key.startswith("webhook-")}
    assert (imitated.body, own) == (real.body, {key: sent[key] for key in own})
    assert imitated.url == receiver.url + real.path
    assert {key for key in sent if key.startswith(("x-", "xtimer-", "webhook-"))} <= imitated.headers.keys()
    assert verify(imitated.body, imitated.headers, fake.signing_secret).timer == "回调 100%"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"schedule": {"every": 60, "calendar": "de"}}, "schedule.calendar"),
        ({"target": {"type": "celery"}}, "celery"),
        ({"target": TARGET | {"follow_redirects": True}}, "target.follow_redirects"),
        ({"overlap": "skip"}, "overlap"),
    ],
)
def test_the_fake_names_what_it_does_not_imitate(change, named):
    timers = FakeXtimer().client()
    with pytest.raises(NotImitated, match=named):
        timers.create(**{"schedule": {"after": 1}, "target": TARGET} | change)
    with pytest.raises(NotImitated, match="PUT /throttles/mail"):
        timers.set_throttle("mail", per_second=1)

    assert list(timers.timers()) == []


def test_a_receiver_sees_the_time_of_its_call_and_may_use_the_client():
    seen = []

    def receive(call):
        seen.append((fake.now - NOW, fake.client().delete(call.timer)))
        if len(seen) == 1:
            fake.client().create(schedule={"after": "1d"}, target=TARGET)
        return 500

    fake = FakeXtimer(receive, now=NOW)
    asyncio.run(fake.async_client().create(schedule={"after": "1h"}, target=TARGET))
    fake.advance("1w")

    assert seen == [(timedelta(hours=1), "in_flight"), (timedelta(hours=25), "in_flight")]
    fake.down = True
    with pytest.raises(Unreachable):
        fake.client().now()


def test_a_signed_body_verifies():
    secret, due = FakeXtimer().signing_secret, datetime(2030, 1, 1, tzinfo=UTC)
    headers = sign(b"{}", secret, timer="订单", attempt=2, scheduled_for=due, part="东", part_index=1)
    callback = verify(b"{}", headers, secret)

    assert (callback.timer, callback.attempt, callback.scheduled_for) == ("订单", 2, due)
    assert (callback.part, callback.part_index, callback.part_count) == ("东", 1, 2)
    with pytest.raises(InvalidCallback):
        verify(b"[]", headers, secret)
