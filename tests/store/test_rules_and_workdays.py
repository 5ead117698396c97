"""Recurrence rules and moved days in the running service: bounds, jitter, missed time and backfills."""

import pytest

from timers import timing

# Both are due on 8 January, 10 February, 10 March and 9 April 2027, at 09:00.
MOVED = {"calendar": "office", "on_day_off": "previous"}
PAYDAYS = pytest.mark.parametrize(
    "payday",
    [{"cron": "0 9 10 * *", **MOVED}, {"rrule": "FREQ=MONTHLY", "start": "1990-01-10T09:00Z", **MOVED}],
    ids=["cron", "rrule"],
)


@pytest.fixture(autouse=True)
def office(api, clock):
    api.put("/calendars/office", {})


def days(times):
    return [time[5:10] for time in times]


@PAYDAYS
def test_a_moved_time_fires_once_with_its_jitter(api, clock, service, payday):
    api.set("pay", payday | {"jitter": "1h"})

    clock.set("2027-01-08T10:00Z")
    [ticket] = service.fire()

    assert timing.format_instant(ticket.scheduled_for) == "2027-01-08T09:00:00.000Z"
    assert ticket.due_at - ticket.scheduled_for == timing.jitter_delay(ticket.timer_id, 3_600_000)
    assert service.fire_at("2027-01-11T10:00Z") == []
    assert api.get("/timers/pay").json()["next_run_at"] == "2027-02-10T09:00:00.000Z"


@PAYDAYS
@pytest.mark.parametrize(
    ("bounds", "fields", "fired"),
    [
        ({}, {}, "01-08 02-10 03-10 04-09"),
        ({"max_runs": 2}, {}, "01-08 02-10"),
        ({"end": "2027-03-09"}, {}, "01-08 02-10"),
        ({"end": "2027-01-09"}, {}, "01-08"),
        ({}, {"catch_up": "latest"}, "04-09"),
        ({}, {"expires_after": "35d"}, "03-10 04-09"),
    ],
)
def test_missed_time_goes_by_the_moved_times(api, service, payday, bounds, fields, fired):
    api.set("pay", payday | bounds, **fields)

    assert sorted(days(service.fire_at("2027-04-09T12:00Z"))) == fired.split()


@PAYDAYS
def test_a_backfill_runs_the_moved_times(api, service, payday):
    api.set("pay", payday)

    assert api.post("/timers/pay/backfill", {"start": "2026-10-01", "end": "2026-11-30"}).json() == {
        "count": 2
    }
    assert sorted(days(service.fire_at("2027-01-01T00:01Z"))) == ["10-09", "11-10"]


def test_a_numbered_working_day_follows_a_change_of_region(api, service):
    api.set("close", {"cron": "0 9 * * *", "timezone": "UTC", "calendar": "office", "working_day": 3})
    assert api.get("/timers/close").json()["next_run_at"].startswith("2027-01-05")

    api.put("/calendars/office", {"country": "DE-BY"})

    assert days(service.fire_at("2027-01-31T00:00Z")) == ["01-07"]


def test_a_rule_finishes_with_its_count(api, service):
    api.set("drill", {"rrule": "FREQ=WEEKLY;COUNT=4", "start": "2026-12-21T09:00Z"})

    assert sorted(days(service.fire_at("2027-06-01T00:00Z"))) == ["01-04", "01-11"]
    assert api.get("/timers/drill").json()["state"] == "finished"


def test_a_rule_for_every_second_that_missed_a_year_runs_the_newest_thousand(api, clock, service):
    api.set("tick", {"rrule": "FREQ=SECONDLY", "start": "1999-01-01"})

    clock.set("2028-01-01T00:00Z")
    service.plan(lookahead=0)

    [skipped] = api.executions("state=skipped")
    assert skipped["reason"].startswith(f"{365 * 86_400 - 1000} due times")
    assert len(api.executions("state=pending")) == 1000
