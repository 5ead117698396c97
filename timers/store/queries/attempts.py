"""An execution's attempts, of which there may be thousands, each with a hundred URLs.

The last one may be in the execution's own row. One statement reads both places.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import accumulate
from typing import Any

from timers.models import Attempt, Execution
from timers.models.reasons import load_reason, load_tried
from timers.store import sql
from timers.store.firing.history import CARRIED
from timers.store.queries import sent
from timers.store.queries.pages import PAGE_CHARACTERS, Scan

# What is shown with an execution. The characters hold that many attempts at 100 URLs of a usual length.
LATEST, LATEST_CHARACTERS = 100, 4 << 20
# So few fit anywhere, and need not be measured.
FEW = 5

_SHARED = ("started_at", *CARRIED)
_NAMES = ("execution_id", "number", "error", "tried", *_SHARED)
_QUERIES = (
    f"SELECT {', '.join(_NAMES)} FROM timers_attempt WHERE execution_id = %s AND number BETWEEN %s AND %s",
    f"SELECT id, attempt_count, '', NULL, {', '.join(_SHARED)} FROM timers_history "
    "WHERE id = %s AND attempt_count BETWEEN %s AND %s AND worker IS NOT NULL",
)


def between(numbers: Mapping[str, tuple[int, int]]) -> dict[str, list[Attempt]]:
    """By execution, those from one number to another, in order."""
    asked = [(query, (pk, *span)) for pk, span in numbers.items() if span[1] for query in _QUERIES]
    found = defaultdict(list)
    for row in sorted(sql.fetch_together(asked), key=lambda row: row[1]):
        values = dict(zip(_NAMES, row, strict=True))
        values |= {"error": load_reason(values["error"]), "tried": load_tried(values["tried"])}
        found[row[0]].append(Attempt(**values))
    return found


def _how_many_fit(execution: Execution, numbers: list[int], characters: int) -> int:
    """The one that reaches so many characters is the last."""
    if len(numbers) <= FEW:
        return len(numbers)
    query = "SELECT number, LENGTH(tried) FROM timers_attempt WHERE execution_id = %s AND number IN "
    sizes = dict(sql.fetch(query + sql.numbers(numbers), [execution.pk]))
    request = sent.most_characters(execution)
    totals = accumulate(request + (sizes.get(n) or 0) for n in numbers[:-1])
    return 1 + sum(total < characters for total in totals)


def _page(execution: Execution, numbers: list[Any]) -> tuple[list[Attempt], int]:
    count = _how_many_fit(execution, numbers, PAGE_CHARACTERS)
    return between({execution.pk: (numbers[0], numbers[count - 1])})[execution.pk] if count else [], count


def oldest_first(execution: Execution) -> Scan:
    def scan(table: str, condition: str, number: str, **more: Any) -> Scan:
        return Scan(
            f"{table} t", [[(condition, execution.pk)]], key=number, id=number, ascending=True, **more
        )

    carried = scan("timers_history", "t.id = %s AND t.worker IS NOT NULL", "t.attempt_count")
    rows = partial(_page, execution)
    return scan("timers_attempt", "t.execution_id = %s", "t.number", also=[carried], is_dense=True, rows=rows)


def latest(execution: Execution) -> list[Attempt]:
    """The latest first. They are fewer if they are very large."""
    last = execution.attempt_count - (execution.state == "running")
    count = _how_many_fit(execution, list(range(last, 0, -1)[:LATEST]), LATEST_CHARACTERS)
    return between({execution.pk: (last - count + 1, last)})[execution.pk][::-1]
