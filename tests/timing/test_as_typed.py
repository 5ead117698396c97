"""Times, zones and expressions as people type them, and the warnings of the preview, through the API."""

import pytest

from tests.api.support import refusal, timer
from tests.timing.support import NOW, in_chinese, load, upcoming
from timers.timing import (
    Calendar,
    TimingError,
    clean_calendar,
    clean_schedule,
    likely_mistakes,
    parse_instant,
)

BERLIN = {"start": "2027-03-02 09:00", "timezone": "Europe/Berlin"}
PAYDAY = {"cron": "0 9 10 * *", "calendar": "office"}


def preview(api, schedule, after="2027-01-01T00:00Z", count=3):
    answer = api.post("/schedules/preview", {"schedule": schedule, "from": after, "count": count}).json()
    return [time[5:16] for time in answer["next"]], answer["warnings"]


@pytest.mark.parametrize(
    ("schedule", "times", "warnings"),
    [
        ({"every": "2w", **BERLIN}, "03-02T08:00 03-16T08:00 03-30T08:00", ["FREQ=DAILY;INTERVAL=14"]),
        ({"every": "2w", **BERLIN, "timezone": "Asia/Shanghai"}, "03-02T01:00", []),
        ({"cron": "0 8 */3 * *"}, "01-01T08:00 01-04T08:00", ["starts over after 31"]),
        ({"cron": "*/25 * * * *"}, "01-01T00:25", ["FREQ=MINUTELY;INTERVAL=25"]),
        ({"cron": "*/20 */6 * */3 *"}, "01-01T00:20", []),
        (PAYDAY, "02-10T09:00", ["2027-01-10, 2027-04-10, 2027-07-10, 2027-10-10"]),
        (PAYDAY | {"on_day_off": "skip"}, "02-10T09:00", []),
        (PAYDAY | {"on_day_off": " Previous "}, "01-08T09:00 02-10T09:00", []),
        (PAYDAY | {"on_day_off": "next"}, "01-11T09:00 02-10T09:00", []),
        (PAYDAY | {"cron": "0 9 * * *"}, "01-01T09:00 01-04T09:00", []),
        ({"cron": "0 0 */2 * 3"}, "01-13T00:00 01-27T00:00", ["Schedulers differ", "starts over"]),
        ({"cron": "0 0 */2 * 3", "days": "either"}, "01-03T00:00 01-05T00:00 01-06T00:00", ["starts over"]),
        ({"cron": "0 9 1-7 * MON"}, "01-01T09:00 01-02T09:00", ['"days": "both"']),
        ({"cron": "0 0 9 13 * FRI", "days": "BOTH"}, "08-13T09:00", []),
        ({"cron": "0 9 * * MON", "days": "either"}, "01-04T09:00 01-11T09:00", []),
        ({"every": "3M"}, "01-01T00:03", ["3M is 3 minutes"]),
        ({"every": "PT3M"}, "01-01T00:03", []),
        ({"cron": "0 0 * * *", "timezone": "Etc/GMT+8"}, "01-01T08:00", ["8 hours west"]),
        ({"cron": "0 0 * * * UTC"}, "01-02T00:00", []),
        ({"cron": "0 0 * * * Asia/Tokyo"}, "01-01T15:00", []),
        ({"cron": "0 9 * * Monday"}, "01-04T09:00", []),
        ({"cron": "0 9 * february Tues-thursday"}, "02-02T09:00 02-03T09:00 02-04T09:00", []),
        ({"cron": "0 0/0 * * * ?"}, "01-01T01:00 01-01T02:00", ["step of 0"]),
        ({"rrule": "FREQ=MONTHLY", "start": "2027-01-31"}, "01-31T00:00 03-31T00:00", ["BYMONTHDAY=-1"]),
        ({"rrule": "FREQ=HOURLY", **BERLIN}, "03-02T08:00", ["use every"]),
        ({"rrule": "FREQ=DAILY", "start": "2027-03-27T09:00+01:00"}, "03-27T08:00 03-28T08:00", ["in UTC"]),
        (
            {"rrule": "FREQ=DAILY", "start": "2027-03-27T09:00+01:00[Europe/Berlin]"},
            "03-27T08:00 03-28T07:00",
            [],
        ),
    ],
)
def test_the_preview_gives_the_times_and_warns_of_what_was_probably_not_meant(api, schedule, times, warnings):
    api.put("/calendars/office", {})

    found, said = preview(api, schedule, count=len(times.split()))

    assert found == times.split()
    assert [part in text for part, text in zip(warnings, said, strict=True)] == [True] * len(warnings)


