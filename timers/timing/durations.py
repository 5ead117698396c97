"""Durations: what people write, and whole milliseconds."""

import math
import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

from timers.messages import Message as _

from .errors import TimingError, shown

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST = 36_500 * DAY

_UNITS = {
    spelling: size
    for size, spellings in {
        1: "ms msec msecs milli millis millisecond milliseconds 毫秒",
        SECOND: "s sec secs second seconds 秒 秒钟",
        MINUTE: "m min mins minute minutes 分 分钟",
        HOUR: "h hr hrs hour hours 时 小时 个小时",
        DAY: "d day days 天",
        7 * DAY: "w wk wks week weeks 周 星期",
    }.items()
    for spelling in spellings.split()
}
_UNEVEN_UNIT = re.compile(r"mo|mos|mon|mons|months?|y|yrs?|years?|个?月|年")
_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"
_PART = re.compile(rf"({_NUMBER}) ?([^\W\d_]+)(?:,? and |, | )?")
_ISO = re.compile(rf"p((?:{_NUMBER}[ymwd])*)(?:t((?:{_NUMBER}[hms])+))?")
_HOW = _("Write a number of seconds, or text such as 500ms, 15m, 1h30m, 2 days or PT15M.")


def tidy(text: str) -> str:
    """Full-width characters become plain ones, and each run of white space one space."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def as_number(value: object) -> Decimal | None:
    """A finite number, or text that spells one, exactly as it was written."""
    if isinstance(value, str):
        return Decimal(value) if re.fullmatch(rf"[-+]?{_NUMBER}", value) else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    number = Decimal(repr(value) if isinstance(value, float) else value)
    return number if number.is_finite() else None


def parse_duration(value: object) -> int:
    if isinstance(value, str):
        if len(value) > 200:
            raise TimingError(_("A duration has at most 200 characters. {}").format(_HOW))
        value = tidy(value).lower()
    if (seconds := as_number(value)) is not None:
        length = seconds * SECOND
    elif isinstance(value, str):
        length = _add_up(value.removeprefix("-")) * (-1 if value.startswith("-") else 1)
    else:
        raise TimingError(_("{} is not a duration. {}").format(shown(value), _HOW))
    if length < 0:
        raise TimingError(_("A duration cannot be negative."))
    if length > LONGEST:
        raise TimingError(
            _("A duration is at most {} days. A bare number counts seconds.").format(LONGEST // DAY)
        )
    return math.ceil(length)


@lru_cache(maxsize=1000)
def _add_up(text: str) -> Decimal:
    spelled = text
    if iso := _ISO.fullmatch(text):
        spelled = iso[1].replace("m", "mo") + (iso[2] or "")  # before the T, M means months
    parts = _PART.findall(spelled)
    if any(_UNEVEN_UNIT.fullmatch(unit) for _count, unit in parts):
        raise TimingError(
            _(
                "Months and years have no fixed length. Write days (30d), or use cron: '0 9 1 * *' is 09:00 "
                "on the first of each month."
            )
        )
    if not parts or _PART.sub("", spelled) or any(unit not in _UNITS for _count, unit in parts):
        raise TimingError(_("{} is not a duration. {}").format(shown(text), _HOW))
    if len({_UNITS[unit] for _count, unit in parts}) < len(parts):
        raise TimingError(_("{} gives the same unit twice. {}").format(shown(text), _HOW))
    return sum((Decimal(number) * _UNITS[unit] for number, unit in parts), Decimal())


def parse_interval(value: object) -> int:
    interval = parse_duration(value)
    if interval < SECOND:
        raise TimingError(_("An interval must be 1 second or more."))
    return interval


def to_seconds(ms: int) -> int | float:
    return ms / SECOND if ms % SECOND else ms // SECOND


def split_duration(ms: int) -> list[tuple[int, str]]:
    """90 minutes is [(1, "h"), (30, "m")]."""
    parts = []
    for unit in ("d", "h", "m", "s", "ms"):
        count, ms = divmod(ms, _UNITS[unit])
        if count:
            parts.append((count, unit))
    return parts or [(0, "s")]


def format_duration(ms: int) -> str:
    return "-" * (ms < 0) + "".join(f"{count}{unit}" for count, unit in split_duration(abs(ms)))
