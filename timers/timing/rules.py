"""A recurrence rule with its start: which local days it picks, and which times on each.

Nothing here walks from one occurrence to the next. A year's days are one int (see `ruledays`), so a search
or a COUNT takes a step for each year, however often the rule fires and however long ago it began.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from timers.messages import Message as _

from .durations import DAY, SECOND
from .errors import TimingError
from .instants import YEARS
from .ruledays import allowed, around, chosen, each_day, in_weeks, like, new_year, year_of
from .rulefields import CLOCK_UNITS, Pattern, Stamp, read_pattern
from .ruletext import read_stored
from .ruletimes import check_work, cycle
from .wallclock import local_day, time_of_day, to_local

_NEVER = date.max.toordinal() * DAY
_WHOLE_YEAR = (1 << 366) - 1


class Rule:
    """Its readings of the local clock are milliseconds from the day with the ordinal 0."""

    def __init__(self, pattern: Pattern, start: datetime, excluded: list[Stamp], zone: ZoneInfo) -> None:
        self.pattern = pattern = pattern.counted_from(start)
        self.start, self.excluded = start, excluded
        self._first_day, self._first = start.toordinal(), _reading(start)
        self._positioned = bool(pattern.positions) and pattern.frequency not in CLOCK_UNITS
        unit = CLOCK_UNITS.get(pattern.frequency, DAY)
        step = unit * pattern.interval if unit < DAY else DAY
        phase = time_of_day(start) // unit * unit % step
        clock = pattern.hours, pattern.minutes, pattern.seconds
        self._cycle = cycle(unit, step, phase, clock, () if self._positioned else pattern.positions)
        self._days_off = {stamp.clock.toordinal() for stamp in excluded if stamp.whole_day}
        self._times_off: dict[int, frozenset[int]] = {}
        for clock_off in (stamp.clock for stamp in excluded if not stamp.whole_day):
            day = clock_off.toordinal()
            self._times_off[day] = self._times_off.get(day, frozenset()) | {time_of_day(clock_off)}
        if self._times_off:
            self.require_few_times(_("A rule with EXDATE"))
        # How far COUNT has been followed: the next year, the times left, and the last reading once known.
        self._counted = (start.year, 0, _until(pattern.until, zone) if pattern.until else _NEVER)
        if pattern.most:
            earlier = self._count(start.year, self._first_day - new_year(start.year))
            earlier += bisect_left(self._unbounded(start.date()), time_of_day(start))
            self._counted = (start.year, pattern.most + earlier, _NEVER)

    def dates(self, first: date, last: date) -> Iterator[date]:
        first = max(first, self.start.date())
        for year in range(first.year, last.year + 1):
            begin, end = (
                max(first.toordinal(), new_year(year)),
                min(last.toordinal(), self._last(year) // DAY),
            )
            if begin > end:
                return
            days = 0
            for some, _each in self._days(year):
                days |= some
            for offset in each_day(days >> (begin - new_year(year))):
                if begin + offset > end:
                    return
                if begin + offset not in self._days_off:
                    yield date.fromordinal(begin + offset)

    def times_on(self, day: date) -> Sequence[int]:
        """In order. `dates` may give a day for which none is left."""
        ordinal = day.toordinal()
        if ordinal in self._days_off:
            return ()
        times = self._before_exceptions(day)
        return _without(times, self._times_off[ordinal]) if ordinal in self._times_off else times

    def is_open_to(self, day: date) -> bool:
        """Whether its start, COUNT, UNTIL and EXDATE allow that day."""
        ordinal = day.toordinal()
        return self._first_day <= ordinal <= self._last(day.year) // DAY and ordinal not in self._days_off

    def idle_exceptions(self) -> list[Stamp]:
        """The values of EXDATE that leave nothing out."""

        def matches(stamp: Stamp) -> bool:
            times = self._before_exceptions(stamp.clock.date())
            return bool(times) if stamp.whole_day else time_of_day(stamp.clock) in times

        return sorted(stamp for stamp in self.excluded if not matches(stamp))

    def require_few_times(self, which: str) -> None:
        """For what has to list the times that are otherwise only numbered."""
        check_work(sum(map(len, self._cycle.times)), which)

    def _before_exceptions(self, day: date) -> Sequence[int]:
        times, midnight = self._unbounded(day), day.toordinal() * DAY
        low, high = self._first - midnight, self._last(day.year) - midnight
        return times[bisect_left(times, low) : bisect_right(times, high)] if low > 0 or high < DAY else times

    def _unbounded(self, day: date) -> Sequence[int]:
        """Whatever DTSTART, COUNT, UNTIL and EXDATE say."""
        bit = 1 << (day.toordinal() - new_year(day.year))
        if not any(days & bit for days, _ in self._days(day.year)):
            return ()
        times = self._cycle.times[(day.toordinal() - self._first_day) % len(self._cycle.times)]
        if self._positioned:
            numbers = next(numbers for numbers, days in self._chosen(day.year).items() if days & bit)
            return tuple(times[number] for number in numbers)
        return times

    def _days(self, year: int) -> list[tuple[int, int]]:
        """The year's days, in sets whose days have the same number of times, each with that number."""
        if not (in_turn := self._in_turn(year)):
            return []
        if self._positioned:
            return [(days & in_turn, len(numbers)) for numbers, days in self._chosen(year).items()]
        in_turn &= allowed(self.pattern.days, self.pattern.frequency == "MONTHLY", like(year))
        shift = (new_year(year) - self._first_day) % len(self._cycle.times)
        return [(days >> shift & in_turn, count) for count, days in self._cycle.days_by_count.items()]

    def _chosen(self, year: int) -> dict[tuple[int, ...], int]:
        rule = self.pattern
        year = year if rule.days.weeks else like(year)  # week numbers depend on the years around it too
        return chosen(rule.days, rule.frequency, rule.positions, len(self._cycle.times[0]), year)

    def _in_turn(self, year: int) -> int:
        """The days that INTERVAL and BYWEEKNO do not pass over."""
        frequency, interval, start = self.pattern.frequency, self.pattern.interval, self.start
        if (days := self.pattern.days).weeks:
            first = year_of(days, start.date())
            return sum(in_weeks(days, each, year) for each in around(year) if (each - first) % interval == 0)
        if interval == 1 or CLOCK_UNITS.get(frequency, DAY) < DAY:
            return _WHOLE_YEAR
        if frequency == "YEARLY":
            return 0 if (year - start.year) % interval else _WHOLE_YEAR
        if frequency == "MONTHLY":
            first = (start.month - 1 - 12 * (year - start.year)) % interval
            return _months(like(year), first, interval) if first < 12 else 0
        width = 7 if frequency == "WEEKLY" else 1
        origin = self._first_day - (start.weekday() - self.pattern.days.week_start) % width
        # Counted from a week before the year, since the turn that is under way may have begun there.
        ahead = (origin - new_year(year) + 7) % (width * interval)
        return _stripes(width, width * interval) << ahead >> 7 & _WHOLE_YEAR if ahead < 373 else 0

    def _count(self, year: int, days_before: int) -> int:
        earlier = (1 << days_before) - 1
        return sum([(days & earlier).bit_count() * count for days, count in self._days(year)])

    def _last(self, year: int) -> int:
        """The last reading that the rule allows, if that is in this year or before; else a later one."""
        next_year, left, last = self._counted
        while left and next_year <= year:
            if (total := self._count(next_year, 366)) < left:
                left -= total
            else:
                left, last = 0, self._nth(next_year, left)
            next_year += 1
        self._counted = next_year, left, last  # in one piece, because threads share a rule
        return last

    def _nth(self, year: int, nth: int) -> int:
        offset = bisect_left(range(366), nth, key=lambda day: self._count(year, day + 1))
        day = date.fromordinal(new_year(year) + offset)
        return day.toordinal() * DAY + self._unbounded(day)[nth - self._count(year, offset) - 1]