@pytest.mark.parametrize(
    ("calendar", "day", "works", "warning"),
    [
        ({"country": "GB"}, "2027-03-29", True, "Give it a subdivision: ENG"),
        ({"country": "GB", "subdivision": "ENG"}, "2027-03-29", False, None),
        ({"country": "GB", "subdivision": "ENG"}, "2027-08-30", False, None),
        ({"country": "GB", "subdivision": "SCT"}, "2027-08-30", True, None),
        ({"country": "DE-BY"}, "2027-01-06", False, None),
        ({"country": "DE-BE"}, "2027-01-06", True, None),
        ({"country": "HK"}, "2027-03-26", True, "category optional"),
        ({"country": "JP", "categories": ["bank"]}, "2027-12-31", False, "leave out public"),
        ({"country": "HU"}, "2090-06-01", True, "no official arrangement for HU in 2090"),
        ({"country": "HU"}, "2023-06-01", True, None),  # a year in which it moved no day
    ],
)
def test_a_calendar_has_its_regions_days_off_or_a_warning(api, calendar, day, works, warning):
    api.put("/calendars/office", calendar)

    [first], said = preview(api, PAYDAY | {"cron": "0 9 * * *", "timezone": "UTC"}, f"{day}T00:00Z", 1)

    assert first.startswith(day[5:]) == works
    assert [warning in text for text in said] == ([True] if warning else [])


@pytest.mark.parametrize(
    "raw",
    [
        {"country": "de-by", "categories": "Public, catholic"},
        {"country": "Germany", "subdivision": " bayern ", "categories": ["public", "", "CATHOLIC"]},
        {"country": "DE_BY", "subdivision": "DE-BY", "categories": ["catholic", "public", "public"]},
    ],
)
def test_a_region_is_stored_in_one_spelling(api, raw):
    stored = api.put("/calendars/office", raw).json()

    place = {"country": "DE", "subdivision": "BY", "categories": ["catholic", "public"]}
    assert (
        stored
        == {"name": "office", **place, "off": [], "on": []}
        == api.put("/calendars/office", stored).json()
    )


@pytest.mark.parametrize(
    ("raw", "field", "cause"),
    [
        ({"country": "GB", "subdivision": "BY"}, "subdivision", "It has ENG, NIR"),
        ({"country": "GB-BY"}, "country", "It has ENG, NIR"),
        ({"country": "DE-BY", "subdivision": "BE"}, "subdivision", "Keep one"),
        ({"subdivision": "BY"}, "subdivision", "has none"),
        ({"categories": ["public"]}, "categories", "no country"),
        ({"country": "HK", "categories": ["bank"]}, "categories", "It has optional, public"),
        ({"country": "HK", "categories": [1]}, "categories", "list of names"),
    ],
)
def test_a_bad_region_is_refused_with_those_there_are(raw, field, cause):
    with pytest.raises(TimingError, match=cause) as refused:
        clean_calendar(raw)

    assert refused.value.field == field


@pytest.mark.parametrize(
    ("schedule", "field", "cause"),
    [
        *(({"at": number}, "at", "use after") for number in (1, 900, "900", 99_999_999)),
        *(({"at": date}, "at", "without separators") for date in (20270131, "20270131080000", 202701310800)),
        ({"every": 60, "start": 20270131}, "start", "Write it as 2027-01-31"),
        ({"at": "Mon, 31 Jan 2027 00:00:00 GMT"}, "at", "is a Sunday"),
        ({"at": "2027年1月31日 晚上12点", "timezone": "北京时间"}, "at", "24-hour clock"),
        ({"at": "2027年1月31日 08:00"}, "at", "does not say where"),
        ({"at": "2027-01-31T08:00+02:00[Europe/Berlin]"}, "at", "has the offset +0100"),
        ({"cron": "H 2 * * *"}, "cron", "Jenkins"),
        ({"cron": "H(0-29)/10 * * * *"}, "cron", "jitter"),
        ({"cron": "TZ=GMT+8 0 2 * * *"}, "cron", "sign reversed"),
        ({"cron": "0 2 * * * UTC", "timezone": "Asia/Tokyo"}, "cron", "Keep one"),
        ({"cron": "0 0 9 ? * MONDAY-FRIDAY", "dialect": "quartz"}, "cron", "three letters"),
        ({"cron": "0 9 * * *", "days": "all"}, "days", "both, either"),
        ({"cron": "@every 5m", "days": "both"}, "days", "has none"),
        ({"every": 60, "days": "both"}, "days", "has none"),
        ({"cron": "0 9 * * *", "on_day_off": "next"}, "on_day_off", "needs a calendar"),
        ({"cron": "0 9 * * *", "working_day": 3}, "working_day", "needs a calendar"),
        ({"after": 60, "on_day_off": "next"}, "on_day_off", "fires once"),
        (PAYDAY | {"on_day_off": "nearest"}, "on_day_off", "skip, previous, next"),
        (PAYDAY | {"on_day_off": "next", "working_day": 3}, "on_day_off", "none to move"),
        ({"every": 5, "calendar": "office", "on_day_off": "next"}, "on_day_off", "1 minute or more"),
        *((PAYDAY | {"working_day": nth}, "working_day", "1 to 31") for nth in (0, 32, 1.5, True, "last")),
        (PAYDAY | {"cron": "0 9 * * *", "working_day": 31}, None, "working day 31 of a month"),
        ({"rrule": "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", **BERLIN}, None, "never matches"),
    ],
)
def test_a_schedule_that_cannot_be_meant_is_refused_by_name(api, schedule, field, cause):
    api.put("/calendars/office", {})

    attr, detail = refusal(api.post("/timers", timer(schedule=schedule)))

    assert (attr, cause in detail) == (f"schedule.{field}" if field else "schedule", True), detail


