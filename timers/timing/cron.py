"""A parsed cron expression, whatever its dialect: which local days it picks, and which times of day."""

from bisect import bisect_left
from calendar import FRIDAY, SATURDAY, SUNDAY, monthrange, weekday
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import NamedTuple

from .wallclock import times_of_day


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

    def find(self, year: int, month: int) -> range:
        first_weekday, length = monthrange(year, month)
        days = range((self.number - 1 - first_weekday) % 7 + 1, length + 1, 7)
        if self.nth == -1:
            return days[-1:]
        return days[self.nth - 1 : self.nth] if self.nth else days


@dataclass(frozen=True, eq=False)
class Cron:
    """A day field or the years left empty allow all."""

    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[MonthDay, ...]
    months: tuple[int, ...]
    weekdays: tuple[Weekday, ...]
    years: tuple[int, ...]
    either_day: bool  # a day need match only one of the two day fields
    follows_elapsed_time: bool  # when the clocks change; otherwise its times are fixed ones
    written: tuple[str, ...]  # the seven fields' texts, the second's first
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

    @cached_property
    def times(self) -> Sequence[int]:
        return times_of_day(self.hours, self.minutes, self.seconds)

    def _days_of(self, year: int, month: int) -> list[int]:
        # Months come in 28 shapes (first weekday, length), so even a search up to 2199 works out few.
        shape = monthrange(year, month)
        if shape not in self._days_by_shape:
            every = set(range(1, shape[1] + 1))
            by_date = every & {day.find(year, month) for day in self.days} if self.days else every
            on_weekdays = {day for each in self.weekdays for day in each.find(year, month)}
            by_weekday = on_weekdays if self.weekdays else every
            picked = by_date | by_weekday if self.either_day else by_date & by_weekday
            self._days_by_shape[shape] = sorted(picked)
        return self._days_by_shape[shape]


def _onwards(numbers: Sequence[int], lowest: int) -> Sequence[int]:
    return numbers[bisect_left(numbers, lowest) :]
