import pytest

from tests.timing.support import DAY, HOUR, MINUTE, NOW, SECOND, load, upcoming
from timers.timing import Calendar, Missed, TimingError, clean_schedule, parse_instant

DAILY = {"cron": "0 10 * * *"}


def test_after_is_stored_as_at_and_nulls_are_absent():
    stored = clean_schedule({"after": "15m", "cron": None, "jitter": "1500ms"}, NOW)

    assert stored == {"at": "2027-01-01T00:15:00.000Z", "timezone": "UTC", "jitter": 1.5}


def test_a_zone_prefix_becomes_the_timezone_and_places_the_bounds():
    stored = clean_schedule({"cron": "CRON_TZ=asia/shanghai 0 10 * * *", "start": "2027-09-10 08:00"}, NOW)

    assert stored == DAILY | {
        "dialect": "unix",
        "timezone": "Asia/Shanghai",
        "start": "2027-09-10T00:00:00.000Z",
    }


@pytest.mark.parametrize(
    ("raw", "field", "cause"),
    [
        ("0 10 * * *", None, "Expected an object"),
        ({}, None, "has none"),
        ({"at": 1, "every": 5}, None, "at and every"),
        (DAILY | {"time_zone": "UTC"}, "time_zone", "Did you mean timezone"),
        (DAILY | {"timezone": "CST"}, "timezone", "ambiguous"),
        (DAILY | {"dialect": "spring"}, "dialect", r"seconds \(Spring"),
        ({"every": 5, "dialect": "unix"}, "dialect", "has none"),
        ({"cron": "TZ=Asia/Tokyo 0 1 * * *", "timezone": "UTC"}, "cron", "Keep one"),
        ({"every": "500ms"}, "every", "1 second or more"),
        ({"at": "2027-01-01 08:00"}, "at", "timezone"),
        ({"after": "-1s"}, "after", "negative"),
        ({"after": 5, "max_runs": 2}, "max_runs", "fires once"),
        ({"cron": "at(2027-10-01T08:00:00)", "calendar": "cn"}, "calendar", "fires once"),
        (DAILY | {"start": "2027-02-02", "end": "2027-02-01"}, "end", "before start"),
        (DAILY | {"start": "2027-02-02 08:00"}, "start", "timezone"),
        (DAILY | {"max_runs": 0}, "max_runs", "leave it out"),
        (DAILY | {"max_runs": 1.5}, "max_runs", "whole number"),
        (DAILY | {"max_runs": True}, "max_runs", "whole number"),
        (DAILY | {"jitter": "soon"}, "jitter", "not a duration"),
        (DAILY | {"calendar": {"country": "CN"}}, "calendar", "name"),
    ],
)
def test_a_bad_schedule_is_refused_naming_the_field(raw, field, cause):
    with pytest.raises(TimingError, match=cause) as refusal:
        clean_schedule(raw, NOW)

    assert refusal.value.field == field


@pytest.mark.parametrize("raw", [{"at": "2026-12-31T23:00Z"}, {"cron": "at(2026-12-31T23:00:00)"}])
def test_an_overdue_one_shot_is_still_due_once(raw):
    schedule = load(raw)

    assert (schedule.one_shot, schedule.first_due(NOW)) == (True, NOW - HOUR)
    assert schedule.next_after(NOW - HOUR) is None


@pytest.mark.parametrize("raw", [{"every": "1h"}, {"cron": "@every 1h"}, {"cron": "rate(1 hour)"}])
def test_an_interval_starts_one_period_after_it_was_set_and_never_drifts(raw):
    schedule = load(raw, now=NOW + 123)

    assert (schedule.interval, schedule.first_due(NOW + 123)) == (HOUR, NOW + HOUR + 123)
    assert schedule.next_after(NOW + 5 * HOUR + 7 * MINUTE) == NOW + 6 * HOUR + 123


