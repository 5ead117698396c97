"""Rules and a calendar's options against scans of every day, which share no code with them."""

import os
import random
from bisect import bisect_left
from calendar import isleap, monthrange
from datetime import datetime, time, timedelta
from functools import cache
from itertools import groupby, product

import pytest

from tests.timing.support import load
from tests.timing.test_properties import CHANGES, wall_clock
from timers.timing import Calendar, find_zone, parse_instant

ROUNDS = int(os.environ.get("XTIMER_TEST_SCANS", "12"))
NAMES = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
UNITS = {"HOURLY": 3600, "MINUTELY": 60, "SECONDLY": 1}
ONE_DAY = timedelta(days=1)


def each_day(first, last):
    return [first + ONE_DAY * number for number in range((last - first).days + 1)]


def placed(clock, zone):
    """The first instant at which the zone's clocks have reached that reading."""
    seconds = round(clock.replace(tzinfo=find_zone(zone)).timestamp())
    if wall_clock(seconds * 1000, zone) == clock:
        return seconds * 1000
    before = range(seconds - 90_000, seconds + 1)
    return before[bisect_left(before, clock, key=lambda second: wall_clock(second * 1000, zone))] * 1000


def draw_rule(chance):
    def some(values, most=3):
        return chance.sample(list(values), chance.randint(1, most))

    frequency = chance.choice(["YEARLY", "MONTHLY", "MONTHLY", "WEEKLY", "WEEKLY", "DAILY", *UNITS])
    intervals = {
        "MINUTELY": [15, 20, 90, 77, 1500],
        "SECONDLY": [1800, 4000, 90_000],
        "DAILY": [1, 3, 10, 400],
    }
    rule = {"FREQ": frequency, "INTERVAL": chance.choice(intervals.get(frequency, [1, 1, 2, 3, 5, 13]))}
    numbered = frequency in ("YEARLY", "MONTHLY")
    options = {
        "BYMONTH": (0.2, some(range(1, 13), 8)),
        "BYDAY": (
            0.5,
            [(chance.choice([0, 0, 1, 2, 5, -1, -2]) * numbered, day) for day in some(range(7), 5)],
        ),
        "BYMONTHDAY": (0.3 * (frequency != "WEEKLY"), some([*range(1, 32), -1, -2, -31], 12)),
        "BYYEARDAY": (0.2 * (frequency == "YEARLY"), some([1, 60, 100, 366, -1, -306, -366], 5)),
        "BYHOUR": (0.4, some([0, 1, 2, 3, 9, 23], 4)),
        "BYMINUTE": (0.3 * (frequency != "SECONDLY"), some([0, 15, 30, 59])),
        "BYSECOND": (0.1, some([0, 20, 59], 2)),
    }
    rule |= {name: values for name, (odds, values) in options.items() if chance.random() < odds}
    if frequency == "YEARLY" and chance.random() < 0.3:
        rule |= {
            "BYWEEKNO": some([1, 2, 20, 52, 53, -1, -53]),
            "BYDAY": [(0, day) for day in some(range(7), 5)],
        }
    if len(rule) > 2 and chance.random() < 0.3:
        rule["BYSETPOS"] = some([1, 2, 3, 7, -1, -2])
    if chance.random() < 0.3:
        rule["COUNT"] = chance.choice([1, 5, 40, 300])
    return rule | {"WKST": chance.choice([0, 0, 6, 3])}


def written(rule):
    def value(name, given):
        if name == "BYDAY":
            return ",".join(f"{nth or ''}{NAMES[day]}" for nth, day in given)
        return NAMES[given] if name == "WKST" else str(given).strip("[]")

    return ";".join(f"{name}={value(name, given)}" for name, given in rule.items())


def both_ways(number, length):
    return {number, number - length - 1}


def middle_of_week(day, week_start):
    """A week belongs to the year of its fourth day."""
    return day + ONE_DAY * (3 - (day.weekday() - week_start) % 7)