@lru_cache(maxsize=4096)
def load_rule(stored: str, start: int | None, zone: ZoneInfo) -> Rule:
    """It counts from its DTSTART, or else from `start`."""
    text, clock, excluded = read_stored(stored)
    if clock is None:
        if start is None:
            raise TimingError(
                _(
                    "A rule counts from its start, and takes the time of day from it. Give the schedule a "
                    'start, such as "2027-03-02 09:00", or paste the DTSTART line too.'
                ),
                "start",
            )
        clock = to_local(start + SECOND - 1, zone).replace(tzinfo=None)
    return Rule(read_pattern(text), clock, excluded, zone)


@lru_cache(maxsize=1024)
def _stripes(width: int, period: int) -> int:
    """`width` days in each `period`, for a year and a week."""
    return sum(((1 << width) - 1) << begin for begin in range(0, 374, period))


@lru_cache(maxsize=4096)
def _months(year: int, first: int, interval: int) -> int:
    """The days of every so many months. January is 0."""
    edges = [date(year + month // 12, month % 12 + 1, 1).toordinal() - new_year(year) for month in range(13)]
    return sum((1 << edges[month + 1]) - (1 << edges[month]) for month in range(first, 12, interval))


@lru_cache(maxsize=64)
def _without(times: Sequence[int], excluded: frozenset[int]) -> Sequence[int]:
    return tuple(time for time in times if time not in excluded)


def _reading(clock: datetime) -> int:
    return clock.toordinal() * DAY + time_of_day(clock)


def _until(until: Stamp, zone: ZoneInfo) -> int:
    if not until.utc or not 1 < until.clock.year <= YEARS.stop:
        return _reading(until.clock) + (DAY - 1) * until.whole_day
    local = until.clock.replace(tzinfo=UTC).astimezone(zone)
    if local.fold and (change := local_day(zone, local.date()).change):
        local = to_local(change - 1, zone)  # the whole first pass of a repeated hour is earlier
    return _reading(local)
