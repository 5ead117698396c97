"""Executions as apps see them: in the API's replies, and in the events that follow-ups send."""

from collections.abc import Sequence
from typing import Any

from timers import timing
from timers.models import Attempt, Execution, State
from timers.store.queries import attempts, durations, executions


def listed(some: Sequence[Execution]) -> list[dict[str, Any]]:
    lateness, reasons, lasted = executions.lateness(some), executions.reasons(some), durations.of(some)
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
                if each.state == State.PENDING and not each.held
                else None
            ),
            "lateness_ms": lateness.get(each.pk),
            "finished_at": None if each.finished_at is None else timing.format_instant(each.finished_at),
            "duration_ms": lasted.get(each.pk),
            "part_index": each.part_index if each.part_count else None,
            "part_count": each.part_count,
            "part": each.part,
        }
        for each in some
    ]


def listed_attempts(some: Sequence[Attempt]) -> list[dict[str, Any]]:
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


def in_full(execution: Execution) -> dict[str, Any]:
    return {**listed([execution])[0], "attempts": listed_attempts(attempts.latest(execution)[::-1])}


def with_attempts(some: Sequence[Execution], latest: int) -> list[dict[str, Any]]:
    """Many at once, with the `latest` few attempts of each. The caller bounds their size."""
    own = attempts.between({each.pk: (each.attempt_count - latest + 1, each.attempt_count) for each in some})
    return [{**each, "attempts": listed_attempts(own[each["id"]])} for each in listed(some)]
