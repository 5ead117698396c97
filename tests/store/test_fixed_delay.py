"""A `fixed_delay` goes on however its runs end, and a `manual` timer waits to be asked."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.executions import Execution
from tests.stepping import ERROR, URL
from timers import timing
from timers.models import Ending, Origin
from timers.store.housekeeping import retention
from timers.targets import Outcome

DELAY = {"fixed_delay": "30m"}
ONCE = {"max_attempts": 1}


def at(time):
    return f"2027-01-01T{time}.000Z"


def next_run(api, service):
    service.plan()
    return api.get("/timers/sync").json()["next_run_at"]


def begin(api, service, clock, schedule=DELAY, **fields):
    """The first run's tickets, claimed at 00:30. Then it is 00:37."""
    api.set("sync", schedule, **fields)
    clock.set(at("00:30:00"))
    service.plan()
    tickets = service.claim()
    clock.set(at("00:37:00"))
    return tickets


def test_it_is_due_30_minutes_after_the_previous_run_ended(api, service, clock):
    tickets = begin(api, service, clock)
    timer = api.get("/timers/sync").json()
    assert (len(tickets), timer["state"], timer["next_run_at"]) == (1, "active", None)

    service.record(tickets)

    assert service.fire_at(at("01:06:59")) == []
    assert service.fire_at(at("01:07:00")) == [at("01:07:00")]
    assert next_run(api, service) == at("01:37:00")


def test_the_preview_gives_the_one_time_that_is_known(api, clock):
    preview = api.post("/schedules/preview", {"schedule": DELAY}).json()

    assert preview["next"] == [at("00:30:00")]
    assert api.post("/schedules/preview", {"schedule": {"manual": True}}).json()["next"] == []


def test_it_waits_for_retries_and_for_a_long_job(api, service, clock):
    service.record(begin(api, service, clock, target={"url": URL, "complete_within": "2h"}), ERROR)
    assert next_run(api, service) is None
    clock.set(at("00:38:00"))
    [ticket] = service.fire(Outcome("", 202, wait_for_report=7_200_000))
    clock.set(at("02:00:00"))
    assert next_run(api, service) is None

    done = api.post(f"/executions/{ticket.id}/complete", {"attempt": 2, "ok": True}).json()

    assert next_run(api, service) == at("02:30:00")
    assert (done["finished_at"], done["duration_ms"]) == (at("02:00:00"), 82 * 60_000)


def test_it_goes_on_after_a_failure_which_a_replay_and_a_run_do_not_move(api, service, clock):
    service.record(begin(api, service, clock, retry=ONCE), ERROR)
    api.post("/executions/replay", {})  # before any dispatcher has looked
    api.post("/timers/sync/run")
    clock.set(at("00:50:00"))

    assert len(service.fire()) == 2
    assert next_run(api, service) == at("01:07:00")


def test_it_goes_on_after_its_run_expired(api, service, clock):
    api.set("sync", DELAY, expires_after="1m")

    assert service.fire_at(at("05:00:00")) == []
    assert (api.states(), next_run(api, service)) == (["skipped"], at("05:30:00"))


@pytest.mark.parametrize("dispatcher_looks", [True, False])
def test_it_goes_on_after_a_cancel_ahead_of_time_and_a_pause(api, service, clock, dispatcher_looks):
    api.set("sync", DELAY)
    clock.set(at("00:29:55"))
    service.plan()
    api.post(f"/executions/{api.executions()[0]['id']}/cancel")
    if dispatcher_looks:
        service.plan()
    api.post("/timers/sync/pause")
    api.post("/timers/sync/resume")

    assert service.fire_at(at("00:30:00")) == []
    assert service.fire_at(at("00:59:55")) == [at("00:59:55")]


def test_a_time_that_passed_in_a_pause_is_due_on_resuming(api, service, clock):
    tickets = begin(api, service, clock)
    api.post("/timers/sync/pause")
    service.record(tickets)
    assert service.fire_at(at("03:00:00")) == []

    assert api.post("/timers/sync/resume").json()["next_run_at"] == at("03:00:00")
    assert service.fire_at(at("03:00:00")) == [at("03:00:00")]


def test_a_new_delay_counts_from_the_end_of_the_run_that_is_going(api, service, clock):
    tickets = begin(api, service, clock)
    api.set("sync", {"fixed_delay": "1m"})
    assert service.fire_at(at("00:45:00")) == []

    service.record(tickets)
    assert next_run(api, service) == at("00:46:00")
    clock.set(at("00:45:55"))
    service.plan()
    assert api.set("sync", {"fixed_delay": "1h"})["next_run_at"] == at("01:45:00")
    assert service.fire_at(at("00:46:00")) == []


def test_it_counts_from_now_when_it_replaces_another_kind(api, service, clock):
    api.set("sync", {"at": at("09:00:00")})
    clock.set(at("02:00:00"))

    assert api.set("sync", DELAY)["next_run_at"] == at("02:30:00")


