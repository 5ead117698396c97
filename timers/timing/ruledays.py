"""The days of one year that a rule's BY parts pick. dateutil works them out.

Left to itself, dateutil walks from a rule's start, and searches up to the year 9999 for a match. Here it is
only ever asked for one year, and years come in 14 shapes, so its work is small and shared among timers.
Week numbers are counted here, because dateutil cuts a week in two at New Year and misnumbers some.
A set of days is an int whose bit 0 is 1 January.
"""

from calendar import isleap
from collections import defaultdict
from collections.abc import Iterator
from datetime import MAXYEAR, date, datetime
from functools import cache, lru_cache
from itertools import groupby

from dateutil import rrule

from .rulefields import Days

_YEARS_BY_SHAPE = {(date(y, 1, 1).weekday(), isleap(y)): y for y in range(2000, 2028)}


@cache
def new_year(year: int) -> int:
    return date(year, 1, 1).toordinal()


@cache
def like(year: int) -> int:
    """The year that stands for all with the same weekdays and length."""
    return _YEARS_BY_SHAPE[date(year, 1, 1).weekday(), isleap(year)]


def each_day(days: int) -> Iterator[int]:
    while days:
        lowest = days & -days
        yield lowest.bit_length() - 1
        days ^= lowest


@lru_cache(maxsize=16_384)
def allowed(days: Days, monthly: bool, year: int) -> int:
    """With `monthly`, 2TU is the second Tuesday of each month and not of the year. BYWEEKNO plays no part."""
    plain = [rrule.weekday(day) for day, nth in days.weekdays if not nth]
    numbered = [rrule.weekday(day, nth) for day, nth in days.weekdays if nth]
    found = 0
    # Given both kinds at once, dateutil wants a day to be of both.
    for weekdays in filter(None, (plain, numbered)) if days.weekdays else [rrule.weekdays]:
        for match in rrule.rrule(
            rrule.YEARLY,
            datetime(year, 1, 1),  # noqa: DTZ001
            interval=MAXYEAR,
            bymonth=days.months or (range(1, 13) if monthly else None),
            byyearday=days.year_days or None,
            bymonthday=days.month_days or None,
            byweekday=weekdays,
        ):
            found |= 1 << (match.toordinal() - new_year(year))
    return found


@lru_cache(maxsize=16_384)
def in_weeks(days: Days, numbered_in: int, year: int) -> int:
    """The days of `year` in the weeks that BYWEEKNO picks of the year `numbered_in`."""
    first, following = (_week_one(each, days.week_start) for each in (numbered_in, numbered_in + 1))
    weeks = sum(0b1111111 << 7 * index for index in pick(days.weeks, (following - first) // 7))
    shift = first - new_year(year)
    return (weeks << shift if shift > 0 else weeks >> -shift) & (1 << 365 + isleap(year)) - 1


def year_of(days: Days, day: date) -> int:
    """The year that a day counts to. One in a week that BYWEEKNO picks goes with its week."""
    bit = 1 << (day.toordinal() - new_year(day.year))
    return next((each for each in around(day.year) if in_weeks(days, each, day.year) & bit), day.year)


def around(year: int) -> range:
    return range(year - 1, year + 2)


def _week_one(year: int, week_start: int) -> int:
    """It is the week of 4 January."""
    fourth = new_year(year) + 3
    return fourth - (fourth - 1 - week_start) % 7


def _periods(days: Days, frequency: str, year: int) -> Iterator[list[int]]:
    """The allowed days, as ordinals, of each week, month or year that reaches into this year."""

    def ordinals(each: int, among: int = -1) -> list[int]:
        found = allowed(days, frequency == "MONTHLY", like(each)) & among
        return [new_year(each) + day for day in each_day(found)]

    if days.weeks:
        for whole in around(year):
            yield [day for each in around(whole) for day in ordinals(each, in_weeks(days, whole, each))]
    elif frequency == "WEEKLY":
        reach = range(new_year(year) - 6, new_year(year + 1) + 7)
        near = [day for each in around(year) for day in ordinals(each) if day in reach]
        yield from (list(week) for _, week in groupby(near, lambda day: (day - 1 - days.week_start) // 7))
    elif frequency == "MONTHLY":
        yield from (
            list(month) for _, month in groupby(ordinals(year), lambda day: date.fromordinal(day).month)
        )
    else:
        yield ordinals(year)


@lru_cache(maxsize=2048)
def chosen(
    days: Days, frequency: str, positions: tuple[int, ...], per_day: int, year: int
) -> dict[tuple[int, ...], int]:
    """BYSETPOS in each week, month or year: which of a day's `per_day` times it keeps, and on which days."""
    kept: dict[int, list[int]] = defaultdict(list)
    for members in _periods(days, frequency, year):
        for index in pick(positions, len(members) * per_day):
            kept[members[index // per_day]].append(index % per_day)
    found: dict[tuple[int, ...], int] = defaultdict(int)
    for ordinal, numbers in kept.items():
        if new_year(year) <= ordinal < new_year(year + 1):
            found[tuple(numbers)] |= 1 << (ordinal - new_year(year))
    return dict(found)


def pick(positions: tuple[int, ...], length: int) -> list[int]:
    """The indexes that BYSETPOS names in a list of that length."""
    return sorted({(nth - (nth > 0)) % length for nth in positions if abs(nth) <= length})
