"""A dispatcher's stages: what wakes them, and what becomes of work that fails."""

import pytest

from monitoring import health
from tests.executions import Execution
from tests.stepping import ERROR, LocalApi, finish
from tests.store.test_queries import put_many
from timers import tasks
from timers.dispatcher.dispatcher import Dispatcher
from timers.models import Ending, Node, Timer
from timers.store.editing import cursors, follow_up_runs, removals
from timers.store.firing import end_notes, planning, probes

NOW = {"after": 0}


def break_if(monkeypatch, module, name, is_bad):
    real = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: 1 / 0 if is_bad(*args) else real(*args))


@pytest.fixture
def dispatcher(db, clock):
    """Its heartbeat's thread is `tick`, and the others are `work`."""
    made = Dispatcher(lambda *_: None)
    made.clock.now = lambda: clock.now
    made.stages.progress.passed()
    return made


def work(dispatcher):
    dispatcher.tick()
    for stage in dispatcher.stages.all:
        while stage.has_work():
            stage.step()


def stuck(dispatcher):
    dispatcher.stages.progress.passed()
    dispatcher.tick()
    return [problem.partition(":")[0] for problem in health.first_stuck_stage(list(Node.objects.all()))]


def test_the_heartbeats_thread_only_looks_for_work(api, dispatcher):
    api.set("due", NOW)
    dispatcher.tick()
    assert api.states() == []

    work(dispatcher)
    assert api.states() == ["pending"]


def test_each_kind_of_work_wakes_its_stage(api, clock, service, dispatcher):
    api.set("next", {"manual": True})
    api.set("sync", {"fixed_delay": "1h", "start": 0}, on_success="next")
    api.set("big", {"manual": True}, parts=300)
    service.fire()
    api.post("/timers/big/run")
    api.delete("/timers/big")

    work(dispatcher)

    assert api.get("/timers/sync").json()["next_run_at"] and len(api.executions("timer=next")) == 1
    assert api.states().count("cancelled") == 300 and dispatcher.stages.may_announce


def test_a_replay_is_woken_at_its_time(api, clock, service, dispatcher):
    api.set("job", NOW, parts=2, retry={"max_attempts": 1})
    service.fire(ERROR)
    api.post("/executions/replay", {"per_second": 1})
    service.record(service.claim())
    clock.advance("1s")

    work(dispatcher)

    assert api.states() == ["succeeded", "pending"]


def test_a_steady_load_is_planned_in_two_batches_a_second(clock, dispatcher):
    horizons = set()
    for _ in range(10):
        horizons.add(dispatcher._look().horizon)
        clock.advance("100ms")

    assert len(horizons) == 2


def test_a_stage_that_cannot_even_search_keeps_no_other_on_its_thread_waiting(api, dispatcher, monkeypatch):
    api.set("due", NOW)
    dispatcher.tick()
    dispatcher.stages.delays.is_wanted = True
    monkeypatch.setattr(end_notes, "find", lambda **_: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        dispatcher._step_each([dispatcher.stages.delays, dispatcher.stages.planning])

    assert api.states() == ["pending"]


@pytest.mark.parametrize(
    ("module", "name", "is_bad", "said"),
    [
        (follow_up_runs, "_insert", lambda due, bad: bad in [e.note.timer_id for e in due], "Follow-ups"),
        (cursors, "run_has_ended", lambda timer, bad: timer.pk == bad, "Fixed delays"),
    ],
)
def test_one_ending_that_fails_waits_alone(
    api, clock, service, dispatcher, monkeypatch, caplog, module, name, is_bad, said
):
    for app in (api, LocalApi("other")):
        app.set("next", {"manual": True})
        put_many(app, 5, "sync", {"fixed_delay": "1h", "start": 0}, on_success="next")
    service.fire()
    bad = Timer.objects.get(app=api.app, name="sync2").pk

    with monkeypatch.context() as broken:
        break_if(broken, module, name, lambda first, *_: is_bad(first, bad))
        work(dispatcher)
        assert (list(Ending.objects.values_list("timer_id", flat=True)), stuck(dispatcher)) == ([bad], [])
        clock.advance("12s")
        work(dispatcher)
        assert (stuck(dispatcher), caplog.text.count("set aside")) == ([f"{said} are stuck"], 1)
    clock.advance("12s")
    work(dispatcher)

    assert (Ending.objects.count(), stuck(dispatcher)) == (0, [])
    assert Execution.objects.filter(timer__name="next").count() == 10


def test_no_item_is_blamed_while_the_database_fails_a_probe_too(api, clock, dispatcher, monkeypatch):
    api.set("due", NOW)
    with monkeypatch.context() as broken:
        break_if(broken, planning, "insert", lambda *_: True)
        break_if(broken, probes, "plan", lambda: True)
        for _ in range(2):
            with pytest.raises(ZeroDivisionError):
                work(dispatcher)
            clock.advance("6s")
        assert (stuck(dispatcher), dispatcher.stages.planning.set_aside) == (["Planning is stuck"], {})

    finish(dispatcher.stages.planning)
    assert (api.states(), stuck(dispatcher)) == (["pending"], [])


def test_housekeeping_goes_on_beside_what_it_cannot_delete(api, clock, service, monkeypatch):
    put_many(api, 5, "old", NOW)
    bad = service.fire()[2].id
    (gone := LocalApi("gone")).set("timer", {"after": "100d"})
    removals.begin(gone.actor)
    clock.advance("8d")

    with monkeypatch.context() as broken:
        break_if(broken, end_notes, "no_longer_needed", lambda ids: bad in ids)
        break_if(broken, removals, "_delete_some", lambda app: True)
        tasks.apply_retention()
        assert ([each.pk for each in Execution.objects.all()], health.first_stuck_stage([])) == ([bad], [])
        tasks.apply_retention()
        assert health.first_stuck_stage([]) == [health.HOUSEKEEPING_IS_STUCK]
    tasks.apply_retention()

    assert (Execution.objects.count(), list(removals.unfinished()), health.first_stuck_stage([])) == (
        0,
        [],
        [],
    )
