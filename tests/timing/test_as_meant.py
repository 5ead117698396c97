"""Schedules that could be due at other times than were meant: each is right, refused, or warned of."""

from datetime import date, timedelta

import pytest

from tests.stepping import URL

BERLIN = {"timezone": "Europe/Berlin"}
ON_GB = {"timezone": "Europe/London", "calendar": "gb"}
ON_CN = {"timezone": "Asia/Shanghai", "calendar": "cn"}
DAILY = "RRULE:FREQ=DAILY"
WINDOWS = "TZID=W. Europe Standard Time"


@pytest.fixture(autouse=True)
def calendars(api, clock):
    for name, country in {"cn": "CN", "gb": "GB-ENG", "ae": "AE", "plain": None}.items():
        api.put(f"/calendars/{name}", {"country": country})


def event(*lines, calendar=(), others=()):
    events = [line for each in (lines, *others) for line in ("BEGIN:VEVENT", *each, "END:VEVENT")]
    return "\r\n".join(["BEGIN:VCALENDAR", *calendar, *events, "END:VCALENDAR"])


def preview(api, schedule, count=3, since="2027-01-01T00:00Z"):
    response = api.post("/schedules/preview", {"schedule": schedule, "from": since, "count": count})
    assert response.status_code == 200, response.json()
    return response.json()


def times(api, schedule, count=3):
    api.set("t", schedule)
    return [time[:16] for time in preview(api, schedule, count)["next"]]


def refusal(api, schedule):
    """The same from each route that takes a schedule."""
    timer = {"name": "t", "schedule": schedule, "target": {"url": URL}}
    api.set("other", {"every": "1h"})
    responses = [
        api.post("/timers", timer),
        api.post("/schedules/preview", {"schedule": schedule}),
        api.patch("/timers/other", {"schedule": schedule}),
        api.post("/batch", {"put": [timer]}),
    ]
    assert [response.status_code for response in responses] == [400] * 4
    errors = [response.json()["errors"][0] for response in responses]
    [said] = {(error["attr"].removeprefix("put.0."), error["detail"]) for error in errors}
    return ": ".join(said)


@pytest.mark.parametrize("parts", ["BYMONTHDAY=15", "INTERVAL=2;BYMONTHDAY=-1", "BYMONTHDAY=13;BYDAY=FR"])
def test_a_yearly_day_of_the_month_needs_its_month(api, parts):
    schedule = {"rrule": f"FREQ=YEARLY;{parts}", "start": "2027-03-15 09:00", **BERLIN}

    assert "BYMONTH=3" in refusal(api, schedule)
    assert times(api, {**schedule, "rrule": f"FREQ=YEARLY;{parts};BYMONTH=3"}, 1)[0][5:7] == "03"


@pytest.mark.parametrize(
    "schedule",
    [
        {"rrule": f"DTSTART:20270322T090000\n{DAILY}"},
        {"rrule": event("DTSTART;VALUE=DATE:20270322", DAILY)},
        {"rrule": f"DTSTART;VALUE=DATE:20270301\n{DAILY}\nEXDATE;{WINDOWS}:20270302T000000"},
        {"rrule": f"{DAILY}\nEXDATE;{WINDOWS}:20270302T000000", "start": "2027-03-01"},
        {"rrule": f"DTSTART:20270322\n{DAILY}", "start": "2027-03-22"},
    ],
)
def test_a_pasted_start_needs_a_zone(api, schedule):
    assert refusal(api, schedule).startswith("schedule.timezone: ")
    assert times(api, {**schedule, "timezone": "UTC"})


@pytest.mark.parametrize(
    ("start", "options", "first"),
    [
        ("DTSTART:20270322T090000", {}, "2027-03-22T08:00"),
        ("DTSTART;VALUE=DATE:20270322", {}, "2027-03-21T23:00"),
        ("DTSTART:20270322T090000", {"timezone": "Asia/Shanghai"}, "2027-03-22T01:00"),
        ("DTSTART;TZID=Asia/Shanghai:20270322T090000", {}, "2027-03-22T01:00"),
        ("DTSTART:20270322T090000Z", {}, "2027-03-22T09:00"),
    ],
)
def test_the_calendars_own_zone_places_a_start_that_has_no_other(api, start, options, first):
    for pasted in (
        event(start, DAILY, calendar=["X-WR-TIMEZONE:Europe/Berlin"]),
        f"x-wr-timezone: Europe/Berlin\n{start}\n{DAILY}",
    ):
        assert times(api, {"rrule": pasted, **options}, 1) == [first]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "America/New_York", "Asia/Tokyo"])
