"""The judge passes a clean ledger, and names each kind of violation."""

import json
from contextlib import closing
from random import Random

import pytest

from faults.judge import INVARIANTS, judge, lateness
from faults.ledger import FOLLOW_UP_PATH, Ledger, Outage, Promise, Reply, Run
from faults.stories import Story, instant
from faults.watch import Answer, Watch
from rig.receiver import Call

T = 1_900_000_000


def call(at, due=0, status=200, attempt=1, lasts=0.01, id=None, body=b"", part=0):
    """Times are seconds after T."""
    headers = {
        "webhook-id": id or f"id-{due}-{part}",
        "xtimer-timer": "t",
        "xtimer-scheduled-for": instant((T + due) * 1000),
        "xtimer-attempt": str(attempt),
        "xtimer-part-index": str(part),
    }
    return Call(T + at, "POST", "/", headers, body, T + at + lasts, status)


def follow_up(at, event="failed", id="f", due=1):
    told = call(at, due, id=id, body=json.dumps({"event": event, "execution": {"id": "id-0-0"}}).encode())
    told.raw_path, told.headers["xtimer-timer"] = FOLLOW_UP_PATH, "alarm"
    return told


def ledger(*calls, dues=(0,), promise=None, **evidence):
    promised = Promise("t", {(T + due) * 1000 for due in dues}, **(promise or {}))
    return Ledger(list(calls), {"t": promised}, **evidence)


def kill(at):
    return [Outage("kill", T + at, T + at + 10, cuts_calls=True)]


def freeze(at, until):
    return [Outage("freeze", T + at, T + until, cuts_calls=True, freezes=True)]


QUEUE, SKIP, JOB = {"overlap": "queue"}, {"overlap": "skip"}, {"complete_within": 4}
CHAIN, FAILING = {"delay": 2}, {"answer": 500, "follow_up": "alarm"}
FAILURE = call(0, status=500)
BUSY = Reply("DELETE /timers/t", T, T + 5, 429)

RIGHT = {
    "turned away by a frozen worker's lock": ledger(call(0), turned_away=[BUSY], outages=freeze(1, 9)),
    "a chain": ledger(call(0), call(2.1, due=2), dues=(), promise=CHAIN),
    "followed": ledger(FAILURE, follow_up(1), promise=FAILING),
    "on time": ledger(call(0)),
    "retried": ledger(call(0, status=500), call(1, attempt=2)),
    "cut off by a kill": ledger(call(0, status=None), call(9, attempt=2), outages=kill(0.005)),
    "killed before recording": ledger(call(0), call(9, attempt=2), outages=kill(0.1)),
    "killed while the database kept it from recording": ledger(
        call(0), call(19, attempt=2), outages=[Outage("database", T, T + 10, stops_database=True), *kill(8)]
    ),
    "timed out": ledger(call(0, status=None), call(9, attempt=2), promise={"hangs_until": T + 5}),
    "sent on waking": ledger(call(9, attempt=2), call(20.1), outages=freeze(0, 20)),
    "raced with a change": ledger(call(0), dues=(), promise={"may": {T * 1000}}),
    "in turn": ledger(call(0), call(1, due=1), dues=(0, 1), promise=QUEUE),
    "silent job": ledger(
        call(0, status=202), call(5, status=202, attempt=2), promise=JOB, reports={"id-0-0": T + 6}
    ),
}

