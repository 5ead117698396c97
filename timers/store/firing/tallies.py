"""Counting what happens, for the dashboard, alerts and metrics."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from timers.models.history import ALL_TIME, LATENESS_BOUNDS, LATENESS_COLUMNS
from timers.store import sql

MINUTE = 60_000
COLUMNS = (
    *("succeeded", "failed", "skipped", "cancelled"),
    *("attempts", "failed_attempts", "lost_attempts", "rescued", "missed_deadlines", "lateness_sum"),
    *LATENESS_COLUMNS,
)

# By minute, app and host.
_Rows = dict[tuple[int, int, str], Counter[str]]
_held_back: ContextVar[_Rows | None] = ContextVar("tallies", default=None)


class Tallies:
    def __init__(self) -> None:
        self._counts: dict[tuple[int, str], dict[str, int]] = defaultdict(partial(defaultdict, int))

    def add(self, app_id: int, host: str, column: str) -> None:
        self._counts[app_id, host][column] += 1

    def add_lateness(self, app_id: int, host: str, lateness: int) -> None:
        counts = self._counts[app_id, host]
        counts[LATENESS_COLUMNS[bisect_left(LATENESS_BOUNDS, lateness)]] += 1
        counts["lateness_sum"] += lateness

    def write(self, now: int) -> None:
        """Last in a transaction, or within `written_last`: every worker wants these rows."""
        rows: _Rows = defaultdict(Counter)
        for (app_id, host), counts in self._counts.items():
            rows[now - now % MINUTE, app_id, host].update(counts)
            rows[ALL_TIME, app_id, ""].update(counts)
        _add(rows)


def _add(rows: _Rows) -> None:
    if (held_back := _held_back.get()) is not None:
        for row, counts in rows.items():
            held_back[row].update(counts)
        return
    key = ("minute", "app_id", "host")
    values = [(*row, *(rows[row][column] for column in COLUMNS)) for row in sorted(rows)]
    sql.insert("timers_tally", (*key, *COLUMNS), values, key=key, add=COLUMNS)


@contextmanager
def written_last() -> Iterator[None]:
    """Around all the work of a transaction, which then locks its tallies once, in order and briefly."""
    rows: _Rows = defaultdict(Counter)
    before = _held_back.set(rows)
    try:
        yield
    finally:
        _held_back.reset(before)
    if not sql.connection().needs_rollback:  # as after a dry run
        _add(rows)
