import pytest

from tests.executions import Execution
from timers import timing
from timers.background.step import Step
from timers.dispatcher.publisher import messages
from timers.models import Marker, Timer
from timers.store import leases
from timers.store.firing import horizon, planning
from timers.store.housekeeping import time_data


def test_a_far_timer_reaches_the_broker_only_seconds_before_and_fires_once(api, clock, service):
    api.set("hours", {"after": "6h"})
    api.set("days", {"after": "30d"})

    for name, just_before in (("hours", "2027-01-01T05:59:45Z"), ("days", "2027-01-30T23:59:45Z")):
        clock.set(just_before)
        assert service.plan() == []
        clock.advance("10s")
        assert len(service.plan()) == 1
        assert service.claim() == []
        clock.advance("5s")
        assert [ticket.name for ticket in service.fire()] == [name]
        assert service.fire() == []
        assert api.get(f"/timers/{name}").json()["state"] == "finished"


def test_planning_the_same_timers_twice_makes_each_execution_once(api, clock, service):
    api.set("tick", {"every": "2s"})
    found = horizon.DueTimers(service.sight).nearest(()).items

    first, second = (planning.plan(Step(found), clock.now, clock.now + 10_000) for _ in range(2))

    assert (len(first), second, Execution.objects.count()) == (5, [], 5)


def test_next_run_at_is_the_next_due_time_and_not_the_planning_cursor(api, clock, service):
    api.set("tick", {"every": "2s"})
    service.fire_at("2027-01-01T00:00:02.500Z")

    assert api.get("/timers/tick").json()["next_run_at"] == "2027-01-01T00:00:04.000Z"


def test_creating_a_timer_drops_no_other_run(api, clock, service):
    for number in range(9):
        api.set(f"t{number}", {"cron": "* * * * *"})
    service.fire_at("2027-01-01T00:00:59Z")
    api.set("t9", {"cron": "* * * * *"})
    clock.advance("1s")

    assert sorted(ticket.name for ticket in service.fire()) == [f"t{number}" for number in range(10)]


def test_a_late_run_and_a_manual_one_do_not_shift_an_interval(api, clock, service):
    api.set("daily", {"every": "24h", "start": "2027-01-01T01:00:00Z"})
    assert service.fire_at("2027-01-01T01:07:00Z") == ["2027-01-01T01:00:00.000Z"]
    clock.advance("3h")
    assert api.post("/timers/daily/run").status_code == 201
    assert len(service.fire()) == 1

    assert api.get("/timers/daily").json()["next_run_at"] == "2027-01-02T01:00:00.000Z"


def test_max_runs_holds_through_pauses_and_edits(api, clock, service):
    api.set("thrice", {"every": "2s", "max_runs": 3})
    fired = service.fire_at("2027-01-01T00:00:02Z")
    api.post("/timers/thrice/pause")
    api.post("/timers/thrice/resume")
    service.plan()
    api.patch("/timers/thrice", {"labels": {"a": "b"}, "parts": 1})
    fired += service.fire_at("2027-01-01T00:01:00Z")

    assert [due[17:19] for due in fired] == ["02", "04", "06"]
    assert api.get("/timers/thrice").json()["state"] == "finished"


def test_jitter_delays_each_run_by_the_same_amount(api, clock, service):
    api.set("spread", {"every": "1h", "jitter": "10m"})
    delay = timing.jitter_delay(Timer.objects.get().pk, 600_000)
    start = clock.now

    for hour in (1, 2):
        clock.now = start + hour * 3_600_000 + delay - 1
        assert service.fire() == []
        clock.now += 1
        assert [ticket.scheduled_for for ticket in service.fire()] == [start + hour * 3_600_000]
    assert [execution["lateness_ms"] for execution in api.executions()] == [0, 0]


