"""Running a timer's past due times. A part that has run before keeps its id, and no other part gets it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from timers import timing
from timers.errors import Conflict, Invalid
from timers.messages import Message as _
from timers.models import FINISHED, Origin, Resent, Timer
from timers.models.execution import (
    PART_NUMBERS,
    due_of,
    execution_id,
    first_id_at,
    run_id,
    run_of,
)
from timers.store import audit, clock, ownership, sql
from timers.store.audit import Actor
from timers.store.editing import locks, reruns
from timers.store.firing import both_tables, history, planning, tickets

MAX_BACKFILL_TIMES = 10_000
MAX_BACKFILL_EXECUTIONS = 100_000
# A run by hand or a follow-up may share a due time's millisecond, and is none of its parts.
_OF_DUE_TIMES = "FROM {table} WHERE timer_id = %s AND origin IN ('schedule', 'backfill')"


class _Part(NamedTuple):
    id: str
    part: str | None
    part_count: int | None
    left_out: bool | None


def _past_due_times(timer: Timer, start: int, end: int) -> list[int]:
    calendar = planning.load_calendars([timer.calendar_id]).get(timer.calendar_id)
    try:
        schedule = timing.Schedule.load(timer.schedule, timer.anchor, calendar)
    except timing.TimingError as error:
        raise Invalid(
            _("This timer cannot be planned, so set its schedule again first. {}").format(error)
        ) from None
    if schedule.manual or schedule.fixed_delay:
        kind = "manual" if schedule.manual else "fixed_delay"
        raise Invalid(_("A {} schedule has no fixed due times to backfill. Use run instead.").format(_(kind)))
    if schedule.max_runs and timer.next_due is None:  # its last run was its last due time
        ownership.require_history(timer.app_id)
        last = both_tables.fetch(
            f"SELECT id {_OF_DUE_TIMES} ORDER BY id DESC LIMIT 1", [[timer.pk]], "of_timer"
        )
        end = min(end, max((due_of(pk) for (pk,) in last), default=0))
    times: list[int] = []
    due = schedule.next_after(start - 1)
    while due is not None and due <= end:
        if len(times) == MAX_BACKFILL_TIMES:
            most = f"{MAX_BACKFILL_TIMES:,}"
            raise Invalid(_("A backfill takes at most {} due times. Shorten the span.").format(most), "start")
        times.append(due)
        due = schedule.next_after(due)
    if len(times) * len(planning.parts_of(timer.parts)) > MAX_BACKFILL_EXECUTIONS:
        most = f"{MAX_BACKFILL_EXECUTIONS:,}"
        raise Invalid(_("With its parts, a backfill takes at most {} executions.").format(most), "start")
    return times


def _scheduled_parts(timer: Timer, first: int, last: int) -> dict[int, list[_Part]]:
    """By due time."""
    query = f"SELECT {', '.join(_Part._fields)} {_OF_DUE_TIMES} AND id >= %s AND id < %s"
    span = both_tables.fetch(query, [(timer.pk, first_id_at(first), first_id_at(last + 1))], "of_timer")
    found = defaultdict(list)
    for part in map(_Part._make, sorted(span)):
        found[due_of(part.id)].append(part)
    return found


def _unused_ids(run: str, first_number: int, stored: Sequence[_Part]) -> Iterator[str]:
    used = {part.id for part in stored}
    yield from (pk for number in PART_NUMBERS[first_number:] if (pk := execution_id(run, number)) not in used)
    raise Conflict(_("A due time in this span has had too many different parts."))


def _ids_of_parts(timer: Timer, due: int, stored: Sequence[_Part]) -> list[str]:
    """For the parts that the timer has now. New ones join the run of those that have run before."""
    names, own_run = planning.parts_of(timer.parts), run_id(due, timer.pk, timer.series)
    # A numbered part is a share of the whole, so with another count it is other work.
    alike = [part for part in stored if not isinstance(timer.parts, int) or part.part_count == timer.parts]
    known = {part.part: part for part in sorted(alike, key=lambda part: run_of(part.id) == own_run)}
    kept = next((known[name] for name in names if name in known), None)
    if kept and run_of(kept.id) != own_run:  # retention may have removed parts that had other names
        unused = _unused_ids(run_of(kept.id), kept.part_count or 1, stored)
    else:
        unused = _unused_ids(own_run, 0, stored)
    return [known[name].id if name in known else next(unused) for name in names]


def _run_again(timer: Timer, times: Sequence[int], now: int) -> None:
    stored, planned = _scheduled_parts(timer, times[0], times[-1]), planning.read([timer.pk])[0]
    rows, places = [], {}
    for turn, due in enumerate(times):
        fresh = planning.rows_for(planned, due, now, turn, Origin.BACKFILL.value, timer.series, True)
        known = {part.id for part in stored[due]}
        for index, pk in enumerate(_ids_of_parts(timer, due, stored[due])):
            if pk in known:
                places[pk] = index, len(fresh) if timer.parts else None
            else:
                rows.append((pk, *fresh[index][1:]))
    for chunk in sql.chunks(rows):
        planning.insert(chunk)
    runs = {run_of(pk) for pk in places}
    former = [part for due in times for part in stored[due] if run_of(part.id) in runs]
    history.amend(
        [part.id for part in former if part.id not in places and not part.left_out], "left_out = TRUE"
    )
    history.amend([part.id for part in former if part.id in places and part.left_out], "left_out = NULL")
    ended = [ticket for ticket in tickets.lock_and_load(list(places)) if ticket.state in FINISHED]
    for ticket in ended:
        ticket.origin, (ticket.part_index, ticket.part_count) = Origin.BACKFILL.value, places[ticket.id]
    reruns.restart([(ticket, now) for ticket in ended], Resent.NO, now)


@sql.transaction
def backfill(actor: Actor, name: str, start: int, end: int, dry_run: bool) -> int:
    """Run the past due times from `start` to `end`. Returns their number."""
    timer = locks.lock_timer(actor.app, name)
    now = clock.now()
    times = _past_due_times(timer, start, min(end, now))
    if dry_run or not times:
        return len(times)
    ownership.require_history(timer.app_id)
    planning.plan_overdue([timer.pk], now)
    reruns.revise(timer, now)
    _run_again(timer, times, now)
    span_text = _("{} to {}").format(timing.format_instant(times[0]), timing.format_instant(times[-1]))
    audit.log(actor, now, "timer.backfill", name, _("{} due times, {}").format(len(times), span_text))
    return len(times)