@pytest.mark.parametrize("excluded", [f";{WINDOWS}:20270302T000000", ":20270302T000000Z"])
def test_an_all_day_series_leaves_out_the_date_that_its_exception_names(api, zone, excluded):
    series = f"DTSTART;VALUE=DATE:20270301\n{DAILY}\nEXDATE"

    assert times(api, {"rrule": series + excluded, "timezone": zone}) == times(
        api, {"rrule": f"{series};VALUE=DATE:20270302", "timezone": zone}
    )


@pytest.mark.parametrize(
    ("excluded", "named"),
    [
        ("20270309T100000", "2027-03-09 10:00:00"),
        ("20270309T090000Z", "2027-03-09 10:00:00"),
        ("20270310,20270309", "2027-03-10"),
        ("20270223T090000", "2027-02-23 09:00:00"),
        ("20270406T090000", "2027-04-06 09:00:00"),
        ("20270309T080000Z,20270309,20270330T090000", None),
    ],
)
def test_an_exception_that_matches_no_due_time_is_warned_of(api, excluded, named):
    rule = f"DTSTART;TZID=Europe/Berlin:20270302T090000\nRRULE:FREQ=WEEKLY;COUNT=5\nEXDATE:{excluded}"

    warnings = preview(api, {"rrule": rule})["warnings"]

    assert [f"leaves nothing out: {named}." in each for each in warnings] == [True] * bool(named)


def test_a_cancelled_event_is_refused_even_over_its_own_timer(api):
    lines = ("DTSTART;TZID=Europe/Berlin:20270302T090000", DAILY)
    api.set("live", {"rrule": event(*lines, "STATUS:CONFIRMED")})

    for pasted in (
        event(*lines, "STATUS:CANCELLED"),
        event(*lines, calendar=["METHOD:CANCEL"]),
        "\n".join([*lines, "status: cancelled"]),
    ):
        assert "cancelled" in refusal(api, {"rrule": pasted})
        assert api.patch("/timers/live", {"schedule": {"rrule": pasted}}).status_code == 400


@pytest.mark.parametrize("edits", [1, 100])
@pytest.mark.parametrize("form", [f";{WINDOWS}:%Y%m%dT090000", ";VALUE=DATE:%Y%m%d", ":%Y%m%dT080000Z"])
def test_the_refusal_of_edited_occurrences_gives_the_line_that_leaves_them_out(api, form, edits):
    series = (f"DTSTART;{WINDOWS}:20271101T090000", DAILY)
    days = [date(2027, 11, 2) + timedelta(number) for number in range(edits + 1)]
    edited = [(f"RECURRENCE-ID{day:{form}}", f"DTSTART:{day:%Y%m%d}T140000Z") for day in days[:-1]]

    said = refusal(api, {"rrule": event(*series, others=edited)})

    mended = event(*series, said[said.index("EXDATE") :])
    assert times(api, {"rrule": mended}, 2) == ["2027-11-01T08:00", f"{days[-1]}T08:00"]


def test_an_edit_of_all_later_occurrences_is_refused_with_other_advice(api):
    edited = ["RECURRENCE-ID;RANGE=THISANDFUTURE:20270309T080000Z"]

    said = refusal(api, {"rrule": event("DTSTART:20270302T080000Z", DAILY, others=[edited])})

    assert "UNTIL" in said and "EXDATE" not in said


@pytest.mark.parametrize(
    "name", ["Customized Time Zone", '"tzone://Microsoft/Custom"', '"(UTC+01:00) Amsterdam, Berlin"', "CET"]
)
def test_timezone_stands_for_a_tzid_that_names_no_place(api, name):
    rule = f"DTSTART;TZID={name}:20270327T090000\n{DAILY}\nEXDATE;TZID={name}:20270328T090000"

    assert "Give the schedule a timezone" in refusal(api, {"rrule": rule})
    assert times(api, {"rrule": rule, **BERLIN}, 2) == ["2027-03-27T08:00", "2027-03-29T07:00"]


def test_a_tzid_with_its_makers_prefix_names_its_place(api):
    rule = f"DTSTART;TZID=/mozilla.org/20050126_1/Europe/Berlin:20270327T090000\n{DAILY}"

    assert times(api, {"rrule": rule}, 1) == ["2027-03-27T08:00"]
    assert "Keep one" in refusal(api, {"rrule": rule, "timezone": "Asia/Shanghai"})


