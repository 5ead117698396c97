"""A parsed cron expression, whatever its dialect: which local days it picks, and which times of day."""

from bisect import bisect_left
from calendar import FRIDAY, SATURDAY, SUNDAY, monthrange, weekday
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from cronsim import CronSim

from .durations import HOUR, MINUTE, SECOND


class MonthDay(NamedTuple):
    """`15`, `15W`, `L`, `L-3` or `LW`. With `from_end`, `number` counts back from the last day."""

    number: int
    from_end: bool = False
    nearest_weekday: bool = False

    def find(self, year: int, month: int) -> int | None:
        length = monthrange(year, month)[1]
        day = length - self.number if self.from_end else self.number
        if self.nearest_weekday and day == length + 1 and weekday(year, month, length) == FRIDAY:
            return length  # as in Quartz, where 31W takes the day after 30 April for a Saturday the 31st
        if not 1 <= day <= length:
            return None
        if self.nearest_weekday and weekday(year, month, day) == SATURDAY:
            return day - 1 if day > 1 else day + 2
        if self.nearest_weekday and weekday(year, month, day) == SUNDAY:
            return day + 1 if day < length else day - 2
        return day


class Weekday(NamedTuple):
    """`FRI`, `FRI#3` or `FRIL`. Sunday is 0; `nth` is 0 for every one and -1 for the month's last."""

    number: int
    nth: int = 0

    def __str__(self) -> str:
        return f"{self.number}" + {0: "", -1: "L"}.get(self.nth, f"#{self.nth}")


@dataclass(frozen=True, eq=False)
class Cron:
    """A day field or the years left empty allow all. The times of a day are numbered, never listed."""

    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[MonthDay, ...]
    months: tuple[int, ...]
    weekdays: tuple[Weekday, ...]
    years: tuple[int, ...]
    either_day: bool  # a day need match only one of the two day fields
    follows_elapsed_time: bool  # when the clocks change; otherwise its times are fixed ones
    _days_by_shape: dict[tuple[int, int], list[int]] = field(default_factory=dict, repr=False)

    def dates(self, first: date, last: date) -> Iterator[date]:
        for year in range(first.year, last.year + 1):
            if self.years and year not in self.years:
                continue
            for month in _onwards(self.months, first.month if year == first.year else 1):
                if (year, month) > (last.year, last.month):
                    return
                earliest = first.day if (year, month) == (first.year, first.month) else 1
                for number in _onwards(self._days_of(year, month), earliest):
                    if (day := date(year, month, number)) <= last:
                        yield day

    def times_before(self, time_of_day: int) -> int:
        """How many of a day's times are earlier than this one."""
        minute, second = divmod(-(-time_of_day // SECOND), 60)
        hour, minute = divmod(minute, 60)
        count, exact = 0, True
        for values, value in ((self.hours, hour), (self.minutes, minute), (self.seconds, second)):
            count = count * len(values) + (bisect_left(values, value) if exact else 0)
            exact = exact and value in values
        return count

    def time_of_day(self, index: int) -> int:
        index, second = divmod(index, len(self.seconds))
        hour, minute = divmod(index, len(self.minutes))
        return self.hours[hour] * HOUR + self.minutes[minute] * MINUTE + self.seconds[second] * SECOND

    def _days_of(self, year: int, month: int) -> list[int]:
        # Months come in 28 shapes (first weekday, length), so even a search up to 2199 works out few.
        shape = monthrange(year, month)
        if shape not in self._days_by_shape:
            every = set(range(1, shape[1] + 1))
            by_date = every & {day.find(year, month) for day in self.days} if self.days else every
            by_weekday = _days_on(self.weekdays, year, month) if self.weekdays else every
            picked = by_date | by_weekday if self.either_day else by_date & by_weekday
            self._days_by_shape[shape] = sorted(picked)
        return self._days_by_shape[shape]


@lru_cache(maxsize=4096)
def _days_on(weekdays: tuple[Weekday, ...], year: int, month: int) -> set[int]:
    # cronsim gets naive times only: its own zone handling can go backwards in a repeated hour.
    eve = datetime(year, month, 1) - timedelta(seconds=1)  # noqa: DTZ001
    matches = CronSim(f"0 0 * * {','.join(map(str, weekdays))}", eve)
    return {match.day for match in takewhile(lambda match: match.month == month, matches)}


def _onwards(numbers: Sequence[int], lowest: int) -> Sequence[int]:
    return numbers[bisect_left(numbers, lowest) :]
