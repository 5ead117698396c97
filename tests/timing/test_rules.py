"""Recurrence rules: the examples of RFC 5545, pasted text, refusals and words."""

import re
from datetime import datetime, timedelta

import pytest

from tests.timing.support import NOW, in_chinese, load, upcoming
from timers.timing import TimingError, clean_schedule, find_zone, parse_instant

NEW_YORK = find_zone("America/New_York")
BERLIN = {"start": "2027-03-02 09:00", "timezone": "Europe/Berlin"}


def days(text):
    """ "1997 9:2,4-6 10:1" is 2, 4, 5 and 6 September and 1 October, at 09:00."""
    for word in text.split():
        if word.isdigit():
            year = int(word)
            continue
        month, numbers = word.split(":")
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", numbers):
            for day in range(int(first), int(last or first) + 1):
                yield datetime(year, int(month), day, 9, tzinfo=NEW_YORK)


def hours(text, day=2):
    clocks = (map(int, clock.split(":")) for clock in text.split())
    return [datetime(1997, 9, day, *clock, tzinfo=NEW_YORK) for clock in clocks]


JANUARIES = "1998 1:1-31 1999 1:1-31 2000 1:1-31"
FIVE_WEEKS = "1997 9:2,4,9,11,16,18,23,25,30 10:2"
OFFICE_HOURS = " ".join(f"{hour}:{minute}" for hour in range(9, 17) for minute in (0, 20, 40))
TWO_OFFICE_DAYS = hours(OFFICE_HOURS) + hours(OFFICE_HOURS, day=3)
# Section 3.8.5.3. Each starts at its first date.
RFC_EXAMPLES = [
    ("DAILY;COUNT=10", "1997 9:2-11"),
    ("DAILY;UNTIL=19971224T000000Z", "1997 9:2-30 10:1-31 11:1-30 12:1-23"),
    ("DAILY;INTERVAL=2", list(days("1997 9:2-30 10:1-31 11:1-30 12:1-3"))[::2]),
    ("DAILY;INTERVAL=10;COUNT=5", "1997 9:2,12,22 10:2,12"),
    ("YEARLY;UNTIL=20000131T140000Z;BYMONTH=1;BYDAY=SU,MO,TU,WE,TH,FR,SA", JANUARIES),
    ("DAILY;UNTIL=20000131T140000Z;BYMONTH=1", JANUARIES),
    ("WEEKLY;COUNT=10", "1997 9:2,9,16,23,30 10:7,14,21,28 11:4"),
    ("WEEKLY;UNTIL=19971224T000000Z", "1997 9:2,9,16,23,30 10:7,14,21,28 11:4,11,18,25 12:2,9,16,23"),
    ("WEEKLY;INTERVAL=2;WKST=SU", "1997 9:2,16,30 10:14,28 11:11,25 12:9,23 1998 1:6,20 2:3,17"),
    ("WEEKLY;UNTIL=19971007T000000Z;WKST=SU;BYDAY=TU,TH", FIVE_WEEKS),
    ("WEEKLY;COUNT=10;WKST=SU;BYDAY=TU,TH", FIVE_WEEKS),
    (
        "WEEKLY;INTERVAL=2;UNTIL=19971224T000000Z;WKST=SU;BYDAY=MO,WE,FR",
        "1997 9:1,3,5,15,17,19,29 10:1,3,13,15,17,27,29,31 11:10,12,14,24,26,28 12:8,10,12,22",
    ),
    ("WEEKLY;INTERVAL=2;COUNT=8;WKST=SU;BYDAY=TU,TH", "1997 9:2,4,16,18,30 10:2,14,16"),
    ("MONTHLY;COUNT=10;BYDAY=1FR", "1997 9:5 10:3 11:7 12:5 1998 1:2 2:6 3:6 4:3 5:1 6:5"),
    ("MONTHLY;UNTIL=19971224T000000Z;BYDAY=1FR", "1997 9:5 10:3 11:7 12:5"),
    ("MONTHLY;INTERVAL=2;COUNT=10;BYDAY=1SU,-1SU", "1997 9:7,28 11:2,30 1998 1:4,25 3:1,29 5:3,31"),
    ("MONTHLY;COUNT=6;BYDAY=-2MO", "1997 9:22 10:20 11:17 12:22 1998 1:19 2:16"),
    ("MONTHLY;BYMONTHDAY=-3", "1997 9:28 10:29 11:28 12:29 1998 1:29 2:26"),
    ("MONTHLY;COUNT=10;BYMONTHDAY=2,15", "1997 9:2,15 10:2,15 11:2,15 12:2,15 1998 1:2,15"),
    ("MONTHLY;COUNT=10;BYMONTHDAY=1,-1", "1997 9:30 10:1,31 11:1,30 12:1,31 1998 1:1,31 2:1"),
    ("MONTHLY;INTERVAL=18;COUNT=10;BYMONTHDAY=10,11,12,13,14,15", "1997 9:10-15 1999 3:10-13"),
    ("MONTHLY;INTERVAL=2;BYDAY=TU", "1997 9:2,9,16,23,30 11:4,11,18,25 1998 1:6,13,20,27 3:3,10,17,24,31"),
    ("YEARLY;COUNT=10;BYMONTH=6,7", " ".join(f"{year} 6:10 7:10" for year in range(1997, 2002))),
    (
        "YEARLY;INTERVAL=2;COUNT=10;BYMONTH=1,2,3",
        "1997 3:10 1999 1:10 2:10 3:10 2001 1:10 2:10 3:10 2003 1:10 2:10 3:10",
    ),
    (
        "YEARLY;INTERVAL=3;COUNT=10;BYYEARDAY=1,100,200",
        "1997 1:1 4:10 7:19 2000 1:1 4:9 7:18 2003 1:1 4:10 7:19 2006 1:1",
    ),
    ("YEARLY;BYDAY=20MO", "1997 5:19 1998 5:18 1999 5:17"),
    ("YEARLY;BYWEEKNO=20;BYDAY=MO", "1997 5:12 1998 5:11 1999 5:17"),
    ("YEARLY;BYMONTH=3;BYDAY=TH", "1997 3:13,20,27 1998 3:5,12,19,26 1999 3:4,11,18,25"),
    (
        "YEARLY;BYDAY=TH;BYMONTH=6,7,8",
        "1997 6:5,12,19,26 7:3,10,17,24,31 8:7,14,21,28 1998 6:4,11,18,25 7:2,9,16,23,30 8:6,13,20,27 "
        "1999 6:3,10,17,24 7:1,8,15,22,29 8:5,12,19,26",
    ),
    (
        "MONTHLY;BYDAY=SA;BYMONTHDAY=7,8,9,10,11,12,13",
        "1997 9:13 10:11 11:8 12:13 1998 1:10 2:7 3:7 4:11 5:9 6:13",
    ),
    ("YEARLY;INTERVAL=4;BYMONTH=11;BYDAY=TU;BYMONTHDAY=2,3,4,5,6,7,8", "1996 11:5 2000 11:7 2004 11:2"),
    ("MONTHLY;COUNT=3;BYDAY=TU,WE,TH;BYSETPOS=3", "1997 9:4 10:7 11:6"),
    ("MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2", "1997 9:29 10:30 11:27 12:30 1998 1:29 2:26 3:30"),
    # The RFC prints UNTIL=19970902T170000Z, which is 13:00 there, beside dates that go on to 15:00.
    ("HOURLY;INTERVAL=3;UNTIL=19970902T210000Z", hours("9:00 12:00 15:00")),
    ("HOURLY;INTERVAL=3;UNTIL=19970902T170000Z", hours("9:00 12:00")),
    ("MINUTELY;INTERVAL=15;COUNT=6", hours("9:00 9:15 9:30 9:45 10:00 10:15")),
    ("MINUTELY;INTERVAL=90;COUNT=4", hours("9:00 10:30 12:00 13:30")),
    ("DAILY;BYHOUR=9,10,11,12,13,14,15,16;BYMINUTE=0,20,40", TWO_OFFICE_DAYS),
    ("MINUTELY;INTERVAL=20;BYHOUR=9,10,11,12,13,14,15,16", TWO_OFFICE_DAYS),
    ("WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=MO", "1997 8:5,10,19,24"),
    ("WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU", "1997 8:5,17,19,31"),
    ("MONTHLY;BYMONTHDAY=15,30;COUNT=5", "2007 1:15,30 2:15 3:15,30"),
]


