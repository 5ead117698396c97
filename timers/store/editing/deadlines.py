"""Judging due times at their deadlines. It reads only what is stored, so it needs no worker."""

from collections import defaultdict
from collections.abc import Sequence

from timers.background.step import Step
from timers.models import DeferredEdit, Execution, Origin, State, Timer
from timers.models.execution import execution_id, run_id, run_of, timer_of
from timers.store import clock, ownership, sql
from timers.store.firing import both_tables, deadline_notes, history, planning, tickets
from timers.store.firing.deadline_notes import Note
from timers.store.firing.tallies import Tallies
from timers.store.queries import executions

# Of an app's misses in one step. The others are only counted.
DESCRIBED = 5


def excuse(paused_or_resumed: Sequence[Timer], now: int) -> None:
    """A one-shot whose time came inside a pause still fires, but has no deadline."""
    overdue = {
        timer.pk: run_id(timer.plan_at, timer.pk, timer.series)
        for timer in paused_or_resumed
        if timer.succeed_within and timer.plan_at is not None and timer.plan_at < now
    }
    if overdue:
        planning.plan_overdue(list(overdue), now)
        deadline_notes.delete(list(overdue.values()))


def _is_late(part: Execution, note: Note) -> bool:
    if part.state == State.SUCCEEDED and not part.resent:
        return (part.finished_at or 0) > note.at and part.origin == Origin.SCHEDULE
    if note.is_lost:
        return part.state != State.CANCELLED
    # What was sent again had succeeded or was cancelled, or else its note would say so.
    is_sent_again = part.resent or part.origin != Origin.SCHEDULE
    is_cancelled = part.state == State.CANCELLED or part.stop_reason
    return not (is_sent_again or is_cancelled or (part.paused and part.state == State.PENDING))


def _late_parts(notes: Sequence[Note]) -> dict[str, list[Execution]]:
    """By run that has missed its deadline. One that has ended comes first, as the likelier cause."""
    parts = defaultdict(list)
    for part in executions.load([execution_id(note.id, n) for note in notes for n in range(note.parts)]):
        parts[run_of(part.pk)].append(part)
    late = {}
    for note in notes:
        own = [part for part in parts[note.id] if _is_late(part, note)]
        if own := own or parts[note.id][: int(note.is_lost)]:
            late[note.id] = sorted(own, key=lambda part: part.state not in (State.FAILED, State.SKIPPED))
    return late


def _note_misses(missed: Sequence[Execution], now: int) -> None:
    by_app, tallies = defaultdict(list), Tallies()
    for part in missed:
        by_app[part.app_id].append(part)
        tallies.add(part.app_id, part.host, "missed_deadlines")
    reasons = executions.reasons([part for own in by_app.values() for part in own[:DESCRIBED]])
    rows = []
    for app_id, own in by_app.items():
        for place, part in enumerate(own[:DESCRIBED]):
            count = 1 if place else 1 + len(own[DESCRIBED:])
            rows.append(
                (app_id, now, count, part.timer_name, part.scheduled_for, part.state, reasons[part.pk])
            )
    sql.insert("timers_miss", ("app_id", "noted_at", "count", "timer", "due", "state", "reason"), rows)
    tallies.write(now)


@ownership.step_transaction
def judge(step: Step) -> None:
    if not step.items:
        return
    notes = deadline_notes.lock(step.ids, now := clock.now())
    # Their executions have yet to hear of a pause or a delete.
    edited = DeferredEdit.objects.filter(pk__in={timer_of(note.id) for note in notes})
    waiting, taken = set(edited.values_list("pk", flat=True)), []
    for note in step.in_turns(note for note in notes if timer_of(note.id) not in waiting):
        step.spend(1 + note.parts)
        taken.append(note)
    late = _late_parts(taken)
    ids = [part.pk for parts in late.values() for part in parts]
    locked = tickets.lock(ids, skip_locked=True)
    locked |= tickets.lock([pk for pk in ids if pk not in locked], True, both_tables.PAST)
    busy = {run_of(pk) for pk in ids if pk not in locked}
    history.amend([pk for pk in ids if run_of(pk) not in busy], "missed_deadline = TRUE")
    deadline_notes.delete([note.id for note in taken if note.id not in busy])
    _note_misses([parts[0] for run, parts in late.items() if run not in busy], now)
