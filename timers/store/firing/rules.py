"""Whether a due execution may start: expiry, pauses, `catch_up: latest` and overlap.

All of it is judged when claiming, never when planning, so it comes out the same whichever part was down.
The parts of one run count as one, and runs are in the order of their ids.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain

from timers import timing
from timers.messages import Message as _
from timers.models import DeferredEdit, Dismissal, Origin, State
from timers.models.execution import due_of, end_of, first_id_at, number_of, run_of
from timers.store import sql
from timers.store.firing import both_tables, lanes, tickets, unfinished
from timers.store.firing.tickets import ON_SCHEDULE, Ticket
from timers.store.firing.transitions import PAUSED, QUEUED, Transitions

# How many of a timer's unfinished executions are looked at together. The others have their turn later.
LOOKED_AT = 64
# When a run ends. Of more than this, the next one runs, and the rest are skipped beside it.
MOST_SKIPPED = 2000
# What has begun, or was sent again by hand, is not skipped for an overlap. It waits for its turn.
UNTRIED = "attempt_count = 0 AND origin IN ('schedule', 'run') AND resent IS NULL"


def looks_at_siblings(ticket: Ticket) -> bool:
    return ticket.overlap != "allow" or ticket.catch_up == "latest"


def may_start_alone(ticket: Ticket, now: int) -> bool:
    """True if nothing but its time stands between this execution and an attempt."""
    return now < ticket.held_from and not (
        ticket.depends_on_others or ticket.paused or ticket.is_expired(now) or _out_of_attempts(ticket)
    )


def _out_of_attempts(ticket: Ticket) -> bool:
    return ticket.failures > 0 and ticket.failures >= ticket.policy.max_attempts


def _overlap_reason(running: str) -> str:
    return _("Overlap: the run due at {} was still going.").format(timing.format_instant(due_of(running)))


def _lock_pending(ids: Sequence[str]) -> list[Ticket]:
    """One that someone else is looking at is judged when its own turn comes."""
    locked = tickets.load(list(tickets.lock(ids, skip_locked=True)))
    return [ticket for ticket in locked if ticket.state == State.PENDING and not ticket.outdated]


def _overlapped(after: dict[int, str], now: int) -> list[Ticket]:
    """By timer, the due runs after this id, of which no part has begun."""
    untried = f"{UNTRIED} AND NOT paused AND due_at <= {now:d}"
    later = _lock_pending(unfinished.among_next(after, LOOKED_AT, untried))
    parts = both_tables.fetch(
        f"SELECT id, NOT ({UNTRIED}) FROM {{table}} WHERE id > %s AND id < %s "
        "AND (attempt_count > 0 OR state = 'pending')",
        [(run, end_of(run)) for run in {t.run for t in later if t.part_count}],
    )
    begun = {run_of(part_id) for part_id, has_begun in parts if has_begun}
    # The parts of a run are skipped together, also those beyond what was looked at.
    seen = {ticket.id for ticket in later}
    later += _lock_pending([pk for pk, _ in parts if pk not in seen and run_of(pk) not in begun])
    return [ticket for ticket in later if ticket.run not in begun]


def _with_any_since(rows: str, timer_ids: Collection[int], since: str) -> list[int]:
    """Most have none. Asked for the newest rows of many timers at once, MariaDB may read the whole index."""
    last = f"SELECT id FROM {rows} WHERE timer_id = t.id ORDER BY id DESC LIMIT 1"
    query = f"SELECT t.id FROM timers_timer t {sql.using()} WHERE t.id IN {sql.numbers(timer_ids)}"
    return sql.column(f"{query} AND ({last}) >= %s", [since])


def skip_overlapped(ended_runs: dict[int, str], now: int) -> None:
    """Skip what fell due during these runs. A throttle or a full lane may have kept it from being judged."""
    skipped, after = 0, {timer_id: end_of(run) for timer_id, run in ended_runs.items()}
    while skipped < MOST_SKIPPED and (overlapped := _overlapped(after, now)):
        transitions = Transitions(now)
        for later in overlapped:
            transitions.finish(later, State.SKIPPED, _overlap_reason(ended_runs[later.timer_id]))
        transitions.write()
        skipped += len(overlapped)


@dataclass
class _Siblings:
    """A timer's runs."""

    oldest_unfinished: str
    # How many of its executions were seen.
    unfinished: int = 0
    under_way: set[str] = field(default_factory=set)


