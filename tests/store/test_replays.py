"""Sending many executions again: at a rate that holds, in bounded steps, and without losing any."""

import pytest

from tests.stepping import ERROR, URL, LocalApi
from timers.models import Replay, Tally
from timers.store.editing import replays
from timers.store.queries.executions import ExecutionSelection, Kinds
from timers.targets import Outcome

ONCE = {"max_attempts": 1}
PATIENT = {"backoff": "1h", "max_backoff": "1h", "max_attempts": 3}


def fail(api, service, number, retry=ONCE, prefix="refund", **fields):
    timer = {"schedule": {"after": 0}, "target": {"url": URL}, "retry": retry, **fields}
    api.post("/batch", {"put": [{"name": f"{prefix}-{n:03}", **timer} for n in range(number)]})
    ids = [ticket.id for ticket in service.fire(ERROR)]
    service.clock.advance("1s")
    return sorted(ids)


def replay(api, **fields):
    return api.post("/executions/replay", fields).json()["count"]


def calls_each_second(service, seconds):
    counts = []
    for _ in range(seconds):
        counts.append(0)
        for _ in range(10):
            counts[-1] += len(service.fire())
            service.clock.advance("100ms")
    return counts


@pytest.mark.parametrize("fields", [{}, {"retrying": True}])
@pytest.mark.parametrize("rate", [2, 7])
@pytest.mark.parametrize("dispatcher_runs", [False, True])
def test_the_rate_holds_over_a_restart(api, service, clock, fields, rate, dispatcher_runs):
    fail(api, service, 6 * rate, PATIENT if fields else ONCE)
    assert replay(api, per_second=rate, **fields) == 6 * rate
    before = calls_each_second(service, 1)

    for _ in range(15):
        clock.advance("2s")
        if dispatcher_runs:
            service.plan()
    counts = before + calls_each_second(service, 8)

    assert max(counts) <= rate + (rate > 2) and sum(counts) == 6 * rate
    assert set(api.states()) == {"succeeded"}
    assert [each["state"] for each in api.get("/replays").json()["results"]] == ["finished"]


def test_waiting_retries_are_started_with_the_budget_that_they_have_left(api, service, clock):
    fail(api, service, 1, prefix="hopeless")
    waiting = fail(api, service, 2, PATIENT)
    fail(api, service, 1, PATIENT, prefix="paused")
    api.post("/timers/paused-000/pause")
    api.set("untried", {"after": "8s"})
    service.plan()

    assert replay(api, retrying=True, dry_run=True) == 2 and service.fire() == []
    assert replay(api, retrying=True, host="mail") == 0
    for states in (["pending"] * 2, ["failed"] * 2):
        assert replay(api, retrying=True) == 2
        assert sorted(ticket.id for ticket in service.fire(ERROR)) == waiting
        assert [api.get(f"/executions/{pk}").json()["state"] for pk in waiting] == states
        clock.advance("1s")
    assert api.post("/executions/replay", {"retrying": True, "state": "failed"}).status_code == 400


def test_a_stopped_replay_leaves_the_rest_for_the_next(api, service):
    fail(api, service, 10)
    replay(api, per_second=2)
    sent = sum(calls_each_second(service, 1))
    (running,) = api.get("/replays").json()["results"]
    assert LocalApi("stranger").post(f"/replays/{running['id']}/stop").status_code == 404

    stopped = api.post(f"/replays/{running['id']}/stop").json()
    sent += sum(calls_each_second(service, 2))

    assert (stopped["state"], stopped["count"], stopped["sent"]) == ("stopped", 10, sent) and sent <= 4
    assert api.post(f"/replays/{running['id']}/stop").json() == stopped
    assert replay(api) == 10 - sent == len(service.fire())


def test_cancelling_what_a_replay_released_makes_it_failed_again_and_no_new_failure(api, service):
    (failed,) = fail(api, service, 1)
    replay(api)

    for _ in range(2):
        cancelled = api.post(f"/executions/{failed}/cancel").json()
        assert cancelled["state"] == "failed" and "answered 500" in cancelled["reason"]
    assert service.fire() == []
    assert set(Tally.objects.values_list("failed", "cancelled")) == {(1, 0)}
    assert replay(api) == 1 == len(service.fire())


