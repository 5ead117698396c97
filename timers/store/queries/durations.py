"""How long executions took, and how a timer's latest ones went."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from timers.models import Execution, State
from timers.store import sql
from timers.store.queries import executions

RECORD_EXECUTIONS = 100


def of(some: Sequence[Execution]) -> dict[str, int]:
    """By finished execution, how long its last attempt lasted. A long job's lasts until its report."""
    by_number, carried = defaultdict(list), []
    for each in some:
        if each.lateness_ms is not None:
            carried.append((each.pk, each.duration_ms))
        elif each.finished_at is not None and each.attempt_count:
            by_number[each.attempt_count].append(each.pk)
    query = "SELECT execution_id, COALESCE(wait_ended_at - started_at, duration_ms) FROM timers_attempt WHERE"
    rows = sql.fetch_together(
        [
            (f"{query} execution_id IN {sql.marks(ids)} AND number = {n:d}", ids)
            for n, ids in by_number.items()
        ]
    )
    return {pk: max(0, duration) for pk, duration in [*carried, *rows] if duration is not None}


class Record(NamedTuple):
    """Of a timer's latest finished executions. Skipped and cancelled ones do not count."""

    succeeded: int
    failed: int
    # In rising order.
    durations: list[int]

    @property
    def total(self) -> int:
        return self.succeeded + self.failed

    @property
    def success_percent(self) -> int:
        return 100 * self.succeeded // self.total

    @property
    def median(self) -> int | None:
        return self._percentile(50)

    @property
    def p95(self) -> int | None:
        return self._percentile(95)

    @property
    def longest(self) -> int | None:
        return self._percentile(100)

    def _percentile(self, percent: int) -> int | None:
        return self.durations[math.ceil(len(self.durations) * percent / 100) - 1] if self.durations else None


def record_of(timer_id: int) -> Record:
    query = (
        f"SELECT id FROM timers_history {sql.using('history_of_timer')} WHERE timer_id = %s ORDER BY id DESC"
    )
    latest = executions.load(sql.column(f"{query} LIMIT {RECORD_EXECUTIONS}", [timer_id]))
    counted = [each for each in latest if each.state in (State.SUCCEEDED, State.FAILED)]
    succeeded = sum(each.state == State.SUCCEEDED for each in counted)
    return Record(succeeded, len(counted) - succeeded, sorted(of(counted).values()))
