"""A recurrence rule as people paste it: bare, or among DTSTART and EXDATE lines, or in a whole event."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from textwrap import dedent
from typing import NamedTuple
from zoneinfo import ZoneInfo

from timers.messages import Message as _

from .errors import TimingError, shown
from .instants import YEARS
from .rulefields import EXAMPLE, Stamp, read_pattern, read_stamp
from .zones import find_zone

MAX_LENGTH = 20_000
MAX_EXDATES = 200
_YEARS = range(1900, YEARS.stop)
_NAMES = "DTSTART|RRULE|EXDATE|RDATE|EXRULE|RECURRENCE-ID|DTEND|DURATION|STATUS|METHOD|X-WR-TIMEZONE"
_BEFORE_A_LINE = re.compile(rf"\s(?=(?:{_NAMES}) ?[;:])", re.IGNORECASE)
_LINE = re.compile(rf'({_NAMES}) ?((?:;(?:"[^"]*"|[^:;"])*)*):(.*)', re.IGNORECASE | re.ASCII)


class Zoned(NamedTuple):
    stamp: Stamp
    zone: ZoneInfo | None  # from TZID

    @property
    def is_placed(self) -> bool:
        return self.stamp.utc or self.zone is not None

    def local(self, zone: ZoneInfo) -> Stamp:
        """As the clocks of that zone show it."""
        own = UTC if self.stamp.utc else self.zone
        if own in (None, zone) or self.stamp.whole_day:
            return self.stamp
        return _in_range(Stamp(self.stamp.clock.replace(tzinfo=own).astimezone(zone).replace(tzinfo=None)))


class Pasted(NamedTuple):
    rule: str
    start: Zoned | None
    excluded: list[Zoned]
    calendar_zone: str | None  # X-WR-TIMEZONE
    cancelled: bool


class _Line(NamedTuple):
    name: str
    parameters: str
    value: str

    @classmethod
    def read(cls, text: str) -> "_Line":
        match = _LINE.fullmatch(text)
        return cls(match[1].upper(), match[2], match[3]) if match else cls("RRULE", "", text)

    @property
    def tidied(self) -> str:
        return self.value.upper().replace(" ", "")


def read_pasted(value: object, timezone: str | None) -> Pasted:
    """`timezone` is the schedule's, which stands for a TZID that names no place."""
    if not isinstance(value, str):
        raise TimingError(_("Expected text such as {}, not {}.").format(EXAMPLE, shown(value)))
    if len(value) > MAX_LENGTH:
        raise TimingError(
            _("A rule has at most {} characters, with all its lines.").format(f"{MAX_LENGTH:,}")
        )
    lines = list(map(_Line.read, _lines(value)))

    def named(name: str) -> list[_Line]:
        return [line for line in lines if line.name == name]

    if edited := named("RECURRENCE-ID"):
        raise _edited_occurrences(edited)
    if named("RDATE"):
        raise TimingError(_("RDATE is not supported, only DTSTART, RRULE and EXDATE. Use a second timer."))
    if named("EXRULE"):
        raise TimingError(_("EXRULE is not supported. Narrow the RRULE, or list those times in EXDATE."))
    rules = [";".join(filter(None, line.tidied.split(";"))) for line in named("RRULE")]
    starts = [_zoned(line, line.tidied, timezone) for line in named("DTSTART")]
    excluded = [
        _zoned(line, each, timezone) for line in named("EXDATE") for each in line.tidied.split(",") if each
    ]
    if len(rules) != 1:
        raise TimingError(_("Expected one rule, such as {}; this has {}.").format(EXAMPLE, len(rules)))
    if len(starts) > 1:
        raise TimingError(_("This has DTSTART twice. Keep one."))
    if len(excluded) > MAX_EXDATES:
        raise TimingError(
            _("A rule has at most {} EXDATE values. A calendar's off holds more.").format(MAX_EXDATES)
        )
    read_pattern(rules[0])
    calendar_zone = next((line.value for line in named("X-WR-TIMEZONE")), None)
    cancelled = any(line.tidied in ("CANCELLED", "CANCEL") for line in named("STATUS") + named("METHOD"))
    return Pasted(rules[0], starts[0] if starts else None, excluded, calendar_zone, cancelled)


