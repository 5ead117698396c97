"""What a database does with an app that is leaving it, or of which it has only a copy."""

import pytest
from django.utils import translation

from monitoring import health
from monitoring.alerts import tally_changes
from tests.executions import Execution
from tests.stepping import ERROR, finish
from timers.admin.language import translated
from timers.errors import Conflict
from timers.models import App, Home, Marker, Stay, Timer
from timers.store import clock as store_clock
from timers.store import databases
from timers.store.firing import claims, edit_propagation, tickets
from timers.store.housekeeping import retention, time_data
from timers.store.housekeeping.retention import DAY
from timers.store.moving import handover, identity, move, owners, strides, tables


@pytest.fixture
def leaving(api, clock, monkeypatch):
    monkeypatch.setattr(databases, "SEVERAL", True)
    handover.begin_leaving(begun := handover.Move(App.objects.get().pk, "default", "east", "token"))
    return begun


def test_a_ticket_that_was_read_behind_the_closed_fence_is_not_claimed(api, clock, service, leaving):
    api.set("due", {"after": 0})
    ids = [ticket.id for ticket in service.read_ahead()]
    handover.stop_calls(leaving)

    assert claims.claim(tickets.load(ids, "TRUE"), "worker@test", clock.now) == []
    handover.take_back(leaving.app_id, leaving.token)
    assert [ticket.id for ticket in service.claim()] == ids != []


def test_failures_that_stayed_behind_are_no_news(api, clock, service, leaving):
    api.set("failing", {"after": 0})
    service.fire(ERROR)
    assert len(tally_changes.find(clock.now, 10)[0]) == 1

    handover.pause(leaving)
    handover.hand_over(leaving, clock.now)

    assert tally_changes.find(clock.now, 10) == ([], [])


def test_a_copy_that_is_not_whole_yet_is_left_alone(api, clock, service, leaving, monkeypatch):
    monkeypatch.setattr(edit_propagation, "FEWEST_AT_ONCE", 1)
    monkeypatch.setattr(edit_propagation, "ROWS_OF_ONE_TIMER", 1)
    api.set("old", {"after": 0})
    service.fire()
    clock.advance("2h")
    api.set("daily", {"cron": "0 10 * * *"})
    api.set("next", {"manual": True})
    api.set("followed", {"after": 0}, on_success="next")
    api.set("cut-off", {"after": 0})
    api.set("edited", {"after": 1}, parts=3)
    service.plan()
    service.record([ticket for ticket in service.claim() if ticket.name == "followed"])
    clock.advance("1m")
    api.post("/timers/edited/pause")
    Timer.objects.filter(name="daily").update(next_due=clock.now + DAY, plan_at=clock.now + DAY)
    Marker.objects.filter(name="time data").delete()

    def tables_that_change(step):
        before = {table: list(table.objects.order_by("pk").values()) for table in tables.with_an_app()}
        step()
        return {
            table for table, rows in before.items() if rows != list(table.objects.order_by("pk").values())
        }

    steps = [
        service.follow,
        lambda: finish(service.stages().edits),
        service.reap,
        lambda: retention.purge(clock.now, DAY // 24),
        lambda: (time_data.adopt(), Marker.objects.filter(name="time data").delete()),
    ]
    Home.objects.update(state=Stay.ARRIVING)
    assert [tables_that_change(step) for step in steps] == [set()] * len(steps)
    Home.objects.update(state=Stay.HERE)
    assert all(map(tables_that_change, steps))


def test_health_names_a_stale_copy_in_the_readers_language(leaving):
    Home.objects.update(state=Stay.STALE)
    (problem,) = owners.problems()

    with translation.override("zh-hans"):
        assert "过时副本" in translated(health.status().problems[-1])
    assert problem in health.status().problems and problem.endswith(" east'.")


def test_no_app_is_handed_over_at_a_time_before_its_arrival(clock, leaving):
    """Its former database would seem to be the later owner."""
    Home.objects.update(copied_at=clock.now + 1)
    handover.pause(leaving)

    with pytest.raises(Conflict, match="By the clock of 'default'"):
        handover.hand_over(leaving, clock.now)


def test_a_copy_that_adoption_passed_over_follows_the_new_data_once_it_is_here(api, clock, leaving):
    right = api.set("notice", {"cron": "0 10 * * *"})["next_run_at"]
    Timer.objects.update(next_due=clock.now + 2 * DAY, plan_at=clock.now + 2 * DAY)
    Marker.objects.filter(name=time_data.MARKER).delete()
    Home.objects.update(state=Stay.ARRIVING)
    handover.mark_ready(leaving, clock.now, "older")
    assert time_data.adopt() == 0

    Home.objects.update(state=Stay.FILLING)

    assert [time_data.adopt(), time_data.adopt()] == [1, 0]
    assert api.get("/timers/notice").json()["next_run_at"] == right


def test_the_due_timers_of_a_copy_are_not_planned_and_keep_no_stage_busy(api, service, leaving):
    api.set("due", {"after": 0})
    Home.objects.update(state=Stay.ARRIVING)
    planning = service.stages().planning

    assert (planning.step(), planning.has_work(), Execution.objects.filter(app=api.app).count()) == (
        False,
        False,
        0,
    )
    Home.objects.update(state=Stay.FILLING)
    assert planning.step()


def test_history_stays_while_its_app_moves(api, clock, service, leaving):
    api.set("old", {"after": 0})
    service.fire()
    clock.advance("2d")

    assert retention.purge(clock.now, DAY) == {"executions": 0, "timers": 0}
    Home.objects.update(state=Stay.HERE)
    assert retention.purge(clock.now, DAY) == {"executions": 1, "timers": 1}


@pytest.mark.parametrize("ahead", [-5000, 5000])
def test_no_app_moves_between_servers_whose_clocks_differ(monkeypatch, ahead):
    monkeypatch.setattr(store_clock, "now", lambda: DAY + ahead * (databases.current() == "east"))

    move._compare_clocks("default", "west")
    with pytest.raises(Conflict, match="The clocks of 'default' and 'east' are 5 s apart"):
        move._compare_clocks("default", "east")


@pytest.mark.parametrize("state", [state for state in Stay if state not in (Stay.HERE, Stay.FILLING)])
def test_nothing_starts_without_the_other_database_of_a_move(leaving, state):
    Marker.objects.create(name=strides.MARKER, value="installation default 0 2")
    Home.objects.update(state=state)

    with pytest.raises(Conflict, match="the database 'east': add that to XTIMER_DATABASES"):
        identity.check()
