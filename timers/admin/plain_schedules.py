"""Schedules without syntax: the expression that some choices make, and the choices behind a stored one."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from django import forms
from django.utils.translation import gettext as _

from timers import timing
from timers.timing.cron import Cron
from timers.timing.dialects import parse_expression
from timers.timing.durations import tidy

Schedule = dict[str, Any]
Time = tuple[int, int]

# As cron numbers them.
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
WORKING_WEEK = WEEKDAYS[1:6]
LAST_DAY = "L"
# Each unit's seconds, how many of it make the next one, and its cron.
UNITS = {"hours": (3600, 24, "0 */{} * * *"), "minutes": (60, 60, "*/{} * * * *")}
MOST_TIMES = 24
_TIME = re.compile(r"([0-9]{1,2})(?:[:.h点]([0-9]{2})分?|[h点])? ?(am|pm)?(?:[ ,;、]+|$)")
_RULE = re.compile(r"FREQ=DAILY((?:;BY(?:DAY|MONTHDAY|HOUR|MINUTE|SECOND|SETPOS)=[-,0-9A-Z]+)+)")


def read_times(typed: str) -> list[Time]:
    rest, times = tidy(typed).lower(), set()
    while rest:
        found = _TIME.match(rest)
        hour, minute = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
        if not found or minute > 59 or hour not in (range(1, 13) if found[3] else range(24)):
            raise forms.ValidationError(_("“%s” is no time of day. Write 09:00, or 09:00, 17:30.") % rest)
        times.add((hour % 12 + 12 * (found[3] == "pm") if found[3] else hour, minute))
        rest = rest[found.end() :]
    if len(times) > MOST_TIMES:
        raise forms.ValidationError(_("Give at most %d times, or choose an interval.") % MOST_TIMES)
    return sorted(times)


def _listed(values: Sequence[object]) -> str:
    return ",".join(map(str, values))


class Pattern(NamedTuple):
    """With neither weekdays nor days of the month, it is every day."""

    times: Sequence[Time]
    weekdays: Sequence[str] = ()
    days: Sequence[str] = ()

    def expression(self) -> Schedule:
        hours, minutes = (sorted(set(each)) for each in zip(*self.times, strict=True))
        grid = list(product(hours, minutes))
        if len(grid) == len(self.times):
            weekdays = "MON-FRI" if tuple(self.weekdays) == WORKING_WEEK else _listed(self.weekdays)
            return {
                "cron": f"{_listed(minutes)} {_listed(hours)} {_listed(self.days) or '*'} * {weekdays or '*'}"
            }
        # Cron takes each minute in each hour. A rule can pick among those.
        parts: dict[str, Sequence[object]] = {
            "BYMONTHDAY": [-1 if day == LAST_DAY else day for day in self.days],
            "BYDAY": [day[:2] for day in self.weekdays],
            "BYHOUR": hours,
            "BYMINUTE": minutes,
            "BYSECOND": [0],
            "BYSETPOS": [grid.index(time) + 1 for time in self.times],
        }
        return {"rrule": ";".join(["FREQ=DAILY", *(f"{k}={_listed(v)}" for k, v in parts.items() if v)])}


def _interval(count: int, unit: str, on_the_clock: bool) -> Schedule:
    seconds, in_the_next, cron = UNITS[unit]
    is_even = count < in_the_next and in_the_next % count == 0
    return {"cron": cron.format(count)} if on_the_clock and is_even else {"every": count * seconds}


def expression(kind: str, chosen: dict[str, Any], options: Schedule, stored: Schedule) -> Schedule:
    """`options` is the rest of the schedule. An interval that counts from its own start goes on doing so."""
    if kind == "interval":
        return _interval(chosen["count"], chosen["unit"], "start" not in options and "every" not in stored)
    usual = WORKING_WEEK if kind == "working_days" and "calendar" not in options else ()
    return Pattern(chosen["times"], chosen.get("weekdays", usual), chosen.get("days", ())).expression()


def _seconds_between(cron: Cron) -> int | None:
    if cron.days or cron.weekdays or not cron.follows_elapsed_time:
        return None
    times = [3600 * hour + 60 * minute for hour, minute in product(cron.hours, cron.minutes)]
    step = 24 * 3600 // len(times)
    return step if len(times) > 1 and times == list(range(0, 24 * 3600, step)) else None


def _of_cron(cron: Cron) -> Pattern | int | None:
    odd_days = any(day.nearest_weekday or (day.from_end and day.number) for day in cron.days)
    odd_weekdays = any(day.nth for day in cron.weekdays) or (cron.days and cron.weekdays)
    if cron.seconds != (0,) or len(cron.months) < 12 or cron.years or odd_days or odd_weekdays:
        return None
    if cron.follows_elapsed_time:  # as fixed times, it would treat a change of the clocks otherwise
        return _seconds_between(cron)
    weekdays = [WEEKDAYS[day.number] for day in cron.weekdays]
    days = [LAST_DAY if day.from_end else str(day.number) for day in cron.days]
    return Pattern(list(product(cron.hours, cron.minutes)), weekdays, days)


def _of_rule(rule: str) -> Pattern | None:
    """Only one that `Pattern.expression` makes."""
    if not (found := _RULE.fullmatch(rule)):
        return None
    parts = {key: values.split(",") for key, values in (p.split("=") for p in found[1].split(";")[1:])}
    hours, minutes, picked = (map(int, parts.get(key, ())) for key in ("BYHOUR", "BYMINUTE", "BYSETPOS"))
    grid = dict(enumerate(product(hours, minutes), 1))
    pattern = Pattern(
        [grid[place] for place in picked if place in grid],
        [day for short in parts.get("BYDAY", ()) for day in WEEKDAYS if day[:2] == short],
        [LAST_DAY if day == "-1" else day for day in parts.get("BYMONTHDAY", ()) if day == "-1" or day > "0"],
    )
    fits = pattern.times and not (pattern.weekdays and pattern.days)
    return pattern if fits and pattern.expression() == {"rrule": rule} else None


def _found_in(schedule: Schedule) -> Pattern | int | None:
    """A pattern, or the seconds of an interval."""
    if "cron" in schedule:
        try:
            cron = parse_expression(schedule["cron"], schedule.get("dialect"), schedule.get("days")).cron
        except timing.TimingError:
            return None
        return _of_cron(cron) if cron else None
    return _of_rule(schedule["rrule"]) if "rrule" in schedule else schedule.get("every")


def means_the_same(one: Schedule, other: Schedule) -> bool:
    found = [_found_in(one), _found_in(other)]
    unordered = [[set(part) for part in each] if isinstance(each, Pattern) else each for each in found]
    return unordered[0] == unordered[1]


def choices(schedule: Schedule) -> tuple[str, dict[str, Any]] | None:
    """The kind and the choices that make this stored schedule, if any do."""
    if not isinstance(found := _found_in(schedule), Pattern):
        for unit, (seconds, *_rest) in UNITS.items():
            if found and found % seconds == 0:
                return "interval", {"count": int(found // seconds), "unit": unit}
        return None
    if len(found.times) > MOST_TIMES:
        return None
    chosen: dict[str, Any] = {"times": ", ".join(f"{hour:02}:{minute:02}" for hour, minute in found.times)}
    if found.days:
        return "monthly", {**chosen, "days": found.days}
    if not found.weekdays:
        return "working_days" if "calendar" in schedule else "daily", chosen
    is_working_week = tuple(found.weekdays) == WORKING_WEEK and "calendar" not in schedule
    return "working_days" if is_working_week else "weekly", {**chosen, "weekdays": found.weekdays}
