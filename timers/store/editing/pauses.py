"""The record that a pause leaves: one skipped execution for all the due times that it passed over."""

import json
from collections.abc import Iterator, Sequence

from timers import timing
from timers.messages import Message as _
from timers.models import Dismissal, Origin, State
from timers.models.execution import due_of, first_id_at
from timers.store.firing import both_tables, planning, tickets
from timers.store.firing.planning import Planned
from timers.store.firing.transitions import Transitions


def _with_fixed_times(timers: Sequence[Planned]) -> Iterator[tuple[Planned, timing.Schedule]]:
    """A one-shot or a `fixed_delay` fires on resuming."""
    calendars = planning.load_calendars(timer.calendar_id for timer in timers)
    for timer in timers:
        try:
            calendar = calendars.get(timer.calendar_id)
            schedule = timing.Schedule.load(json.loads(timer.schedule), timer.anchor, calendar)
        except timing.TimingError:  # it could not have been planned either
            continue
        if not (schedule.one_shot or schedule.fixed_delay):
            yield timer, schedule


def _reason(schedule: timing.Schedule, first: int, now: int) -> str:
    earlier, _before, last = schedule.missed(first, now, keep=1)
    first_text, last_text = timing.format_instant(first), timing.format_instant(last)
    if not earlier:
        return _("A pause passed over 1 due time, at {}.").format(first_text)
    return _("A pause passed over {} due times, from {} to {}.").format(earlier + 1, first_text, last_text)


def record(timer_ids: Sequence[int], now: int) -> None:
    """For locked timers that are paused, and whose cursors are about to move past `now`."""
    if not (timer_ids and (timers := list(_with_fixed_times(planning.read(timer_ids))))):
        return
    # It takes the id of the first due time that was not backfilled during the pause, or cancelled before it.
    query = (
        "SELECT timer_id, id FROM {table} WHERE timer_id = %s AND id >= %s "
        "AND origin IN ('schedule', 'backfill')"
    )
    since = [(timer.id, first_id_at(timer.next_due)) for timer, _schedule in timers]
    taken = {(timer_id, due_of(pk)) for timer_id, pk in both_tables.fetch(query, since, "of_timer")}
    rows, reasons = [], {}
    for timer, schedule in timers:
        due: int | None = timer.next_due
        while due is not None and (timer.id, due) in taken:
            due = schedule.next_after(due)
        if due is not None and due <= now:
            rows += planning.rows_for(timer, due, due, 0, Origin.SCHEDULE.value, timer.series, False)[:1]
            reasons[rows[-1][0]] = _reason(schedule, timer.next_due, now)
    planning.insert(rows)
    changes = Transitions(now)
    for ticket in tickets.load(list(reasons)):
        changes.finish(ticket, State.SKIPPED, reasons[ticket.id], dismissal=Dismissal.PAUSE.value)
    changes.write()
