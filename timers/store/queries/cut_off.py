"""Timers with a 2xx that was cut off, which 1.1 recorded as a success."""

import time
from typing import NamedTuple

from timers.models import Execution, Phase, State, Timer
from timers.store import sql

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
    left = Execution.objects.order_by("-pk")
    while True:
        last = left.values_list("pk", "scheduled_for")[STEP - 1 : STEP].first()
        step = left.filter(pk__gte=last[0]) if last else left
        # The state is not asked for in SQL, where its index would draw the search out of this step.
        rows = step.filter(reason__contains=IN_THE_REASON).values_list("timer_id", "state")
        found |= _affected({timer_id for timer_id, state in rows if state == State.SUCCEEDED})
        if not last or time.monotonic() >= until:
            return Found(sorted(found, key=lambda name: (found[name], name)), last[1] if last else None)
        left = Execution.objects.order_by("-pk").filter(pk__lt=last[0])
