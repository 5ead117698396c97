"""Every state change of an execution but its claim.

    from       to                               when
    pending    running                          a worker claims it
    pending    skipped, failed, cancelled       a rule ends it, no attempt is left, or someone cancels it
    running    succeeded, failed, cancelled     the attempt ends, and no other follows
    running    pending                          a retry is due later, the claim ran out, or no call was made
    running    waiting                          the receiver answered 202
    waiting    waiting                          the receiver sends a heartbeat
    waiting    pending                          it reports a failure or stays silent, and a retry follows
    waiting    succeeded, failed, cancelled     the same without a retry, a good report, or a cancel
    finished   pending                          someone retries, replays or backfills it
    pending    failed                           someone cancels it after a replay, before its next attempt
    failed     cancelled                        someone marks it as resolved

The caller locks the rows and reads them, names what happens to each, and writes once: rows that change
alike share a statement. An execution that ends moves to the history, and one that is sent again moves back.
"""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from timers import timing
from timers.messages import Message as _
from timers.messages import sentences
from timers.models import Resent, State
from timers.models.execution import CHANGE_BITS, end_of
from timers.models.reasons import REASON_LENGTH, dump_reason, dump_tried, load_reason
from timers.store import sql
from timers.store.firing import deadline_notes, history, lanes, unfinished, wakeups
from timers.store.firing.end_notes import Endings
from timers.store.firing.lanes import Route
from timers.store.firing.tallies import Tallies
from timers.store.firing.tickets import Ticket
from timers.store.firing.wakeups import Wakeup
from timers.targets import Outcome

# A held row is woken by what it waits for. This is only the backstop, and it grows with the row's age.
RECHECK_HELD = 300_000
# Backoff jitter comes in steps, so that a burst of failures still needs few statements.
JITTER_STEPS = 8
MANY_ALIKE = 100
PROMPT_AFTER_LOSSES, MOST_LOSSES = 2, 8
PAUSED = _("Held while the timer is paused.")
QUEUED = _("Queued behind an earlier due time.")
ATTEMPT_COLUMNS = (
    *("execution_id", "number", "started_at", "error", "reported_ok", "tried", "may_have_acted"),
    *history.CARRIED,
)
# The receiver took the work on, or a gateway had passed the call on to it.
STATUSES_IN_DOUBT = (202, 502, 504)
WAITING = _("Waiting for the receiver's report.")

Values = tuple[tuple[str, Any], ...]


class Failure(NamedTuple):
    """An execution that failed for good."""

    id: str
    app: str
    timer: str
    reason: str


def _set_columns(ids: Sequence[str], assignments: dict[str, tuple[str, list[Any]]]) -> None:
    """Each field has an expression and its parameters. With `revision`, the rows have followed that edit."""
    version, params = "version + 1", list[Any]()
    if "revision" in assignments:
        revision, params = assignments.pop("revision")
        version = f"{'GREATEST' if sql.is_mysql() else 'MAX'}({version}, ({revision}) << {CHANGE_BITS})"
    others = "".join(f", {field} = {expression}" for field, (expression, _) in assignments.items())
    sql.execute(
        f"UPDATE timers_execution {sql.using()} SET version = {version}{others} WHERE id IN {sql.ids(ids)}",
        [*params, *(value for _, given in assignments.values() for value in given)],
    )


def update(ids: Sequence[str], **values: Any) -> None:
    for chunk in sql.chunks(ids):
        _set_columns(chunk, {field: ("%s", [value]) for field, value in values.items()})


def _update_each(rows: Sequence[tuple[str, Values]]) -> None:
    """One statement for rows that set the same columns to different values."""
    ids, assignments = [pk for pk, _ in rows], {}
    for column in zip(*(values for _field, values in rows), strict=True):
        alike = defaultdict(list)
        for pk, (_field, value) in zip(ids, column, strict=True):
            alike[value].append(pk)
        cases = " ".join(f"WHEN id IN {sql.ids(some)} THEN %s" for some in alike.values())
        assignments[column[0][0]] = "%s" if len(alike) == 1 else f"CASE {cases} END", list(alike)
    _set_columns(ids, assignments)


def _update_all(updates: Mapping[Values, list[str]]) -> None:
    """Failures at many destinations each have a reason of their own, and must not each take a statement."""
    few: dict[tuple[str, ...], list[tuple[str, Values]]] = defaultdict(list)
    for values, ids in updates.items():
        if len(ids) >= MANY_ALIKE:
            update(ids, **dict(values))
        else:
            few[tuple(dict(values))] += [(pk, values) for pk in ids]
    for rows in few.values():
        for chunk in sql.chunks(rows, 2 * MANY_ALIKE):
            _update_each(chunk)


