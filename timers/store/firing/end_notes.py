"""Notes that an execution has ended, for the `fixed_delay` or the follow-up to which that matters.

The note is inserted by the transaction that ends the execution, so no crash parts the two, and it takes no
lock that anyone else wants. A dispatcher acts on it and deletes it in one transaction, and so only once.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from timers.background.stage import Found
from timers.background.step import Item
from timers.models import State, Timer
from timers.models.execution import end_of, run_of, timer_of
from timers.store import sql
from timers.store.firing import tickets
from timers.store.firing.tickets import Ticket

COLUMNS = ("app_id", "timer_id", "run", "state", "at", "moves_cursor", "on_success", "on_failure")


class Endings:
    def __init__(self, now: int) -> None:
        self._now = now
        # The parts that end together share a note.
        self._rows: dict[tuple[str, bool], tuple[object, ...]] = {}

    def add(self, ticket: Ticket, state: State) -> None:
        common = ticket.app_id, ticket.timer_id, (run := ticket.run), state.value, self._now
        if ticket.scheduled_for == ticket.awaited_due and ticket.is_on_schedule:
            self._rows[run, True] = (*common, True, None, None)
        follow_ups = {State.SUCCEEDED: ticket.on_success, State.FAILED: ticket.on_failure}
        # However a part ends, it may be the last one that its due time was waiting for.
        if any(follow_ups.values()) if ticket.part_count else follow_ups.get(state):
            self._rows[run, False] = (*common, False, ticket.on_success, ticket.on_failure)

    def write(self) -> None:
        sql.insert("timers_ending", COLUMNS, list(self._rows.values()))


class Note(NamedTuple):
    id: int
    app_id: int
    timer_id: int
    run: str
    state: str
    on_success: str | None
    on_failure: str | None


def find(moves_cursor: bool, most: int, without: Collection[int]) -> Found:
    """Each app's oldest notes of one kind."""
    table = f"timers_ending {sql.using('ending_in_line')}"
    lines = sql.fetch(f"SELECT DISTINCT app_id, moves_cursor FROM {table}")
    apps = [app_id for app_id, kind in lines if kind == moves_cursor]
    query = (
        f"SELECT app_id, id FROM {table} WHERE app_id IN {{keys}} AND moves_cursor = {moves_cursor:d} "
        f"AND id NOT IN {sql.numbers(without or [0])} ORDER BY app_id, id"
    )
    share = math.ceil(most / max(len(apps), 1))
    found = sql.first_of_each(query, apps, share).values()
    return Found([Item(*row) for rows in found for row in rows], share in map(len, found))


def lock(ids: Sequence[int]) -> list[Note]:
    """With their timers. It waits for nothing: what someone else holds stays for a later step."""
    rows = sql.fetch(
        f"SELECT {', '.join(Note._fields)} FROM timers_ending {sql.using()} WHERE id IN {sql.numbers(ids)} "
        f"ORDER BY id {sql.for_update(skip_locked=True)}"
    )
    notes = list(map(Note._make, rows))
    timer_ids = {note.timer_id for note in notes}
    missed = timer_ids - tickets.lock_timers(timer_ids, skip_locked=True)
    busy = set(Timer.objects.filter(pk__in=missed).values_list("pk", flat=True))
    return [note for note in notes if note.timer_id not in busy]


def delete(ids: Sequence[int]) -> None:
    if ids:
        sql.execute(f"DELETE FROM timers_ending WHERE id IN {sql.numbers(ids)}")


def attempt_bytes(timer_ids: Collection[int]) -> dict[int, int]:
    """By timer, about how large an attempt can be, since it lists the URLs that it tried."""
    query = f"SELECT id, LENGTH(target) FROM timers_timer {sql.using()} WHERE id IN {sql.numbers(timer_ids)}"
    return dict(sql.fetch(query))


def still_going(runs: Collection[str], condition: str = "TRUE") -> set[str]:
    """The runs that have an unfinished part which meets the condition."""
    query = (
        f"SELECT id FROM timers_execution {sql.using('execution_of_timer')} WHERE timer_id = %s "
        f"AND id > %s AND id < %s AND {condition} LIMIT 1"
    )
    found = sql.fetch_together([(query, (timer_of(run), run, end_of(run))) for run in runs])
    return {run_of(row[0]) for row in found}


def no_longer_needed(execution_ids: Sequence[str]) -> list[str]:
    """Of these finished executions, those whose runs have ended and been followed. A delete asks them too."""
    runs = {run_of(pk) for pk in execution_ids}
    in_parts = sql.column(
        f"SELECT id FROM timers_timer {sql.using()} WHERE id IN {sql.numbers(set(map(timer_of, runs)))} "
        "AND parts IS NOT NULL"
    )
    # In this order, so that a part which ends in between is seen by its note.
    needed = still_going([run for run in runs if timer_of(run) in in_parts])
    needed.update(sql.column(f"SELECT run FROM timers_ending WHERE run IN {sql.marks(runs)}", list(runs)))
    return [pk for pk in execution_ids if run_of(pk) not in needed]
