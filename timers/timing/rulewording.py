"""Recurrence rules in words."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from timers.messages import Message as _
from timers.messages import pgettext

from .durations import DAY
from .rulefields import CLOCK_UNITS, Pattern
from .rules import Rule
from .wording import CLOCK, COMMA, listed, months, nth, ranges, times, weekdays

_MOST_EXCEPTIONS_LISTED = 3


class Counted(NamedTuple):
    from_start: str
    from_end: str
    last: str


_WEEKS = Counted(_("week {}"), _("week {} from the end"), _("the last week"))
_MONTH_DAYS = Counted(_("day {}"), _("day {} from the end"), _("the last day"))
_YEAR_DAYS = _MONTH_DAYS._replace(from_start=pgettext("of the year", "day {}"))
_OF_THE_MONTH, _OF_THE_YEAR = pgettext("rule", "{} of the month"), _("{} of the year")
_UNITS = {
    "YEARLY": pgettext("unit", "year"),
    "MONTHLY": pgettext("unit", "month"),
    "WEEKLY": pgettext("unit", "week"),
    "DAILY": pgettext("unit", "day"),
    "HOURLY": pgettext("unit", "hour"),
    "MINUTELY": pgettext("unit", "minute"),
    "SECONDLY": pgettext("unit", "second"),
}


def rule_in_words(rule: Rule) -> str:
    pattern, unit = rule.pattern, _UNITS[rule.pattern.frequency]
    count = pattern.interval
    every = _("every {} {}s").format(count, unit) if count > 1 else _("every {}").format(unit)
    picked = _picked_times(pattern)
    parts = [every, *_days(pattern), *(picked or _times(pattern))]
    if not picked and (positions := listed([nth(position) for position in pattern.positions])):
        parts.append(_("only the {} of these times in each {}").format(positions, unit))
    if pattern.most:
        parts.append(_("{} times").format(pattern.most) if pattern.most > 1 else _("once"))
    if pattern.until:
        parts.append(_("until {}").format(pattern.until.readable))
    if len(rule.excluded) > _MOST_EXCEPTIONS_LISTED:
        parts.append(_("with {} exceptions").format(len(rule.excluded)))
    elif rule.excluded:
        parts.append(_("except {}").format(listed([stamp.readable for stamp in rule.excluded])))
    return COMMA.between(parts)


def _days(pattern: Pattern) -> list[str]:
    days, parts, picks = pattern.days, [], list[str]()
    if days.months or pattern.lacks_month:
        parts.append(months(days.months or range(1, 13)))
    if days.weeks:
        parts.append(pgettext("weeks", "in {}").format(_numbers(days.weeks, _WEEKS)))
    if days.year_days:
        picks.append(_OF_THE_YEAR.format(_numbers(days.year_days, _YEAR_DAYS)))
    if days.month_days:
        picks.append(_OF_THE_MONTH.format(_numbers(days.month_days, _MONTH_DAYS)))
    if days.weekdays:
        monthly = pattern.frequency == "MONTHLY" or days.months
        picks.append(weekdays(days.weekdays, _OF_THE_MONTH if monthly else _OF_THE_YEAR))
    if len(picks) > 1:
        return [*parts, _("on {} if it falls on {}").format(listed(picks[:-1]), picks[-1])]
    return parts + [_("on {}").format(pick) for pick in picks]


def _picked_times(pattern: Pattern) -> list[str]:
    """Of a daily rule whose positions choose among its times of day."""
    if pattern.frequency != "DAILY" or pattern.seconds != (0,) or min(pattern.positions, default=0) < 1:
        return []
    grid = enumerate(product(pattern.hours, pattern.minutes), 1)
    picked = [f"{hour:02}:{minute:02}" for place, (hour, minute) in grid if place in pattern.positions]
    return [_("at {}").format(listed(picked))] if picked else []


def _times(pattern: Pattern) -> list[str]:
    clock = pattern.seconds, pattern.minutes, pattern.hours
    if CLOCK_UNITS.get(pattern.frequency, DAY) == DAY:
        return times(clock)
    fields = list(zip(CLOCK, clock, strict=True))[pattern.seconds == (0,) :]
    return [field.at.format(ranges(values)) for field, values in reversed(fields) if values]


def _numbers(numbers: Sequence[int], phrases: Counted) -> str:
    forwards = ranges([number for number in numbers if number > 0])
    backwards = ranges([-number for number in reversed(numbers) if number < 0])
    from_end = phrases.last if backwards == "1" else backwards and phrases.from_end.format(backwards)
    return listed([forwards and phrases.from_start.format(forwards), from_end])