def test_a_timer_that_cannot_be_planned_holds_up_no_other(api, clock, service):
    api.set("broken", {"cron": "* * * * *"})
    api.set("fine", {"cron": "* * * * *"})
    Timer.objects.filter(name="broken").update(
        schedule={"cron": "nonsense", "dialect": "unix", "timezone": "UTC"}
    )
    clock.advance("1m")

    assert [ticket.name for ticket in service.fire()] == ["fine"]
    assert Timer.objects.get(name="broken").plan_error


def test_changing_a_calendar_replans_its_timers(api, clock, service):
    api.put("/calendars/office", {"off": []})
    api.set("notice", {"cron": "0 10 * * *", "calendar": "office"})
    service.fire_at("2027-01-01T09:59:58Z")

    api.put("/calendars/office", {"off": ["2027-01-01", "2027-01-04"], "on": ["2027-01-03"]})

    assert service.fire_at("2027-01-01T10:00:00Z") == []
    assert "2027-01-03T10:00:00.000Z" in service.fire_at("2027-01-04T12:00:00Z")
    assert api.get("/timers/notice").json()["next_run_at"] == "2027-01-05T10:00:00.000Z"


@pytest.mark.parametrize(
    "kind", [{"cron": "0 10 * * *"}, {"rrule": "FREQ=DAILY", "start": "2020-01-01 10:00"}]
)
def test_new_zone_data_corrects_stored_next_times(api, clock, kind):
    right = api.set("notice", {**kind, "timezone": "Asia/Shanghai"})["next_run_at"]
    by_old_rules = timing.parse_instant(right) + 3_600_000
    Timer.objects.update(next_due=by_old_rules, plan_at=by_old_rules)
    Marker.objects.update_or_create(name="time data", defaults={"value": "older"})

    assert time_data.adopt() == 1
    assert api.get("/timers/notice").json()["next_run_at"] == right
    assert time_data.adopt() == 0


def test_with_little_time_new_zone_data_reaches_the_soonest_timers_first(api, clock):
    for name, cron in (("later", "0 12 * * *"), ("soon", "0 1 * * *")):
        api.set(name, {"cron": cron})
    Marker.objects.update_or_create(name="time data", defaults={"value": "older"})

    assert (time_data.adopt(seconds=0), time_data.is_adopted()) == (1, False)
    assert Timer.objects.get(revision=1).name == "soon"
    assert (time_data.adopt(), time_data.is_adopted()) == (2, True)


def test_only_one_process_holds_a_lease_until_it_runs_out(db, clock):
    assert [leases.hold("alerts", holder, clock.now) for holder in "abab"] == [True, False, True, False]
    assert leases.hold("alerts", "b", clock.now + leases.LEASE)


def test_a_calendar_with_more_timers_than_one_transaction_takes_replans_them_all(api, clock, monkeypatch):
    monkeypatch.setattr("timers.store.editing.calendars.REPLAN_BATCH", 2)
    api.put("/calendars/office", {})
    for number in range(5):
        api.set(f"t{number}", {"cron": "0 10 * * *", "calendar": "office"})
    api.put("/calendars/office", {"off": ["2027-01-01"], "on": ["2027-01-02"]})

    assert [timer["next_run_at"][:10] for timer in api.get("/timers").json()["results"]] == ["2027-01-02"] * 5


def test_what_is_due_just_after_a_burst_is_planned_beside_it(api, service, monkeypatch):
    monkeypatch.setattr(horizon, "BATCH", 2)
    monkeypatch.setattr(horizon, "FEW", 1)
    for name, after in [*((f"burst-{number}", 1) for number in range(5)), ("other", 2)]:
        api.set(name, {"after": after})

    stages = service.stages()
    stages.planning.step()
    stages.wake()
    assert stages.planning_ahead.has_work() and stages.planning_ahead.step()

    assert api.states("timer=other") == ["pending"] and len(api.states()) == 4


def test_a_throttles_backlog_is_not_sent_through_the_broker(api, clock, service):
    api.put("/throttles/sms", {"per_second": 1})
    api.set("many", {"after": 1}, parts=1000, throttle="sms")

    assert [len(batch) for *_, batch in messages(service.plan(), clock.now)] == [1]