def test_an_intervals_start_and_end_are_both_due_times():
    raw = {"every": "1h", "start": "2027-01-02T00:30Z", "end": "2027-01-02T01:30Z"}

    assert upcoming(raw, "2027-01-01T00:00Z", 5) == ["2027-01-02T00:30", "2027-01-02T01:30"]


def test_a_start_date_in_the_past_does_not_fire_at_once():
    created = parse_instant("2027-01-02T00:47Z")

    schedule = load({"cron": "0 14,20 * * *", "start": "2027-01-01"}, now=created)

    assert schedule.first_due(created) == parse_instant("2027-01-02T14:00Z")


def test_twice_a_day_from_10_to_17_september_is_16_calls():
    raw = {"cron": "0 14,20 * * *", "timezone": "Asia/Shanghai", "start": "2027-09-10", "end": "2027-09-17"}

    times = upcoming(raw, "2027-01-01T00:00Z", 100)

    assert (len(times), times[0], times[-1]) == (16, "2027-09-10T06:00", "2027-09-17T12:00")


def test_max_runs_limits_the_preview_and_leaves_counting_to_the_caller():
    schedule = load({"every": "1h", "max_runs": "2"})

    assert schedule.upcoming(NOW, 5) == [NOW + HOUR, NOW + 2 * HOUR]
    assert schedule.next_after(NOW + 2 * HOUR) == NOW + 3 * HOUR


@pytest.mark.parametrize(
    ("raw", "calendar", "cause"),
    [
        ({"cron": "0 0 31 2 *"}, None, "no such day"),
        ({"cron": "0 0 0 1 1 ? 2020"}, None, "between now"),
        (DAILY | {"end": "2026-06-01"}, None, "has passed"),
        ({"every": "2h", "end": "2027-01-01T01:00Z"}, None, "before its next due time"),
        ({"cron": "0 0 * * SUN"}, Calendar(), "working day"),
        ({"cron": "0 0 1 10 *"}, Calendar("CN"), "working day"),
        ({"every": "7d", "start": "2027-01-02"}, Calendar("US"), "working day"),
    ],
)
def test_a_schedule_that_can_never_fire_says_why(raw, calendar, cause):
    schedule = load(raw, calendar)

    assert (schedule.first_due(NOW), schedule.upcoming(NOW, 5)) == (None, [])
    assert cause in schedule.why_never(NOW)


@pytest.mark.parametrize("raw", [{"every": 1}, {"cron": "* * * * * *", "timezone": "Europe/Berlin"}])
def test_a_missed_year_of_seconds_is_counted_exactly(raw):
    schedule, first, until = load(raw), NOW + SECOND, NOW + 365 * DAY

    assert schedule.count_between(first, until) == 365 * 86_400
    assert schedule.missed(first, until, 1000, None) == Missed(
        365 * 86_400 - 1000, until - 1000 * SECOND, until - 999 * SECOND
    )


@pytest.mark.parametrize(
    ("keep", "runs_left", "missed"),
    [
        (10, None, (0, None, NOW + HOUR)),
        (9, None, (1, NOW + HOUR, NOW + 2 * HOUR)),
        (1, 99, (9, NOW + 9 * HOUR, NOW + 10 * HOUR)),
        (1, 3, (2, NOW + 2 * HOUR, NOW + 3 * HOUR)),
        (5, 3, (0, None, NOW + HOUR)),
    ],
)
def test_of_ten_missed_times_the_newest_within_max_runs_are_kept(keep, runs_left, missed):
    assert load({"cron": "@hourly"}).missed(NOW + HOUR, NOW + 10 * HOUR, keep, runs_left) == missed


def test_the_description_includes_every_option():
    options = {"start": "2027-09-10", "end": "2027-09-17", "max_runs": 3, "jitter": 30, "calendar": "{cn}"}

    assert load(DAILY | options | {"timezone": "Asia/Shanghai"}).describe() == (
        "At 10:00, every day (Asia/Shanghai), only on working days of the calendar {cn}, "
        "from 2027-09-10 00:00:00, until 2027-09-17 23:59:59, at most 3 times, delayed by up to 30 seconds"
    )