@pytest.mark.parametrize(
    ("parts", "start", "days"),
    [
        ("INTERVAL=2;BYWEEKNO=1;BYDAY=MO", "2027-01-04", "2027-01-04 2029-01-01 2030-12-30"),
        ("INTERVAL=2;BYWEEKNO=1;BYDAY=MO", "2029-12-31", "2029-12-31 2031-12-29 2034-01-02"),
        ("INTERVAL=2;BYWEEKNO=20;BYDAY=MO", "2027-01-01", "2027-05-17 2029-05-14 2031-05-12"),
        ("BYWEEKNO=52;BYDAY=SU", "2038-06-01", "2039-01-02 2040-01-01 2040-12-30"),
        ("BYWEEKNO=1;BYDAY=MO,FR;BYSETPOS=1", "2029-06-01", "2029-12-31 2030-12-30 2031-12-29"),
        ("BYWEEKNO=-53;BYDAY=MO", "2027-01-01", "2031-12-29 2036-12-29 2042-12-29"),
    ],
)
def test_a_numbered_week_belongs_whole_to_its_own_year(api, parts, start, days):
    schedule = {"rrule": f"FREQ=YEARLY;{parts}", "start": f"{start}T09:00Z"}

    assert times(api, schedule) == [f"{day}T09:00" for day in days.split()]


@pytest.mark.parametrize(
    "schedule",
    [
        {"cron": "0 9 1 * *", "working_day": 1, **ON_GB},
        {"cron": "0 9 L * *", "working_day": -1, **ON_GB},
        {"cron": "0 9 1-3 * *", "working_day": 1, **ON_GB},
        {"cron": "0 9 * * MON", "working_day": 1, **ON_GB},
        {"cron": "0 9 * * MON-FRI", "working_day": -1, **ON_CN},
        {"cron": "0 9 * * MON-FRI", "working_day": 1, "start": "2060-01-01", **ON_CN},
        {"rrule": "FREQ=MONTHLY", "start": "2027-02-01 09:00", "working_day": 1, **ON_GB},
        {"every": "7d", "working_day": 3, **ON_GB},
    ],
)
def test_a_working_day_that_would_pass_over_months_is_refused(api, schedule):
    said = refusal(api, schedule)

    assert said.startswith("schedule.working_day: ") and "* * *" in said


@pytest.mark.parametrize(
    ("schedule", "days"),
    [
        ({"cron": "0 9 * * MON-FRI"}, "01-04 02-01 03-01"),
        ({"cron": "0 9 1-7 * *"}, "01-04 02-01 03-01"),
        ({"cron": "0 9 * 1/3 *"}, "01-04 04-01 07-01"),
        ({"every": "1d", "start": "2027-01-20 09:00"}, "02-01 03-01 04-01"),
        ({"rrule": "FREQ=DAILY\nEXDATE:20270201", "start": "2027-01-20 09:00"}, "03-01 04-01 05-04"),
        ({"rrule": "FREQ=DAILY;UNTIL=20270502", "start": "2027-02-20 09:00"}, "03-01 04-01"),
    ],
)
def test_a_working_day_passes_over_only_what_the_schedule_leaves_out(api, schedule, days):
    found = times(api, {**schedule, "working_day": 1, **ON_GB})

    assert [time[5:10] for time in found] == days.split()


def test_a_daily_rule_has_every_working_day_that_a_country_may_yet_declare(api):
    schedule = {"rrule": "FREQ=DAILY;UNTIL=20620102", "start": "2060-01-02 09:00", "working_day": 1, **ON_CN}

    assert len(times(api, schedule)) == 3


def test_a_working_day_that_some_months_lack_is_warned_of(api):
    [warning] = preview(api, {"cron": "0 9 * * *", "working_day": 21, **ON_GB})["warnings"]

    assert "2027-01, 2027-02, 2027-05" in warning


@pytest.mark.parametrize(
    "schedule", [{"cron": "0 10 * * MON-FRI"}, {"rrule": "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR;BYHOUR=10"}]
)
def test_weekdays_that_leave_out_a_working_weekend_day_are_warned_of(api, schedule):
    answer = preview(api, {**schedule, "start": "2027-01-29", **ON_CN}, 2)

    assert answer["next"] == ["2027-01-29T02:00:00.000Z", "2027-02-01T02:00:00.000Z"]
    assert ["2027-01-31" in warning for warning in answer["warnings"]] == [True]


@pytest.mark.parametrize("cron", ["0 10 * * *", "0 10 * * MON", "0 10 1-7 * *", "0 10 * 7 MON-FRI"])
def test_days_that_were_not_meant_as_every_working_day_draw_no_warning(api, cron):
    assert preview(api, {"cron": cron, **ON_CN})["warnings"] == []


