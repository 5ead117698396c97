"""Why a well-formed schedule is refused: it would be due at other times than were meant.

Such a schedule still loads and has due times, so a timer that has one already goes on firing.
"""

from datetime import date, timedelta
from functools import lru_cache

from timers.messages import Message as _
from timers.messages import sentences

from .cleaning import Reading
from .errors import TimingError
from .instants import YEARS
from .schedule import Schedule
from .series import CronSeries, Grid, Recurring, RuleSeries
from .wallclock import to_local

# Within this many years, a date falls on each weekday.
_YEARS_LOOKED_AT = 12


def objection(reading: Reading, schedule: Schedule, now: int) -> TimingError | None:
    series = schedule.series
    if not isinstance(series, Recurring):
        return None
    if reading.cancelled:
        return TimingError(
            _("This event is cancelled. To fire it anyway, remove the line that says so."), "rrule"
        )
    if reading.floating:
        return TimingError(
            _("The rule's start does not say where it is that time. Give the schedule a timezone."),
            "timezone",
        )
    if isinstance(series, RuleSeries) and series.rule.pattern.lacks_month:
        return TimingError(
            _(
                "With FREQ=YEARLY, BYMONTHDAY alone is once a year in some calendars and every month in "
                "others. Add BYMONTH={}, or write FREQ=MONTHLY."
            ).format(series.rule.start.month),
            "rrule",
        )
    if series.workdays and series.workdays.calendar.country and not reading.zone_given:
        return TimingError(
            _(
                "The days of a calendar for {} begin at a local midnight, and this schedule does not say "
                "where. Give the schedule a timezone."
            ).format(series.workdays.calendar.country),
            "timezone",
        )
    if series.workdays and series.workdays.nth and (gap := _gap(series, *_span(schedule, now))):
        cause = _("With working_day, only the schedule's own days can be chosen. {}").format(gap)
        cure = _("Make it due every day, with a cron such as 0 9 * * * or with FREQ=DAILY.")
        return TimingError(sentences(cause, cure), "working_day")
    return None


def _span(schedule: Schedule, now: int) -> tuple[date, date]:
    first = to_local(max(now, schedule.start or 0), schedule.zone).date()
    last = date(min(first.year + _YEARS_LOOKED_AT, YEARS[-1]), 12, 31)
    return first, last if schedule.end is None else min(last, to_local(schedule.end, schedule.zone).date())


@lru_cache(maxsize=1024)
def _gap(series: Recurring, first: date, last: date) -> str | None:
    """How the series may lack the wanted working day, in a month of which it has other days."""
    assert series.workdays
    if isinstance(series, CronSeries) and not (series.cron.days or series.cron.weekdays):
        return None  # the usual case, which a batch may have a thousand of

    def has(low: date, high: date) -> bool:
        return any(series.dates(low, high))

    for begin, end, day in series.workdays.months(first, last):
        if day is None or not first <= day <= last:
            continue
        if not has(day, day):
            if has(begin, end) and _is_open_to(series, day):
                return _("They leave out {}, so that month would have no run.").format(day)
        elif series.workdays.calendar.awaits_arrangement(day.year):
            # A notice may shift it by a few days, and onto a weekend.
            near = (day + timedelta(days=steps) for steps in range(-3, 4))
            if any(
                begin <= each <= end and not has(each, each) and _is_open_to(series, each) for each in near
            ):
                return _("They leave out days that this country may yet declare to be working days.")
    return None


def _is_open_to(series: Recurring, day: date) -> bool:
    """Whether it has begun by then, has not ended, and makes no exception of that day."""
    if isinstance(series, RuleSeries):
        return series.rule.is_open_to(day)
    return not isinstance(series, Grid) or to_local(series.first, series.zone).date() <= day