def week_numbers(day, week_start):
    middle = middle_of_week(day, week_start)
    number = middle.timetuple().tm_yday
    return {(number + 6) // 7, -((365 + isleap(middle.year) - number) // 7) - 1}


def allows(rule, day, start):
    frequency = rule["FREQ"]
    in_month, in_year = (
        (day.day, monthrange(day.year, day.month)[1]),
        (day.timetuple().tm_yday, 365 + isleap(day.year)),
    )
    number, length = in_month if frequency == "MONTHLY" or "BYMONTH" in rule else in_year
    found = {
        "BYMONTH": {day.month},
        "BYMONTHDAY": both_ways(*in_month),
        "BYYEARDAY": both_ways(*in_year),
        "BYWEEKNO": "BYWEEKNO" in rule and week_numbers(day, rule["WKST"]),
        "BYDAY": {(nth, day.weekday()) for nth in (0, (number + 6) // 7, -((length - number) // 7) - 1)},
    }
    if not rule.keys() & {"BYDAY", "BYMONTHDAY", "BYYEARDAY"}:
        as_start = {
            "WEEKLY": day.weekday() == start.weekday(),
            "MONTHLY": day.day == start.day,
            "YEARLY": day.day == start.day and ("BYMONTH" in rule or day.month == start.month),
        }
        if not as_start.get(frequency, True):
            return False
    return all(found[name] & set(rule[name]) for name in found if name in rule)


def period(rule, clock):
    if "BYWEEKNO" in rule and week_numbers(clock, rule["WKST"]) & set(rule["BYWEEKNO"]):
        return middle_of_week(clock, rule["WKST"]).year
    seconds = (clock - datetime.min).days * 86_400 + clock.hour * 3600 + clock.minute * 60 + clock.second  # noqa: DTZ901
    return {
        "YEARLY": clock.year,
        "MONTHLY": clock.year * 12 + clock.month,
        "WEEKLY": (seconds // 86_400 - rule["WKST"]) // 7,
    }.get(rule["FREQ"], seconds // UNITS.get(rule["FREQ"], 86_400))


def occurrences(rule, start, last):
    """The readings of the clock, up to that day."""
    unit, first = UNITS.get(rule["FREQ"], 86_400), period(rule, start)
    fields = [("BYHOUR", "hour", 3600), ("BYMINUTE", "minute", 60), ("BYSECOND", "second", 1)]
    inside = [
        sorted(rule.get(name, [getattr(start, of)])) if size < unit else [0] for name, of, size in fields
    ]
    offsets = [
        timedelta(hours=hour, minutes=minute, seconds=second) for hour, minute, second in product(*inside)
    ]
    if unit < 86_400:
        begin = start.replace(**{of: 0 for _, of, size in fields if size < unit})
        step = timedelta(seconds=unit * rule["INTERVAL"])
        begins = [begin + step * number for number in range((last + ONE_DAY - start.date()) // step + 1)]
    else:
        margin = ONE_DAY * {"YEARLY": 373, "MONTHLY": 31}.get(rule["FREQ"], 7)
        begins = [datetime.combine(day, time()) for day in each_day(start.date() - margin, last + margin)]
    allowed = cache(lambda day: allows(rule, day, start))
    clocks = [
        begin + offset
        for begin in begins
        if (period(rule, begin) - first) % rule["INTERVAL"] == 0
        and allowed(begin.date())
        and all(
            getattr(begin, of) in rule[name] for name, of, size in fields if size >= unit and name in rule
        )
        for offset in offsets
    ]
    if "BYSETPOS" in rule:
        sets = [list(each) for _, each in groupby(clocks, lambda clock: period(rule, clock))]
        clocks = [
            clock
            for each in sets
            for number, clock in enumerate(each, 1)
            if both_ways(number, len(each)) & set(rule["BYSETPOS"])
        ]
    return [clock for clock in clocks if start <= clock and clock.date() <= last][: rule.get("COUNT")]


def draw_calendar(chance, around):
    days = chance.sample(each_day(around - 20 * ONE_DAY, around + 20 * ONE_DAY), 18)
    options = chance.choice(
        [{}, {"working_day": chance.choice([1, 3, 15, -1, -2])}]
        + [{"on_day_off": "previous"}, {"on_day_off": "next"}] * 2
    )
    return Calendar(None, frozenset(days[:14]), frozenset(days[14:])), {"calendar": "office", **options}


def by_calendar(clocks, calendar, options):
    """Each reading that is kept, and the one that it becomes."""

    def works(day):
        return day in calendar.on or (day.weekday() < 5 and day not in calendar.off)

    @cache
    def landing(day):
        if nth := options.get("working_day"):
            month = list(
                filter(
                    works, each_day(day.replace(day=1), day.replace(day=monthrange(day.year, day.month)[1]))
                )
            )
            return day if day in month and nth in both_ways(month.index(day) + 1, len(month)) else None
        while not works(day) and "on_day_off" in options:
            day += ONE_DAY if options["on_day_off"] == "next" else -ONE_DAY
        return day if works(day) else None

    return {clock: datetime.combine(day, clock.time()) for clock in clocks if (day := landing(clock.date()))}


def agree(raw, calendar, instants, first, last, chance):
    schedule = load(raw, calendar, now=0)
    expected = sorted(instant for instant in set(instants) if first <= instant <= last)

    assert [at for at in schedule.upcoming(first - 1, len(expected) + 1) if at <= last] == expected, raw
    assert schedule.count_between(first, last) == len(expected), raw
    for index in chance.sample(range(1, len(expected)), min(max(len(expected) - 1, 0), 5)):
        earlier, later = expected[index - 1 : index + 1]
        assert (
            schedule.next_after(chance.choice([earlier, later - 1, chance.randrange(earlier, later)]))
            == later
        ), raw
        assert schedule.missed(expected[0], last, len(expected) - index) == (index, earlier, later), raw
    return len(expected)


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_rules_equal_a_scan(zone, change):
    chance, middle, compared = random.Random(zone + change), wall_clock(parse_instant(change), zone).date(), 0
    for _ in range(ROUNDS):
        rule = draw_rule(chance)
        reach = ONE_DAY * {"YEARLY": 1200, "MONTHLY": 400, "WEEKLY": 400, "DAILY": 200}.get(rule["FREQ"], 8)
        clock = time(chance.choice([0, 1, 2, 9, 23]), chance.choice([0, 0, 30]), chance.choice([0, 0, 20]))
        start = datetime.combine(middle - ONE_DAY * chance.randrange(reach.days), clock)
        clocks = occurrences(rule, start, middle + reach + 12 * ONE_DAY)
        excluded = chance.sample(clocks, min(len(clocks), chance.choice([0, 0, 3])))
        clocks = [clock for clock in clocks if clock not in excluded]
        lines = [f"DTSTART;TZID={zone}:{start:%Y%m%dT%H%M%S}", f"RRULE:{written(rule)}"]
        raw = {"rrule": "\n".join(lines + [f"EXDATE:{clock:%Y%m%dT%H%M%S}" for clock in excluded])}
        calendar, options = draw_calendar(chance, middle) if chance.random() < 0.4 else (None, {})
        if calendar:
            clocks = by_calendar(clocks, calendar, options).values()
        last = placed(datetime.combine(middle + reach, time(12)), zone)

        compared += agree(raw | options, calendar, (placed(each, zone) for each in clocks), 0, last, chance)

    assert compared > 100


def test_numbered_weeks_equal_a_scan_over_decades():
    chance, compared = random.Random(52), 0
    for _ in range(ROUNDS):
        while "BYWEEKNO" not in (rule := draw_rule(chance)):
            pass
        start = datetime(chance.randrange(2020, 2110), 1, 1, 9) + ONE_DAY * chance.randint(-5, 5)  # noqa: DTZ001
        last = start + 11_000 * ONE_DAY
        instants = [placed(clock, "UTC") for clock in occurrences(rule, start, last.date())]
        raw = {"rrule": f"DTSTART:{start:%Y%m%dT%H%M%S}Z\nRRULE:{written(rule)}"}

        compared += agree(raw, None, instants, 0, placed(last, "UTC"), chance)

    assert compared > 100


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_cron_with_days_and_a_calendars_options_equals_a_scan(zone, change):
    chance, middle, compared = random.Random(zone + change), wall_clock(parse_instant(change), zone).date(), 0
    for _ in range(ROUNDS):
        numbers, weekdays = chance.sample(range(1, 32), 9), chance.sample(range(7), 3)
        days, hours = chance.choice(["both", "either"]), chance.sample([0, 1, 2, 3, 23], 2)
        by_date, by_weekday, by_hour = (",".join(map(str, each)) for each in (numbers, weekdays, hours))
        names = ",".join(["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"][day] for day in weekdays)
        dialect, cron = chance.choice(
            [
                ("unix", f"30 {by_hour} {by_date} * {by_weekday}"),
                ("seconds", f"0 30 {by_hour} {by_date} * {by_weekday}"),
                ("quartz", f"0 30 {by_hour} {by_date} * {names}"),
                ("aws", f"cron(30 {by_hour} {by_date} * {names} *)"),
            ]
        )
        clocks = [
            datetime.combine(day, time(hour, 30))
            for day in each_day(middle - 80 * ONE_DAY, middle + 80 * ONE_DAY)
            if {"both": all, "either": any}[days]([day.day in numbers, day.isoweekday() % 7 in weekdays])
            for hour in hours
        ]
        calendar, options = draw_calendar(chance, middle)
        first, last = (parse_instant(change) + sign * chance.randrange(60 * 86_400_000) for sign in (-1, 1))
        raw = {"cron": cron, "dialect": dialect, "days": days, "timezone": zone, **options}
        instants = (placed(clock, zone) for clock in by_calendar(clocks, calendar, options).values())

        compared += agree(raw, calendar, instants, first, last, chance)

    assert compared > 50


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_intervals_with_a_calendars_options_equal_a_scan(zone, change):
    chance, middle, compared = random.Random(zone + change), parse_instant(change), 0
    for _ in range(ROUNDS // 2):
        minutes = chance.choice([90, 410, 1440, 2160, 10_080])
        first, last = middle - chance.randrange(20 * 24) * 3_600_000, middle + 20 * 86_400_000
        clocks = {at: wall_clock(at, zone) for at in range(first, last + 15 * 86_400_000, minutes * 60_000)}
        calendar, options = draw_calendar(chance, wall_clock(middle, zone).date())
        kept = by_calendar(clocks.values(), calendar, options)
        instants = (
            at if kept[clock] == clock else placed(kept[clock], zone)
            for at, clock in clocks.items()
            if clock in kept
        )
        raw = {"every": minutes * 60, "start": first // 1000, "timezone": zone, **options}

        compared += agree(raw, calendar, instants, first, last, chance)

    assert compared > 10
