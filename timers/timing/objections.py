"""Why a well-formed schedule is refused: it would be due at other times than were meant.

Such a schedule still loads and has due times, so a timer that has one already goes on firing.
"""

from datetime import date
from functools import lru_cache

from .cleaning import Reading
from .errors import TimingError
from .instants import YEARS
from .schedule import Schedule
from .series import Grid, Recurring, RuleSeries
from .wallclock import to_local

# Within this many years, a date falls on each weekday.
_YEARS_LOOKED_AT = 12


def objection(reading: Reading, schedule: Schedule, now: int) -> TimingError | None:
    series = schedule.series
    if not isinstance(series, Recurring):
        return None
    if reading.cancelled:
        return TimingError(
            "This event is cancelled. To fire it anyway, remove the line that says so.", "rrule"
        )
    if reading.floating:
        return TimingError(
            "The rule's start does not say where it is that time. Give the schedule a timezone.", "timezone"
        )
    if isinstance(series, RuleSeries) and series.rule.pattern.lacks_month:
        return TimingError(
            "With FREQ=YEARLY, BYMONTHDAY alone is once a year in some calendars and every month in others. "
            f"Add BYMONTH={series.rule.start.month}, or write FREQ=MONTHLY.",
            "rrule",
        )
    if series.workdays and series.workdays.calendar.country and not reading.zone_given:
        return TimingError(
            f"The days of a calendar for {series.workdays.calendar.country} begin at a local midnight, and "
            "this schedule does not say where. Give the schedule a timezone.",
            "timezone",
        )
    if series.workdays and series.workdays.nth and (day := _first_missed(series, *_span(schedule, now))):
        return TimingError(
            f"working_day only chooses among the schedule's own days, and they leave out {day}, so that "
            "month would have no run. Make it due every day, with a cron such as 0 9 * * * or with FREQ=DAILY.",
            "working_day",
        )
    return None


def _span(schedule: Schedule, now: int) -> tuple[date, date]:
    first = to_local(max(now, schedule.start or 0), schedule.zone).date()
    last = date(min(first.year + _YEARS_LOOKED_AT, YEARS[-1]), 12, 31)
    return first, last if schedule.end is None else min(last, to_local(schedule.end, schedule.zone).date())


@lru_cache(maxsize=1024)
def _first_missed(series: Recurring, first: date, last: date) -> date | None:
    """The first wanted working day that the series lacks, in a month of which it has other days."""
    assert series.workdays

    def has(low: date, high: date) -> bool:
        return any(series.dates(low, high))

    for begin, end, day in series.workdays.months(first, last):
        lacked = day and first <= day <= last and not has(day, day) and has(begin, end)
        if day and lacked and _is_open_to(series, day):
            return day
    return None


def _is_open_to(series: Recurring, day: date) -> bool:
    """Whether it has begun by then, has not ended, and makes no exception of that day."""
    if isinstance(series, RuleSeries):
        return series.rule.is_open_to(day)
    return not isinstance(series, Grid) or to_local(series.first, series.zone).date() <= day
