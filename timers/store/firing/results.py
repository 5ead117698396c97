"""How attempts end: with the worker's result, or with silence."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from django.db.models import QuerySet

from timers.messages import Message as _
from timers.models import Attempt, OpenExecution, State, Timer
from timers.store import clock, ownership, sql, uptime
from timers.store.firing import rules, tickets
from timers.store.firing.tickets import Ticket
from timers.store.firing.transitions import Transitions
from timers.targets import Outcome, Tried

REAP_BATCH = 1000
# Milliseconds after which a silence is judged again at the soonest: uptime is not noted more often.
SOONEST_AGAIN = 500


class Result(NamedTuple):
    ticket: Ticket
    outcome: Outcome | None  # None if the worker made no call
    started_at: int
    duration: int


def _ordered_timers(some: Iterable[Ticket]) -> set[int]:
    return {ticket.timer_id for ticket in some if ticket.overlap != "allow"}


def current_attempt(ticket: Ticket) -> QuerySet[Attempt]:
    return Attempt.objects.filter(execution_id=ticket.id, number=ticket.attempt_count)


def tried_in(ticket: Ticket) -> tuple[Tried, ...]:
    """Of an attempt that waits for its report."""
    stored = current_attempt(ticket).values_list("tried", flat=True).first()
    return tuple(Tried(**each) for each in stored or ())


def _with_progress(ids: list[str]) -> set[str]:
    if not ids:
        return set()
    return set(OpenExecution.objects.filter(pk__in=ids, reason__isnull=False).values_list("pk", flat=True))


def write(transitions: Transitions) -> None:
    transitions.write()
    rules.skip_overlapped(transitions.ended_runs, transitions.now)


@sql.transaction
def record(results: Sequence[Result], now: int) -> tuple[Transitions, list[Result]]:
    """Safe to repeat. A result whose claim has been taken over changes nothing.

    Also returns the results whose rows someone else has locked: one long edit must not hold up the others.
    """
    versions = tickets.lock([result.ticket.id for result in results], skip_locked=True)
    changed = {r.ticket.id for r in results if versions.get(r.ticket.id) != r.ticket.version}
    fresh = {ticket.id: ticket for ticket in tickets.load(list(changed))}
    # A heartbeat's message may have overtaken the 202.
    with_progress = _with_progress(
        [r.ticket.id for r in results if r.ticket.id in fresh and r.outcome and r.outcome.wait_for_report]
    )
    ordered = _ordered_timers(fresh.get(result.ticket.id, result.ticket) for result in results)
    busy_timers = ordered - tickets.lock_timers(ordered, skip_locked=True)
    transitions, postponed = Transitions(now), []
    for result in results:
        claimed, outcome, started_at, duration = result
        ticket = fresh.get(claimed.id) if claimed.id in changed else claimed
        if ticket and (ticket.id not in versions or ticket.timer_id in busy_timers):
            postponed.append(result)
        elif ticket is None or ticket.claim != claimed.claim or ticket.state != State.RUNNING:
            if outcome is not None and outcome.wait_for_report:  # the report overtook its 202
                reported = current_attempt(claimed).exclude(reported_ok=None)
                reported.update(status_code=outcome.status_code, duration_ms=duration)
                if outcome.tried:
                    reported.update(tried=[each._asdict() for each in outcome.tried])
        elif outcome is None:
            transitions.unclaim(ticket)
        elif outcome.error:
            transitions.log_attempt(ticket, outcome, started_at, duration)
            transitions.fail_attempt(ticket, outcome)
        elif outcome.wait_for_report:
            transitions.log_attempt(ticket, outcome, started_at, duration)
            transitions.wait(ticket, outcome.wait_for_report, keep_reason=ticket.id in with_progress)
        else:
            transitions.succeed(ticket, outcome, started_at, duration)
    write(transitions)
    return transitions, postponed


def _ran_out(state: State, now: int) -> str:
    query = (
        f"SELECT id FROM timers_execution e {sql.using('execution_by_state')} "
        f"WHERE state = '{state.value}' AND wake_at <= {now:d}"
    )
    if state != State.RUNNING:
        return query
    # A worker that is alive but could not renew its claims, as on a full disk, still has their results.
    behind = f"FROM timers_node WHERE name = e.worker AND alive_until > {now:d} AND renewed_at < e.wake_at"
    return f"{query} AND {ownership.owned()} AND (SELECT COUNT(*) {behind}) = 0"


def _time_left(waiting: Collection[str], now: int) -> dict[str, int]:
    """By long job, for how much longer it may be silent."""
    jobs = sql.fetch(
        f"SELECT id, heard_at, report_within FROM timers_execution WHERE id IN {sql.ids(waiting)}"
    )
    spans = uptime.spans_since(min(heard_at for _, heard_at, _ in jobs)) if jobs else []
    return {pk: within - uptime.within(spans, heard_at, now) for pk, heard_at, within in jobs}


def any_claim_ran_out(now: int) -> bool:
    return bool(sql.fetch(f"{_ran_out(State.RUNNING, now)} LIMIT 1"))


@sql.transaction
def reap(state: State, lane: str | None = None, by: float = math.inf) -> Transitions:
    """End the attempts whose claim, or wait for a report, has run out by now and by the caller's time.

    Without a lane this reads all rows of the state, which is cheap for claims: the workers' room bounds them.
    """
    transitions = Transitions(clock.now())
    query = _ran_out(state, int(min(by, transitions.now)))
    query, params = f"{query} {'AND lane = %s' if lane else ''} LIMIT {REAP_BATCH}", [lane] if lane else []
    # The reports of an app that moves are refused for a while.
    seen = [t for t in tickets.load(sql.column(query, params)) if state == State.RUNNING or not t.is_moving]
    timer_ids = tickets.lock_timers({ticket.timer_id for ticket in seen}, skip_locked=True)
    if not (ids := set(tickets.lock([t.id for t in seen if t.timer_id in timer_ids], skip_locked=True))):
        return transitions
    cut_off: dict[int, set[int]] = defaultdict(set)
    # Asked again under the locks, since a renewal or heartbeat may have come in between.
    ids &= set(sql.column(query, params))
    time_left = _time_left(ids, transitions.now) if state == State.WAITING else {}
    for ticket in tickets.load(list(ids)):
        if ticket.state == State.RUNNING:
            transitions.lose_attempt(ticket)
            cut_off[ticket.scheduled_for].add(ticket.timer_id)
        elif time_left[ticket.id] > 0:
            transitions.wait_on(ticket, max(time_left[ticket.id], SOONEST_AGAIN))
        else:
            error = _("The receiver answered 202, but sent no report or heartbeat within complete_within.")
            current_attempt(ticket).update(error=error)
            transitions.fail_attempt(ticket, Outcome(error, tried=tried_in(ticket)))
    for due, timers in cut_off.items():
        Timer.objects.filter(pk__in=timers).exclude(cut_off_due__gt=due).update(cut_off_due=due)
    write(transitions)
    return transitions
