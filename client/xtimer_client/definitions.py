"""What a caller sends: the API's own shapes, with Python's types for times."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta, tzinfo
from typing import Any, Literal, Required, TypedDict
from uuid import UUID

Name = str | int | UUID
Duration = timedelta | float | str
Instant = datetime | float | str
# A date is that whole day in the schedule's zone.
InstantOrDate = Instant | date
# Open, because an operator can install target types with fields of their own.
Target = Mapping[str, Any]


class Schedule(TypedDict, total=False):
    at: Instant
    after: Duration
    every: Duration
    cron: str
    rrule: str
    fixed_delay: Duration
    manual: bool
    timezone: str | tzinfo
    dialect: Literal["unix", "quartz", "seconds", "aws"]
    days: Literal["both", "either"]
    start: InstantOrDate
    end: InstantOrDate
    max_runs: int
    jitter: Duration
    calendar: Name
    on_day_off: Literal["skip", "previous", "next"]
    working_day: int


class Retry(TypedDict, total=False):
    max_attempts: int
    backoff: Duration
    max_backoff: Duration
    stop_on: Sequence[int]


class TimerOptions(TypedDict, total=False):
    paused: bool
    retry: Retry
    expires_after: Duration | None
    succeed_within: Duration | None
    catch_up: Literal["all", "latest"]
    overlap: Literal["allow", "skip", "queue"]
    throttle: Name | None
    parts: int | Sequence[str] | None
    labels: Mapping[str, Name]
    on_success: Name | None
    on_failure: Name | None
    source: str | None
    keep_finished: bool


class TimerChanges(TimerOptions, total=False):
    schedule: Schedule
    target: Target


class TimerDefinition(TimerOptions, total=False):
    name: Required[Name]
    schedule: Required[Schedule]
    target: Required[Target]


class TimerPatch(TimerChanges, total=False):
    name: Required[Name]


class Trace(TypedDict, total=False):
    traceparent: str | None
    tracestate: str | None


class CreateOptions(TimerOptions, Trace):
    pass


class SetOptions(CreateOptions, total=False):
    if_match: str | None


class UpdateOptions(SetOptions, TimerChanges):
    pass


class RunParameters(Trace, total=False):
    json: Any
    body: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class BulkFilters(TypedDict, total=False):
    state: Literal["active", "paused", "finished"]
    prefix: str
    label: str | Sequence[str]
    host: str
    endpoint: Name
    throttle: Name
    calendar: Name
    source: str


class TimerFilters(BulkFilters, total=False):
    limit: int


class UpcomingFilters(TimerFilters, total=False):
    since: Instant
    until: Instant


class _ExecutionSearch(TypedDict, total=False):
    timer: Name
    since: Instant
    until: Instant
    host: str
    prefix: str
    label: str | Sequence[str]
    missed_deadline: bool


class ExecutionFilters(_ExecutionSearch, total=False):
    state: Literal["pending", "running", "waiting", "succeeded", "failed", "skipped", "cancelled"]
    limit: int


class AuditFilters(TypedDict, total=False):
    subject: Name
    actor: str
    action: str
    since: Instant
    until: Instant
    show: Literal["changes", "one_shots"]
    limit: int


class ReplayOptions(_ExecutionSearch, total=False):
    state: Literal["failed"]
    retrying: bool
    per_second: int


class Calendar(TypedDict, total=False):
    country: str | None
    subdivision: str | None
    categories: Sequence[str] | None
    weekend: Sequence[str] | None
    off: Sequence[date | str]
    on: Sequence[date | str]


class OAuth2(TypedDict, total=False):
    token_url: Required[str]
    client_id: Required[str]
    client_secret: str | None
    scope: str | None
    params: Mapping[str, str] | None


class Endpoint(TypedDict, total=False):
    url: Required[str]
    headers: Mapping[str, str] | None
    client_certificate: str | None
    oauth2: OAuth2 | None


class Throttle(TypedDict, total=False):
    per_second: float | None
    max_in_flight: int | None
    paused: bool
