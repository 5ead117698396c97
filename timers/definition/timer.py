"""Validation of a timer as users write it. The API and the admin's form both go through here.

The result, a definition, has the API's shape and spellings; the store checks what needs the database.
"""

from functools import cache, lru_cache
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from timers import timing
from timers.definition.fields import (
    BoundedList,
    Duration,
    Instant,
    Name,
    Pairs,
    Strict,
    Text,
    Word,
    printable,
    timing_problem,
)
from timers.definition.problems import Problem
from timers.errors import Invalid
from timers.messages import Message as _
from timers.targets import Target, target_type

Definition = dict[str, Any]

MAX_PARTS = 1000
YEAR = 366 * 24 * 3600 * 1000
DEFAULT_RETRY = {"max_attempts": 30, "backoff": 1, "max_backoff": 7200, "stop_on": [410]}
_PLAIN = frozenset((str, int))
FOLLOW_UPS = ("on_success", "on_failure")
DEFAULTS: Definition = {
    "retry": DEFAULT_RETRY,
    "expires_after": None,
    "succeed_within": None,
    "catch_up": "all",
    "overlap": "allow",
    "throttle": None,
    "parts": None,
    "labels": {},
    "on_success": None,
    "on_failure": None,
}


class ScheduleSerializer(serializers.Serializer):
    """Exactly one of `at`, `after`, `every`, `cron`, `rrule`, `fixed_delay` and `manual`."""

    # For the API's description only: `timing.clean_schedule` does the checking.
    at = Instant(required=False)
    after = Duration(required=False)
    every = Duration(required=False)
    cron = serializers.CharField(required=False)
    rrule = serializers.CharField(
        required=False, help_text="An RFC 5545 rule, counted from `start` or from its own DTSTART line."
    )
    fixed_delay = Duration(required=False, help_text="Due this long after the previous execution has ended.")
    manual = serializers.BooleanField(
        required=False, help_text="Never due: it runs by `run`, or as a follow-up."
    )
    timezone = serializers.CharField(
        required=False,
        help_text="An IANA or Windows name, or an offset such as UTC+8; UTC by default. "
        "A country's calendar needs one, and so does a DTSTART without a zone.",
    )
    days = Word(["both", "either"], required=False, help_text="How cron's day and weekday combine.")
    dialect = Word(["unix", "quartz", "seconds", "aws"], required=False)
    start = Instant(required=False)
    end = Instant(required=False)
    max_runs = serializers.IntegerField(required=False, min_value=1)
    jitter = Duration(required=False)
    calendar = Name(required=False)
    on_day_off = Word(
        ["skip", "previous", "next"], required=False, help_text="Where a due time on a day off goes."
    )
    working_day = serializers.IntegerField(
        required=False,
        min_value=-31,
        max_value=31,
        help_text="Only the month's nth working day. -1 is the last.",
    )


@extend_schema_field(ScheduleSerializer)
class ScheduleField(serializers.Field):
    """Passed on as given, because `after` needs the time: see `read_schedule`."""

    def to_internal_value(self, data: Any) -> Any:
        return data


@extend_schema_field({"$ref": "#/components/schemas/Target"})
class TargetField(serializers.Field):
    def to_internal_value(self, data: Any) -> Target:
        if not isinstance(data, dict):
            raise Problem(_('Must be an object, such as {"url": "https://example.com/hook"}.'))
        fields = dict(data)
        given = fields.pop("type", None)
        if not isinstance(given, str | None):
            raise Problem({"type": [_("Must be text, such as 'http'.")]})
        name = "http" if given is None else printable(given).strip().lower()
        try:
            return {"type": name, **_target_serializer(name).run_validation(fields)}
        except Invalid as error:
            raise Problem({error.attr or "type": [error.detail]}) from None


@cache
def _target_serializer(name: str) -> serializers.Serializer:
    return target_type(name).fields()