def write_stored(rule: str, start: datetime | None, excluded: list[Stamp]) -> str:
    """Its times are local, so the schedule's `timezone` alone says where they are."""
    lines = [f"DTSTART:{Stamp(start)}"] if start else []
    lines.append(f"RRULE:{rule}" if start or excluded else rule)
    for name, whole_day in (("EXDATE", False), ("EXDATE;VALUE=DATE", True)):
        if stamps := sorted({str(stamp) for stamp in excluded if stamp.whole_day == whole_day}):
            lines.append(f"{name}:{','.join(stamps)}")
    return "\n".join(lines)


def read_stored(text: str) -> tuple[str, datetime | None, list[Stamp]]:
    """The reverse of `write_stored`. It checks little, because the planner calls it for each timer."""
    rule, start, excluded = "", None, []
    for name, _equals, value in (line.rpartition(":") for line in text.split("\n")):
        if name == "DTSTART":
            start = datetime.fromisoformat(value)
        elif name.startswith("EXDATE"):
            excluded += [Stamp(datetime.fromisoformat(each), "T" not in each) for each in value.split(",")]
        else:
            rule = value
    return rule, start, excluded


def _lines(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).replace("\ufeff", "").replace("\\r", "").replace("\\n", " ")
    if "BEGIN:VEVENT" in text.upper():
        return _lines_of_event(text)
    if "RRULE" not in text.upper():
        text = re.sub(r"(?im)^(?=[ \t]*FREQ=)", "RRULE:", text)
    # A line ends where the next is named, which also joins folded lines and splits those pasted as one.
    lines = (" ".join(line.split()) for line in _BEFORE_A_LINE.split(text))
    return list(filter(None, lines))


def _lines_of_event(text: str) -> list[str]:
    lines, inside = [], []
    for line in map(str.strip, re.sub(r"\r?\n[ \t]", "", dedent(text)).splitlines()):
        name, _, value = line.upper().partition(":")
        if name == "BEGIN":
            inside.append(value)
        elif name == "END":
            del inside[-1:]
        elif inside[-1:] in (["VCALENDAR"], ["VEVENT"]) and _LINE.fullmatch(line):  # not a VTIMEZONE's rules
            lines.append(line)
    return lines


def _in_range(stamp: Stamp) -> Stamp:
    if stamp.clock.year not in _YEARS:
        raise TimingError(
            _("DTSTART and EXDATE must lie in the years {} to {}.").format(_YEARS[0], _YEARS[-1])
        )
    return stamp


def _edited_occurrences(edited: list[_Line]) -> TimingError:
    if any("THISANDFUTURE" in line.parameters.upper() for line in edited):
        return TimingError(
            _(
                "RECURRENCE-ID changes the series from one occurrence on. End its rule before then with "
                "UNTIL, and set a second timer for the rest."
            )
        )
    values: dict[str, list[str]] = {}
    for line in edited:
        values.setdefault(line.parameters[:120], []).append(str(read_stamp(line.name, line.tidied)))
    exceptions = "\n".join(f"EXDATE{parameters}:{','.join(each)}" for parameters, each in values.items())
    return TimingError(
        _(
            "RECURRENCE-ID marks an edited occurrence, which a rule cannot hold. Remove its event, and set "
            "a one-shot for its new time if it has one. To leave out its old time, add this to the series: {}"
        ).format(exceptions)
    )


def _zoned(line: _Line, text: str, timezone: str | None) -> Zoned:
    stamp = _in_range(read_stamp(line.name, text))
    named = re.search(r'TZID ?= ?(?:"([^"]*)"|([^;]*))', line.parameters, re.IGNORECASE)
    return Zoned(stamp, _zone_of(named[1] or named[2] or "", timezone) if named else None)


def _zone_of(tzid: str, timezone: str | None) -> ZoneInfo:
    # One that begins with a slash has its maker's name before the place, which has up to three parts.
    names = ["/".join(tzid.split("/")[-parts:]) for parts in (3, 2, 1)] if tzid.startswith("/") else [tzid]
    for name in filter(None, [*names, timezone]):
        with suppress(TimingError):
            return find_zone(name)
    raise TimingError(
        _("TZID={} names no place. Give the schedule a timezone, to stand for it.").format(shown(tzid))
    )
