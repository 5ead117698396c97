"""Instants: what people write, and Unix milliseconds."""

import math
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from time import gmtime, strftime

from timers.messages import Message as _

from .durations import DAY, HOUR, MINUTE, SECOND, as_number, tidy
from .errors import TimingError, shown
from .spoken import in_digits
from .wallclock import local_day, time_of_day, to_local
from .zones import find_zone

YEARS = range(1970, 2200)
LAST_INSTANT = 7_258_118_400_000 - 1  # the end of 2199

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", re.ASCII)
_INSTANT = re.compile(
    r"(?P<day>[-/.\d]+)[T ](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<offset>Z|UTC|GMT|(?P<sign>[-+])(?P<hours>[01]\d|2[0-3])(?::?(?P<minutes>[0-5]\d))?)?",
    re.ASCII,
)
_RUN_TOGETHER = re.compile(r"(19|20|21)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d){1,2})?")
_SUFFIX = re.compile(r" ?\[!?([^\[\]=]+)\](?:\[!?U-CA=(?:ISO8601|GREGORY)\])?$")
# Smaller numbers lie before March 1973, and are a date, a time of day or a delay by mistake.
_SMALLEST_UNIX_TIME = 10**8
_HOW = _("Write it as 2027-01-01T08:00:00Z, as 2027-01-01 16:00:00+08:00, or in Unix seconds.")
_OUT_OF_RANGE = _("Instants must lie in the years {} to {}.").format(YEARS[0], YEARS[-1])


def to_datetime(ms: int) -> datetime:
    return _EPOCH + ms * _MILLISECOND


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


@lru_cache(maxsize=256)  # a burst asks for the same one thousands of times
def format_instant(ms: int) -> str:
    return f"{strftime('%Y-%m-%dT%H:%M:%S', gmtime(ms // SECOND))}.{ms % SECOND:03}Z"


def parse_instant(value: object, timezone: str | None = None) -> int:
    """Parts of a millisecond round up, so that nothing is early."""
    value = _as_typed(value)
    if (seconds := as_number(value)) is None:
        return check_range(_parse_suffixed(value, timezone))
    if seconds < 10**14 and _RUN_TOGETHER.fullmatch(digits := str(seconds)):
        day, clock = f"{digits[:4]}-{digits[4:6]}-{digits[6:8]}", re.findall("..", digits[8:] or "0000")
        raise TimingError(
            _(
                "{} looks like a date without separators, and a number counts Unix seconds. Write it as {} "
                "{}, with an offset or in a schedule with a timezone."
            ).format(shown(value), day, ":".join(clock))
        )
    if 1 <= seconds < _SMALLEST_UNIX_TIME:
        raise TimingError(
            _(
                "As Unix seconds, {} is before March 1973. Write a date, as in 2027-01-31T08:00:00Z, or for "
                "a delay use after."
            ).format(shown(value))
        )
    if seconds >= 10**11:
        raise TimingError(
            _("{} looks like milliseconds. Give Unix seconds: divide it by 1000.").format(shown(value))
        )
    return check_range(math.ceil(seconds * SECOND))


def parse_bound(value: object, timezone: str | None = None, *, end: bool = False) -> int:
    """An instant, or a bare date: the first millisecond of that local day, or with `end` its last."""
    value = _as_typed(value)
    if not (isinstance(value, str) and _DATE.fullmatch(value)):
        return parse_instant(value, timezone)
    day, zone = parse_date(value), find_zone(timezone or "UTC")
    instant = local_day(zone, day + timedelta(days=1)).place(0) - 1 if end else local_day(zone, day).place(0)
    return min(max(instant, 0), LAST_INSTANT)


def parse_date(value: object) -> date:
    value = _as_typed(value)
    if not (isinstance(value, str) and (match := _DATE.fullmatch(value))):
        raise TimingError(_("{} is not a date. Write it year first, as 2027-10-01.").format(shown(value)))
    year, month, day = map(int, match.groups())
    if year not in YEARS:
        raise TimingError(_OUT_OF_RANGE)
    try:
        return date(year, month, day)
    except ValueError as error:
        raise TimingError(_("There is no date {}: {}.").format(value, _(str(error)))) from None


def read_clock(value: object) -> datetime | None:
    """The reading of the clock in a valid bound that has no offset."""
    text = _SUFFIX.sub("", str(_as_typed(value)))
    if _DATE.fullmatch(text):
        return datetime.combine(parse_date(text), time())
    match = _INSTANT.fullmatch(text)
    return (
        to_datetime(_parse_text(text, "UTC")).replace(tzinfo=None) if match and not match["offset"] else None
    )


def zone_in(value: object) -> str | None:
    """The zone that an instant names in brackets, as RFC 9557 has it."""
    suffix = isinstance(value, str) and "]" in value and _SUFFIX.search(str(_as_typed(value)))
    return find_zone(suffix[1]).key if suffix else None


def check_range(instant: int) -> int:
    if not 0 <= instant <= LAST_INSTANT:
        raise TimingError(_OUT_OF_RANGE)
    return instant


def _as_typed(value: object) -> object:
    if isinstance(value, date):  # YAML and forms hand over dates and datetimes
        return value.isoformat()
    if isinstance(value, str) and len(value) > 200:
        raise TimingError(_("An instant has at most 200 characters. {}").format(_HOW))
    if not isinstance(value, str):
        return value
    text = tidy(value).upper()
    return text if _INSTANT.fullmatch(text) else in_digits(text)


def _parse_suffixed(value: object, timezone: str | None) -> int:
    if (named := zone_in(value)) is None:
        return _parse_text(value, timezone)
    text = _SUFFIX.sub("", str(value))
    instant, match = _parse_text(text, named), _INSTANT.fullmatch(text)
    if match and match["sign"] and match["offset"] != "-00:00":
        local = to_local(check_range(instant), find_zone(named))
        if local.utcoffset() != _offset(match) * _MILLISECOND:
            raise TimingError(
                _("{} has the offset {} then, not {}. Keep one of them.").format(
                    named, f"{local:%z}", match["offset"]
                )
            )
    return instant


def _offset(match: re.Match[str]) -> int:
    size = int(match["hours"] or 0) * HOUR + int(match["minutes"] or 0) * MINUTE
    return -size if match["sign"] == "-" else size


def _parse_text(value: object, timezone: str | None) -> int:
    if isinstance(value, str) and _DATE.fullmatch(value):
        raise TimingError(_("{} has no time of day. {}").format(shown(value), _HOW))
    if not (isinstance(value, str) and (match := _INSTANT.fullmatch(value))):
        raise TimingError(_("{} is not an instant. {}").format(shown(value), _HOW))
    day = parse_date(match["day"])
    try:
        clock = time(int(match["hour"]), int(match["minute"]), int(match["second"] or 0))
    except ValueError as error:
        raise TimingError(
            _("There is no such time of day in {}: {}.").format(shown(value), _(str(error)))
        ) from None
    since_midnight = time_of_day(clock) + math.ceil(Decimal(f"0.{match['fraction'] or 0}") * SECOND)
    if match["offset"]:
        return (day - _EPOCH.date()).days * DAY + since_midnight - _offset(match)
    if timezone is None:
        raise TimingError(
            _(
                "{} does not say where it is that time. Add Z or an offset such as +08:00, or give the "
                "schedule a timezone."
            ).format(shown(value))
        )
    return local_day(find_zone(timezone), day).place(since_midnight)
