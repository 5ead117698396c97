"""Noting that an execution has ended, for the timers to which that matters.

The note is inserted by the transaction that ends the execution, so no crash parts the two, and it takes no
lock that anyone else wants. A dispatcher acts on it later (`store/editing/sequels.py`).
"""

from collections.abc import Collection, Sequence

from timers.models import Origin, State
from timers.models.execution import end_of, run_of, timer_of
from timers.store import sql
from timers.store.firing.tickets import Ticket

COLUMNS = ("app_id", "timer_id", "run", "state", "at", "moves_cursor", "on_success", "on_failure")


class Endings:
    def __init__(self, now: int) -> None:
        self._now = now
        # The parts that end together share a note.
        self._rows: dict[tuple[str, bool], tuple[object, ...]] = {}

    def add(self, ticket: Ticket, state: State) -> None:
        common = ticket.app_id, ticket.timer_id, (run := ticket.run), state.value, self._now
        if ticket.scheduled_for == ticket.awaited_due and ticket.origin == Origin.SCHEDULE:
            self._rows[run, True] = (*common, True, None, None)
        follow_ups = {State.SUCCEEDED: ticket.on_success, State.FAILED: ticket.on_failure}
        # However a part ends, it may be the last one that its due time was waiting for.
        if any(follow_ups.values()) if ticket.part_count else follow_ups.get(state):
            self._rows[run, False] = (*common, False, ticket.on_success, ticket.on_failure)

    def write(self) -> None:
        sql.insert("timers_ending", COLUMNS, list(self._rows.values()))


def still_going(runs: Collection[str], condition: str = "TRUE") -> set[str]:
    """The runs that have an unfinished part which meets the condition."""
    query = (
        f"SELECT id FROM timers_execution {sql.using('execution_unfinished')} WHERE timer_id = %s "
        f"AND finished_at IS NULL AND id > %s AND id < %s AND {condition} LIMIT 1"
    )
    found = sql.fetch_together([(query, (timer_of(run), run, end_of(run))) for run in runs])
    return {run_of(row[0]) for row in found}


def no_longer_needed(execution_ids: Sequence[str]) -> list[str]:
    """Of these finished executions, those that no follow-up has yet to be judged by or to tell of."""
    runs = {run_of(pk) for pk in execution_ids}
    followed = sql.column(
        f"SELECT id FROM timers_timer {sql.using()} WHERE id IN {sql.numbers(set(map(timer_of, runs)))} "
        "AND parts IS NOT NULL AND COALESCE(on_success, on_failure) IS NOT NULL"
    )
    # In this order, so that a part which ends in between is seen by its note.
    needed = still_going([run for run in runs if timer_of(run) in followed])
    needed.update(sql.column(f"SELECT run FROM timers_ending WHERE run IN {sql.marks(runs)}", list(runs)))
    return [pk for pk in execution_ids if run_of(pk) not in needed]
