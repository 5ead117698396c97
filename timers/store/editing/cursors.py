"""Moving the planning cursors of locked timers, for edits, pauses and new calendars."""

import functools
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, ParamSpec, TypeVar

from timers import timing
from timers.errors import Busy
from timers.messages import Message as _
from timers.models import Phase, Timer
from timers.models.execution import SERIES_NUMBERS, due_of, first_id_at, number_of, run_of
from timers.store import clock, sql
from timers.store.editing import locks, pauses, timer_rows
from timers.store.firing import both_tables, deadline_notes, planning, tallies, tickets

CURSOR_COLUMNS = (
    *("next_due", "runs", "awaited_due", "last_run_ended"),
    *("plan_at", "plan_error", "phase", "ended_at", "revision"),
)
CATCH_UP_ROUNDS = 10

P = ParamSpec("P")
T = TypeVar("T")


class Behind(Exception):
    """These timers owe more executions than one transaction should plan."""

    def __init__(self, timer_ids: Sequence[int]) -> None:
        self.timer_ids = timer_ids


@sql.transaction
def _catch_up_a_step(timer_ids: Sequence[int], now: int) -> bool:
    locks.hold(timer_ids)
    return planning.plan_some_overdue(timer_ids, now)


def transaction(function: Callable[P, T]) -> Callable[P, T]:
    """A transaction that rewinds. If timers are far behind, it gives way to small ones that plan them."""
    attempt = sql.transaction(tallies.written_last()(function))

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        for _round in range(CATCH_UP_ROUNDS):
            try:
                return attempt(*args, **kwargs)
            except Behind as behind:
                now = clock.now()
                while not _catch_up_a_step(behind.timer_ids, now):
                    pass
        raise Busy(_("These timers come due faster than they can be planned. Change fewer of them at once."))

    return run


def new_series() -> int:
    return random.randrange(len(SERIES_NUMBERS))


def move(timer: Timer, next_due: int | None, goes_on: bool = False, now: int = 0) -> None:
    """A timer `goes_on` without a next due time if it is manual, or waits for a run. Else it ends `now`."""
    timer.next_due, timer.plan_error = next_due, ""
    timer.plan_at = None if timer.paused else next_due
    if goes_on or next_due is not None:
        timer.phase, timer.ended_at = Phase.SCHEDULED.value, None
    else:
        timer.phase, timer.ended_at = Phase.FINISHED.value, timer.ended_at or now


class _Ahead(NamedTuple):
    id: str
    timer_id: int
    untouched: bool
    is_on_schedule: bool

    @property
    def due(self) -> int:
        return due_of(self.id)


def _ahead_of(timer_ids: Sequence[int], now: int) -> list[_Ahead]:
    query = (
        f"SELECT id, timer_id, state = 'pending' AND attempt_count = 0, {tickets.ON_SCHEDULE} FROM {{table}} "
        f"WHERE timer_id IN {sql.numbers(timer_ids)} AND id >= %s AND origin IN ('schedule', 'backfill')"
    )
    return list(map(_Ahead._make, both_tables.fetch(query, [[first_id_at(now + 1)]], "of_timer")))


def _removable(ahead: list[_Ahead], timers: Mapping[int, Timer]) -> list[_Ahead]:
    """A `fixed_delay` keeps a run of which anything has ended: planned again, it would not end again."""
    kept = {(row.timer_id, row.due) for row in ahead if not (row.untouched and row.is_on_schedule)}
    return [
        row
        for row in ahead
        if "fixed_delay" not in timers[row.timer_id].schedule or (row.timer_id, row.due) not in kept
    ]


def may_have_executions(timer: Timer) -> bool:
    return bool(timer.runs or timer.revision)


