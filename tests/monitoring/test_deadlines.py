"""`succeed_within`: which due times miss their deadline, and how that is told."""

import pytest
from prometheus_client import generate_latest

from monitoring.metrics import ClusterCollector
from tests.api.support import refusal, timer
from tests.stepping import ERROR, OK, URL
from timers.models import Deadline, Miss
from timers.targets import Outcome

SOON, HOURLY, ONCE = {"after": "1m"}, {"cron": "0 * * * *"}, {"max_attempts": 1}


def settle(api, service, schedule=SOON, **fields):
    api.set("settle", schedule, **{"succeed_within": "10m", **fields})
    service.clock.advance("1m" if schedule is SOON else "1h")


def missed(api):
    return [each["missed_deadline"] for each in api.executions()]


def after(service, duration):
    service.clock.advance(duration)
    service.plan(lookahead=0)


def told(watch):
    return [title for title in watch.during("12s") if "deadline" in title]


def retrying(api, service):
    settle(api, service, retry={"backoff": "1h"})
    service.fire(ERROR)


def slow(api, service):
    settle(api, service)
    service.plan()
    service.claim()


def silent(api, service):
    settle(api, service, target={"url": URL, "complete_within": "1h"})
    service.fire(Outcome("", 202, wait_for_report=3_600_000))


def throttled(api, service):
    api.put("/throttles/bank", {"paused": True, "per_second": 1})
    settle(api, service, throttle="bank")
    service.fire()


def held(api, service):
    api.put("/holds/repairs", {"host": "orders"})
    settle(api, service)
    service.fire()


@pytest.mark.parametrize(
    ("begin", "cause"),
    [
        (retrying, "It waits for an attempt. orders:8000 answered 500."),
        (slow, "Its call is still under way."),
        (silent, "Its job has not reported its end."),
        (throttled, "Held by the throttle 'bank'"),
        (held, "'repairs'"),
        (settle, "xtimer was down"),
    ],
)
def test_a_deadline_is_missed_whatever_the_cause_and_told_once(api, service, watch, begin, cause):
    begin(api, service)
    after(service, "9m59s")
    states = api.states()
    assert missed(api) == [False]
    after(service, "1s")

    assert (missed(api), api.states()) == ([True], states)
    assert told(watch) == ["settle of shop missed its deadline"]
    [body] = [text for call in watch.receiver.calls if "settle, due at" in (text := call.json()["message"])]
    assert cause in body
    after(service, "1m")
    assert told(watch) == []
    assert b'xtimer_missed_deadlines_total{app="shop"} 1.0' in generate_latest(ClusterCollector())


@pytest.mark.parametrize(("fields", "wait"), [({"retry": ONCE}, 0), ({"expires_after": 1}, 2)])
def test_a_final_failure_or_a_skip_misses_at_once_and_for_good(api, service, fields, wait):
    settle(api, service, **fields)
    service.clock.advance(wait)
    service.fire(ERROR)
    api.post(f"/executions/{api.executions()[0]['id']}/retry")
    service.fire(OK)
    assert (api.states(), missed(api)) == (["succeeded"], [True])
    after(service, "1h")
    assert [each.count for each in Miss.objects.all()] == [1]


def test_a_call_that_is_under_way_at_its_deadline_still_ends(api, service):
    settle(api, service, parts=3)
    service.plan()
    first, *others = service.claim()
    service.record([first])
    after(service, "10m")
    service.record(others)
    assert (api.states(), missed(api)) == (["succeeded"] * 3, [False, True, True])
    assert len(api.executions("missed_deadline=true")) == 2
    assert len(api.executions("missed_deadline=false")) == 1
    assert [each.count for each in Miss.objects.all()] == [1]


@pytest.mark.parametrize(("took", "is_missed"), [("9m", False), ("11m", True)])
def test_a_success_is_judged_by_its_time_when_no_dispatcher_was_looking(api, service, took, is_missed):
    settle(api, service)
    service.plan()
    calls = service.claim()
    service.clock.advance(took)
    service.record(calls)
    after(service, "1h")
    assert missed(api) == [is_missed]


@pytest.mark.parametrize("action", ["cancel", "delete", "pause", "success and retry"])
def test_what_a_person_has_stopped_or_repeated_misses_nothing(api, service, action):
    settle(api, service)
    service.fire(OK if "success" in action else ERROR)
    own = f"/executions/{api.executions()[0]['id']}"
    paths = {"cancel": f"{own}/cancel", "pause": "/timers/settle/pause", "success and retry": f"{own}/retry"}
    assert (api.post(paths[action]) if action in paths else api.delete("/timers/settle")).status_code == 200
    after(service, "1h")
    assert (missed(api), Deadline.objects.count(), Miss.objects.count()) == ([False], 0, 0)


@pytest.mark.parametrize("schedule", [SOON, HOURLY])
def test_a_due_time_inside_a_pause_has_no_deadline_and_nor_has_a_run(api, service, schedule):
    settle(api, service, schedule, paused=True)
    service.clock.advance("20m")
    api.post("/timers/settle/resume")
    api.post("/timers/settle/run")
    after(service, "20m")
    assert missed(api) == [False, False]


@pytest.mark.parametrize(("old", "new"), [("10m", None), (None, "10m"), ("10m", "3h")])
def test_an_edit_applies_only_to_later_due_times(api, service, old, new):
    settle(api, service, HOURLY, succeed_within=old)
    service.clock.advance("59m55s")
    service.plan()
    api.patch("/timers/settle", {"succeed_within": new})
    after(service, "20m")
    assert missed(api) == [old == "10m", new == "10m"]


def test_an_edit_during_an_outage_excuses_nothing(api, service):
    settle(api, service)
    service.clock.advance("20m")
    api.patch("/timers/settle", {"succeed_within": None})
    service.plan()
    assert missed(api) == [True]


def test_a_flood_is_one_message(api, service, watch):
    for start in (0, 750):
        timers = [timer(name=f"t{n}", succeed_within=60) for n in range(start, start + 750)]
        assert api.post("/batch", {"put": timers}).status_code == 200
    service.clock.advance("15m")
    service.plan()
    service.clock.advance("1m")
    stage, titles = service.stages().deadlines, []
    while stage.step():
        titles += watch.during("4s")
    assert [each for each in titles + told(watch) if "deadline" in each] == [
        "1,500 due times of shop missed their deadlines"
    ]


@pytest.mark.parametrize("value", [0, "soon", "400d"])
def test_a_deadline_that_is_no_duration_is_refused(api, value):
    assert refusal(api.post("/timers", timer(succeed_within=value)))[0] == "succeed_within"


@pytest.mark.parametrize("paused_in_time", [True, False])
def test_a_pause_counts_as_it_was_at_the_deadline_when_no_dispatcher_looked(api, service, paused_in_time):
    retrying(api, service)
    if paused_in_time:
        api.post("/timers/settle/pause")
    service.clock.advance("20m")
    api.post("/timers/settle/resume" if paused_in_time else "/timers/settle/pause")
    service.plan()
    assert missed(api) == [not paused_in_time]
