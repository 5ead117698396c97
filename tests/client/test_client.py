import asyncio
from datetime import UTC, date, datetime, timedelta
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest
from xtimer_client import (
    ApiError,
    AsyncClient,
    Client,
    Conflict,
    InvalidCallback,
    NotFound,
    XtimerError,
    verify,
)

from rig.api import wait_for

TARGET = {"url": "http://127.0.0.1:9/"}
LATER = {"schedule": {"after": timedelta(hours=1)}, "target": TARGET}


@pytest.fixture(scope="module")
def api(embedded):
    return embedded.create_app(f"client-{uuid4().hex[:8]}")


@pytest.fixture
def client(api):
    with Client(api.url, api.key) as client:
        yield client


def test_a_timers_whole_life(client):
    name = "订单 #1?a=%41"
    at = datetime(2099, 1, 1, 8, tzinfo=ZoneInfo("Asia/Shanghai"))
    created = client.create(name, schedule={"at": at}, target=TARGET, expires_after=timedelta(minutes=2))

    assert (created.name, created.next_run_at, created.expires_after) == (name, at, 120)
    assert client.get(name) == created
    assert client.pause(name).state == "paused"
    assert client.resume(name).state == "active"
    assert client.update(name, labels={"a": "b"}).labels == {"a": "b"}
    assert client.set(name, **LATER).next_run_at < at
    assert client.delete(name) == "cancelled"
    with pytest.raises(NotFound):
        client.get(name)


def test_creating_again_changes_nothing_and_another_definition_conflicts(client):
    assert client.create("once", **LATER) == client.create("once", **LATER)
    with pytest.raises(Conflict):
        client.create("once", **LATER, overlap="skip")


@pytest.mark.parametrize(
    ("schedule", "field"),
    [
        ({"cron": "61 * * * *"}, "schedule.cron"),
        ({"at": datetime.fromisoformat("2099-01-01")}, "schedule.at"),
    ],
)
def test_an_error_names_the_field(client, schedule, field):
    with pytest.raises(ApiError, match=field) as caught:
        client.create(schedule=schedule, target=TARGET)

    assert caught.value.field == field


def test_lists_are_read_to_their_end(client, api):
    names = [f"page-{n}" for n in range(7)]
    assert client.batch(put=[{"name": name, **LATER} for name in names]) == dict.fromkeys(names, "created")

    async def read():
        async with AsyncClient(api.url, api.key) as other:
            return [timer.name async for timer in other.timers(prefix="page-", limit=3)]

    assert sorted(timer.name for timer in client.timers(prefix="page-", limit=3)) == names
    assert sorted(asyncio.run(read())) == names


def test_every_page_of_a_list_keeps_all_its_filters(client):
    both, one = {"a": "1", "b": "2"}, {"b": "2"}
    client.batch(
        put=[{"name": f"pair-{n}", "labels": labels, **LATER} for n, labels in enumerate([both, both, one])]
    )

    assert [timer.name for timer in client.timers(label=["a:1", "b:2"], limit=1)] == ["pair-0", "pair-1"]
    assert len(client.request("GET", "/timers?label=a:1&label=b:2")["results"]) == 2


def test_preview_takes_and_gives_pythons_times(client):
    schedule = {"cron": "0 9 * * *", "end": date(2099, 1, 2)}

    assert client.preview(schedule, after=datetime(2099, 1, 1, tzinfo=UTC)) == [
        datetime(2099, 1, day, 9, tzinfo=UTC) for day in (1, 2)
    ]


