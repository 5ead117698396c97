"""The ended executions that firing still looks at. An upgrade and a move bring these before all others."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from timers.models.execution import end_of, first_id_at, run_of
from timers.store import sql

# An execution's id, its timer, its count of parts, and whether it depends on others.
Unfinished = tuple[Any, ...]


class Source(NamedTuple):
    table: str
    # Its index by timer and id.
    of_timer: str
    # The condition for what planning has made.
    on_schedule: str


def _passed_cursors(app_ids: Collection[int], now: int) -> list[tuple[Any, ...]]:
    """A due time at or after a cursor may have ended already: it was cancelled ahead, or backfilled."""
    timers, own = "SELECT id, next_due FROM timers_timer", f"app_id IN {sql.numbers(app_ids)}"
    paused = f"{sql.using('timer_by_phase')} WHERE phase = 'scheduled' AND {own} AND paused = 1"
    # Only a change puts a running timer's cursor before an execution.
    overdue = f"{sql.using('timer_of_app_to_plan')} WHERE {own} AND plan_at < {now:d} AND revision > 0"
    return sql.fetch_together([(f"{timers} {some} AND next_due < %s", [now]) for some in (paused, overdue)])


def ids(source: Source, app_ids: Collection[int], unfinished: Iterable[Unfinished], now: int) -> set[str]:
    """Those that planning, the rules or a follow-up will read. The caller adds all due from `now` on."""
    runs = set(sql.column(f"SELECT run FROM timers_ending WHERE app_id IN {sql.numbers(app_ids)}"))
    with_rules = set()
    for pk, timer_id, part_count, depends_on_others in unfinished:
        if part_count:
            runs.add(run_of(pk))
        if depends_on_others:
            with_rules.add(timer_id)
    rows, end = f"SELECT id FROM {source.table}", first_id_at(now)
    of_timer = f"{rows} {sql.using(source.of_timer)} WHERE timer_id = %s AND id < %s"
    queries: list[tuple[str, Sequence[Any]]] = [
        *((f"{rows} {sql.using()} WHERE id > %s AND id < %s", [run, end_of(run)]) for run in runs),
        *((f"{of_timer} AND {source.on_schedule} ORDER BY id DESC LIMIT 1", [pk, end]) for pk in with_rules),
        *(
            (f"{of_timer} AND id >= %s", [pk, end, first_id_at(next_due)])
            for pk, next_due in _passed_cursors(app_ids, now)
        ),
    ]
    return {pk for (pk,) in sql.fetch_together(queries)}
