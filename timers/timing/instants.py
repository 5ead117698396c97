"""Instants: what people write, and Unix milliseconds."""

import math
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from time import gmtime, strftime

from .durations import DAY, HOUR, MINUTE, SECOND, as_number, tidy
from .errors import TimingError, shown
from .wallclock import local_day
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
_HOW = "Write it as 2027-01-01T08:00:00Z, as 2027-01-01 16:00:00+08:00, or in Unix seconds."
_OUT_OF_RANGE = f"Instants must lie in the years {YEARS[0]} to {YEARS[-1]}."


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
    if isinstance(value, str) and re.fullmatch(r"(19|20|21)\d{6}", value):
        raise TimingError(f"{shown(value)} could be a date or Unix seconds. {_HOW}")
    if (seconds := as_number(value)) is None:
        return check_range(_parse_text(value, timezone))
    if seconds >= 10**11:
        raise TimingError(f"{shown(value)} looks like milliseconds. Give Unix seconds: divide it by 1000.")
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
        raise TimingError(f"{shown(value)} is not a date. Write it year first, as 2027-10-01.")
    year, month, day = map(int, match.groups())
    if year not in YEARS:
        raise TimingError(_OUT_OF_RANGE)
    try:
        return date(year, month, day)
    except ValueError as error:
        raise TimingError(f"There is no date {value}: {error}.") from None


def check_range(instant: int) -> int:
    if not 0 <= instant <= LAST_INSTANT:
        raise TimingError(_OUT_OF_RANGE)
    return instant


def _as_typed(value: object) -> object:
    if isinstance(value, date):  # YAML and forms hand over dates and datetimes
        return value.isoformat()
    if isinstance(value, str) and len(value) > 200:
        raise TimingError(f"An instant has at most 200 characters. {_HOW}")
    return tidy(value).upper() if isinstance(value, str) else value


def _parse_text(value: object, timezone: str | None) -> int:
    if isinstance(value, str) and _DATE.fullmatch(value):
        raise TimingError(f"{shown(value)} has no time of day. {_HOW}")
    if not (isinstance(value, str) and (match := _INSTANT.fullmatch(value))):
        raise TimingError(f"{shown(value)} is not an instant. {_HOW}")
    day = parse_date(match["day"])
    try:
        clock = time(int(match["hour"]), int(match["minute"]), int(match["second"] or 0))
    except ValueError as error:
        raise TimingError(f"There is no such time of day in {shown(value)}: {error}.") from None
    time_of_day = clock.hour * HOUR + clock.minute * MINUTE + clock.second * SECOND
    time_of_day += math.ceil(Decimal(f"0.{match['fraction'] or 0}") * SECOND)
    if match["offset"]:
        offset = int(match["hours"] or 0) * HOUR + int(match["minutes"] or 0) * MINUTE
        return (day - _EPOCH.date()).days * DAY + time_of_day + (offset if match["sign"] == "-" else -offset)
    if timezone is None:
        raise TimingError(
            f"{shown(value)} does not say where it is that time. "
            "Add Z or an offset such as +08:00, or give the schedule a timezone."
        )
    return local_day(find_zone(timezone), day).place(time_of_day)
