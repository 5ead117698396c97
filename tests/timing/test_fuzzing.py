"""Whatever comes in, only TimingError comes out, and what is accepted can be stored and planned."""

import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from tests.timing.support import NOW, in_chinese, seeded
from timers.timing import (
    Calendar,
    Schedule,
    TimingError,
    clean_calendar,
    clean_schedule,
    format_duration,
    format_instant,
    likely_mistakes,
    parse_duration,
    parse_instant,
    to_seconds,
)


def glued(pieces, most):
    return st.lists(st.sampled_from(pieces.split("|")), min_size=1, max_size=most).map("".join)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=12)
junk = scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text(max_size=3), scalars, max_size=2)
durations = glued("1|30|0|.5|99999999999|ms|s|m|H|d| days|mo|P|T|-| |,|²|٣", 5) | st.integers(0, 10**10)
days = st.sampled_from(["1970-01-01", "2199-12-31", "2027-03-14", "2027/2/30", "0000-01-01", "9999-12-31"])
instants = st.tuples(days, glued("T00:00| 02:30|T23:59|:59|:60|.9999|Z|+23:59|-08|", 3)).map("".join) | days
zones = st.sampled_from(["UTC", "America/New_York", "Pacific/Kiritimati", "Etc/GMT+12", "CST", None])
fields = st.sampled_from(["*", "*", "*", "?", "1", "2-5"]) | glued(
    "*|?|0|1|7|31|2030|-|/|,|L|W|#|SUN|FEB|٣", 4
)
crons = st.tuples(
    st.sampled_from(["{}", "{}", "{}", "cron({})", "TZ=UTC {}"]),
    st.lists(fields, min_size=5, max_size=7).map(" ".join),
).map(lambda parts: parts[0].format(parts[1]))
wrapped = st.tuples(st.sampled_from(["@every {}", "rate({})", "at({})", "@{}"]), durations | instants).map(
    lambda parts: parts[0].format(parts[1])
)
dialects = st.sampled_from([None, "unix", "quartz", "seconds", "aws"])


def refused_or_usable(raw):
    try:
        stored = clean_schedule(raw, NOW)
    except TimingError as error:
        assert 0 < len(f"{error.field}{error}".encode()) < 3000
        return
    assert clean_schedule(json.loads(json.dumps(stored)), 0) == stored
    schedule = Schedule.load(stored, NOW, Calendar() if "calendar" in stored else None)
    assert schedule.upcoming(NOW, 1) == list(filter(None, [schedule.next_after(NOW)]))
    assert schedule.describe() != in_chinese(schedule.describe())
    assert schedule.first_due(NOW) is not None or schedule.why_never(NOW)
    assert all(likely_mistakes(raw, schedule, NOW) + likely_mistakes(stored, schedule, NOW))


@seeded(300)
@given(durations | junk)
def test_a_duration_is_refused_or_survives_being_written_back(value):
    try:
        ms = parse_duration(value)
    except TimingError:
        return
    assert parse_duration(to_seconds(ms)) == parse_duration(format_duration(ms)) == ms >= 0


@seeded(300)
@given(instants | junk, zones)
def test_an_instant_is_refused_or_survives_being_written_back(value, zone):
    try:
        ms = parse_instant(value, zone)
    except TimingError:
        return
    assert parse_instant(format_instant(ms)) == ms


@seeded(600)
@given(crons | wrapped, dialects, zones)
def test_a_cron_expression_is_refused_or_usable(cron, dialect, zone):
    refused_or_usable({"cron": cron, "dialect": dialect, "timezone": zone})


rules = st.tuples(
    st.sampled_from(["", "RRULE:", "DTSTART:19000101\n", "EXDATE;TZID=UTC+8:21991231T235959\nRRULE:"]),
    st.sampled_from(["YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY", "SECONDLY"]),
    glued(
        ";INTERVAL=7|;INTERVAL=100000|;COUNT=2|;COUNT=2147483647|;UNTIL=99991231T235959Z|;UNTIL=00010101|"
        ";UNTIL=00010101T000000Z|;BYDAY=-53SU|;BYDAY=5MO,TU|;BYMONTH=2,12|;BYMONTHDAY=-31,29|;BYYEARDAY=-366|"
        ";BYWEEKNO=53,-1|;BYSETPOS=-366,1|;BYHOUR=23|;BYSECOND=0,59|;WKST=SU|;|,|=|٣",
        4,
    ),
).map(lambda parts: "{}FREQ={}{}".format(*parts))
on_a_calendar = st.sampled_from([{"on_day_off": "previous"}, {"on_day_off": "next"}, {"working_day": -2}])


@seeded(250)
@given(rules | junk, days | st.none(), zones, st.just({}) | on_a_calendar)
def test_a_rule_is_refused_or_usable(rule, start, zone, options):
    calendar = {"calendar": "office"} if options else {}
    refused_or_usable({"rrule": rule, "start": start, "timezone": zone, **calendar, **options})


@seeded(400)
@given(
    st.sampled_from([{"cron": "30 2 * * *"}, {"every": "36h"}, {"after": 5}])
    | st.dictionaries(
        st.sampled_from(["at", "after", "every", "cron"]), durations | instants | junk, max_size=1
    ),
    st.fixed_dictionaries(
        {"timezone": zones},
        optional={"start": instants, "end": instants, "jitter": durations, "calendar": st.just("office")},
    ),
    st.dictionaries(
        st.sampled_from(["timezone", "dialect", "start", "max_runs", "calendar", "\ud800"]), junk, max_size=1
    ),
)
def test_a_schedule_is_refused_or_usable(kind, options, noise):
    refused_or_usable(kind | options | noise)


@seeded(100)
@given(
    junk
    | st.dictionaries(
        st.sampled_from(["country", "subdivision", "categories", "off", "on"]),
        junk | st.lists(days | junk, max_size=3),
    )
)
def test_a_calendar_is_refused_or_usable(raw):
    stored = None
    with suppress(TimingError):
        stored = clean_calendar(raw)
    if stored:
        assert clean_calendar(stored) == stored
        assert len(Calendar.load(stored).off) == len(stored["off"])
