"""The fake's timers and executions, and how time moves them."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import uuid4

from ._definitions import FIXED, Json, masked
from ._values import NotImitated, written


@dataclass(eq=False)
class FakeExecution:
    timer: "FakeTimer"
    scheduled_for: datetime
    ready_at: datetime
    by_hand: bool = False  # such a one runs during a pause
    body: Json = field(default_factory=dict)  # of a run, in place of the target's
    event: Json | None = None  # of a follow-up, if the target has no body
    followed: set[str] = field(default_factory=set)
    id: str = field(default_factory=lambda: uuid4().hex)
    state: str = "pending"
    reason: str | None = None
    finished_at: datetime | None = None
    attempts: list[Json] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.start_afresh(self.ready_at)

    def start_afresh(self, now: datetime) -> None:
        self.state, self.reason, self.finished_at = "pending", None, None
        self.ready_at, self.failures = now, 0
        self.due_at = now if self.attempts else self.scheduled_for
        self.timer.unfinished.append(self)

    @property
    def may_start(self) -> bool:
        return self.state == "pending" and (self.by_hand or not self.timer.fields["paused"])

    @property
    def may_have_acted(self) -> bool:
        """A gateway answers so when the job behind it gave no answer."""
        return any(attempt["status_code"] in (502, 504) for attempt in self.attempts)

    def has_expired(self, at: datetime) -> bool:
        limit = self.timer.fields["expires_after"]
        return limit is not None and at > self.due_at + timedelta(seconds=limit)

    def finish(self, state: str, reason: str | None, now: datetime) -> None:
        if self.finished_at is None:
            self.timer.unfinished.remove(self)
        if self.timer.awaited is self:
            self.timer.start(now)
        self.state, self.reason, self.finished_at = state, reason, now

    def record(self, status: int, now: datetime) -> None:
        error = None if 200 <= status < 300 else f"The receiver answered {status}."
        attempt = {"number": len(self.attempts) + 1, "started_at": written(now), "duration_ms": 0}
        self.attempts.append(
            attempt | {"status_code": status, "error": error, "response": "", "worker": "fake"}
        )
        retry = self.timer.fields["retry"]
        wait = timedelta(seconds=min(retry["backoff"] * 2 ** min(self.failures, 64), retry["max_backoff"]))
        self.failures += 1
        is_last = status in retry["stop_on"] or self.failures >= retry["max_attempts"]
        if not error:
            self.finish("succeeded", None, now)
        elif self.timer.deleted:
            self.finish("cancelled", "The timer was deleted.", now)
        elif is_last or self.has_expired(now + wait):
            self.finish("failed", error, now)
        else:
            self.state, self.reason, self.ready_at = "pending", error, now + wait

    def shown(self) -> Json:
        return {
            "id": self.id,
            "timer": self.timer.name,
            "scheduled_for": written(self.scheduled_for),
            "state": self.state,
            "reason": self.reason,
            "attempt_count": len(self.attempts),
            "next_attempt_at": written(self.ready_at) if self.may_start else None,
            "lateness_ms": 0 if self.attempts else None,
            **dict.fromkeys(["part_index", "part_count", "part"]),
            "finished_at": self.finished_at and written(self.finished_at),
            "duration_ms": 0 if self.attempts and self.finished_at else None,
        }

    def in_full(self) -> Json:
        return self.shown() | {"attempts": self.attempts[-100:]}


@dataclass(eq=False)
class FakeTimer:
    name: str
    fields: Json
    after: float | None  # a repeated create must ask for the same
    created_at: datetime
    updated_at: datetime
    next_due: datetime | None = None
    awaited: FakeExecution | None = None  # a `fixed_delay` counts from its end
    deleted: bool = False
    unfinished: list[FakeExecution] = field(default_factory=list)

    @property
    def interval(self) -> timedelta:
        return timedelta(seconds=self.fields["schedule"].get("every", 0))

    @property
    def is_over(self) -> bool:
        return not (self.next_due or self.unfinished or "manual" in self.fields["schedule"])

    @property
    def state(self) -> str:
        return "finished" if self.is_over else "paused" if self.fields["paused"] else "active"

    @property
    def etag(self) -> str:
        return f'"{hashlib.sha256(json.dumps(self.fields, sort_keys=True).encode()).hexdigest()[:32]}"'

    def start(self, now: datetime) -> None:
        schedule, self.awaited = self.fields["schedule"], None
        if at := schedule.get("at"):
            self.next_due = datetime.fromisoformat(at)
        else:
            wait = schedule.get("every") or schedule.get("fixed_delay")
            self.next_due = now + timedelta(seconds=wait) if wait else None

    def change(self, changes: Json, now: datetime) -> None:
        if "fixed_delay" in self.fields["schedule"] and any(
            changes.get(key, self.fields[key]) != self.fields[key] for key in ("schedule", "paused")
        ):
            raise NotImitated("pausing or rescheduling a timer with a 'fixed_delay'")
        old, self.fields, self.updated_at = self.fields, self.fields | changes, now
        if self.fields["schedule"] != old["schedule"]:
            if "at" in old["schedule"]:
                self.cancel_pending("The timer got another schedule.", now)
            self.start(now)
        elif old["paused"] and self.interval and self.next_due and self.next_due <= now:
            self.next_due += self.interval * ((now - self.next_due) // self.interval + 1)

    def cancel_pending(self, reason: str, now: datetime) -> None:
        for execution in [each for each in self.unfinished if each.state == "pending"]:
            execution.finish("cancelled", reason, now)

    def plan(self) -> FakeExecution:
        assert self.next_due
        due, self.next_due = self.next_due, self.next_due + self.interval if self.interval else None
        execution = FakeExecution(self, due, due)
        self.awaited = execution if "fixed_delay" in self.fields["schedule"] else None
        return execution

    def shown(self) -> Json:
        return {
            "name": self.name,
            **FIXED,
            **self.fields,
            "target": masked(self.fields["target"]),
            "state": self.state,
            "next_run_at": written(self.next_due) if self.next_due and not self.fields["paused"] else None,
            "created_at": written(self.created_at),
            "updated_at": written(self.updated_at),
        }
