"""Warnings for a schedule that is valid, but probably not what was meant."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from timers.messages import Message as _

from .cron import Cron
from .durations import DAY, HOUR, tidy
from .instants import LAST_INSTANT
from .rulefields import CLOCK_UNITS
from .schedule import Schedule
from .series import CronSeries, Grid, Recurring, RuleSeries
from .wallclock import to_local
from .workdays import Workdays

_YEAR = 366 * DAY
# With more days than this in a year, a schedule is a routine, and a holiday is meant to interrupt it.
_FEW_DAYS_A_YEAR = 36
_HALF_A_WEEK = timedelta(days=3)
_STEPPED = ((_("second"), 60), (_("minute"), 60), (_("hour"), 24), (_("day"), None), (_("month"), 12))


def likely_mistakes(raw: Mapping[str, Any], schedule: Schedule, now: int) -> list[str]:
    """`raw` is the schedule as it was typed, or as it is stored."""
    begin = min(max(now, schedule.start or 0), LAST_INSTANT - _YEAR)
    series, found = schedule.series, list(_of_spelling(raw, schedule))
    if isinstance(series, CronSeries):
        found += _of_cron(raw, series.cron)
    elif isinstance(series, RuleSeries):
        found += _of_rule(raw, series, begin)
    elif isinstance(series, Grid) and series.interval % DAY == 0 and _clocks_change(series, begin):
        found.append(
            _(
                "An interval's days have 24 hours each, so its local time shifts when the clocks in {} "
                "change. To keep the local time, use an rrule such as FREQ=DAILY;INTERVAL={}."
            ).format(series.zone.key, series.interval // DAY)
        )
    if isinstance(series, Recurring) and (workdays := series.workdays):
        end = min(begin + _YEAR, schedule.end or LAST_INSTANT)
        first, last = (to_local(instant, series.zone).date() for instant in (begin, end))
        days = list(series.dates(first, last))
        if workdays.nth:
            found += _of_short_months(workdays, days)
        else:
            found += _of_days_off(workdays, days) if raw.get("on_day_off") is None else ()
            found += _of_working_weekends(series, workdays, days)
        found += workdays.calendar.likely_mistakes(first.year)
    return found


def _of_spelling(raw: Mapping[str, Any], schedule: Schedule) -> Iterator[str]:
    for key in ("after", "every", "fixed_delay", "jitter", "cron"):
        if isinstance(raw.get(key), str) and (
            minutes := re.fullmatch(r"(?:@every )?([0-9]+) ?M", tidy(raw[key]))
        ):
            yield _(
                "{}: {}M is {} minutes. Write {}m if you mean that; for months, use an rrule such as "
                "FREQ=MONTHLY;INTERVAL={}."
            ).format(key, minutes[1], minutes[1], minutes[1], minutes[1])
    etc = re.fullmatch(r"Etc/GMT([-+])([1-9][0-9]?)", schedule.zone.key)
    if etc:
        side, real, other = (_("west"), "-", "+") if etc[1] == "+" else (_("east"), "+", "-")
        yield _(
            "{} is {} hours {} of UTC, because such names have the sign reversed. Write UTC{}{} if you "
            "mean that, and otherwise UTC{}{} or a place."
        ).format(etc[0], etc[2], side, real, etc[2], other, etc[2])


def _of_cron(raw: Mapping[str, Any], cron: Cron) -> Iterator[str]:
    if cron.days and cron.weekdays and not raw.get("days"):
        if cron.either_day:
            yield _(
                "This is due when either the day of the month or the weekday matches. If both must, as "
                'for a first Monday or a Friday the 13th, set "days": "both". If not, "either" says so.'
            )
        else:
            yield _(
                "Schedulers differ on this expression. Because a day field starts with *, both must "
                'match here, as in crontab; in Kubernetes, either may. Set days to "both" or "either".'
            )
    values = cron.seconds, cron.minutes, cron.hours, [day.number for day in cron.days], cron.months
    for text, numbers, (name, size) in zip(cron.written, values, _STEPPED, strict=False):
        if not (match := re.fullmatch(r"(\*|[0-9]*)/([0-9]+)", text)):
            continue
        step, from_the_top = int(match[2]), match[1] in ("*", "", "0", "1")
        if step == 0:
            yield _("In the {} field, {} has a step of 0, which counts as no step, as in Quartz.").format(
                name, text
            )
        elif from_the_top and len(numbers) > 1 and (size % step if size else step > 1):
            frequency = "DAILY" if name == "day" else f"{name.upper()}LY"
            yield _(
                "In the {} field, {} starts over after {}, so the gaps are not all {} {}s. For even "
                "gaps, use an rrule: FREQ={};INTERVAL={}."
            ).format(name, text, numbers[-1], step, name, frequency, step)


def _of_rule(raw: Mapping[str, Any], series: RuleSeries, begin: int) -> Iterator[str]:
    rule, pattern = series.rule, series.rule.pattern
    unit = CLOCK_UNITS.get(pattern.frequency, DAY)
    if unit < DAY and unit * pattern.interval <= HOUR and not pattern.hours and _clocks_change(series, begin):
        yield _(
            "A rule follows the local clock, so it rests while the clocks in {} repeat an hour. To go "
            "on through that hour, use every."
        ).format(series.zone.key)
    if idle := rule.idle_exceptions():
        yield _(
            "The rule is not due then, so EXDATE leaves nothing out: {}. Give the time as it is in {}, "
            "or only the date."
        ).format(_listed([stamp.readable for stamp in idle]), series.zone.key)
    late_days = pattern.days.month_days and min(pattern.days.month_days) > 28 and not pattern.positions
    if pattern.frequency == "MONTHLY" and late_days and not pattern.days.months:
        yield _(
            "Months without a day {} are passed over. For the last day of each month, write BYMONTHDAY=-1."
        ).format(min(pattern.days.month_days))
    offset = isinstance(raw.get("start"), str) and re.search(
        r":\d\d.*([-+]\d\d:?\d\d)$", raw["start"].strip()
    )
    if (
        offset
        and raw.get("timezone") is None
        and series.zone.key == "UTC"
        and int(offset[1].replace(":", ""))
    ):
        yield _(
            "The offset {} places only the start. The rule's days and hours count in UTC, from {}. Give "
            "the schedule a timezone."
        ).format(offset[1], rule.start)


def _of_days_off(workdays: Workdays, days: list[date]) -> Iterator[str]:
    lost = [day for day in days if not workdays.calendar.is_working_day(day)]
    if lost and len(days) <= _FEW_DAYS_A_YEAR:
        yield _(
            "Due times on days off are left out, not moved: {}. Set on_day_off to previous or next to "
            "move them, or to skip if this is meant."
        ).format(_listed(lost, 4))


def _of_working_weekends(series: Recurring, workdays: Workdays, days: list[date]) -> Iterator[str]:
    """For a schedule that names the days of the working week, and so means every working day."""
    calendar, own, weekdays = workdays.calendar, set(days), {day.weekday() for day in days}

    def is_lost(day: date) -> bool:
        if day.weekday() in weekdays or not (calendar.is_weekend(day) and calendar.is_working_day(day)):
            return False
        week = [
            near
            for near in _each_day(day - _HALF_A_WEEK, day + _HALF_A_WEEK)
            if not calendar.is_weekend(near)
        ]
        return all(
            near in own if days[0] <= near <= days[-1] else near.weekday() in weekdays for near in week
        )

    span = _each_day(days[0], days[-1]) if days else ()
    # A time may move there from a day off.
    if lost := [day for day in filter(is_lost, span) if not any(workdays.days(series.dates, day, day))]:
        yield _(
            "The schedule's weekdays leave out these working days of its calendar: {}. To run on every "
            "working day, make it due every day, and the calendar will choose."
        ).format(_listed(lost))


def _of_short_months(workdays: Workdays, days: list[date]) -> Iterator[str]:
    own = sorted({day.replace(day=1) for day in days})
    if short := [
        f"{month:%Y-%m}" for month in own for *_bounds, day in workdays.months(month, month) if not day
    ]:
        yield _(
            "Months with too few working days are passed over: {}. Count from the month's other end, "
            "where 1 is the first working day and -1 the last."
        ).format(_listed(short))


def _each_day(first: date, last: date) -> Iterator[date]:
    return map(date.fromordinal, range(first.toordinal(), last.toordinal() + 1))


def _listed(values: Sequence[object], most: int = 12) -> str:
    some = ", ".join(map(str, values[:most]))
    return _("{} and {} more").format(some, len(values) - most) if len(values) > most else some


def _clocks_change(series: Recurring, begin: int) -> bool:
    return len({to_local(at, series.zone).utcoffset() for at in range(begin, begin + _YEAR, 20 * DAY)}) > 1
