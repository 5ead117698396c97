"""What the service answers. Fields that a newer service adds are passed over."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, Self, get_args, get_origin

# "unknown": the timer is deleted, but the reply that said how was lost on its way.
DeleteOutcome = Literal["cancelled", "in_flight", "already_fired", "unknown"]


@dataclass(frozen=True)
class _Record:
    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        given = {"etag": "", **data}
        return cls(**{each.name: _read(each.type, given.get(each.name)) for each in fields(cls)})


def _read(kind: Any, value: Any) -> Any:
    if get_origin(kind) is list:
        return [_read(get_args(kind)[0], item) for item in value or ()]
    if value and datetime in (kind, *get_args(kind)):
        return datetime.fromisoformat(value)
    return kind.from_json(value) if hasattr(kind, "from_json") else value


@dataclass(frozen=True)
class Timer(_Record):
    name: str
    state: Literal["active", "paused", "finished"]
    next_run_at: datetime | None
    schedule: dict[str, Any]
    target: dict[str, Any]
    paused: bool
    retry: dict[str, Any]
    expires_after: float | None
    catch_up: str
    overlap: str
    throttle: str | None
    parts: int | list[str] | None
    labels: dict[str, str]
    source: str | None
    created_at: datetime
    updated_at: datetime
    on_success: str | None = None
    on_failure: str | None = None
    keep_finished: bool = False
    succeed_within: float | None = None
    # For `if_match`. It is empty in lists, and after `create` or an unconditional `set`.
    etag: str = field(default="", compare=False)


@dataclass(frozen=True)
class DueTime(_Record):
    timer: str
    scheduled_for: datetime


@dataclass(frozen=True)
class Difference(_Record):
    name: str
    outcome: Literal["created", "updated", "unchanged"]
    changes: list[dict[str, Any]]  # each has `field`, `from` and `to`


@dataclass(frozen=True)
class Attempt(_Record):
    number: int
    started_at: datetime
    duration_ms: int | None
    status_code: int | None
    error: str | None
    response: str | None
    worker: str
    tried: list[dict[str, Any]] | None = None  # with `urls`: `host`, `url`, `status_code` and `error` of each
    # `method`, `url`, `headers` and `body`, with secrets masked; for another type of target, that target.
    request: dict[str, Any] | None = None


@dataclass(frozen=True)
class Execution(_Record):
    id: str
    timer: str
    scheduled_for: datetime
    state: str
    reason: str | None
    attempt_count: int
    next_attempt_at: datetime | None
    lateness_ms: int | None
    attempts: list[Attempt]  # the latest 100; empty in lists
    part_index: int | None = None
    part_count: int | None = None
    part: str | None = None
    finished_at: datetime | None = None
    duration_ms: int | None = None
    origin: Literal["schedule", "run", "backfill", "follow_up"] = "schedule"
    caused_by: str | None = None
    followed_by: list[str] = field(default_factory=list)  # empty in lists
    missed_deadline: bool = False


@dataclass(frozen=True)
class AuditEntry(_Record):
    at: datetime
    actor: str
    action: str
    subject: str
    detail: str


@dataclass(frozen=True)
class Replay(_Record):
    id: int
    state: Literal["running", "finished", "stopped"]
    retrying: bool
    timer: str | None
    host: str | None
    per_second: int | None
    count: int
    sent: int
    started_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True)
class Preview(_Record):
    next: list[datetime]
    description: str
    warnings: list[str]
