"""Telling of missed deadlines: each once, and a flood of them in one message for its app."""

from collections.abc import Iterator

from django.db.models import Max, Min, Sum

from monitoring.alerts.messages import FAILURE, Message, counted, link, plain
from timers import timing
from timers.models import App, Miss, State
from timers.store import ownership
from timers.store.firing import deadline_notes
from timers.timing.durations import SECOND

# An app's misses are told once none has come for this long, and in any case after the second time.
SETTLED, LONGEST_WAIT = 3 * SECOND, 15 * SECOND
NAMED = 5
CAUSES = {
    State.PENDING: "It has not started: xtimer was down, or is behind.",
    State.RUNNING: "Its call is still under way.",
    State.WAITING: "Its job has not reported its end.",
    State.SUCCEEDED: "It has succeeded, but too late.",
    State.FAILED: "It has failed.",
    State.SKIPPED: "It was skipped.",
    State.CANCELLED: "It has failed or was skipped, and someone has closed it.",
}


def _cause(miss: Miss) -> str:
    waits = miss.state == State.PENDING and miss.reason
    return (
        f"{'It waits for an attempt.' if waits else CAUSES[State(miss.state)]} {plain(miss.reason)}".strip()
    )


def _message(app: App, count: int, examples: list[Miss]) -> Message:
    what = plain(examples[0].timer) if count == 1 else counted(count, "due time")
    title = f"{what} of {plain(app.name)} missed {'its deadline' if count == 1 else 'their deadlines'}"
    lines = [
        f"{plain(each.timer)}, due at {timing.format_instant(each.due)}: {_cause(each)}" for each in examples
    ]
    if count > len(examples):
        lines.append(f"And {count - len(examples):,} more.")
    lines.append(link(f"timers/execution/?app={app.pk}&missed_deadline=yes"))
    return Message(FAILURE, title, "\n".join(lines), app.pk)


def tell(now: int) -> Iterator[Message]:
    """In the transaction that stores the messages, under the alerts' lock."""
    misses = Miss.objects.exclude(app__in=ownership.elsewhere())
    if not (spans := list(misses.values_list("app").annotate(Min("noted_at"), Max("noted_at")))):
        return
    busy = deadline_notes.apps_with_some_due(now - SETTLED)
    ready = [
        app
        for app, first, last in spans
        if abs(now - first) >= LONGEST_WAIT or (now - last >= SETTLED and app not in busy)
    ]
    for app in App.objects.filter(pk__in=ready):
        # By id, since another may be committed meanwhile.
        own = misses.filter(pk__in=list(misses.filter(app=app).values_list("pk", flat=True)))
        if app.removed_at is None:
            yield _message(app, own.aggregate(all=Sum("count"))["all"], list(own.order_by("pk")[:NAMED]))
        own.delete()
