"""Reading executions whether or not they have ended.

One statement reads both tables, so an execution that passes from one to the other is seen exactly once.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from timers.store import sql

OPEN, PAST = "timers_execution", "timers_history"


def fetch(query: str, each: Iterable[Sequence[Any]] = ((),), index: str = "") -> list[tuple[Any, ...]]:
    """`query` selects from `{table}`, and is asked with each list of parameters. Both tables have `index`."""
    queries = [
        query.format(table=f"{table} {sql.using(f'{name}_{index}') if index else sql.using()}")
        for table, name in ((OPEN, "execution"), (PAST, "history"))
    ]
    return sql.fetch_together([(text, params) for params in each for text in queries])


def stored(ids: Collection[str]) -> set[str]:
    return {pk for (pk,) in fetch(f"SELECT id FROM {{table}} WHERE id IN {sql.ids(ids)}")}
