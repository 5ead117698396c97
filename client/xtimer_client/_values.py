"""Python's values as the API takes them."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from .definitions import Name
from .errors import XtimerError

NAMING_FIELDS = ("name", "throttle", "on_success", "on_failure", "endpoint", "calendar")


def plain(value: Any) -> Any:
    """Only what JSON has. `json.dumps` has a hook for values, and none for keys."""
    match value:
        case Enum():
            return plain(value.value)
        case Mapping():
            return {plain(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case UUID() | Decimal():
            return str(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case tzinfo():
            return _zone_name(value)
    return value


def name_of(name: Name) -> str:
    if type(text := plain(name)) is bool or not isinstance(text, str | int):
        raise XtimerError(f"name: is text, an integer or a UUID, and not a {type(name).__name__}.")
    return text if isinstance(text, str) else str(text)


def names_of(names: Name | Iterable[Name]) -> list[str]:
    several = isinstance(names, Iterable) and not isinstance(names, str | bytes)
    return list(map(name_of, names if several else [names]))  # type: ignore[arg-type]


def definition(given: Any) -> Any:
    """A timer or some of its fields, with each name as text and a rule in the zone of its start."""
    if not isinstance(given, Mapping):
        return given  # the service says what is wrong with it
    fields = dict(given)
    for key, value in given.items():
        if key in ("schedule", "target"):
            fields[key] = definition(value)
        elif key in NAMING_FIELDS and type(value) is int:
            fields[key] = str(value)
    if fields.get("rrule") and not fields.get("timezone") and isinstance(fields.get("start"), datetime):
        fields["start"] = _with_zone(fields["start"])
    return fields


def _with_zone(start: datetime) -> str:
    if start.tzinfo is None or start.tzinfo.utcoffset(None) is not None:  # an offset names no place
        return start.isoformat()
    # The offset is needed only for the second of two like readings. A skipped reading has none.
    reading = start if start.fold else start.replace(tzinfo=None)
    return f"{reading.isoformat()}[{_zone_name(start.tzinfo)}]"


def _zone_name(zone: tzinfo) -> str:
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo's, and pytz's
        return str(name)
    if (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset))
    raise XtimerError(
        f"timezone: a {type(zone).__name__} does not say which zone it is. "
        "Use a ZoneInfo, or give the schedule's `timezone` by name."
    )