def rewind(timers: Sequence[Timer], now: int, cancelling: bool = False) -> int:
    """Plan what these timers already owe, and take back what was planned ahead. Returns the time.

    So a change during an outage loses nothing, and one just before a due time wins over it.
    `now` was read under their locks. They are changed in memory; the caller moves and saves them.
    Raises Behind, unless what they owe would only be planned to be cancelled.
    """
    by_id = {timer.pk: timer for timer in timers}
    ids = list(by_id)
    ahead = _ahead_of(ids, now) if any(map(may_have_executions, timers)) else []
    if ahead:
        # The time is read again after locking, so no execution that is still ahead by it can have started.
        tickets.lock([row.id for row in ahead])
        now = max(now, clock.now())
        ahead = _ahead_of(ids, now)
    if owing := [timer.pk for timer in timers if timer.plan_at is not None and timer.plan_at <= now]:
        if not planning.plan_some_overdue(owing, now) and not cancelling:
            raise Behind(owing)
        query = "SELECT id, next_due, runs, phase, awaited_due FROM timers_timer WHERE id IN "
        for timer_id, *cursor in sql.fetch(query + sql.numbers(owing)):
            timer = by_id[timer_id]
            timer.next_due, timer.runs, timer.phase, timer.awaited_due = cursor
    if not cancelling:
        pauses.record(
            [t.pk for t in timers if t.paused and t.next_due is not None and t.next_due <= now], now
        )
    planned: dict[int, set[int]] = defaultdict(set)
    removable = _removable(ahead, by_id)
    for row in removable:
        if number_of(row.id) == by_id[row.timer_id].series:
            planned[row.timer_id].add(row.due)
    sql.delete(both_tables.OPEN, [row.id for row in removable if row.untouched])
    deadline_notes.delete({run_of(row.id) for row in removable if by_id[row.timer_id].succeed_within})
    for timer in timers:
        # One that was cancelled by hand stays, and an earlier rewind may have taken it back already.
        taken_back = [due for due in planned[timer.pk] if timer.next_due is None or due < timer.next_due]
        timer.runs -= len(taken_back)
        timer.revision += 1
        if taken_back:
            timer.awaited_due = None
        move(timer, min(taken_back, default=timer.next_due), timer.phase == Phase.SCHEDULED, now)
    return now


def seek(timer: Timer, schedule: timing.Schedule, now: int) -> None:
    """Point a rewound timer at the first due time that it has left."""
    used_up = timer.runs >= (1 if schedule.one_shot else schedule.max_runs or float("inf"))
    if not schedule.fixed_delay:
        timer.awaited_due = timer.last_run_ended = None
        move(timer, None if used_up else schedule.first_due(now), schedule.manual, now)
    elif used_up or timer.awaited_due is not None:
        move(timer, None, not used_up, now)
    elif timer.last_run_ended is not None:
        move(timer, schedule.after_run(timer.last_run_ended, now), now=now)
    else:  # it has yet to begin, or is over
        move(timer, None if timer.runs else schedule.first_due(now), now=now)


def run_has_ended(timer: Timer, at: int) -> None:
    """Point a `fixed_delay` at the due time after the one that it was waiting for."""
    # Nothing here depends on the zone, so one that is no longer known cannot break the chain.
    schedule = timing.Schedule.load({**timer.schedule, "timezone": "UTC"}, timer.anchor)
    due, timer.awaited_due = timer.awaited_due or 0, None
    # If it was cancelled ahead of its time, the next must still come after it.
    timer.last_run_ended = at if at + (schedule.fixed_delay or 0) > due else due
    seek(timer, schedule, at)
    if timer.next_due is None:  # so a new schedule begins afresh
        timer.last_run_ended = None


def replan(timer_ids: Sequence[int], new_days: Mapping[int | None, timing.Calendar] | None = None) -> None:
    """Compute next due times afresh, with a changed calendar or else with new zone and holiday data."""
    locks.hold(timer_ids)
    timers, now = timer_rows.load_without_content(timer_ids)
    now = rewind(timers, now)
    calendars = {**planning.load_calendars(timer.calendar_id for timer in timers), **(new_days or {})}
    for timer in timers:
        try:
            days = calendars.get(timer.calendar_id)
            seek(timer, timing.Schedule.load(timer.schedule, timer.anchor, days), now)
        except timing.TimingError as error:  # a zone or country that the new data no longer has
            timer.plan_error = str(error)[:300]
    timer_rows.save(timers, CURSOR_COLUMNS)