WRONG = [
    ("nothing_is_lost", ledger()),
    ("nothing_is_lost", ledger(call(0, status=500))),
    ("nothing_is_lost", ledger(call(0), promise={"parts": 2})),
    ("nothing_is_lost", ledger(call(0, status=202), promise=JOB)),
    ("nothing_is_early", ledger(call(-0.001))),
    ("nothing_is_early", ledger(call(1), promise={"held_until": T + 2})),
    ("nothing_is_unasked", ledger(call(0), call(1, due=1))),
    ("one_id_per_due_time", ledger(call(0, status=500), call(1, attempt=2, id="other"))),
    ("one_id_per_due_time", ledger(call(0, id="same"), call(1, due=1, id="same"), dues=(0, 1))),
    ("repeats_only_after_a_cut", ledger(call(0), call(1, attempt=2))),
    ("repeats_only_after_a_cut", ledger(call(0, status=500), call(0.1))),
    ("repeats_only_after_a_cut", ledger(call(0), call(9, attempt=2), outages=kill(5))),
    ("repeats_only_after_a_cut", ledger(call(0), call(9, attempt=2), outages=kill(-5))),
    ("repeats_only_after_a_cut", ledger(call(0), call(9, attempt=2), outages=[Outage("redis", T, T + 5)])),
    ("repeats_only_after_a_cut", ledger(call(0), call(9, attempt=2), promise={"hangs_until": T - 1})),
    ("no_call_after_cancelled", ledger(call(0), promise={"cancelled_at": T - 0.001})),
    ("an_edit_in_time_wins", ledger(call(0, body=b"old"), promise={"body": b"new"})),
    (
        "throttle_caps_open_calls",
        ledger(call(0, lasts=2), call(1, due=1), dues=(0, 1), promise={"throttle": "a", "max_in_flight": 1}),
    ),
    (
        "throttle_keeps_its_pace",
        ledger(call(1), call(7, due=1), dues=(0, 1), promise={"throttle": "a", "backlog_pace": 1}),
    ),
    ("queue_keeps_its_order", ledger(call(1, due=1), call(2), dues=(0, 1), promise=QUEUE)),
    ("queue_keeps_its_order", ledger(call(0, lasts=2), call(1, due=1), dues=(0, 1), promise=QUEUE)),
    (
        "queue_keeps_its_order",
        ledger(call(0, status=500), call(1, due=1), call(2, attempt=2), dues=(0, 1), promise=QUEUE),
    ),
    ("skip_never_overlaps", ledger(call(0, lasts=2), call(1, due=1), dues=(0, 1), promise=SKIP)),
    ("skip_resumes", ledger(call(0), promise=SKIP, outages=kill(1))),
    (
        "a_report_ends_a_long_job",
        ledger(call(0, status=202), call(5, status=202, attempt=2), promise=JOB, reports={"id-0-0": T + 1}),
    ),
    ("a_chain_never_breaks", ledger(call(0), promise=CHAIN, outages=kill(1))),
    ("a_chain_never_forks", ledger(call(0), call(1, due=1), promise=CHAIN)),
    ("a_chain_never_forks", ledger(call(0, lasts=20), call(15, due=15), promise=CHAIN, outages=kill(1))),
    *(
        ("each_ending_is_followed_under_one_id", evidence)
        for evidence in (
            ledger(FAILURE, promise=FAILING),
            ledger(FAILURE, follow_up(1), follow_up(2, id="other", due=2), promise=FAILING),
            ledger(FAILURE, follow_up(1, "succeeded"), promise=FAILING),
            ledger(FAILURE, follow_up(1), call(2, status=500, attempt=2), promise=FAILING),
            ledger(call(0), follow_up(1)),
        )
    ),
    ("missed_deadlines_are_noted", ledger(call(0), missed={"another"})),
    ("nothing_is_stuck", ledger(call(0), unfinished=["an execution"])),
    ("no_process_dies", ledger(call(0), deaths=["a worker"])),
    ("api_answers_or_says_503", ledger(call(0), surprises=[Reply("GET /timers", T, T, 500)])),
    ("api_answers_or_says_503", ledger(call(0), turned_away=[BUSY], outages=freeze(6, 9))),
]


@pytest.mark.parametrize("case", RIGHT)
def test_right_behaviour_passes(case):
    assert judge(RIGHT[case]) == []


@pytest.mark.parametrize(("invariant", "evidence"), WRONG)
def test_wrong_behaviour_is_named(invariant, evidence):
    assert {violation.invariant for violation in judge(evidence)} == {invariant}


def test_every_invariant_is_shown_to_fail():
    assert {invariant for invariant, _ in WRONG} == {check.__name__ for check in INVARIANTS}


def test_a_call_that_was_cut_off_does_not_count_as_on_time():
    evidence = RIGHT["cut off by a kill"]

    assert lateness(evidence) == {Run("t", T * 1000): 9}
    assert lateness(evidence, back_at=T + 5) == {Run("t", T * 1000): 4}


@pytest.mark.parametrize(
    ("answers", "red_after"), [("ggrrr", 15), ("grgrr", 20), ("ggggg", None), ("rrrrg", None)]
)
def test_health_counts_as_red_only_from_when_it_stays_red(answers, red_after):
    with closing(Watch("http://127.0.0.1")) as watch:
        watch.ledgers = [ledger(call(-1), call(0), call(30), call(31))]
        watch.answers = [Answer(T + 5 * n, answer == "g") for n, answer in enumerate(answers, 1)]

        assert watch.red_after(watch.longest_silence(T - 2, T + 32)) == red_after


def test_a_withdrawal_forbids_only_what_it_came_in_time_for():
    story = Story("t", client=None, url="", random=Random(1))
    story.promise.must = {T * 1000, (T + 1) * 1000}

    story.withdraw(Reply("DELETE /timers/t", T - 0.5, T, 200))

    assert (story.promise.must, story.promise.may) == (set(), {T * 1000})
