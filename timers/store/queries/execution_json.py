"""Executions as apps see them: in the API's replies, and in the events that follow-ups send."""

from collections.abc import Mapping, Sequence
from typing import Any

from timers import timing
from timers.models import Attempt, Execution, State
from timers.store.queries import attempts, chains, durations, executions, sent


def listed(some: Sequence[Execution]) -> list[dict[str, Any]]:
    lateness, reasons, lasted = executions.lateness(some), executions.reasons(some), durations.of(some)
    causes = chains.caused_by(some)
    return [
        {
            "id": each.pk,
            "timer": each.timer_name,
            "scheduled_for": timing.format_instant(each.scheduled_for),
            "state": each.state,
            "reason": reasons[each.pk] or None,
            "attempt_count": each.attempt_count,
            "next_attempt_at": (
                timing.format_instant(each.ready_at)
                if each.state == State.PENDING and not each.is_held
                else None
            ),
            "lateness_ms": lateness.get(each.pk),
            "finished_at": None if each.finished_at is None else timing.format_instant(each.finished_at),
            "duration_ms": lasted.get(each.pk),
            "part_index": each.part_index if each.part_count else None,
            "part_count": each.part_count,
            "part": each.part,
            "origin": each.origin,
            "caused_by": causes.get(each.pk),
            "missed_deadline": bool(each.missed_deadline),
        }
        for each in some
    ]


def _results(some: Sequence[Attempt]) -> list[dict[str, Any]]:
    return [
        {
            "number": attempt.number,
            "started_at": timing.format_instant(attempt.started_at),
            "duration_ms": attempt.duration_ms,
            "status_code": attempt.status_code,
            "error": attempt.error or None,
            "response": attempt.response,
            "worker": attempt.worker,
            "tried": [{**each, "error": each["error"] or None} for each in attempt.tried or ()],
        }
        for attempt in some
    ]


def listed_attempts(of: Sequence[Execution], some: Sequence[Attempt]) -> list[dict[str, Any]]:
    targets = sent.targets_of({each.pk: each for each in of}, some)
    requests = map(sent.request_of, targets, some)
    return [{**each, "request": request} for each, request in zip(_results(some), requests, strict=True)]


def _details(some: Sequence[Execution], own: Mapping[str, list[Attempt]]) -> list[dict[str, Any]]:
    shown = iter(listed_attempts(some, [attempt for each in some for attempt in own[each.pk]]))
    followers = chains.followed_by(some)
    return [
        {**each, "followed_by": followers[each["id"]], "attempts": [next(shown) for _ in own[each["id"]]]}
        for each in listed(some)
    ]


def _latest(some: Sequence[Execution], count: int) -> dict[str, list[Attempt]]:
    return attempts.between({each.pk: (each.attempt_count - count + 1, each.attempt_count) for each in some})


def in_full(execution: Execution) -> dict[str, Any]:
    return _details([execution], {execution.pk: attempts.latest(execution)[::-1]})[0]


def with_attempts(some: Sequence[Execution], latest: int) -> list[dict[str, Any]]:
    """Many at once, with the `latest` few attempts of each. The caller bounds their size."""
    return _details(some, _latest(some, latest))


def for_events(some: Sequence[Execution], latest: int) -> list[dict[str, Any]]:
    """Without what they sent, or each event of a chain would hold the one before."""
    own = _latest(some, latest)
    return [{**each, "attempts": _results(own[each["id"]])} for each in listed(some)]