def test_it_waits_for_all_parts(api, service, clock):
    first, *others = begin(api, service, clock, parts=3)
    service.record(others)
    assert next_run(api, service) is None
    clock.set(at("00:40:00"))
    service.record([first])

    assert next_run(api, service) == at("01:10:00")


@pytest.mark.parametrize("bound", [{"max_runs": 2}, {"end": at("01:15:00")}])
def test_it_finishes_at_its_bounds_and_stays_finished(api, service, clock, bound):
    api.set("sync", {**DELAY, **bound})
    service.fire_at(at("00:30:00"))
    service.fire_at(at("01:00:00"))
    service.plan()
    api.post("/timers/sync/pause")

    assert api.post("/timers/sync/resume").json()["state"] == "finished"
    assert service.fire_at(at("09:00:00")) == []
    assert api.set("sync", DELAY)["next_run_at"] == at("09:30:00")


def test_jitter_delays_each_call(api, service, clock):
    api.set("sync", {**DELAY, "jitter": "10m"})
    assert service.fire_at(at("00:40:00")) == [at("00:30:00")]
    clock.set(at("01:10:00"))
    service.plan()

    first, second = Execution.objects.order_by("pk")
    assert second.scheduled_for == clock.now
    assert second.due_at - second.scheduled_for == first.due_at - first.scheduled_for


def test_retention_breaks_no_chain_and_keeps_a_manual_timer(api, service, clock):
    api.set("manual", {"manual": True})
    api.post("/timers/manual/run")
    service.record(begin(api, service, clock))
    for _ in range(3):  # no dispatcher looks
        clock.advance("30d")
        retention.purge(clock.now, 1000)

    assert [ticket.name for ticket in service.fire()] == ["sync"]
    manual = api.get("/timers/manual").json()
    assert (manual["state"], manual["next_run_at"]) == ("active", None)
    assert len(api.get("/timers?state=active").json()["results"]) == 2


def test_a_manual_timer_stays_through_a_pause_and_an_edit(api, service, clock):
    api.set("job", {"after": "1h"})
    api.set("job", {"manual": True})
    assert api.post("/timers/job/pause").json()["state"] == "paused"
    assert api.post("/timers/job/resume").json()["state"] == "active"

    assert service.fire_at(at("09:00:00")) == []
    assert api.delete("/timers/job").json() == {"outcome": "cancelled"}


@pytest.mark.parametrize("kind", [DELAY, {"manual": True}])
def test_there_is_nothing_to_backfill(api, clock, kind):
    api.set("sync", kind)

    refusal = api.post("/timers/sync/backfill", {"start": "2026-01-01", "end": "2026-02-01"})

    assert refusal.status_code == 400
    assert next(iter(kind)) in refusal.content.decode()


STEPS = [
    "wait",
    "plan",
    "claim",
    "succeed",
    "fail",
    "die",
    "cancel",
    "retry",
    "run",
    "pause",
    "resume",
    "delay",
    "parts",
    "purge",
]


@settings(max_examples=10, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True))
def test_in_any_order_the_chain_neither_breaks_nor_doubles(api, service, clock, random):
    api.delete("/timers/sync")
    service.fire()
    api.set("sync", {"fixed_delay": 3}, retry={"max_attempts": 2})
    timer, claimed = api.app.timers.get(tombstone=0), []
    for step in random.choices(STEPS + ["wait", "plan", "claim"] * 2, k=40):
        known = list(Execution.objects.filter(timer=timer).values_list("pk", flat=True))
        if step == "wait":
            clock.advance(random.choice([0.001, 1, 3, 20]))
        elif step == "plan":
            service.plan()
        elif step == "claim":
            claimed += service.claim()
        elif step in ("succeed", "fail") and claimed:
            service.record([claimed.pop(0)], ERROR if step == "fail" else Outcome())
        elif step == "die":
            service.reap()
        elif step in ("cancel", "retry") and known:
            api.post(f"/executions/{random.choice(sorted(known)[-3:])}/{step}")
        elif step in ("run", "pause", "resume"):
            api.post(f"/timers/sync/{step}")
        elif step == "delay":
            api.patch("/timers/sync", {"schedule": {"fixed_delay": random.choice([1, 3, 15])}})
        elif step == "parts":
            api.patch("/timers/sync", {"parts": random.choice([None, 2, 3])})
        elif step == "purge":
            retention.purge(clock.now, 1)
        going = Execution.objects.filter(timer=timer, origin=Origin.SCHEDULE, resent=None, finished_at=None)
        assert len({pk[:-3] for pk in going.values_list("pk", flat=True)}) <= 1

    api.post("/timers/sync/resume")
    service.record(claimed)
    for _ in range(3):
        clock.advance("1m")
        fired = service.fire()

    assert len({ticket.scheduled_for for ticket in fired}) == 1
    delay = timing.parse_duration(api.get("/timers/sync").json()["schedule"]["fixed_delay"])
    assert next_run(api, service) == timing.format_instant(clock.now + delay)
    assert not Ending.objects.exists()