class Judge:
    """Judges the tickets of one transaction, which holds their locks and those of their timers."""

    def __init__(self, due: Sequence[Ticket], transitions: Transitions) -> None:
        self.transitions, self.now = transitions, transitions.now
        self._ended: set[str] = set()
        self._judged_for_skipping: set[str] = set()
        self._siblings: dict[int, _Siblings] = {}
        self._read_siblings({ticket.timer_id: ticket.lane for ticket in due if looks_at_siblings(ticket)})
        if latest := [t for t in due if t.catch_up == "latest" and t.is_on_schedule]:
            self._supersede(latest)

    def admits(self, ticket: Ticket) -> bool:
        """If not, the execution is ended or held, with the reason."""
        if ticket.id in self._ended:
            return False
        if ticket.is_expired(self.now):
            limit = timing.format_duration(ticket.expires_after or 0)
            tried = ticket.failures or ticket.lost
            reason = _("Expired: no attempt may start more than {} after the due time.").format(limit)
            self._end(ticket, State.FAILED if tried else State.SKIPPED, reason)
        elif _out_of_attempts(ticket):
            self._end(ticket, State.FAILED, _("No attempts are left under the changed retry.max_attempts."))
        elif ticket.paused:
            self.transitions.hold(ticket, PAUSED)
        else:
            return ticket.overlap == "allow" or self._has_its_turn(ticket)
        return False

    def note_start(self, ticket: Ticket) -> None:
        if ticket.overlap != "allow":
            self._siblings[ticket.timer_id].under_way.add(ticket.run)

    def _end(self, ticket: Ticket, state: State, reason: str) -> None:
        if ticket.id not in self._ended:
            self._ended.add(ticket.id)
            self.transitions.finish(ticket, state, reason)

    def _has_its_turn(self, ticket: Ticket) -> bool:
        siblings = self._siblings[ticket.timer_id]
        others = siblings.under_way - {ticket.run}
        if ticket.overlap == "queue" and siblings.oldest_unfinished < ticket.run:
            self.transitions.hold(ticket, QUEUED)
        elif not others:
            return True
        elif not (ticket.overlap == "skip" and self._skip(ticket, min(others))):
            self.transitions.hold(ticket, _("Held while another due time is running."))
        return False

    def _skip(self, ticket: Ticket, running: str) -> bool:
        untried = not (ticket.attempt_count or ticket.resent) and ticket.origin in (
            Origin.SCHEDULE,
            Origin.RUN,
        )
        if untried and ticket.run > running and ticket.run not in self._judged_for_skipping:
            for later in _overlapped({ticket.timer_id: ticket.run}, self.now):
                self._end(later, State.SKIPPED, _overlap_reason(running))
            self._judged_for_skipping.add(ticket.run)
        return ticket.id in self._ended

    def _read_siblings(self, waits_in: dict[int, str]) -> None:
        found = unfinished.oldest(waits_in, LOOKED_AT)
        long = [timer_id for timer_id, rows in found.items() if len(rows) == LOOKED_AT]
        # While an edit is deferred, a call may still be in the timer's former lane.
        moving = long and DeferredEdit.objects.filter(pk__in=long).exists()
        own = {waits_in[timer_id] for timer_id in long}
        beyond = unfinished.under_way(long, None if moving or any(map(lanes.hold_of, own)) else own)
        for row in chain(*found.values(), beyond):
            siblings = self._siblings.setdefault(row.timer_id, _Siblings(row.run))
            siblings.unfinished += 1
            if row.state != State.PENDING:
                siblings.under_way.add(row.run)

    def _newest_due(self, latest: list[Ticket]) -> dict[int, int]:
        """By timer, the newest due time that has come."""
        since = first_id_at(min(ticket.scheduled_for for ticket in latest))
        query = (
            f"SELECT timer_id, id FROM %s WHERE timer_id IN {{keys}} AND id >= '{since}' AND {ON_SCHEDULE} "
            f"AND due_at <= {self.now:d} %s ORDER BY timer_id DESC, id DESC"
        )
        series = {ticket.timer_id: ticket.series for ticket in latest}
        current = {ticket.timer_id for ticket in latest if number_of(ticket.id) == ticket.series}
        last: dict[int, str] = {}

        def read_last(rows: str, timer_ids: Collection[int], more: str = "") -> None:
            found = sql.first_of_each(query % (rows, more), timer_ids, 1, descending=True)
            for ((timer_id, pk),) in found.values():
                last[timer_id] = max(pk, last.get(timer_id, ""))

        # In this order, so that one which ends in between is seen.
        several = [pk for pk in series if self._siblings[pk].unfinished > 1]
        read_last(f"{both_tables.OPEN} {sql.using('execution_of_timer')}", several)
        history = f"{both_tables.PAST} {sql.using('history_of_timer')}"
        # What a pause passed over never ran, and so supersedes nothing.
        is_no_pause = f"AND COALESCE(dismissal, 0) <> {Dismissal.PAUSE:d}"
        read_last(history, _with_any_since(history, series, since), is_no_pause)
        # A former series supersedes none of the current one: a one-shot may be set again to before its run.
        newest = {
            timer_id: due_of(pk)
            for timer_id, pk in last.items()
            if timer_id not in current or number_of(pk) == series[timer_id]
        }
        return newest | dict(self._due_but_unplanned(list(series)))

    def _supersede(self, latest: list[Ticket]) -> None:
        """End the runs that still wait although a newer one is due."""
        newest = self._newest_due(latest)
        behind = [pk for pk, due in newest.items() if due_of(self._siblings[pk].oldest_unfinished) < due]
        has_come = f"{ON_SCHEDULE} AND due_at <= {self.now:d}"
        ids = unfinished.among_next(dict.fromkeys(behind, ""), LOOKED_AT, has_come)
        ids += unfinished.among_next({pk: first_id_at(newest[pk]) for pk in behind}, LOOKED_AT, has_come)
        runs = {run.id: run for run in [*_lock_pending(ids), *latest] if run.timer_id in behind}
        places: dict[int, int] = {}
        for _key, run in sorted(runs.items()):
            due, place = newest[run.timer_id], places.get(run.timer_id, run.wake_at)
            if run.scheduled_for < due:
                reason = _("Superseded by the run due at {} (catch_up: latest).").format(
                    timing.format_instant(due)
                )
                self._end(run, State.SKIPPED, reason)
                places[run.timer_id] = min(run.wake_at, place)
            elif place < run.wake_at:
                # It takes the older run's place in line, or in a lane that lags it would never be first.
                self.transitions.move_up(run, place)

    def _due_but_unplanned(self, timer_ids: list[int]) -> list[tuple[int, int]]:
        overdue = sql.fetch(
            f"SELECT id, next_due, schedule FROM timers_timer WHERE id IN {sql.marks(timer_ids)} "
            "AND plan_at <= %s",
            [*timer_ids, self.now],
        )
        return [
            (timer_id, due)
            for timer_id, due, schedule in overdue
            if due + timing.jitter_delay(timer_id, round(json.loads(schedule).get("jitter", 0) * 1000))
            <= self.now
        ]