def instants(moments):
    return [round(moment.timestamp()) * 1000 for moment in moments]


@pytest.mark.parametrize(("rule", "dates"), RFC_EXAMPLES, ids=[rule for rule, _ in RFC_EXAMPLES])
def test_an_example_of_the_rfc_gives_its_dates(rule, dates):
    dates = list(days(dates)) if isinstance(dates, str) else dates
    ends = "COUNT" in rule or "UNTIL" in rule

    schedule = load({"rrule": f"DTSTART;TZID=America/New_York:{dates[0]:%Y%m%dT%H%M%S}\r\nRRULE:FREQ={rule}"})

    assert schedule.upcoming(0, len(dates) + ends) == instants(dates)


def test_the_rfcs_friday_the_13th_gives_its_dates():
    rule = (
        "DTSTART;TZID=America/New_York:19970902T090000\nEXDATE;TZID=America/New_York:19970902T090000\n"
        "RRULE:FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13"
    )

    assert load({"rrule": rule}).upcoming(0, 5) == instants(days("1998 2:13 3:13 11:13 1999 8:13 2000 10:13"))


EVENT = """BEGIN:VCALENDAR
BEGIN:VTIMEZONE
TZID:W. Europe Standard Time
BEGIN:STANDARD
DTSTART:16011028T030000
RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10
END:STANDARD
END:VTIMEZONE
BEGIN:VEVENT
SUMMARY:Review of RRULE:FREQ=DAILY
DTSTART;TZID="W. Europe Standard Time":20270302T090000
DTEND;TZID="W. Europe Standard Time":20270302T100000
RRULE:FREQ=WEEKLY;INTERVAL=2;
 BYDAY=TU
EXDATE:20270316T080000Z
END:VEVENT
END:VCALENDAR
"""
RULE = "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU"
START = "DTSTART;TZID=Europe/Berlin:20270302T090000"
STORED = f"DTSTART:20270302T090000\nRRULE:{RULE}\nEXDATE:20270316T090000"


