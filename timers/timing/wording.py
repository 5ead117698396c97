"""Schedules in words. It reads the parsed expression, so no dialect's numbering reaches it."""

from collections.abc import Callable, Sequence
from itertools import groupby, product
from math import prod
from typing import NamedTuple

from timers.messages import Message as _
from timers.messages import pgettext

from .cron import Cron, MonthDay
from .durations import split_duration

_MOST_TIMES_LISTED = 6

# Seconds, minutes and hours.
Clock = tuple[tuple[int, ...], ...]


class ClockField(NamedTuple):
    size: int
    every: str
    every_nth: str
    at: str


CLOCK = (
    ClockField(60, _("every second"), _("every {} seconds"), _("at second {}")),
    ClockField(60, _("every minute"), _("every {} minutes"), _("at minute {}")),
    ClockField(24, _("every hour"), _("every {} hours"), _("during hour {}")),
)
WEEKDAYS = _("Monday"), _("Tuesday"), _("Wednesday"), _("Thursday"), _("Friday"), _("Saturday"), _("Sunday")
MONTHS = (
    *(_("January"), _("February"), _("March"), _("April"), _("May"), _("June")),
    *(_("July"), _("August"), _("September"), _("October"), _("November"), _("December")),
)
_FIRST_FIVE = _("first"), pgettext("ordinal", "second"), _("third"), _("fourth"), _("fifth")
_UNITS = {
    "d": (_("{} day"), _("{} days")),
    "h": (_("{} hour"), _("{} hours")),
    "m": (_("{} minute"), _("{} minutes")),
    "s": (_("{} second"), _("{} seconds")),
    "ms": (_("{} ms"), _("{} ms")),
}
COMMA = pgettext("clauses", "{}, {}")


def duration(ms: int) -> str:
    return _("{} {}").between(_UNITS[unit][count != 1].format(count) for count, unit in split_duration(ms))


def cron_in_words(cron: Cron) -> str:
    clock = cron.seconds, cron.minutes, cron.hours
    parts = times(clock)
    if days := _days(cron) or (_listed_times(clock) and _("every day")):
        parts.append(days)
    if len(cron.months) < 12:
        parts.append(months(cron.months))
    if cron.years:
        parts.append(pgettext("years", "in {}").format(ranges(cron.years)))
    return pgettext("a smaller unit of time, then a larger", "{}, {}").between(parts)


def times(clock: Clock) -> list[str]:
    return [few] if (few := _listed_times(clock)) else _clock_fields(clock)


def months(numbers: Sequence[int]) -> str:
    return pgettext("months", "in {}").format(ranges(numbers, lambda month: MONTHS[month - 1]))


def nth(number: int) -> str:
    """Below 0, it counts from the end."""
    if number == -1:
        return _("last")
    if 0 < number <= len(_FIRST_FIVE):
        return _FIRST_FIVE[number - 1]
    size = abs(number)
    suffix = "th" if size // 10 % 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(size % 10, "th")
    return (_("{}{} to last") if number < 0 else pgettext("ordinal", "{}{}")).format(size, suffix)


def weekdays(days: Sequence[tuple[int, int]], of_the_period: str) -> str:
    """Each is a weekday, where Monday is 0, and which of them in the period, or 0 for every one."""
    weekly = ranges(sorted(day for day, number in days if not number), WEEKDAYS.__getitem__)
    numbered = listed([_("the {} {}").format(nth(number), WEEKDAYS[day]) for day, number in days if number])
    return listed([weekly, numbered and of_the_period.format(numbered)])


def _listed_times(clock: Clock) -> str:
    if prod(map(len, clock)) > _MOST_TIMES_LISTED:
        return ""
    seconds, minutes, hours = clock
    fields = [hours, minutes] + [seconds] * (seconds != (0,))
    return _("at {}").format(listed([":".join(f"{each:02}" for each in time) for time in product(*fields)]))


def _clock_fields(clock: Clock) -> list[str]:
    fields = list(zip(CLOCK, clock, strict=True))
    parts, repeats = [], False
    for field, values in fields[1:] if clock[0] == (0,) else fields:
        step = field.size // len(values)
        even = len(values) > 1 and values == tuple(range(0, field.size, step))
        if not even or (repeats and step > 1):
            parts.append(field.at.format(ranges(values)))
        elif not repeats:  # "every 5 minutes" needs no "every hour" after it
            parts.append(field.every if step == 1 else field.every_nth.format(step))
        repeats = even
    return parts


def _days(cron: Cron) -> str:
    by_date = _month_days(cron)
    by_weekday = weekdays([((day - 1) % 7, number) for day, number in cron.weekdays], _("{} of the month"))
    if by_date and by_weekday:
        both = _("on {} and also on {}") if cron.either_day else _("on {} if it falls on {}")
        return both.format(by_date, by_weekday)
    return _("on {}").format(by_date or by_weekday) if by_date or by_weekday else ""


def _month_days(cron: Cron) -> str:
    plain = [day.number for day in cron.days if day == MonthDay(day.number)]
    phrases: list[str] = [_("day {}").format(ranges(plain))] if plain else []
    phrases += [_special_day(day) for day in cron.days if day != MonthDay(day.number)]
    return _("{} of the month").format(listed(phrases)) if phrases else ""


def _special_day(day: MonthDay) -> str:
    if not day.from_end:
        phrase = _("day {}").format(day.number)
    elif day.number == 1:
        phrase = _("the day before the last day")
    elif day.number:
        phrase = _("the day {} days before the last day").format(day.number)
    else:
        return _("the last weekday") if day.nearest_weekday else _("the last day")
    return _("the weekday nearest {}").format(phrase) if day.nearest_weekday else phrase


def ranges(numbers: Sequence[int], name: Callable[[int], str] = str) -> str:
    items: list[str] = []
    for _offset, pairs in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        run = [name(number) for _place, number in pairs]
        items += [pgettext("schedule", "{} to {}").format(run[0], run[-1])] if len(run) > 2 else run
    return listed(items)


def listed(items: Sequence[str]) -> str:
    items = list(filter(None, items))
    return pgettext("schedule", "{} and {}").between([_("{}, {}").between(items[:-1]), *items[-1:]])
