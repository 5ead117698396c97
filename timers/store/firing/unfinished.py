"""Looking at timers' unfinished executions, at a cost that does not grow with how many they have."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from timers.models.execution import due_of, run_of
from timers.store import sql


class Row(NamedTuple):
    timer_id: int
    id: str
    state: str

    @property
    def scheduled_for(self) -> int:
        return due_of(self.id)

    @property
    def run(self) -> str:
        return run_of(self.id)


_COLUMNS = ", ".join(Row._fields)


def oldest(timer_ids: Collection[int], each: int, condition: str = "TRUE") -> dict[int, list[Row]]:
    """By timer, its first few in due order. A timer without any is left out."""
    query = (
        f"SELECT {_COLUMNS} FROM timers_execution {sql.using('execution_of_timer')} "
        f"WHERE timer_id IN {{keys}} AND {condition} "
        "ORDER BY timer_id, id"
    )
    found = sql.first_of_each(query, timer_ids, each)
    return {timer_id: list(map(Row._make, rows)) for timer_id, rows in found.items()}


def among_next(after: Mapping[int, str], each: int, condition: str = "TRUE") -> list[str]:
    """Of each timer's next few after the given id, the ids of those that meet the condition."""
    query = (
        f"SELECT id, {condition} FROM timers_execution {sql.using('execution_of_timer')} "
        f"WHERE timer_id = %s AND id > %s ORDER BY id LIMIT {each:d}"
    )
    # Most timers have none, and one query for all finds that out at a tenth of the cost.
    queries = [(query, (timer_id, after[timer_id])) for timer_id in oldest(after, 1)]
    return sorted(pk for pk, meets in sql.fetch_together(queries) if meets)


def under_way(timer_ids: Collection[int], lanes: Collection[str] | None) -> list[Row]:
    """Found among the calls of these lanes, or of all, and not in the timers' backlogs."""
    if not timer_ids:
        return []
    in_lanes = "TRUE" if lanes is None else f"lane IN {sql.marks(lanes)}"
    rows = sql.fetch(
        f"SELECT {_COLUMNS} FROM timers_execution {sql.using('execution_by_state')} "
        f"WHERE state IN ('running', 'waiting') AND {in_lanes} AND timer_id IN {sql.numbers(timer_ids)}",
        list(lanes or ()),
    )
    return list(map(Row._make, rows))