class RetrySerializer(Strict):
    max_attempts = serializers.IntegerField(required=False, min_value=1, max_value=10_000)
    backoff = Duration(required=False, at_most=YEAR)
    max_backoff = Duration(required=False, at_most=YEAR)
    # For a list that cannot be null, generated Java sends an empty one, which would drop the default.
    stop_on = BoundedList(
        required=False,
        allow_null=True,
        max_length=100,
        child=serializers.IntegerField(min_value=300, max_value=599),
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        retry: dict[str, Any] = DEFAULT_RETRY | {
            key: value for key, value in attrs.items() if value is not None
        }
        if retry["backoff"] > retry["max_backoff"]:
            shorter = _("Is {} s, less than 'backoff' ({} s). Set both.").format(
                retry["max_backoff"], retry["backoff"]
            )
            raise Problem({"max_backoff": [shorter]})
        return retry


@extend_schema_field({"oneOf": [{"type": "integer"}, {"type": "array", "items": {"type": "string"}}]})
class PartsField(serializers.Field):
    count = serializers.IntegerField(min_value=1, max_value=MAX_PARTS)
    names = BoundedList(child=Text(max_length=200), allow_empty=False, max_length=MAX_PARTS)

    def to_internal_value(self, data: Any) -> Any:
        return (self.names if isinstance(data, list) else self.count).run_validation(data)


class TimerSerializer(Strict):
    name = Name(required=False, help_text="Unique in the app; generated if left out.")
    schedule = ScheduleField()
    target = TargetField()
    paused = serializers.BooleanField(required=False)
    retry = RetrySerializer(required=False, allow_null=True)
    expires_after = Duration(required=False, allow_null=True)
    succeed_within = Duration(
        required=False,
        allow_null=True,
        at_most=YEAR,
        help_text="A due time that has not succeeded this long after it was due raises an alert.",
    )
    catch_up = Word(["all", "latest"], required=False)
    overlap = Word(["allow", "skip", "queue"], required=False)
    throttle = Name(required=False, allow_null=True)
    parts = PartsField(required=False, allow_null=True)
    labels = Pairs(
        most=20,
        key=r"[^:\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,63}",
        key_rule=_("A label's key has 1 to 63 characters, without ':' or control characters."),
        child=Text(max_length=200, allow_blank=True),
        required=False,
        allow_null=True,
    )
    on_success = Name(
        required=False, allow_null=True, help_text="The timer to run when a due time has succeeded."
    )
    on_failure = Name(
        required=False, allow_null=True, help_text="The timer to run when a due time has failed for good."
    )
    source = Text(max_length=100, required=False, allow_null=True, help_text="Who manages this timer.")  # type: ignore[assignment]
    keep_finished = serializers.BooleanField(
        required=False, help_text="Retention leaves the finished timer, so its name stays taken."
    )

    state = serializers.ChoiceField(["active", "paused", "finished"], read_only=True)
    next_run_at = serializers.DateTimeField(read_only=True, allow_null=True)
    created_at = serializers.DateTimeField(read_only=True)
    updated_at = serializers.DateTimeField(read_only=True)


# Building a serializer costs more than running it, and `run_validation` keeps no state.
_WHOLE, _PARTIAL = TimerSerializer(), TimerSerializer()
_PARTIAL.fields["schedule"].required = _PARTIAL.fields["target"].required = False


def read_schedule(raw: Any, now: int) -> timing.Reading:
    try:
        return timing.read_schedule(raw, now)
    except timing.TimingError as error:
        raise Problem({"schedule": timing_problem(error)}) from None


@lru_cache(maxsize=64, typed=True)
def _read_plain(now: int, /, **raw: str | int) -> tuple[timing.Reading, int | None]:
    return _read_with_delay(raw, now)


def _read_with_delay(raw: Any, now: int) -> tuple[timing.Reading, int | None]:
    reading, after = read_schedule(raw, now), raw.get("after")
    return reading, None if after is None else timing.parse_duration(after)


def clean_timer(raw: Any, now: int, partial: bool = False) -> Definition:
    """A definition; if `partial`, only the given fields of one. Raises DRF's ValidationError."""
    if not isinstance(raw, dict):
        raise Problem(_("A timer must be a JSON object."))
    given = (_PARTIAL if partial else _WHOLE).run_validation(raw)
    definition = {key: DEFAULTS.get(key) if value is None else value for key, value in given.items()}
    if "schedule" in given:
        # An app's timers mostly share a few schedules, so each is read once. Nobody changes a reading.
        raw = given["schedule"]
        is_plain = type(raw) is dict and _PLAIN.issuperset(map(type, raw.values()))
        reading, after = _read_plain(now, **raw) if is_plain else _read_with_delay(raw, now)
        definition.update(schedule=reading.stored, reading=reading, after=after)
    return definition if partial else {**DEFAULTS, **definition}


class BackfillSerializer(Strict):
    start = Instant(help_text="An instant, or a date or time in the schedule's zone.")
    end = Instant()
    dry_run = serializers.BooleanField(default=False)


def clean_backfill(raw: Any, timezone: str) -> dict[str, Any]:
    """`start` and `end` are read like a schedule's own, so a bare date means that whole local day."""
    if isinstance(raw, dict):
        bounds = {key: raw[key] for key in ("start", "end") if raw.get(key) is not None}
        try:
            cleaned = timing.clean_schedule({"every": 1, "timezone": timezone, **bounds}, 0)
        except timing.TimingError as error:
            raise Problem(timing_problem(error)) from None
        raw = {**raw, **{key: cleaned[key] for key in bounds}}
    return BackfillSerializer().run_validation(raw)
