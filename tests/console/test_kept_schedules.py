"""A timer keeps a schedule that a new one could not have. `tests/release` has those of real releases."""

import pytest

from tests.console.support import timer_page, words
from tests.monitoring.test_reports import status
from timers import timing
from timers.models import Timer
from timers.store.queries import ambiguous

YEARLY = {"rrule": "FREQ=YEARLY;BYMONTHDAY=15", "start": "2027-03-15 09:00", "timezone": "Europe/Berlin"}
PAYDAY = {"cron": "0 9 1 * *", "timezone": "Europe/London", "calendar": "gb", "working_day": 1}
EACH = pytest.mark.parametrize(
    "schedule",
    [
        YEARLY,
        PAYDAY,
        {"rrule": "DTSTART:20270322T090000\nRRULE:FREQ=DAILY"},
        {"every": "1d", "calendar": "gb"},
    ],
)


@pytest.fixture
def keep(api, clock, monkeypatch):
    api.put("/calendars/gb", {"country": "GB-ENG"})

    def stored(name, schedule):
        with monkeypatch.context() as lenient:
            lenient.setattr(timing, "objection", lambda *_: None)
            timer = api.set(name, schedule)
        Timer.objects.filter(name=name).update(zone_given=None)
        return timer

    return stored


@EACH
def test_the_console_previews_and_saves_it(api, keep, operator, schedule):
    before, page = keep("t", schedule), timer_page("t") + "change/"

    assert "Nothing was changed." in words(operator.submit(page))
    assert "Saved." in words(operator.submit(page, {"timer-labels": "a: b", "schedule-end": "2040-01-01"}))
    assert api.get("/timers/t").json()["next_run_at"] == before["next_run_at"]
    typed = {f"schedule-{key}": str(value) for key, value in schedule.items()}
    shown = operator.get(timer_page("t") + "preview/", kind=next(iter(schedule)), **typed)
    assert before["next_run_at"][:10] in words(shown)


@EACH
def test_it_may_get_an_end_but_no_other_times(api, clock, keep, schedule):
    keep("t", schedule)

    api.set("t", {**schedule, "max_runs": 5, "jitter": "1m"})

    assert "The timer 't' of shop fires as it did" in status(clock)
    moved = {**schedule, "start": "2027-03-22" if "start" not in schedule else "2027-04-15 10:00"}
    if "DTSTART" in schedule.get("rrule", ""):
        moved = {"rrule": schedule["rrule"] + ";INTERVAL=2"}
    assert api.patch("/timers/t", {"schedule": moved}).status_code == 400


def test_status_names_each_until_it_is_mended_and_no_other(api, clock, keep, monkeypatch):
    monkeypatch.setattr(ambiguous, "STEP", 4)
    names = [f"old-{number}" for number in range(12)]
    for name in names:
        keep(name, PAYDAY)
    keep("fine", {**PAYDAY, "cron": "0 9 * * *"})
    keep("deleted", YEARLY)
    api.delete("/timers/deleted")
    api.set("meant", {"cron": "0 9 * * *", "calendar": "gb", "timezone": "UTC"})
    api.set("in-utc", {"rrule": "DTSTART:20270322T090000Z\nRRULE:FREQ=DAILY"})

    api.set(names.pop(), {**PAYDAY, "cron": "0 9 * * *"})

    assert [line.split("'")[1] for line in status(clock).splitlines() if "Warning" in line] == names


def test_its_calendar_can_still_be_changed(api, keep):
    keep("t", {"cron": "0 23 * * *", "calendar": "gb"})

    assert api.put("/calendars/gb", {"country": "GB-ENG", "off": ["2027-01-04"]}).status_code == 200
    assert api.get("/timers/t").json()["next_run_at"] == "2027-01-05T23:00:00.000Z"


def test_a_yearly_rule_that_fires_monthly_is_described_so():
    words = timing.Schedule.load(timing.clean_schedule(YEARLY, 0), 0).describe()

    assert words.startswith("Every year, in January to December, on day 15")