@pytest.mark.parametrize(
    "raw",
    [
        {"rrule": EVENT},
        {"rrule": "\ufeff" + EVENT.replace("\n", "\r\n")},
        {"rrule": f"\n  {START}\r\n\r\n  rrule:{RULE.lower()};\r\n  EXDATE:20270316T090000,\r\n"},
        {"rrule": f"{START} RRULE:{RULE} EXDATE;TZID=Asia/Shanghai:20270316T160000"},
        {"rrule": f"{START}\\nRRULE:{RULE}\\nEXDATE:20270316T090000"},
        {"rrule": f"EXDATE:20270316T090000\n{START}\nFREQ=WEEKLY； INTERVAL = 2;BY\n DAY=TU"},
        {"rrule": STORED.replace("0302T090000", "0302T080000Z"), "timezone": "Europe/Berlin"},
    ],
)
def test_a_rule_is_stored_in_one_spelling_however_it_is_pasted(raw):
    stored = clean_schedule(raw, NOW)

    assert stored == {"rrule": STORED, "timezone": "Europe/Berlin"} == clean_schedule(stored, 0)
    assert upcoming(raw, "2027-01-01T00:00Z", 2) == ["2027-03-02T08:00", "2027-03-30T07:00"]


def test_an_excluded_time_uses_up_count_and_a_bare_date_excludes_the_day():
    rule = "RRULE:FREQ=DAILY;BYHOUR=9,17;COUNT=6\nEXDATE;VALUE=DATE:20270303\nEXDATE:20270304T090000"

    times = upcoming({"rrule": rule, **BERLIN}, "2027-01-01T00:00Z", 9)

    assert times == ["2027-03-02T08:00", "2027-03-02T16:00", "2027-03-04T16:00"]