def wake(ids: Sequence[str]) -> None:
    """Have these pending rows judged again as soon as they are ready."""
    for chunk in sql.chunks(ids):
        sql.execute(
            f"UPDATE timers_execution {sql.using()} SET version = version + 1, "
            "reason = CASE WHEN held THEN NULL ELSE reason END, held = FALSE, wake_at = ready_at, "
            f"announce_at = ready_at WHERE id IN {sql.marks(chunk)} AND state = 'pending'",
            chunk,
        )


class Transitions:
    def __init__(self, now: int) -> None:
        self.now = now
        self.failures: list[Failure] = []
        # Lanes in which these changes may have made room for a row that waits, each with its app.
        self.freed_lanes: dict[str, int] = {}
        # By timer with `overlap: skip`: the run whose attempt ends here.
        self.ended_runs: dict[int, str] = {}
        self._updates: dict[Values, list[str]] = defaultdict(list)
        self._ended: dict[str, tuple[Ticket, tuple[Any, ...], tuple[Any, ...]]] = {}
        self._restarted: list[tuple[Ticket, dict[str, Any]]] = []
        self._attempts: list[tuple[Any, ...]] = []
        self._places: dict[int, list[str]] = defaultdict(list)
        self._ordered: dict[int, Ticket] = {}
        self._to_wake: list[str] = []
        self._endings = Endings(now)
        self._lost_runs: set[str] = set()
        # Of timers that are paused or resumed here: the runs that the pause held, and the others.
        self._held_runs: set[str] = set()
        self._free_runs: set[str] = set()
        # By attempt number, the long jobs whose wait for a report ends here.
        self._waits_ended: dict[int, list[str]] = defaultdict(list)
        self._tallies = Tallies()

    def _set(self, ticket: Ticket, **values: Any) -> None:
        self._updates[tuple(values.items())].append(ticket.id)

    def _make_way(self, ticket: Ticket) -> None:
        if ticket.state == "waiting":
            self._waits_ended[ticket.attempt_count].append(ticket.id)
        if ticket.depends_on_others:
            if ticket.state != State.PENDING and lanes.throttle_of(ticket.lane):
                self.freed_lanes[ticket.lane] = ticket.app_id
            if ticket.overlap != "allow":
                self._ordered[ticket.timer_id] = ticket
            if ticket.overlap == "skip" and ticket.state != State.PENDING:
                self.ended_runs[ticket.timer_id] = ticket.run

    def end(
        self,
        ticket: Ticket,
        state: State,
        reason: str,
        dismissal: int | None = None,
        attempt: tuple[Any, ...] = history.NO_ATTEMPT,
    ) -> None:
        """Without counting it, as when it goes back to an ending that was counted before."""
        ending = str(state), dump_reason(reason) if reason else None, dismissal, self.now
        self._ended[ticket.id] = ticket, ending, attempt
        self._make_way(ticket)
        if ticket.is_followed:
            self._endings.add(ticket, state)

    def finish(
        self, ticket: Ticket, state: State, reason: str = "", host: str = "", dismissal: int | None = None
    ) -> None:
        self.end(ticket, state, reason, dismissal)
        self._tallies.add(ticket.app_id, host or ticket.host, state)
        if state in (State.FAILED, State.SKIPPED) and ticket.is_on_schedule:
            self._lost_runs.add(ticket.run)
        if state is State.FAILED:
            self.failures.append(Failure(ticket.id, ticket.app_name, ticket.name, reason[:REASON_LENGTH]))

    def succeed(self, ticket: Ticket, outcome: Outcome, started_at: int, duration: int) -> None:
        """By the attempt that ends here, which the execution carries unless there is more to say of it."""
        if outcome.tried:
            self.log_attempt(ticket, outcome, started_at, duration)
            self.end(ticket, State.SUCCEEDED, outcome.note)
        else:
            ticket.started_at = started_at
            attempt = self._count_attempt(ticket, outcome, started_at, duration)
            self.end(ticket, State.SUCCEEDED, outcome.note, attempt=attempt)
        self._tallies.add(ticket.app_id, outcome.last_host or ticket.host, State.SUCCEEDED)

    def hold(self, ticket: Ticket, reason: str, recheck: int = 0, **values: Any) -> None:
        # In powers of two, so that a backlog still needs few statements.
        recheck = recheck or RECHECK_HELD << (max(0, self.now - ticket.ready_at) // RECHECK_HELD).bit_length()
        values |= {"reason": dump_reason(reason), "wake_at": self.now + recheck, "announce_at": None}
        self._set(ticket, held=True, **values)

    def reroute(self, ticket: Ticket, route: Route, paused: bool, revision: int, queued: bool) -> None:
        """Its timer has changed, so it is judged again, unless it is clear that it must go on waiting."""
        values: dict[str, Any] = {**route._asdict(), "paused": paused, "revision": revision}
        if bool(paused) != bool(ticket.paused) and ticket.is_on_schedule and not ticket.stop_reason:
            was_held = ticket.paused and ticket.state == State.PENDING
            (self._held_runs if was_held else self._free_runs).add(ticket.run)
        if ticket.failures and ticket.ready_at > self.now + ticket.policy.max_backoff:
            values["ready_at"] = self.now + ticket.policy.max_backoff
        if (paused or queued) and ticket.state == State.PENDING and ticket.ready_at <= self.now:
            self.hold(ticket, PAUSED if paused else QUEUED, **values)
            return
        if ticket.state == State.RUNNING and ticket.claimed_revision is None:
            values["claimed_revision"] = ticket.sent_revision
        if ticket.state == State.WAITING:  # its wakeup names its former lane
            values["announce_at"] = ticket.wake_at
        self._set(ticket, **values)
        if ticket.state == State.PENDING:
            self._to_wake.append(ticket.id)
        elif route.lane != ticket.lane:
            self.freed_lanes[ticket.lane] = ticket.app_id

    def move_up(self, ticket: Ticket, place: int) -> None:
        self._places[place].append(ticket.id)

    def cancel(self, ticket: Ticket, reason: str, await_report: bool = False) -> None:
        """An attempt that is under way cannot be taken back: it ends by itself, and is not retried."""
        if ticket.state == State.PENDING or (ticket.state == State.WAITING and not await_report):
            self.finish(ticket, State.CANCELLED, reason)
        else:
            self._set(ticket, stop_reason=dump_reason(reason))

    def wait(self, ticket: Ticket, within: int, keep_reason: bool = False) -> None:
        reason = {} if keep_reason else {"reason": dump_reason(WAITING)}
        self.wait_on(ticket, within, state="waiting", heard_at=self.now, report_within=within, **reason)

    def wait_on(self, ticket: Ticket, left: int, **values: Any) -> None:
        self._set(ticket, wake_at=self.now + left, announce_at=self.now + left, **values)

    def _pend(self, ticket: Ticket, at: int, reason: str, **values: Any) -> None:
        if ticket.stop_reason:
            self.finish(ticket, State.CANCELLED, sentences(load_reason(ticket.stop_reason), reason))
            return
        stored = dump_reason(reason)
        self._set(ticket, state="pending", reason=stored, ready_at=at, wake_at=at, announce_at=at, **values)
        self._make_way(ticket)

    def fail_attempt(self, ticket: Ticket, outcome: Outcome) -> None:
        self._tallies.add(ticket.app_id, outcome.last_host or ticket.host, "failed_attempts")
        policy, failures = ticket.policy, ticket.failures + 1
        chance = random.randrange(JITTER_STEPS) / JITTER_STEPS
        at = self.now + timing.retry_delay(
            failures, policy.backoff, policy.max_backoff, outcome.retry_after, chance
        )
        if ticket.stop_reason:
            self.finish(ticket, State.CANCELLED, sentences(load_reason(ticket.stop_reason), outcome.error))
        elif outcome.status_code in policy.stop_on:
            self.finish(
                ticket, State.FAILED, _("Not retried, as retry.stop_on asks. {}").format(outcome.error)
            )
        elif failures >= policy.max_attempts:
            self.finish(
                ticket,
                State.FAILED,
                _("Gave up after attempt {}. {}").format(ticket.attempt_count, outcome.error),
            )
        elif ticket.is_expired(at):
            self.finish(
                ticket, State.FAILED, _("Expires before it could be tried again. {}").format(outcome.error)
            )
        else:
            self._pend(ticket, at, outcome.error, failures=failures, losses=0)

    def lose_attempt(self, ticket: Ticket) -> None:
        """Our own crash does not count against the retry budget. But a call may be what causes it."""
        error = _("The worker stopped answering during the attempt, so its result is unknown.")
        self.log_attempt(ticket, Outcome(error, may_have_acted=True), ticket.started_at, None)
        self._tallies.add(ticket.app_id, ticket.host, "lost_attempts")
        losses, at = ticket.losses + 1, ticket.ready_at
        if losses > PROMPT_AFTER_LOSSES:
            # At random, so that those which merely ran beside the culprit part from it.
            at = self.now + random.randint(1, 2**losses) * 1000
        if losses >= MOST_LOSSES and not ticket.stop_reason:
            reason = _("Gave up: its worker died in {} attempts in a row. The call may be the cause.").format(
                losses
            )
            self.finish(ticket, State.FAILED, reason)
        else:
            self._pend(ticket, at, error, lost=True, losses=losses)

    def unclaim(self, ticket: Ticket) -> None:
        """The worker made no call after all."""
        self._pend(ticket, ticket.ready_at, "", attempt_count=ticket.attempt_count - 1)

    def restart(self, ticket: Ticket, shard: int, route: Route, revision: int, at: int, how: Resent) -> None:
        """Send a finished execution again under its id, with expiry and the retry budget afresh."""
        values = {
            "state": "pending",
            "resent": how.value or None,
            "version": max(ticket.version + 1, revision << CHANGE_BITS),
            "shard": shard,
            **route._asdict(),
            **dict.fromkeys(("due_at", "ready_at", "wake_at", "announce_at"), at),
        }
        self._restarted.append((ticket, values))

    def log_attempt(
        self,
        ticket: Ticket,
        outcome: Outcome,
        started_at: int,
        duration: int | None,
        reported_ok: bool | None = None,
    ) -> None:
        error = dump_reason(outcome.error)
        tried = dump_tried([each._asdict() for each in outcome.tried]) if outcome.tried else None
        got_through = not error or reported_ok is not None
        may_have_acted = got_through or outcome.may_have_acted or outcome.status_code in STATUSES_IN_DOUBT
        row = ticket.id, ticket.attempt_count, started_at, error, reported_ok, tried, may_have_acted
        self._attempts.append((*row, *self._count_attempt(ticket, outcome, started_at, duration)))
        if reported_ok is not None:
            self._waits_ended[ticket.attempt_count].append(ticket.id)

    def _count_attempt(
        self, ticket: Ticket, outcome: Outcome, started_at: int, duration: int | None
    ) -> tuple[Any, ...]:
        """Returns its values for `history.CARRIED`."""
        lateness = max(0, started_at - ticket.ready_at)
        for earlier in outcome.tried[:-1]:
            self._tallies.add(ticket.app_id, earlier.host, "attempts")
            self._tallies.add(ticket.app_id, earlier.host, "failed_attempts")
        self._tallies.add(ticket.app_id, outcome.last_host or ticket.host, "attempts")
        if ticket.attempt_count == 1:
            self._tallies.add_lateness(ticket.app_id, ticket.host, lateness)
        if ticket.rescued:
            self._tallies.add(ticket.app_id, ticket.host, "rescued")
        response = outcome.response[:1024]
        return ticket.worker, lateness, duration, outcome.status_code, response, ticket.sent_revision

    def write(self) -> None:
        _update_all(self._updates)
        history.enter(list(self._ended.values()))
        history.leave(self._restarted)
        for place, ids in self._places.items():  # unless it has been claimed, held or ended meanwhile
            sql.execute(
                f"UPDATE timers_execution {sql.using()} SET wake_at = %s WHERE id IN {sql.marks(ids)} "
                "AND state = 'pending' AND NOT held AND ready_at <= %s",
                [place, *ids, self.now],
            )
        sql.insert("timers_attempt", ATTEMPT_COLUMNS, self._attempts)
        for number, ids in self._waits_ended.items():
            sql.execute(
                "UPDATE timers_attempt SET wait_ended_at = %s "
                f"WHERE execution_id IN {sql.marks(ids)} AND number = %s",
                [self.now, *ids, number],
            )
        self._endings.write()
        deadline_notes.lose(self._lost_runs, self.now)
        deadline_notes.settle(self._free_runs, self._held_runs, self.now)
        wake(self._to_wake)
        if self._ordered:
            self._wake_next_in_line()
        # A full throttle has no wakeup, and no message comes for what waits behind it.
        throttled = [each for each in self.freed_lanes.items() if lanes.throttle_of(each[0])]
        wakeups.add([Wakeup("pending", *each, self.now) for each in throttled], self.now)
        self._tallies.write(self.now)

    def _wake_next_in_line(self) -> None:
        """The timers' locks keep a claim from holding a row behind one that is ending here."""
        queues = sql.numbers([pk for pk, ticket in self._ordered.items() if ticket.overlap == "queue"])
        # In a queue the search ends at the first row that waits, held or not: the others are behind it.
        waits = f"NOT paused AND (held OR state = 'pending' AND timer_id IN {queues})"
        firsts = [rows[0] for rows in unfinished.oldest(self._ordered, 1, waits).values()]
        query = (
            f"SELECT id, lane, app_id FROM timers_execution {sql.using()} WHERE id > %s AND id < %s AND held"
        )
        held = sql.fetch_together([(query, (first.run, end_of(first.run))) for first in firsts])
        wake([row[0] for row in held])
        self.freed_lanes |= {lane: app_id for _, lane, app_id in held}
