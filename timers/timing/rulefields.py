"""The parts of an RRULE (RFC 5545, section 3.3.10), read and checked."""

import re
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from timers.messages import Message as _

from .durations import DAY, HOUR, MINUTE, SECOND
from .errors import TimingError, did_you_mean, shown

MAX_LENGTH = 1000
MAX_INTERVAL = 100_000
FREQUENCIES = ("YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY", "SECONDLY")
CLOCK_UNITS = {"DAILY": DAY, "HOURLY": HOUR, "MINUTELY": MINUTE, "SECONDLY": SECOND}
WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
EXAMPLE = "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU"
# A range that reaches below 0 counts from the end there, and has no 0.
_LISTS = {
    "BYMONTH": (1, 12),
    "BYWEEKNO": (-53, 53),
    "BYYEARDAY": (-366, 366),
    "BYMONTHDAY": (-31, 31),
    "BYHOUR": (0, 23),
    "BYMINUTE": (0, 59),
    "BYSECOND": (0, 59),
    "BYSETPOS": (-366, 366),
}
_PARTS = ("FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYDAY", *_LISTS)
_NOT_WITH = {
    "BYWEEKNO": FREQUENCIES[1:],
    "BYYEARDAY": ("MONTHLY", "WEEKLY", "DAILY"),
    "BYMONTHDAY": ("WEEKLY",),
}
_STAMP = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(?:T(\d\d):?(\d\d)(?::?(\d\d))?(Z)?)?", re.ASCII)


class Stamp(NamedTuple):
    """An iCalendar date or time: a reading of a clock, with no zone attached."""

    clock: datetime
    whole_day: bool = False
    utc: bool = False

    def __str__(self) -> str:
        return self.clock.strftime("%Y%m%d" if self.whole_day else "%Y%m%dT%H%M%S") + "Z" * self.utc

    @property
    def readable(self) -> str:
        return str(self.clock.date() if self.whole_day else self.clock) + " UTC" * self.utc


class Days(NamedTuple):
    """Which days of a year a rule allows. A field left empty allows all."""

    months: tuple[int, ...]
    weeks: tuple[int, ...]
    year_days: tuple[int, ...]
    month_days: tuple[int, ...]
    weekdays: tuple[tuple[int, int], ...]  # Monday is 0; then which of them, or 0 for each
    week_start: int


class Pattern(NamedTuple):
    frequency: str
    interval: int
    days: Days
    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]
    positions: tuple[int, ...]
    most: int | None  # COUNT
    until: Stamp | None

    @property
    def lacks_month(self) -> bool:
        """Some calendars then take the start's month. xtimer takes all twelve."""
        days = self.days
        placed = days.months or days.weeks or days.year_days
        return self.frequency == "YEARLY" and bool(days.month_days) and not placed

    def counted_from(self, start: datetime) -> "Pattern":
        """With what the rule leaves unsaid taken from its start."""
        days, unit = self.days, CLOCK_UNITS.get(self.frequency, DAY)
        if not (days.year_days or days.month_days or days.weekdays):
            if self.frequency == "WEEKLY":
                days = days._replace(weekdays=((start.weekday(), 0),))
            elif self.frequency == "MONTHLY":
                days = days._replace(month_days=(start.day,))
            elif self.frequency == "YEARLY":
                days = days._replace(months=days.months or (start.month,), month_days=(start.day,))
        hours = self.hours or (start.hour,) * (unit > HOUR)
        minutes = self.minutes or (start.minute,) * (unit > MINUTE)
        seconds = self.seconds or (start.second,) * (unit > SECOND)
        return Pattern(self.frequency, self.interval, days, hours, minutes, seconds, *self[6:])


@lru_cache(maxsize=4096)
def read_pattern(text: str) -> Pattern:
    """Takes what follows `RRULE:`, in upper case and without spaces."""
    parts = _parts(text)
    if (frequency := parts.get("FREQ")) not in FREQUENCIES:
        found = _(", not {}").format(shown(frequency)) if frequency else ""
        raise TimingError(
            _("A rule needs a FREQ of {}{}. For example: {}.").format(", ".join(FREQUENCIES), found, EXAMPLE)
        )
    _check_together(parts, frequency)
    lists = {
        name: tuple(sorted({_number(name, item, *bounds) for item in parts[name].split(",")}))
        if name in parts
        else ()
        for name, bounds in _LISTS.items()
    }
    weekdays = {_weekday(item, parts) for item in parts["BYDAY"].split(",")} if "BYDAY" in parts else ()
    if (week_start := parts.get("WKST", "MO")) not in WEEKDAYS:
        raise TimingError(_("WKST takes one of {}, not {}.").format(", ".join(WEEKDAYS), shown(week_start)))
    months, weeks, year_days, month_days, hours, minutes, seconds, positions = lists.values()
    return Pattern(
        frequency,
        _number("INTERVAL", parts.get("INTERVAL", "1"), 1, MAX_INTERVAL),
        Days(months, weeks, year_days, month_days, tuple(sorted(weekdays)), WEEKDAYS.index(week_start)),
        *(hours, minutes, seconds, positions),
        _number("COUNT", parts["COUNT"], 1, 2**31 - 1) if "COUNT" in parts else None,
        read_stamp("UNTIL", parts["UNTIL"]) if "UNTIL" in parts else None,
    )


