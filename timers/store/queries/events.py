"""The event that tells a follow-up how a run has ended."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from timers.models import Execution, Timer
from timers.models.fields import to_json
from timers.store import sql
from timers.store.queries import execution_json, executions

# The manual's limits. An event leaves out its oldest attempts to keep within them.
MOST_CHARACTERS, MOST_ATTEMPTS = 16 * 1024, 30


def _attempts_that_may_fit(some: Sequence[Execution]) -> dict[str, int]:
    """One attempt at many URLs can be far larger than an event, so they are measured before they are read."""
    length = "CHAR_LENGTH" if sql.is_mysql() else "LENGTH"
    query = (
        f"SELECT number, execution_id, {length}(error) + {length}(response) + COALESCE({length}(tried), 0) "
        "FROM timers_attempt WHERE execution_id = %s AND number > %s"
    )
    rows = sql.fetch_together([(query, (each.pk, each.attempt_count - MOST_ATTEMPTS)) for each in some])
    # An attempt that its execution carries is small.
    sizes = defaultdict(list, {each.pk: [0] for each in some if each.lateness_ms is not None})
    for _, pk, characters in sorted(rows, reverse=True):
        sizes[pk].append(characters)
    return {
        pk: sum(total <= MOST_CHARACTERS for total in accumulate(own))
        for pk, own in sizes.items()
        if sum(own) > MOST_CHARACTERS
    }


def texts(outcomes: list[tuple[str, str]]) -> list[str]:
    """For each execution's id and the outcome of its run, what its follow-up keeps in `extras`."""
    ended = {each.pk: each for each in executions.load([pk for pk, _ in outcomes])}
    fitting, by_attempts = _attempts_that_may_fit(list(ended.values())), defaultdict(list)
    for pk, execution in ended.items():
        by_attempts[fitting.get(pk, MOST_ATTEMPTS)].append(execution)
    details = {
        e["id"]: e for latest, some in by_attempts.items() for e in execution_json.for_events(some, latest)
    }
    timers = Timer.objects.filter(pk__in={execution.timer_id for execution in ended.values()})
    labels = dict(timers.values_list("pk", "labels"))
    return [_text(state, details[pk], labels[ended[pk].timer_id]) for pk, state in outcomes]


def _text(state: str, execution: dict[str, Any], labels: Mapping[str, str]) -> str:
    event = {"event": {"event": state, "execution": execution, "labels": labels}}
    while len(text := to_json(event)) > MOST_CHARACTERS and execution["attempts"]:
        del execution["attempts"][0]
    return text
