"""Schedules that are chosen in the timer form, without any syntax."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.console.support import controls, timer_page, words
from tests.stepping import URL
from timers import timing
from timers.admin import plain_schedules

ADD = "timers/timer/add/"
UNEVEN = "FREQ=DAILY;BYDAY=MO,TH;BYHOUR=9,17;BYMINUTE=0,30;BYSECOND=0;BYSETPOS=1,4"
CHOICES = [
    ("interval", {"count": "15", "unit": "minutes"}, {"cron": "*/15 * * * *"}),
    ("interval", {"count": "6", "unit": "hours"}, {"cron": "0 */6 * * *"}),
    ("interval", {"count": "7", "unit": "minutes"}, {"every": 420}),
    ("interval", {"count": "36", "unit": "hours"}, {"every": 129_600}),
    ("daily", {"times": "09:30, 17:30"}, {"cron": "30 9,17 * * *"}),
    ("working_days", {"times": "08:00"}, {"cron": "0 8 * * MON-FRI"}),
    ("weekly", {"times": "09:00", "weekdays": ["MON", "SUN"]}, {"cron": "0 9 * * MON,SUN"}),
    ("weekly", {"times": "09:00, 17:30", "weekdays": ["MON", "THU"]}, {"rrule": UNEVEN}),
    ("monthly", {"times": "00:05", "days": ["1", "L"]}, {"cron": "5 0 1,L * *"}),
]


def typed(kind, chosen):
    return {"kind": kind, **{f"plain-{key}": value for key, value in chosen.items()}}


def schedule(api):
    return api.get("/timers/t").json()["schedule"]


@pytest.mark.parametrize(("kind", "chosen", "made"), CHOICES)
def test_choices_show_and_make_an_expression_and_open_again(api, clock, operator, kind, chosen, made):
    form, ((key, value),) = typed(kind, chosen), made.items()

    assert f"{key}: {value if key != 'every' else ''}" in words(operator.get("timers/timer/preview/", **form))
    operator.submit(ADD, {"name": "t", "target-http-urls": URL, **form})

    assert schedule(api)[key] == value
    assert form.items() <= controls(operator.get(timer_page("t") + "change/")).items()
    assert "Nothing was changed." in words(operator.submit(timer_page("t") + "change/"))


def test_uneven_times_are_described_as_they_were_typed(operator):
    preview = operator.get("timers/timer/preview/", **typed("daily", {"times": "9, 17:30"}))

    assert "Every day, at 09:00 and 17:30 (UTC)" in words(preview)


def test_working_days_follow_a_calendar_and_its_working_weekends(api, clock, operator):
    api.put("/calendars/office", {"on": ["2027-01-02"], "off": ["2027-01-01"]})
    form = {**typed("working_days", {"times": "9"}), "schedule-calendar": "office"}

    operator.submit(ADD, {"name": "t", "target-http-urls": URL, **form})

    assert api.get("/timers/t").json()["next_run_at"] == "2027-01-02T09:00:00.000Z"
    assert controls(operator.get(timer_page("t") + "change/"))["kind"] == "working_days"


@pytest.mark.parametrize(
    ("stored", "kind"),
    [
        ({"cron": "@daily"}, "daily"),
        ({"cron": "0 0 9 ? * 2-6", "dialect": "quartz"}, "working_days"),
        ({"cron": "0 * * * *"}, "interval"),
        ({"every": "15m"}, "interval"),
        ({"every": "90s"}, "every"),
        ({"cron": "*/7 * * * *"}, "cron"),
        ({"cron": "5 * * * *"}, "cron"),
        ({"cron": "0 9 13 * FRI", "days": "both"}, "cron"),
        ({"cron": "0 9 1 JAN *"}, "cron"),
        ({"cron": "0 9 * * FRI#3"}, "cron"),
        ({"rrule": "FREQ=DAILY;BYHOUR=9", "start": "2027-01-01 08:15Z"}, "rrule"),
    ],
)
def test_a_stored_schedule_opens_as_what_it_fits_and_keeps_its_spelling(api, clock, operator, stored, kind):
    before = api.set("t", stored)["schedule"]

    assert controls(operator.get(timer_page("t") + "change/"))["kind"] == kind
    operator.submit(timer_page("t") + "change/", {"schedule-max_runs": "5"})
    assert schedule(api) == {**before, "max_runs": 5}


@pytest.mark.parametrize(
    "times", ["9, 17.30", "9am 5:30 PM", "０９：００，１７：３０", "9点、17点30分", "17:30;9:00;9h"]
)
def test_times_are_read_as_people_type_them(times):
    assert plain_schedules.read_times(times) == [(9, 0), (17, 30)]


@pytest.mark.parametrize("times", ["", "24:00", "9:60", "9:5", "13pm", "900", "noon"])
def test_a_wrong_or_missing_choice_is_refused_beside_its_field(api, operator, times):
    page = operator.submit(ADD, {"target-http-urls": URL, **typed("weekly", {"times": times})})

    assert set(page.context["form"].errors) == {"plain-times", "plain-weekdays"}


@given(st.sets(st.tuples(st.integers(0, 23), st.integers(0, 59)), min_size=1, max_size=24))
def test_any_times_of_day_are_exactly_the_due_times(times):
    midnight = timing.parse_instant("2027-01-01T00:00Z")
    made = plain_schedules.Pattern(sorted(times)).expression()
    stored = timing.clean_schedule({**made, "start": "2026-12-01 10:11:12Z"}, midnight)

    due = timing.Schedule.load(stored, midnight).upcoming(midnight - 1, len(times))

    assert [divmod((each - midnight) // 60_000, 60) for each in due] == sorted(times)
    assert plain_schedules.read_times(plain_schedules.choices(stored)[1]["times"]) == sorted(times)


def test_a_rule_that_starts_on_a_bare_date_says_that_it_fires_at_midnight(operator):
    def preview(start):
        form = {"kind": "rrule", "schedule-rrule": "FREQ=WEEKLY", "schedule-start": start}
        return words(operator.get("timers/timer/preview/", **form))

    assert "fires at midnight" in preview("2027-03-02") and "midnight" not in preview("2027-03-02 09:00")