def read_stamp(name: str, text: str) -> Stamp:
    if not (match := _STAMP.fullmatch(text)):
        raise TimingError(
            _("{} takes 20270302, 20270302T090000 or 20270302T080000Z, not {}.").format(name, shown(text))
        )
    year, month, day, hour, minute, second = (int(number or 0) for number in match.groups()[:6])
    try:
        clock = datetime(year, month, day, hour, minute, second)  # noqa: DTZ001
    except ValueError as error:
        raise TimingError(
            _("{} names a time that does not exist, {}: {}.").format(name, text, _(str(error)))
        ) from None
    return Stamp(clock, whole_day=match[4] is None, utc=bool(match[7]))


def _parts(text: str) -> dict[str, str]:
    if len(text) > MAX_LENGTH:
        raise TimingError(_("An RRULE line has at most {} characters.").format(MAX_LENGTH))
    parts: dict[str, str] = {}
    for name, _equals, value in (part.partition("=") for part in text.split(";")):
        if name not in _PARTS:
            advice = did_you_mean(name, _PARTS) or _("Write a rule such as {}.").format(EXAMPLE)
            if name in ("DTSTART", "TZID"):
                advice = _("Give the schedule a start and a timezone instead.")
            raise TimingError(_("A rule has no part {}. {}").format(shown(name), advice))
        if name in parts:
            raise TimingError(
                _("The rule has {} twice. Give it once, with commas between its values.").format(name)
            )
        parts[name] = value
    return parts


def _check_together(parts: dict[str, str], frequency: str) -> None:
    for name, frequencies in _NOT_WITH.items():
        if name in parts and frequency in frequencies:
            raise TimingError(_("{} has no meaning with FREQ={}.").format(name, frequency))
    if "COUNT" in parts and "UNTIL" in parts:
        raise TimingError(
            _("A rule has COUNT or UNTIL, not both. For a second limit, give the schedule an end.")
        )
    if "BYWEEKNO" in parts and not parts.keys() & {"BYDAY", "BYMONTHDAY", "BYYEARDAY"}:
        raise TimingError(
            _("BYWEEKNO alone is one day in some calendars and all seven in others. Add BYDAY.")
        )
    if [name for name in parts if name.startswith("BY")] == ["BYSETPOS"]:
        raise TimingError(_("BYSETPOS chooses among the times of another BY part, and this rule has none."))


def _number(name: str, text: str, low: int, high: int) -> int:
    if re.fullmatch(r"[-+]?[0-9]+", text) and low <= int(text) <= high and (low == 0 or int(text)):
        return int(text)
    allowed = (
        _("1 to {}, or -1 to {} from the end").format(high, low)
        if low < 0
        else _("{} to {}").format(low, high)
    )
    raise TimingError(_("{} takes {}, not {}.").format(name, allowed, shown(text)))


def _weekday(text: str, parts: dict[str, str]) -> tuple[int, int]:
    nth, name = text[:-2], text[-2:]
    if name not in WEEKDAYS or nth.isalpha():
        raise TimingError(
            _("BYDAY takes {}, or such as 2TU for the second Tuesday, not {}.").format(
                ", ".join(WEEKDAYS), shown(text)
            )
        )
    if not nth:
        return WEEKDAYS.index(name), 0
    if parts["FREQ"] not in ("MONTHLY", "YEARLY") or "BYWEEKNO" in parts:
        raise TimingError(
            _("BYDAY={} needs FREQ=MONTHLY, or FREQ=YEARLY without BYWEEKNO.").format(shown(text))
        )
    most = 5 if parts["FREQ"] == "MONTHLY" or "BYMONTH" in parts else 53
    return WEEKDAYS.index(name), _number(_("The number in BYDAY"), nth, -most, most)
