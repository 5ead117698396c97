"""Giving a `fixed_delay` its next due time, once the run that it waited for has ended."""

from collections.abc import Collection

from timers.background.stage import Found
from timers.background.step import BATCH, Step
from timers.models.execution import due_of
from timers.store import ownership, sql
from timers.store.editing import cursors, timer_rows
from timers.store.firing import end_notes, tickets


def find(without: Collection[int]) -> Found:
    return end_notes.find(moves_cursor=True, most=BATCH, without=without)


@ownership.step_transaction
def move_on(step: Step) -> None:
    notes = end_notes.lock(step.ids)
    loaded, now = timer_rows.load_without_content({note.timer_id for note in notes})
    timers = {timer.pk: timer for timer in loaded}
    awaited = {
        n.run for n in notes if n.timer_id in timers and timers[n.timer_id].awaited_due == due_of(n.run)
    }
    # A part that was sent again by hand has ended once already.
    ended = awaited - end_notes.still_going(awaited, tickets.ON_SCHEDULE)
    # Other parts may have ended later, with notes that are not among these.
    query = "SELECT MIN(run), MAX(at) FROM timers_ending WHERE run = %s AND moves_cursor"
    ended_at = dict(sql.fetch_together([(query, [run]) for run in ended]))
    moved = []
    for note in step.in_turns(notes):
        step.spend(1)
        if note.run in ended_at:
            moved.append(timer := timers[note.timer_id])
            cursors.run_has_ended(timer, ended_at.pop(note.run))
            timer.ended_at = timer.ended_at and now  # a move would miss one that ends in the past
    timer_rows.save(moved, cursors.CURSOR_COLUMNS)
    end_notes.delete(step.taken)
