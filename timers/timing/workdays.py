"""What a calendar does to a schedule's days: leaves days off out, moves them, or keeps one a month."""

from calendar import monthrange
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from .calendars import Calendar

Dates = Callable[[date, date], Iterator[date]]

MOVES = {"skip": 0, "previous": -1, "next": 1}
# The library needs milliseconds for each year, so a schedule that only ever meets days off (Sundays,
# New Year's Day) is not followed to 2199: this many years of them in a row end the search.
MAX_BARREN_YEARS = 8
# One working day of a month is rarer: a date can take that long to fall on the same weekday again.
MAX_BARREN_YEARS_FOR_NTH = 40
_ONE_DAY = timedelta(days=1)


class Workdays(NamedTuple):
    calendar: Calendar
    move: int = 0  # a value of MOVES
    nth: int | None = None  # of the month's working days; -1 is the last

    def days(self, candidates: Dates, first: date, last: date) -> Iterator[date]:
        """The days from `first` to `last` on which a schedule with these dates is due."""
        return (self._landings if self.move else self._kept)(candidates, first, last)

    def moved_to(self, day: date) -> list[date]:
        """The days off whose due times move to this working day."""
        away = _ONE_DAY * -self.move
        if not away:
            return []
        return [day + away * steps for steps in range(1, abs((self._nearest(day + away, away) - day).days))]

    def months(self, first: date, last: date) -> Iterator[tuple[date, date, date | None]]:
        """Each month's first and last day, and its nth working day if it has that many."""
        begin = first.replace(day=1)
        while self.nth and begin <= last:
            end = begin.replace(day=monthrange(begin.year, begin.month)[1])
            yield begin, end, _nth_working_day(self.calendar, begin.year, begin.month, self.nth)
            begin = end + _ONE_DAY

    def _kept(self, candidates: Dates, first: date, last: date) -> Iterator[date]:
        calendar = self.calendar
        barren_years: set[int] = set()
        for day in candidates(first, last):
            if self._keeps(day):
                barren_years.clear()
                yield day
            elif day not in calendar.off:
                barren_years.add(day.year)
                if len(barren_years) > (MAX_BARREN_YEARS_FOR_NTH if self.nth else MAX_BARREN_YEARS):
                    for own in sorted(own for own in calendar.on if day < own <= last and self._keeps(own)):
                        yield from candidates(own, own)
                    return

    def _keeps(self, day: date) -> bool:
        if self.nth:
            return day == _nth_working_day(self.calendar, day.year, day.month, self.nth)
        return self.calendar.is_working_day(day)

    def _landings(self, candidates: Dates, first: date, last: date) -> Iterator[date]:
        step = _ONE_DAY * self.move
        # Days off just outside the span can move into it.
        low = self._nearest(first - step, -step) + step if self.move > 0 else first
        high = self._nearest(last - step, -step) + step if self.move < 0 else last
        settled = date.min  # the days up to this one have landed
        for day in candidates(low, high):
            if day > settled:
                landing = self._nearest(day, step)
                if first <= landing <= last:
                    yield landing
                settled = landing if self.move > 0 else self._nearest(day + _ONE_DAY, _ONE_DAY) - _ONE_DAY

    def _nearest(self, day: date, step: timedelta) -> date:
        """This day, or the first working day in that direction. A calendar has only so many days off."""
        while not self.calendar.is_working_day(day):
            day += step
        return day


@lru_cache(maxsize=4096)
def _nth_working_day(calendar: Calendar, year: int, month: int, nth: int) -> date | None:
    numbers = range(1, monthrange(year, month)[1] + 1)
    days = (date(year, month, number) for number in (numbers if nth > 0 else reversed(numbers)))
    return next(islice(filter(calendar.is_working_day, days), abs(nth) - 1, None), None)
