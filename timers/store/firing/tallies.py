"""Counting what happens, for the dashboard, alerts and metrics."""

from bisect import bisect_left
from collections import Counter, defaultdict
from functools import partial

from timers.models.history import ALL_TIME, LATENESS_BOUNDS, LATENESS_COLUMNS
from timers.store import sql

MINUTE = 60_000
COLUMNS = (
    *("succeeded", "failed", "skipped", "cancelled"),
    *("attempts", "failed_attempts", "lost_attempts", "rescued", "missed_deadlines", "lateness_sum"),
    *LATENESS_COLUMNS,
)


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
        """Call this last in a transaction: every worker wants these rows, so their locks must be short."""
        rows: dict[tuple[int, int, str], Counter[str]] = defaultdict(Counter)
        for (app_id, host), counts in self._counts.items():
            rows[now - now % MINUTE, app_id, host].update(counts)
            rows[ALL_TIME, app_id, ""].update(counts)
        key = ("minute", "app_id", "host")
        values = [(*row, *(rows[row][column] for column in COLUMNS)) for row in sorted(rows)]
        sql.insert("timers_tally", (*key, *COLUMNS), values, key=key, add=COLUMNS)
