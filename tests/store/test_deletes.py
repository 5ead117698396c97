"""`cancelled` means that the receiver has not acted, and will not."""

import pytest

from tests.stepping import ERROR, OK, URL
from timers.models import OpenExecution, Timer
from timers.store.editing import deletes, removals
from timers.store.housekeeping import retention
from timers.targets import Outcome

TIMED_OUT = Outcome("No answer within 10s.", may_have_acted=True)
REFUSED = Outcome("Could not connect.")
LONG_JOB = {"url": URL, "complete_within": "5s"}


def outcome(api, name="refund"):
    return api.delete(f"/timers/{name}").json()["outcome"]


@pytest.mark.parametrize(
    "attempts, expected",
    [
        ([REFUSED, ERROR], "cancelled"),
        ([Outcome("Not ready.", 503)], "cancelled"),
        ([Outcome('Its "code" is 1.', 200)], "cancelled"),
        ([TIMED_OUT], "in_flight"),
        ([TIMED_OUT, REFUSED], "in_flight"),
        ([Outcome("A plugin's gateway failed.", 502)], "in_flight"),
        ([Outcome("A plugin's gateway gave up.", 504)], "in_flight"),
    ],
)
def test_a_one_shot_is_in_flight_if_an_attempt_may_have_got_through(api, clock, service, attempts, expected):
    api.set("refund", {"after": 0})
    for each in attempts:
        assert len(service.fire(each)) == 1
        clock.advance("1m")

    assert outcome(api) == expected
    assert service.fire() == []


@pytest.mark.parametrize("attempts, expected", [(3, "cancelled"), (4, "in_flight")])
def test_attempts_that_are_too_many_to_read_may_have_got_through(
    api, clock, service, monkeypatch, attempts, expected
):
    monkeypatch.setattr(deletes, "MOST_ATTEMPTS", 3)
    api.set("refund", {"after": 0}, parts=attempts)
    assert len(service.fire(ERROR)) == attempts

    assert outcome(api) == expected


@pytest.mark.parametrize("parts", [3, 300], ids=["few", "too many to follow at once"])
@pytest.mark.parametrize(
    "done, expected", [(OK, "in_flight"), (TIMED_OUT, "in_flight"), (ERROR, "cancelled")]
)
def test_a_part_that_got_through_counts(api, service, parts, done, expected):
    api.set("refund", {"after": 0}, parts=parts)
    service.plan()
    started = service.claim()
    service.record(started[:-1], ERROR)
    service.record(started[-1:], done)

    assert outcome(api) == expected


def test_retention_does_not_make_it_forget(api, clock, service):
    api.set("refund", {"after": 0}, parts=2)
    service.plan()
    first, second = service.claim()
    service.record([first])
    service.record([second], ERROR)
    clock.advance("2h")
    retention.purge(clock.now, 3600_000)

    assert outcome(api) == "in_flight"


@pytest.mark.parametrize("reports", [True, False], ids=["it reports a failure", "it stays silent"])
def test_a_long_job_that_was_accepted_counts(api, clock, service, reports):
    api.set("refund", {"after": 0}, target=LONG_JOB)
    [job] = service.fire(Outcome("", 202, wait_for_report=5000))
    if reports:
        api.post(f"/executions/{job.id}/complete", {"attempt": 1, "ok": False})
    else:
        clock.advance("6s")
        service.reap()

    assert (api.states(), outcome(api)) == (["pending"], "in_flight")


@pytest.mark.parametrize("first", [OK, TIMED_OUT])
def test_a_retry_by_hand_forgets_nothing(api, service, first):
    api.set("refund", {"after": 0}, retry={"max_attempts": 1})
    [call] = service.fire(first)
    api.post(f"/executions/{call.id}/retry")

    assert outcome(api) == "in_flight"


def test_what_has_ended_says_nothing_of_what_remains(api, service):
    for name in ("set-again", "done", "tried-by-hand"):
        api.set(name, {"after": "1h" if name == "tried-by-hand" else 0})
    api.post("/timers/tried-by-hand/run")
    service.fire()
    api.set("set-again", {"after": "5s"})
    service.plan()

    assert [outcome(api, name) for name in ("set-again", "done", "tried-by-hand")] == [
        "cancelled",
        "already_fired",
        "cancelled",
    ]


def test_a_repeating_timer_answers_for_the_calls_to_come(api, clock, service):
    api.set("tick", {"every": "1m"})
    clock.advance("1m")
    service.fire(TIMED_OUT)

    assert outcome(api, "tick") == "cancelled"


def test_no_call_of_a_removed_app_starts_while_its_timers_wait_to_be_deleted(api, clock, service):
    api.set("read-ahead", {"after": "5s"})
    api.set("retrying", {"after": 0}, retry={"backoff": "1s"})
    api.set("ordered", {"every": "3s"}, overlap="queue")
    api.set("later", {"after": "1m"})
    service.fire(ERROR)
    api.set("fresh", {"after": "5s"})
    read_ahead = service.read_ahead()

    removals.begin(api.actor)

    clock.advance("2m")
    assert read_ahead and service.claim_as_read(read_ahead) == []
    assert service.fire() == []
    assert Timer.objects.filter(tombstone=0).count() == 5
    assert not OpenExecution.objects.filter(due_at__lte=clock.now).exists()
