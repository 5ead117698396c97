"""Between a timer's row and its definition: secrets, and the names of what it refers to."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from timers import timing
from timers.definition.changes import changed_paths
from timers.definition.timer import FOLLOW_UPS, Definition
from timers.errors import Invalid, inside
from timers.messages import Message as _
from timers.models import App, Throttle, Timer
from timers.models.fields import to_json
from timers.models.timer import HOST_LENGTH
from timers.sealing import seal, unseal
from timers.store import sql
from timers.store.editing import names
from timers.store.editing.names import Name
from timers.store.groups import Unready
from timers.targets import Target, target_type

# A worker's room is counted in small HTTP calls. A large body or a thread takes the room of several.
BYTES_PER_WEIGHT = 32 * 1024
THREAD_WEIGHT = 16
DURATIONS = ("expires_after", "succeed_within")
AS_GIVEN = (
    *("schedule", "retry", "catch_up", "overlap", "parts", "labels"),
    *("after", "paused", "source", "keep_finished"),
)


def throttle_names(timers: Sequence[Timer]) -> dict[int | None, str]:
    ids = {timer.throttle_id for timer in timers if timer.throttle_id}
    return dict(Throttle.objects.filter(pk__in=ids).values_list("pk", "name")) if ids else {}


def masked_definition(timer: Timer, throttle: str | None) -> Definition:
    return {
        "name": timer.name,
        "schedule": timer.schedule,
        "target": timer.target,
        "paused": timer.paused,
        "retry": timer.retry,
        "expires_after": timer.expires_after and timing.to_seconds(timer.expires_after),
        "succeed_within": timer.succeed_within and timing.to_seconds(timer.succeed_within),
        "catch_up": timer.catch_up,
        "overlap": timer.overlap,
        "throttle": throttle,
        "parts": timer.parts,
        "labels": timer.labels,
        "on_success": timer.on_success,
        "on_failure": timer.on_failure,
        "source": timer.source,
        "keep_finished": bool(timer.keep_finished),
    }


def open_target(timer: Timer) -> Target:
    return {**timer.target, **json.loads(unseal(timer.secrets) or "{}")}


def unmask(target: Target, previous: Target | None) -> Target:
    same_type = previous if previous and previous["type"] == target["type"] else None
    with inside("target"):
        return target_type(target["type"]).unmask(target, same_type)


class References:
    """The calendars, throttles and endpoints that apps' definitions name, under locks that editors share."""

    def __init__(self, definitions: Sequence[tuple[App, Definition]], may_wait: bool) -> None:
        self._definitions, self._may_wait = definitions, may_wait

    def _share(self, kind: str, columns: str, name_in: Callable[[Definition], str | None]) -> dict[Name, Any]:
        wanted = {(app.pk, name) for app, each in self._definitions if (name := name_in(each))}
        return names.fetch(kind, columns, wanted, sql.for_share(skip_locked=not self._may_wait))

    @cached_property
    def _calendars(self) -> dict[Name, tuple[int, timing.Calendar]]:
        rows = self._share("calendar", "id, days", lambda each: each["schedule"].get("calendar"))
        return {name: (pk, timing.Calendar.load(json.loads(days))) for name, (pk, days) in rows.items()}

    @cached_property
    def _throttles(self) -> dict[Name, tuple[int]]:
        # The index holds all these columns, so only its entry is locked. That stops a delete, and leaves
        # the row itself to the workers, which pass over a throttle that they find locked.
        return self._share("throttle", "id", lambda each: each["throttle"])

    @cached_property
    def _endpoints(self) -> dict[Name, tuple[int]]:
        return self._share("endpoint", "id", lambda each: _endpoint_of(each["target"]))

    def _find(self, found: dict[Name, Any], app: App, kind: str, name: str, attr: str) -> Any:
        if (app.pk, name) not in found:  # or it is locked
            raise no_such(kind, name, attr) if self._may_wait else Unready
        return found[app.pk, name]

    def require_endpoint(self, app: App, target: Target) -> None:
        if name := _endpoint_of(target):
            self._find(self._endpoints, app, "endpoint", name, "target.endpoint")

    def calendar(self, app: App, schedule: dict[str, Any]) -> tuple[int, timing.Calendar] | tuple[None, None]:
        if (name := schedule.get("calendar")) is None:
            return None, None
        return self._find(self._calendars, app, "calendar", name, "schedule.calendar")

    def throttle_id(self, app: App, name: str | None) -> int | None:
        return None if name is None else self._find(self._throttles, app, "throttle", name, "throttle")[0]


def _endpoint_of(target: Target) -> str | None:
    return target.get("endpoint") if target["type"] == "http" else None  # a plugin may have such a field


def no_such(kind: str, name: str, attr: str) -> Invalid:
    return Invalid(
        _("There is no {} named '{}'. Create it first, with PUT /{}s/{}.").format(_(kind), name, kind, name),
        attr,
    )


def keeps_times(timer: Timer | None, schedule: dict[str, Any]) -> bool:
    """Whether the timer has this schedule already, but for where it ends and its jitter."""
    if timer is None:
        return False
    return all(path[0] in ("end", "max_runs", "jitter") for path in changed_paths(timer.schedule, schedule))


def require_unambiguous(
    reading: timing.Reading, schedule: timing.Schedule, now: int, timer: Timer | None = None
) -> None:
    """A timer may keep a schedule that a new one could not have."""
    # Only an earlier release can have made a timer of a cancelled event.
    newly_cancelled = reading.cancelled and timer and timer.zone_given is not None
    if keeps_times(timer, reading.stored) and not newly_cancelled:
        return
    if error := timing.objection(reading, schedule, now):
        raise Invalid(str(error), f"schedule.{error.field}")


def columns_for(
    app: App, definition: Definition, references: References, target_changed: bool
) -> dict[str, Any]:
    """The columns that hold a definition whose target is unmasked. Raises Invalid."""
    columns = {
        **{key: definition[key] for key in (*AS_GIVEN, *FOLLOW_UPS)},
        **{key: definition[key] and round(definition[key] * 1000) for key in DURATIONS},
        "repeats": definition["schedule"].keys().isdisjoint(("at", "manual")) or None,
        "calendar_id": references.calendar(app, definition["schedule"])[0],
        "throttle_id": references.throttle_id(app, definition["throttle"]),
    }
    if target_changed:
        target = definition["target"]
        kind = target_type(target["type"])
        with inside("target"):
            kind.check(target, app)
        references.require_endpoint(app, target)
        masked = kind.mask(target)
        secrets = {key: value for key, value in target.items() if masked.get(key) != value}
        weight = 1 + len(to_json(target).encode()) // BYTES_PER_WEIGHT
        columns.update(
            target=masked,
            secrets=seal(to_json(secrets)) if secrets else "",
            host=kind.destination(target)[:HOST_LENGTH],
            weight=weight if kind.shares_event_loop else max(weight, THREAD_WEIGHT),
        )
    return columns