@pytest.mark.parametrize("start", ["2027-03-28 02:30", "2027-03-28T02:30[Europe/Berlin]"])
def test_a_start_that_the_clocks_skip_still_gives_the_time_of_day(start):
    stored = clean_schedule({"rrule": "FREQ=DAILY", "start": start, "timezone": "Europe/Berlin"}, NOW)

    assert clean_schedule(stored, 0) == stored
    assert upcoming(stored, "2027-01-01T00:00Z", 2) == ["2027-03-28T01:00", "2027-03-29T00:30"]


def test_until_in_the_second_pass_of_an_hour_keeps_all_of_the_first():
    raw = {"rrule": "FREQ=DAILY;UNTIL=20271031T011000Z", "start": "2027-10-31 02:30"}

    assert upcoming(BERLIN | raw, "2027-01-01T00:00Z", 2) == ["2027-10-31T00:30"]


def test_plain_and_numbered_weekdays_add_up():
    times = upcoming({"rrule": "FREQ=MONTHLY;BYDAY=TU,1FR", **BERLIN}, "2027-01-01T00:00Z", 4)

    assert [time[8:10] for time in times] == ["02", "05", "09", "16"]


@pytest.mark.parametrize(
    ("frequency", "seconds"), [("SECONDLY", 1), ("SECONDLY;INTERVAL=7", 7), ("HOURLY;INTERVAL=5", 18_000)]
)
def test_count_is_followed_over_decades(frequency, seconds):
    start = datetime.fromisoformat("1969-07-20T20:17:40Z")
    count = timedelta(days=58 * 365) // timedelta(seconds=seconds)
    [last] = instants([start + timedelta(seconds=seconds * (count - 1))])

    schedule = load({"rrule": f"DTSTART:{start:%Y%m%dT%H%M%SZ}\nRRULE:FREQ={frequency};COUNT={count}"})

    assert schedule.upcoming(last - seconds * 1000 - 1, 5) == [last - seconds * 1000, last]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", "never matches"),
        ("FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30;COUNT=5", "never matches"),
        ("FREQ=DAILY;INTERVAL=7;BYDAY=MO", "never matches"),
        ("FREQ=HOURLY;INTERVAL=2;BYHOUR=4", "never matches"),
        ("FREQ=MINUTELY;BYSECOND=0;BYSETPOS=2", "never matches"),
        ("FREQ=MONTHLY;BYDAY=MO;BYSETPOS=6", "never matches"),
        ("FREQ=DAILY;COUNT=3", "COUNT or UNTIL has run out"),
    ],
)
def test_a_rule_without_a_future_time_says_why(rule, cause):
    schedule, now = load({"rrule": rule, **BERLIN}), parse_instant("2028-01-01T00:00Z")

    assert schedule.first_due(now) is None
    assert cause in schedule.why_never(now)


