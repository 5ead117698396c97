"""The invariants. They read the ledger alone, never xtimer's tables."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from faults.ledger import Ledger, Promise, Run
from rig.receiver import Call

# A fault this soon after a call's answer can still cut the attempt off, before its result is written.
RECORDING_SECONDS = 2
# A worker frozen between its claim and its send makes that one call as it wakes.
WAKING_SECONDS = 1
# A throttle with a backlog may be this much slower than its pace.
STALL_SECONDS = 4
# How far xtimer's reading of the moment at which a call ended may be from the receiver's.
CLOCK_SECONDS = 0.05


class Violation(NamedTuple):
    invariant: str
    detail: str


def nothing_is_lost(ledger: Ledger) -> Iterator[str]:
    for run in ledger.owed():
        yield f"{run} never succeeded"


def nothing_is_early(ledger: Ledger) -> Iterator[str]:
    for run, promise, calls in _promised_runs(ledger):
        if (early := max(run.due / 1000, promise.held_until) - calls[0].at) > 0:
            yield f"{run} came {early:.3f} s early"


def nothing_is_unasked(ledger: Ledger) -> Iterator[str]:
    for run in ledger.runs():
        promise = ledger.promises.get(run.timer, Promise(run.timer))
        due = run.due in promise.must or run.due in promise.may or promise.delay or run.cause
        if not due or run.part >= promise.parts:
            yield f"{run} was called, but was not due"


def one_id_per_due_time(ledger: Ledger) -> Iterator[str]:
    owners: dict[str, Run] = {}
    for run, calls in ledger.runs().items():
        if len(ids := {call.id for call in calls}) > 1:
            yield f"{run} came as {sorted(ids)}"
        if (owner := owners.setdefault(calls[0].id, run)) != run:
            yield f"{run} has the id of {owner}"


def repeats_only_after_a_cut(ledger: Ledger) -> Iterator[str]:
    for run, earlier, later in repeats(ledger):
        if not _was_cut_off(ledger, earlier):
            yield f"{run} came at {earlier.at:.3f} ({earlier.status}) and again at {later.at:.3f}"


def no_call_after_cancelled(ledger: Ledger) -> Iterator[str]:
    for run, promise, calls in _promised_runs(ledger):
        if promise.cancelled_at is not None and calls[-1].at > promise.cancelled_at:
            yield f"{run} came {calls[-1].at - promise.cancelled_at:.3f} s after `cancelled`"


def an_edit_in_time_wins(ledger: Ledger) -> Iterator[str]:
    for run, promise, calls in _promised_runs(ledger):
        if promise.body is not None and any(call.body != promise.body for call in calls):
            yield f"{run} did not carry {promise.body[:40]!r}"


def throttle_caps_open_calls(ledger: Ledger) -> Iterator[str]:
    for promise, calls in _throttles(ledger):
        still_open: list[Call] = []
        for call in calls:
            still_open = [*(other for other in still_open if _closed(other) > call.at), call]
            if len(still_open) > (promise.max_in_flight or math.inf):
                yield f"{len(still_open)} calls were open at {call.at:.3f}"


def throttle_keeps_its_pace(ledger: Ledger) -> Iterator[str]:
    for promise, calls in _throttles(ledger):
        for earlier, later in pairwise(calls):
            if later.at - earlier.at > (promise.backlog_pace or math.inf) + STALL_SECONDS:
                yield f"{promise.throttle} stood still from {earlier.at:.3f} to {later.at:.3f}"


def queue_keeps_its_order(ledger: Ledger) -> Iterator[str]:
    for earlier, later in _turns(ledger, lambda promise: promise.overlap == "queue"):
        if later.due < earlier.due or earlier.status != 200 or _closed(earlier) > later.at:
            yield f"{later.timer}: {later.due} started at {later.at:.3f}, out of turn with {earlier.due}"


def skip_never_overlaps(ledger: Ledger) -> Iterator[str]:
    for earlier, later in _turns(ledger, lambda promise: promise.overlap == "skip"):
        if _closed(earlier) > later.at:
            yield f"{later.timer}: {later.due} started while {earlier.due} was open"


def skip_resumes(ledger: Ledger) -> Iterator[str]:
    yield from _never_resumed(ledger, lambda promise: promise.overlap == "skip")


def a_chain_never_breaks(ledger: Ledger) -> Iterator[str]:
    yield from _never_resumed(ledger, lambda promise: promise.delay)


def a_chain_never_forks(ledger: Ledger) -> Iterator[str]:
    """Each run starts a whole delay after the one before. A fault may move the clock that measures it."""
    for earlier, later in _turns(ledger, lambda promise: promise.delay):
        disturbed = any(each.began <= later.at and earlier.at <= each.ended + 1 for each in ledger.outages)
        delay = 0 if disturbed else (ledger.promises[later.timer].delay or 0) - CLOCK_SECONDS
        if later.due < earlier.due or later.at < _closed(earlier) + delay:
            yield f"{later.timer}: {later.due} came {later.at - _closed(earlier):.3f} s after {earlier.due}"


def each_ending_is_followed_under_one_id(ledger: Ledger) -> Iterator[str]:
    told: dict[str, list[Call]] = defaultdict(list)
    for run, calls in ledger.runs().items():
        if run.cause:
            told[run.cause] += calls
    for run, promise, calls in _promised_runs(ledger):
        if not promise.follow_up or run.part:
            continue
        followers = told.pop(calls[0].id, [])
        event = "succeeded" if promise.answer == 200 else "failed"
        seen = sorted({(each.timer, each.json()["event"], each.id) for each in followers})
        if [each[:2] for each in seen] != [(promise.follow_up, event)]:
            yield f"{run} {event}, and was followed by {seen or 'nothing'}"
        elif any(call.at > followers[0].at and not _sent_on_waking(ledger, call) for call in calls):
            yield f"{run} was followed before it had ended"
    for cause, followers in told.items():
        yield f"{followers[0].timer} ran for {cause}, which should have no follow-up"


def a_report_ends_a_long_job(ledger: Ledger) -> Iterator[str]:
    for run, calls in ledger.runs().items():
        reported = ledger.reports.get(calls[0].id, math.inf)
        if any(call.at > reported and not _sent_on_waking(ledger, call) for call in calls):
            yield f"{run} was called after its report was accepted"


def missed_deadlines_are_noted(ledger: Ledger) -> Iterator[str]:
    expected = {promise.timer for promise in list(ledger.promises.values()) if promise.misses_its_deadline}
    for timer in sorted(expected ^ ledger.missed):
        yield f"{timer} {'missed' if timer in expected else 'kept'} its deadline, and the API says otherwise"


def nothing_is_stuck(ledger: Ledger) -> Iterator[str]:
    yield from ledger.unfinished


def no_process_dies(ledger: Ledger) -> Iterator[str]:
    yield from ledger.deaths


def api_answers_or_says_503(ledger: Ledger) -> Iterator[str]:
    """Or 429, while a fault keeps transactions from ending and so from giving up their locks."""
    stalls = [outage for outage in ledger.outages if outage.stops_database or outage.freezes]
    without_cause = [
        reply
        for reply in ledger.turned_away
        if not any(stall.began < reply.answered and reply.sent < stall.ended for stall in stalls)
    ]
    for reply in ledger.surprises + without_cause:
        yield f"{reply.request} answered {reply.status} at {reply.answered:.3f}: {str(reply.body)[:200]}"


INVARIANTS: list[Callable[[Ledger], Iterator[str]]] = [
    nothing_is_lost,
    nothing_is_early,
    nothing_is_unasked,
    one_id_per_due_time,
    repeats_only_after_a_cut,
    no_call_after_cancelled,
    an_edit_in_time_wins,
    throttle_caps_open_calls,
    throttle_keeps_its_pace,
    queue_keeps_its_order,
    skip_never_overlaps,
    skip_resumes,
    a_chain_never_breaks,
    a_chain_never_forks,
    each_ending_is_followed_under_one_id,
    a_report_ends_a_long_job,
    missed_deadlines_are_noted,
    nothing_is_stuck,
    no_process_dies,
    api_answers_or_says_503,
]


def judge(ledger: Ledger) -> list[Violation]:
    return [Violation(check.__name__, detail) for check in INVARIANTS for detail in check(ledger)]


def repeats(ledger: Ledger) -> Iterator[tuple[Run, Call, Call]]:
    """Each pair of calls whose second the receiver did not bring on itself, by failing or by silence."""
    for run, promise, calls in _promised_runs(ledger):
        for earlier, later in pairwise(calls):
            failed = earlier.status is not None and earlier.status >= 300
            silent = earlier.status == 202 and later.at - earlier.at >= (promise.complete_within or math.inf)
            hung = earlier.at < promise.hangs_until
            if not (failed or silent or hung) or later.attempt <= earlier.attempt:
                yield run, earlier, later


def lateness(ledger: Ledger, back_at: float = 0) -> dict[Run, float]:
    """Seconds from each due time, or from `back_at` if later, to the first call that was not cut off."""
    return {
        run: next((call for call in calls if call.status), calls[-1]).at
        - max(run.due / 1000, promise.owed_from, back_at)
        for run, promise, calls in _promised_runs(ledger)
        if promise.timed and not promise.waits_its_turn
    }


def _promised_runs(ledger: Ledger) -> Iterator[tuple[Run, Promise, list[Call]]]:
    for run, calls in ledger.runs().items():
        if promise := ledger.promises.get(run.timer):
            yield run, promise, calls


def _never_resumed(ledger: Ledger, chosen: Callable[[Promise], object]) -> Iterator[str]:
    calm_since = max((outage.ended for outage in ledger.outages), default=0)
    resumed = {run.timer for run in ledger.runs() if run.due / 1000 > calm_since}
    for promise in list(ledger.promises.values()):
        if chosen(promise) and promise.timer not in resumed:
            yield f"{promise.timer} never ran after the last fault"


def _closed(call: Call) -> float:
    return call.closed_at or math.inf


def _was_cut_off(ledger: Ledger, call: Call) -> bool:
    recordable = _closed(call)
    for outage in ledger.outages:
        if outage.stops_database and outage.began <= recordable + RECORDING_SECONDS:
            recordable = max(recordable, outage.ended)
    return any(
        outage.cuts_calls
        and outage.began <= recordable + RECORDING_SECONDS
        and call.at <= (outage.ended if outage.freezes else outage.began) + WAKING_SECONDS
        for outage in ledger.outages
    )


def _sent_on_waking(ledger: Ledger, call: Call) -> bool:
    return any(outage.freezes and abs(call.at - outage.ended) <= WAKING_SECONDS for outage in ledger.outages)


def _in_order(ledger: Ledger, timers: set[str]) -> list[Call]:
    calls = (call for run, calls in ledger.runs().items() if run.timer in timers for call in calls)
    return sorted((call for call in calls if not _sent_on_waking(ledger, call)), key=lambda call: call.at)


def _throttles(ledger: Ledger) -> Iterator[tuple[Promise, list[Call]]]:
    """Each throttle's calls, with the promise of one of its timers."""
    throttled = [promise for promise in ledger.promises.values() if promise.throttle]
    for name, promise in {promise.throttle: promise for promise in throttled}.items():
        yield promise, _in_order(ledger, {each.timer for each in throttled if each.throttle == name})


def _turns(ledger: Ledger, chosen: Callable[[Promise], object]) -> Iterator[tuple[Call, Call]]:
    """Each two calls in a row, of one timer, that belong to different due times."""
    by_timer = defaultdict(list)
    timers = {name for name, promise in ledger.promises.items() if chosen(promise)}
    for call in _in_order(ledger, timers):
        by_timer[call.timer].append(call)
    for calls in by_timer.values():
        for earlier, later in pairwise(calls):
            woke_between = any(
                outage.freezes
                and earlier.at <= outage.ended + WAKING_SECONDS
                and outage.ended <= later.at + 1
                for outage in ledger.outages
            )
            if earlier.due != later.due and not woke_between:
                yield earlier, later
