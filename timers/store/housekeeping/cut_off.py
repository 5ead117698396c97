"""Timers with a 2xx that was cut off, which 1.1 recorded as a success. This reads that release's table."""

import time
from typing import NamedTuple

from timers.models import Phase, State, Timer
from timers.models.execution import due_of
from timers.store import sql
from timers.store.housekeeping import conversion

# As 1.1 worded it. It kept no other trace, and 1.0 kept none.
IN_THE_REASON = ", but its answer was cut off: "
STEP = 20_000


class Found(NamedTuple):
    # Each with its app. Those that have further due times come first.
    names: list[tuple[str, str]]
    # If the time ran out: the due time back to which the history was read.
    since: int | None


def _affected(timer_ids: set[int]) -> dict[tuple[str, str], bool]:
    """Each with whether it has no further due time. One with an `expect` is judged as before."""
    return {
        (app, name): phase != Phase.SCHEDULED
        for some in sql.chunks(list(timer_ids))
        for app, name, phase, target in Timer.objects.filter(pk__in=some, tombstone=0).values_list(
            "app__name", "name", "phase", "target"
        )
        if "expect" not in target
    }


def search(seconds: float) -> Found:
    """From the latest execution backwards, for about this long."""
    until, found = time.monotonic() + seconds, dict[tuple[str, str], bool]()
    if not (table := conversion.old_table()):
        return Found([], None)
    rows, before = f"FROM {table} {sql.using()} WHERE id < %s", conversion.AFTER_ALL
    while True:
        last = "".join(sql.column(f"SELECT id {rows} ORDER BY id DESC LIMIT 1 OFFSET {STEP - 1}", [before]))
        query = f"SELECT timer_id, state {rows} AND id >= %s AND INSTR(reason, %s) > 0"
        step = sql.fetch(query, [before, last, IN_THE_REASON])
        found |= _affected({timer_id for timer_id, state in step if state == State.SUCCEEDED})
        if not (before := last) or time.monotonic() >= until:
            return Found(sorted(found, key=lambda name: (found[name], name)), due_of(last) if last else None)
