"""An execution's attempts, of which there may be thousands, each with a hundred URLs."""

from timers.models import Attempt, Execution
from timers.store.queries.pages import Scan, how_many_fit, load

# What is shown with an execution. The characters hold that many attempts at 100 URLs of a usual length.
LATEST, LATEST_CHARACTERS = 100, 4 << 20


def oldest_first(execution: Execution) -> Scan:
    return Scan("timers_attempt t", [[("t.execution_id = %s", execution.pk)]], key="t.number", ascending=True)


def latest(execution: Execution) -> list[Attempt]:
    """The latest first. They are fewer if they are very large."""
    rows = execution.attempts.all()
    ids = list(rows.order_by("-number").values_list("pk", flat=True)[:LATEST])
    return load(rows, ids[: how_many_fit(Attempt, ids, LATEST_CHARACTERS)])