def test_asking_again_finds_only_what_no_running_replay_will_send(api, service):
    fail(api, service, 6)
    assert replay(api, per_second=1, timer="refund-005") == 1
    assert replay(api, per_second=1, host="orders") == 5
    api.set("mail", {"after": 0}, retry=ONCE, target={"url": "http://mail/"})
    service.clock.advance("10ms")
    assert len(service.fire(ERROR)) == 3

    assert replay(api, per_second=1, host="orders") == 2  # the two that have just failed again
    assert replay(api, dry_run=True) == 1


def test_a_large_replay_goes_in_steps_and_apps_take_turns(api, service, clock, monkeypatch):
    monkeypatch.setattr(replays, "BATCH", 3)
    monkeypatch.setattr("timers.store.queries.pages.WINDOW", 5)
    other = LocalApi("billing")
    large, _ = fail(api, service, 20), fail(other, service, 5)

    assert (replay(api), replay(other)) == (20, 5)
    assert api.states().count("pending") == 3
    for _ in range(5):
        before = api.states().count("pending")
        service.stages().replays.step()
        assert api.states().count("pending") <= before + 3
    assert set(other.states()) == {"pending"} and "failed" in api.states()

    api.delete("/timers/refund-019")
    assert {ticket.id for ticket in service.fire() if ticket.app_name == "shop"} == set(large[:-1])
    assert Replay.objects.get(app=api.app).sent == 19


def test_a_replay_with_a_rate_waits_for_a_paused_throttle(api, service):
    api.put("/throttles/slow", {"max_in_flight": 5})
    fail(api, service, 1, prefix="a", throttle="slow")
    fail(api, service, 2)
    api.put("/throttles/slow", {"paused": True})

    replay(api, per_second=1)

    assert calls_each_second(service, 3) == [0, 0, 0]
    api.put("/throttles/slow", {"paused": False})
    counts = calls_each_second(service, 5)
    assert (sum(counts), max(counts)) == (3, 1)


def test_the_kinds_that_a_confirmation_mentions_are_told_apart(api, service, clock):
    fail(api, service, 4)
    api.post("/timers/refund-000/pause")
    api.delete("/timers/refund-001")
    api.set("refund-002", {"after": "1h"})
    chosen = ExecutionSelection([api.app.pk]).replayable(clock.now)

    assert chosen.kinds() == {api.app.pk: Kinds(total=4, deleted=1, paused=1, set_again=1)}


def test_a_cancelled_call_that_is_under_way_says_so(api, service):
    api.set("refund", {"after": 0})
    service.plan()
    (running,) = service.claim()

    answer = api.post(f"/executions/{running.id}/cancel").json()

    assert answer["state"] == "running" and "under way, and will not be retried" in answer["reason"]


def test_what_a_stopped_replay_left_is_sent_by_the_next(api, service, clock):
    fail(api, service, 10, prefix="before")
    at_x = fail(api, service, 20, prefix="x", target={"url": "http://x/"})
    fail(api, service, 10, prefix="after")
    for _ in range(3):
        assert replay(api, host="x", per_second=1) > 0
        first = api.get("/replays").json()["results"][0]["id"]
        replay(api, per_second=1)
        api.post(f"/replays/{first}/stop")

    assert replay(api, host="x") == 17
    assert replay(api) == 0
    calls_each_second(service, 4)
    assert [each["id"] for each in api.executions("state=succeeded&host=x")] == at_x


@pytest.mark.parametrize("words", ["Its replay was cancelled by hand.", "Resolved by hand by olga."])
def test_a_receivers_words_decide_nothing(api, service, words):
    api.set("job", {"after": 0}, target={"url": URL, "complete_within": "1m"})
    [job] = service.fire(Outcome("", 202, wait_for_report=60_000))
    api.post(f"/executions/{job.id}/complete", {"attempt": 1, "ok": True, "message": words})

    assert api.post(f"/executions/{job.id}/cancel").status_code == 409