def test_a_callback_verifies_and_a_forged_one_does_not(client, api, receiver):
    target = {"url": f"{receiver.url}/verify", "json": {"order": "订单"}}
    timer = client.create("回调 100%", schedule={"after": 0}, target=target, parts=["东 %41"])
    (call,) = receiver.wait(path="/verify")
    callback = verify(call.body, call.headers, api.signing_secret)

    assert (callback.timer, callback.attempt, callback.json()) == (timer.name, 1, {"order": "订单"})
    assert (callback.part, callback.part_index, callback.part_count) == ("东 %41", 0, 1)
    (listed,) = client.executions(timer=timer.name, since=timer.created_at - timedelta(minutes=1))
    assert (listed.id, listed.scheduled_for) == (callback.id, callback.scheduled_for)
    for body, headers, secret in [
        (call.body + b" ", call.headers, api.signing_secret),
        (call.body, {**call.headers, "webhook-id": "other"}, api.signing_secret),
        (call.body, call.headers, "whsec_b3RoZXI="),
        (call.body, {}, api.signing_secret),
    ]:
        with pytest.raises(InvalidCallback):
            verify(body, headers, secret)


def test_a_long_job_reports_its_end(client, api, receiver):
    target = {"url": f"{receiver.url}/long?status=202", "complete_within": timedelta(minutes=1)}
    client.create("long", schedule={"after": "1h"}, target=target)
    started = client.run("long")
    (call,) = receiver.wait(path="/long")
    callback = verify(call.body, call.headers, api.signing_secret)
    wait_for(lambda: client.execution(started.id).state == "waiting")
    client.heartbeat(callback)
    client.complete(callback, message="done")

    execution = client.execution(callback.id)
    assert (execution.state, [attempt.number for attempt in execution.attempts]) == ("succeeded", [1])


def test_comparing_changes_nothing_and_any_list_can_be_read(client):
    yearly = {"schedule": {"cron": "0 0 1 1 *"}, "target": TARGET}
    client.create("compared-a", **yearly)
    changed, new = client.compare(
        [{"name": "compared-a", **yearly, "overlap": "skip"}, {"name": "compared-b", **yearly}]
    )

    assert changed.changes == [{"field": "overlap", "from": "allow", "to": "skip"}]
    assert (changed.outcome, new.name, new.outcome, new.changes) == ("updated", "compared-b", "created", [])
    listed = client.items("/timers", prefix="compared", limit=1)
    assert [(timer["name"], timer["overlap"]) for timer in listed] == [("compared-a", "allow")]


def test_a_timer_from_a_list_cannot_be_a_condition(client):
    client.create("listed", **LATER)
    [listed] = client.timers(prefix="listed")
    with pytest.raises(XtimerError, match="if_match"):
        client.delete("listed", if_match=listed.etag)

    assert client.get("listed") == listed


def test_calendars_and_throttles_are_set_listed_and_deleted(client):
    calendar = client.set_calendar("bavaria", country="DE", subdivision="BY", off=[date(2099, 1, 2)])
    throttle = client.set_throttle("mail", per_second=5)
    schedule = {"rrule": "FREQ=DAILY", "start": date(2099, 1, 1), "calendar": "bavaria", "working_day": 1}
    described = client.describe({**schedule, "timezone": "UTC"}, count=1)

    assert (described.next, "working day" in described.description) == (
        [datetime(2099, 1, 5, tzinfo=UTC)],
        True,
    )
    assert [client.calendar("bavaria")] == list(client.calendars()) == [calendar]
    assert [client.throttle("mail")] == list(client.throttles()) == [throttle]
    client.delete_calendar("bavaria")
    client.delete_throttle("mail")
    assert list(client.calendars()) == list(client.throttles()) == []


def test_a_replay_is_started_watched_and_stopped(client, receiver):
    target = {"url": f"{receiver.url}/?status=410"}
    client.create("replayed", schedule={"after": 0}, target=target, parts=30)
    wait_for(lambda: client.replay(timer="replayed", dry_run=True) == 30)

    assert client.replay(timer="replayed", per_second=1) == 30
    [replay] = client.replays()
    assert (replay.state, replay.count, replay.ended_at) == ("running", 30, None)
    assert client.stop_replay(replay.id).ended_at >= replay.started_at
