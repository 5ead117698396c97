"""The schedules and calendars of docs/schedules.md, typed into the console."""

import json

import pytest

from tests.console.support import controls, timer_page, words
from tests.stepping import OK, URL
from tests.timing.test_manual import CALENDARS, EXAMPLES
from timers.admin.timer_fields import KINDS
from timers.models import Calendar
from timers.timing import parse_instant

ADD = "timers/timer/add/"


def typed(schedule):
    fields = {f"schedule-{key}": str(value) for key, value in schedule.items() if key != "manual"}
    return {"kind": next(kind for kind in KINDS if kind in schedule), **fields}


def calendar_page(name):
    return f"timers/calendar/{Calendar.objects.get(name=name).pk}/change/"


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_form_sets_a_schedule_as_the_api_does_and_opens_it_again(api, clock, operator, name):
    schedule = EXAMPLES[name]
    if calendar := schedule.get("calendar"):
        api.put(f"/calendars/{calendar}", json.loads(CALENDARS[calendar]))

    page = operator.submit(ADD, {"name": "t", "target-http-urls": URL, **typed(schedule)})

    assert "The timer is set." in words(page)
    assert api.get("/timers/t").json() == {**api.set("other", schedule), "name": "t"}
    assert "Nothing was changed." in words(operator.submit(timer_page("t") + "change/"))


def test_what_was_typed_for_another_kind_is_left_out(api, operator):
    api.put("/calendars/office", {})
    api.set("t", {"cron": "0 9 13 * FRI", "days": "both", "calendar": "office", "on_day_off": "next"})

    operator.submit(timer_page("t") + "change/", typed({"fixed_delay": "30m", "jitter": "1m"}))

    assert api.get("/timers/t").json()["schedule"] == {"fixed_delay": 1800, "timezone": "UTC", "jitter": 60}


def test_a_pasted_event_is_previewed_and_kept(api, clock, operator):
    event = "DTSTART;TZID=Europe/Berlin:20270302T090000\r\nRRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU\r\n"
    form = typed({"rrule": event, "timezone": "Europe/Berlin"})

    assert "2027-03-30 07:00:00 UTC" in words(operator.get("timers/timer/preview/", **form))
    operator.submit(ADD, {"name": "t", "target-http-urls": URL, **form})
    assert "Nothing was changed." in words(operator.submit(timer_page("t") + "change/"))


def test_a_doubtful_schedule_is_warned_of_while_it_is_typed_and_once_it_is_set(api, clock, operator):
    form = typed({"cron": "0 9 1-7 * MON"})

    assert "first Monday" in words(operator.get("timers/timer/preview/", **form))
    assert "first Monday" in words(operator.submit(ADD, {"name": "t", "target-http-urls": URL, **form}))
    assert "first Monday" not in words(
        operator.submit(timer_page("t") + "change/", {"schedule-days": "both"})
    )


def test_a_calendar_takes_a_region_and_keeps_it_through_other_changes(api, operator):
    warned = operator.submit("timers/calendar/add/", {"name": "office", "country": "DE"})
    assert "Give it a subdivision" in words(warned)

    place = {"subdivision": "Bayern", "categories": "public，catholic"}
    assert "DE-BY catholic public" in words(operator.submit(calendar_page("office"), place))
    assert controls(operator.get(calendar_page("office")))["subdivision"] == "BY"
    operator.submit(calendar_page("office"), {"off": "2027-06-18"})

    stored = {"country": "DE", "subdivision": "BY", "categories": ["catholic", "public"], "on": []}
    assert api.get("/calendars/office").json() == {"name": "office", **stored, "off": ["2027-06-18"]}
    refused = operator.submit(calendar_page("office"), {"country": "GB"})
    assert list(refused.context["form"].errors) == ["subdivision"]


def test_a_fixed_delay_shows_the_one_time_that_is_known(api, clock, service, operator):
    api.set("t", {"fixed_delay": "30m"})

    def preview(delay):
        return operator.get(timer_page("t") + "preview/", **typed({"fixed_delay": delay})).context["times"]

    assert operator.get(timer_page("t")).context["next_runs"] == [parse_instant("2027-01-01T00:30Z")]
    clock.advance("35m")
    service.plan()
    running = service.claim()
    assert "known once this run has ended" in words(operator.get(timer_page("t")))
    assert preview("1h") == []

    service.record(running, OK)
    service.plan()
    clock.advance("10m")
    assert preview("1h") == [parse_instant("2027-01-01T01:35Z")]
    assert api.patch("/timers/t", {"schedule": {"fixed_delay": "1h"}}).json()["next_run_at"][11:16] == "01:35"


@pytest.mark.parametrize(("typed", "stored"), [("sun，fri", ["FRI", "SUN"]), ("-", []), ("", None)])
def test_the_form_sets_a_calendars_weekend_and_opens_it_again(api, operator, typed, stored):
    api.put("/calendars/office", {"country": "GB-ENG", "weekend": ["MON"]})

    operator.submit(calendar_page("office"), {"weekend": typed})
    operator.submit(calendar_page("office"), {"off": "2027-06-18"})

    calendar = api.get("/calendars/office").json()
    assert (calendar.get("weekend"), calendar["off"]) == (stored, ["2027-06-18"])