@pytest.mark.parametrize(
    "schedule", [{"cron": "0 23 * * *"}, {"every": "1h"}, {"rrule": f"DTSTART:20270301T230000Z\n{DAILY}"}]
)
def test_a_countrys_calendar_needs_a_zone(api, schedule):
    assert refusal(api, {**schedule, "calendar": "cn"}).startswith("schedule.timezone: ")
    assert times(api, {**schedule, "calendar": "cn", "timezone": "UTC"})
    assert times(api, {**schedule, "calendar": "plain"})


def test_a_zone_inside_the_schedule_serves_a_countrys_calendar(api):
    assert times(api, {"cron": "CRON_TZ=Asia/Shanghai 0 7 * * *", "calendar": "cn"}, 1) == [
        "2027-01-03T23:00"
    ]


@pytest.mark.parametrize(
    ("schedule", "days", "cure"),
    [
        ({"cron": "0 23 * * *"}, {"country": "CN"}, {"timezone": "Asia/Shanghai"}),
        ({"cron": "0 23 * * *"}, {"country": "IS"}, {"timezone": "Etc/UTC"}),
        ({"cron": "0 9 * * MON-FRI", "working_day": 1}, {"on": ["2027-05-01"]}, {"cron": "0 9 * * *"}),
    ],
)
def test_a_calendar_is_not_changed_so_that_its_timer_would_be_refused(api, schedule, days, cure):
    api.set("fine", {"cron": "0 9 * * *", "timezone": "UTC", "calendar": "plain"})
    api.set("payday", {**schedule, "calendar": "plain"})
    before = api.get("/calendars/plain").json()

    refused = api.put("/calendars/plain", days)

    assert refused.status_code == 409 and "'payday'" in refused.json()["errors"][0]["detail"]
    assert api.get("/calendars/plain").json() == before
    api.set("payday", {**schedule, "calendar": "plain", **cure})
    assert api.put("/calendars/plain", days).status_code == 200


@pytest.mark.parametrize(
    ("calendar", "days"),
    [
        ({"country": "GB-ENG", "weekend": ["SUN"]}, "25 27 30 31"),
        ({"country": "GB-ENG", "weekend": []}, "25 27 28 30"),
        ({"country": "GB-ENG", "weekend": None}, "25 30 31 01"),
        ({"weekend": ["FRI", "SAT"], "on": ["2027-03-27"], "off": ["2027-03-29"]}, "25 27 28 30"),
    ],
)
def test_a_calendars_weekend_replaces_its_countrys(api, calendar, days):
    api.set("t", {"cron": "0 9 * * *", "start": "2027-03-25", **ON_GB})

    assert api.put("/calendars/gb", calendar).json().get("weekend") == calendar["weekend"]

    found = preview(api, api.get("/timers/t").json()["schedule"], 4)["next"]
    assert [time[8:10] for time in found] == days.split()


def test_a_weekend_of_ones_own_keeps_the_countrys_make_up_days(api):
    api.put("/calendars/cn", {"country": "CN", "weekend": ["SUN"]})

    found = times(api, {"cron": "0 10 * * *", "start": "2027-01-23", **ON_CN}, 8)

    assert " ".join(time[8:10] for time in found) == "23 25 26 27 28 29 30 31"


@pytest.mark.parametrize("typed", [["sun", " Saturday", "SU"], "Sat, Sun", "周六、星期日"])
def test_a_weekend_is_stored_in_one_spelling(api, typed):
    stored = api.put("/calendars/plain", {"weekend": typed}).json()

    assert stored["weekend"] == ["SAT", "SUN"] and api.put("/calendars/plain", stored).json() == stored


@pytest.mark.parametrize("typed", [[6, 0], ["S"], ["FRI-SUN"], True, "MON TUE WED THU FRI SAT SUN"])
def test_a_bad_weekend_is_refused(api, typed):
    [error] = api.put("/calendars/plain", {"weekend": typed}).json()["errors"]

    assert (error["attr"], "Unknown field" in error["detail"]) == ("weekend", False)


def test_estimated_holidays_are_warned_of_until_the_calendar_settles_them(api):
    # So far ahead that no release of the holiday data will have the real dates.
    schedule = {"cron": "0 9 * * *", "timezone": "Asia/Dubai", "calendar": "ae"}

    [warning] = preview(api, schedule, since="2060-01-01T00:00Z")["warnings"]

    assert "only estimates" in warning and "AE in 2060" in warning
    assert preview(api, schedule, since="2024-01-01T00:00Z")["warnings"] == []
    api.put("/calendars/ae", {"country": "AE", "off": warning.split(": ")[1].split(".")[0].split(", ")})
    assert preview(api, schedule, since="2060-01-01T00:00Z")["warnings"] == []