@pytest.mark.parametrize(
    "written",
    [
        "2027年1月31日 16:30",
        "2027年01月31日16时30分",
        "2027年1月31号（周日）下午4点半",
        "２０２７年１月３１日　１６：３０",
    ]
    + ["Sun, 31 Jan 2027 08:30:00 GMT", "31 Jan 2027 09:30 +0100", "January 31st, 2027 at 4:30 p.m."]
    + [
        "Sun Jan 31 2027 16:30:00 GMT+0800 (China Standard Time)",
        "2027-01-31 4:30 PM",
        "2027-01-31 16:30 UTC+8",
    ]
    + ["20270131T083000Z", "2027-01-31T09:30:00+01:00[Europe/Berlin]", "2027-01-31T08:30Z[!Asia/Tokyo]"]
    + ["2027-01-31T09:30[Europe/Berlin][u-ca=iso8601]", "2027-01-31 下午4:30"],
)
def test_an_instant_in_words_means_the_same(written):
    assert parse_instant(written, "Asia/Shanghai") == parse_instant("2027-01-31T08:30Z")


def test_zero_and_a_date_in_words_keep_their_meaning():
    stored = clean_schedule({"every": 60, "start": 0, "end": "2027年1月31日"}, NOW)

    assert (stored["start"], stored["end"]) == ("1970-01-01T00:00:00.000Z", "2027-01-31T23:59:59.999Z")


@pytest.mark.parametrize(
    ("written", "key", "noon"),
    [(name, "UTC+08:00", "04:00") for name in ("GMT+8", "UTC+08:00", "utc +8", "+0800", "东八区")]
    + [(name, "Asia/Shanghai", "04:00") for name in ("China Standard Time", "北京时间")]
    + [("Z", "UTC", "12:00"), ("UTC-00:00", "UTC", "12:00"), ("UTC−3:30", "UTC-03:30", "15:30")]
    + [("w. europe standard time", "Europe/Berlin", "10:00")],
)
def test_a_zone_is_understood_by_its_other_names(written, key, noon):
    stored = clean_schedule({"cron": "0 12 * * *", "timezone": written}, NOW)

    assert (stored["timezone"], upcoming(stored, "2027-07-01T00:00Z", 1)) == (key, [f"2027-07-01T{noon}"])
    assert likely_mistakes(stored, load(stored), NOW) == []


@pytest.mark.parametrize(
    ("options", "english", "chinese"),
    [
        (
            {"on_day_off": "previous"},
            "or on the working day before if that day is off in",
            "提前至上一个工作日",
        ),
        ({"on_day_off": "next"}, "or on the next working day if that day is off in", "顺延至下一个工作日"),
        ({"working_day": 3}, "only on the month's third working day in", "每月的第三个工作日"),
        ({"working_day": -1}, "only on the month's last working day in", "每月的最后一个工作日"),
        ({"working_day": 12}, "only on the month's 12th working day in", "每月的第12个工作日"),
    ],
)
def test_a_calendars_options_are_described_in_both_languages(options, english, chinese):
    schedule = load(PAYDAY | options, Calendar())

    assert schedule.describe().endswith(f"(UTC), {english} the calendar office")
    assert in_chinese(schedule.describe()).endswith(chinese)
