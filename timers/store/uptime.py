"""When the API was there. A long job cannot report at other times, so they do not count as its silence."""

from collections.abc import Sequence

from timers.models import Uptime

Span = tuple[int, int]

# Milliseconds between two heartbeats of a web process beyond which it, or its database, was away.
LONGEST_GAP = 3000


def note(node: str, now: int) -> None:
    if not Uptime.objects.filter(node=node, until__range=(now - LONGEST_GAP, now)).update(until=now):
        Uptime.objects.create(node=node, since=now, until=now)


def spans_since(instant: int) -> list[Span]:
    return sorted(Uptime.objects.filter(until__gt=instant).values_list("since", "until"))


def within(spans: Sequence[Span], since: int, until: int) -> int:
    """The milliseconds between the two that some span covers."""
    covered = 0
    for start, end in spans:
        start, end = max(start, since), min(end, until)
        if start < end:
            covered, since = covered + end - start, end
    return covered