@pytest.mark.parametrize(
    ("raw", "field", "cause"),
    [({"rrule": RULE, "start": None}, "start", "counts from its start")]
    + [({"rrule": STORED, "start": "2027-03-09 09:00"}, "start", "DTSTART says 2027-03-02 09:00:00")]
    + [({"rrule": f"{START}\n{RULE}", "timezone": "UTC"}, "rrule", "Keep one of them")]
    + [
        ({"rrule": RULE, key: value}, key, "has none")
        for key, value in (("days", "both"), ("dialect", "unix"))
    ]
    + [({"rrule": "FREQ=SECONDLY", "calendar": "c", "on_day_off": "next"}, "rrule", "5,000 times of day")]
    + [
        ({"rrule": rule}, "rrule", cause)
        for rule, cause in [
            (5, "Expected text"),
            ("", "Expected one rule"),
            ("every tuesday", "has no part"),
            ("BYDAY=TU", "needs a FREQ"),
            ("FREQ=FORTNIGHTLY", "needs a FREQ"),
            ("FREQ=DAILY;INTERVALL=2", "Did you mean INTERVAL"),
            ("FREQ=DAILY;INTERVAL=0", "INTERVAL takes 1"),
            ("FREQ=DAILY;BYHOUR=24", "BYHOUR takes 0 to 23"),
            ("FREQ=DAILY;BYHOUR=1;BYHOUR=2", "twice"),
            ("FREQ=MONTHLY;BYMONTHDAY=0", "BYMONTHDAY takes"),
            ("FREQ=MONTHLY;BYDAY=6MO", "1 to 5"),
            ("FREQ=WEEKLY;BYDAY=TUE", "BYDAY takes MO"),
            ("FREQ=WEEKLY;BYDAY=2TU", "needs FREQ=MONTHLY"),
            ("FREQ=WEEKLY;BYMONTHDAY=1", "BYMONTHDAY has no meaning"),
            ("FREQ=YEARLY;BYWEEKNO=20", "Add BYDAY"),
            ("FREQ=DAILY;BYSETPOS=1", "another BY part"),
            ("FREQ=DAILY;COUNT=2;UNTIL=20300101", "not both"),
            ("FREQ=DAILY;UNTIL=20300230", "does not exist"),
            ("RRULE:FREQ=DAILY\nRRULE:FREQ=WEEKLY", "this has 2"),
            ("FREQ=DAILY\nFREQ=WEEKLY", "this has 2"),
            ("RRULE:FREQ=DAILY\nRDATE:20300101T090000", "RDATE is not supported"),
            ("RRULE:FREQ=DAILY\nEXDATE:" + "20300101," * 201, "at most 200"),
            ("FREQ=DAILY;BYHOUR=" + "1," * 500, "at most 1000 characters"),
            ("FREQ=SECONDLY;INTERVAL=7;BYHOUR=9", "5,000 times of day"),
            ("FREQ=SECONDLY;INTERVAL=86399", "repeat only after 86,399 days"),
        ]
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(raw, field, cause):
    with pytest.raises(TimingError, match=cause) as refusal:
        clean_schedule(BERLIN | raw, NOW)

    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("rule", "english", "chinese"),
    [
        (RULE, "Every 2 weeks, on Tuesday, at 09:00", "每2周，周二，09:00"),
        ("FREQ=DAILY;INTERVAL=3;COUNT=4", "Every 3 days, at 09:00, 4 times", "每3天，09:00，共4次"),
        (
            "FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13",
            "Every month, on day 13 of the month if it falls on Friday, at 09:00",
            "每个月，当月13日且当天为周五，09:00",
        ),
        (
            "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2",
            "Every month, on Monday to Friday, at 09:00, only the 2nd to last of these times in each month",
            "每个月，周一至周五，09:00，每个月只取这些时间中的倒数第2个",
        ),
        (
            "FREQ=YEARLY;BYMONTH=11;BYDAY=4TH;UNTIL=20301231",
            "Every year, in November, on the fourth Thursday of the month, at 09:00, until 2030-12-31",
            "每年，仅限11月，当月第四个周四，09:00，至 2030-12-31 止",
        ),
        (
            "RRULE:FREQ=MINUTELY;INTERVAL=20;BYHOUR=9,10,11\nEXDATE:20270401",
            "Every 20 minutes, during hour 9 to 11, except 2027-04-01",
            "每20分钟，9至11点，2027-04-01 除外",
        ),
    ],
)
def test_a_rule_is_described_in_both_languages(rule, english, chinese):
    schedule = load({"rrule": rule, **BERLIN})

    assert schedule.describe() == f"{english} (Europe/Berlin), from 2027-03-02 09:00:00"
    assert in_chinese(schedule.describe()) == f"{chinese}（Europe/Berlin），自 2027-03-02 09:00:00 起"
