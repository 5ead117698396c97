"""Due times in batches that know their length, so that a year of seconds is counted and never listed."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from .cron import Cron
from .durations import DAY
from .rules import Rule
from .wallclock import Stretch, local_day, stretches, to_local
from .workdays import Workdays

_ONE_DAY = timedelta(days=1)


class Once(NamedTuple):
    at: int

    def batches(self, begin: int, end: int) -> Iterator[Sequence[int]]:
        yield (self.at,) if begin <= self.at < end else ()


class FixedDelay(NamedTuple):
    """Only its first due time is known beforehand. Each later one follows from the end of a run."""

    first: int
    delay: int

    def batches(self, begin: int, end: int) -> Iterator[Sequence[int]]:
        return Once(self.first).batches(begin, end)


class Manual(NamedTuple):
    def batches(self, begin: int, end: int) -> Iterator[Sequence[int]]:
        return iter(())


class Grid(NamedTuple):
    first: int
    interval: int
    zone: ZoneInfo
    workdays: Workdays | None

    def batches(self, begin: int, end: int) -> Iterator[Sequence[int]]:
        if self.workdays is None:
            yield self._between(begin, end)
        elif self.workdays.move:
            for times in self._days_with_moved(begin, end):
                yield times[bisect_left(times, begin) : bisect_left(times, end)]
        else:
            for low, high, *_ in stretches(_days(self, begin, end), self.zone, elapsed=True):
                yield self._between(max(low, begin), min(high, end))

    def dates(self, day: date, last: date) -> Iterator[date]:
        while day <= last:
            due = self._at_or_after(local_day(self.zone, day).place(0))
            day = max(day, to_local(due, self.zone).date())
            if day <= last:
                yield day
            day += _ONE_DAY

    def _days_with_moved(self, begin: int, end: int) -> Iterator[list[int]]:
        held: list[int] = []  # when the clocks change, a day's last times can mix with the next day's first
        for day in _days(self, begin, end):
            times = sorted({*held, *_with_moved(self, day)}) if held else _with_moved(self, day)
            old, new, _ = local_day(self.zone, day)
            settled = bisect_left(times, min(old, new) + DAY)
            held = times[settled:]
            yield times[:settled]
        yield held

    def _between(self, begin: int, end: int) -> range:
        return range(self._at_or_after(begin), end, self.interval)

    def _at_or_after(self, instant: int) -> int:
        return max(self.first, instant + (self.first - instant) % self.interval)


class CronSeries(NamedTuple):
    cron: Cron
    zone: ZoneInfo
    workdays: Workdays | None

    def batches(self, begin: int, end: int) -> Iterator[Sequence[int]]:
        days = stretches(_days(self, begin, end), self.zone, self.cron.follows_elapsed_time)
        return _by_the_clock(days, lambda _: self.cron.times, begin, end)

    def dates(self, first: date, last: date) -> Iterator[date]:
        return self.cron.dates(first, last)


class RuleSeries(NamedTuple):
    rule: Rule
    zone: ZoneInfo
    workdays: Workdays | None

    def batches(self, begin: int, end: int) -> Iterator[Sequence[int]]:
        days = stretches(_days(self, begin, end), self.zone, elapsed=False)
        return _by_the_clock(days, self._times_on, begin, end)

    def dates(self, first: date, last: date) -> Iterator[date]:
        return self.rule.dates(first, last)

    def _times_on(self, day: date) -> Sequence[int]:
        if not (moved := self.workdays and self.workdays.moved_to(day)):
            return self.rule.times_on(day)
        kinds = frozenset(filter(None, map(self.rule.times_on, [day, *moved])))
        return next(iter(kinds)) if len(kinds) == 1 else _merged(kinds)


# The series whose due times a calendar can choose among.
Recurring = Grid | CronSeries | RuleSeries
# `batches(begin, end)` gives the due times in [begin, end), in order, each once. A batch may be empty.
Series = Once | FixedDelay | Manual | Recurring


@dataclass(slots=True)
class _TimesOfDay(Sequence[int]):
    times: Sequence[int]
    midnight: int
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        return self.midnight + self.times[self.numbers[index]]


def _by_the_clock(
    days: Iterator[Stretch], times_on: Callable[[date], Sequence[int]], begin: int, end: int
) -> Iterator[Sequence[int]]:
    for low, high, midnight, day, skipped in days:
        if high <= begin:
            continue
        times = times_on(day)
        if not skipped:
            numbers = _numbers(times, max(low, begin) - midnight, min(high, end) - midnight)
            yield _TimesOfDay(times, midnight, numbers)
        elif begin <= low < end and _numbers(times, low - midnight, high - midnight):
            yield (low,)
            begin = low + 1  # a time of its own at the gap's end is the same run


def _numbers(times: Sequence[int], begin: int, end: int) -> range:
    """Of the times of day in [begin, end). Most days are wanted whole, and need no search."""
    return range(
        bisect_left(times, begin) if begin else 0, bisect_left(times, end) if end < DAY else len(times)
    )


def _days(series: Recurring, begin: int, end: int) -> Iterator[date]:
    # A change of the clocks at midnight can carry a due time into the day next to its own.
    first, last = to_local(begin, series.zone).date() - _ONE_DAY, to_local(end, series.zone).date() + _ONE_DAY
    return series.workdays.days(series.dates, first, last) if series.workdays else series.dates(first, last)


@lru_cache(maxsize=64)
def _merged(kinds: frozenset[Sequence[int]]) -> list[int]:
    return sorted(set().union(*kinds))


@lru_cache(maxsize=64)
def _with_moved(grid: Grid, day: date) -> list[int]:
    """The grid's own times on a working day, and those that move there from days off."""
    assert grid.workdays
    place, days = local_day(grid.zone, day).place, sorted([day, *grid.workdays.moved_to(day)])
    return sorted(
        {
            instant if stretch.day == day else place(instant - stretch.midnight)
            for stretch in stretches(days, grid.zone, elapsed=True)
            for instant in grid._between(stretch.begin, stretch.end)
        }
    )
