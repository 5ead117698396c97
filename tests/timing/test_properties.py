"""The search against a scan of every minute, which shares no code with it, around real clock changes."""

from datetime import datetime, timedelta
from itertools import pairwise

from cronsim import CronSim
from hypothesis import given
from hypothesis import strategies as st

from tests.timing.support import DAY, HOUR, MINUTE, load, seeded
from timers.timing import Calendar, find_zone, parse_instant

CHANGES = [
    ("UTC", "2028-02-29T00:00Z"),
    ("Asia/Shanghai", "1991-09-14T17:00Z"),
    ("Asia/Kathmandu", "1985-12-31T18:30Z"),  # a quarter of an hour, at midnight
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("Europe/Berlin", "2150-03-29T01:00Z"),
    ("Europe/Dublin", "2027-10-31T01:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),  # half an hour
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("Pacific/Chatham", "2027-09-25T14:00Z"),
    ("Antarctica/Troll", "2027-10-31T01:00Z"),  # two hours
    ("America/Santiago", "2027-04-04T03:00Z"),  # at midnight
    ("America/Santiago", "2027-09-05T04:00Z"),
    ("America/Havana", "2027-11-07T05:00Z"),
    ("Africa/Cairo", "2027-04-29T22:00Z"),
    ("America/Nuuk", "2027-03-28T01:00Z"),  # a day's last hour is skipped
    ("America/St_Johns", "2006-10-29T02:31Z"),  # from 00:01 back into the day before
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # a whole day is skipped
]

expressions = st.tuples(
    st.sampled_from(["*", "*/20", "0", "30", "0,15,45", "1-59/7", "59"]),
    st.sampled_from(["*", "*/2", "0", "1", "2", "23", "0-3", "0,23", "2,3", "0-23"]),
    st.sampled_from(["*", "*", "*/2", "L", "1-7,28-30"]),
    st.just("*"),
    st.sampled_from(["*", "*", "0", "6", "1-5", "0L"]),
).map(" ".join)
calendars = st.sampled_from([None, None, Calendar()])


def minutes_around(change):
    return range(parse_instant(change) - 30 * HOUR, parse_instant(change) + 30 * HOUR, MINUTE)


def wall_clock(instant, zone):
    return datetime.fromtimestamp(instant // 1000, find_zone(zone)).replace(tzinfo=None)


def scan(expression, zone, minutes, calendar):
    clocks = [wall_clock(instant, zone) for instant in minutes]
    matching = set()
    for match in CronSim(expression, clocks[0] - timedelta(minutes=1)):
        if match > clocks[-1]:
            break
        if calendar is None or match.weekday() < 5:
            matching.add(match)
    if any(field.startswith("*") for field in expression.split()[:2]):
        return [instant for instant, clock in zip(minutes, clocks, strict=True) if clock in matching]
    # A fixed time runs at the first instant when the clock has reached it.
    reached = (
        next(at for at, clock in zip(minutes, clocks, strict=True) if clock >= match) for match in matching
    )
    return sorted(set(reached))


def check(schedule, minutes, expected, offset):
    first, last = minutes[0], minutes[-1]
    times = schedule.upcoming(first - 1, len(expected) + 1)
    assert [time for time in times if time <= last] == expected
    assert all(earlier < later for earlier, later in pairwise(times))

    middle = minutes[len(minutes) // 2]
    for begin in (middle + offset, middle - 1, middle, middle + 30 * MINUTE):
        later = [time for time in times if time > begin]
        assert schedule.next_after(begin) == (later[0] if later else None)
        assert schedule.count_between(first, begin) == len(times) - len(later)

    if (dropped := len(expected) // 2) > 0:
        missed = schedule.missed(expected[0], last, len(expected) - dropped, None)
        assert missed == (dropped, expected[dropped - 1], expected[dropped])


@seeded(400)
@given(expressions, st.sampled_from(CHANGES), calendars, st.integers(-DAY, DAY))
def test_cron_times_increase_and_equal_a_scan_wherever_the_search_begins(expression, place, calendar, offset):
    zone, minutes = place[0], minutes_around(place[1])

    schedule = load({"cron": expression, "timezone": zone}, calendar)

    check(schedule, minutes, scan(expression, zone, minutes, calendar), offset)


@seeded(100)
@given(
    st.sampled_from([1, 7, 60, 90, 1440, 2000]), st.sampled_from(CHANGES), calendars, st.integers(-DAY, DAY)
)
def test_intervals_keep_their_grid_through_clock_changes_and_days_off(period, place, calendar, offset):
    zone, minutes = place[0], minutes_around(place[1])
    expected = [at for at in minutes[::period] if calendar is None or wall_clock(at, zone).weekday() < 5]

    schedule = load({"every": period * 60, "start": minutes[0] // 1000, "timezone": zone}, calendar)

    check(schedule, minutes, expected, offset)


def test_every_clock_change_is_met_by_both_kinds_of_expression():
    for zone, change in CHANGES:
        minutes = minutes_around(change)
        assert zone == "UTC" or wall_clock(minutes[-1], zone) - wall_clock(minutes[0], zone) != timedelta(
            minutes=len(minutes) - 1
        )
        for expression in ("*/20 * * * *", "0,20,40 0-23 * * *"):
            schedule = load({"cron": expression, "timezone": zone})
            check(schedule, minutes, scan(expression, zone, minutes, None), offset=HOUR)
