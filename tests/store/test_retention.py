import pytest
from django.core.management import CommandError, call_command

from tests.executions import Execution
from tests.stepping import ERROR, LocalApi
from timers import tasks
from timers.models import Attempt, AuditEntry, Label, Timer
from timers.store.housekeeping import chores


def test_history_is_kept_for_its_retention_and_failures_four_times_as_long(api, clock, service):
    api.set("fine", {"after": 0}, labels={"a": "b"})
    service.fire()
    api.set("failed", {"after": 0}, retry={"max_attempts": 1})
    service.fire(ERROR)
    api.set("unfinished", {"after": 0}, retry={"backoff": "100d", "max_backoff": "100d"})
    service.fire(ERROR)
    api.set("deleted", {"after": "1h"})
    api.delete("/timers/deleted")

    def kept_after(duration):
        clock.advance(duration)
        tasks.apply_retention()
        return sorted(Timer.objects.values_list("name", flat=True))

    assert kept_after(0) == kept_after("7d") == ["deleted", "failed", "fine", "unfinished"]
    assert kept_after("1s") == ["failed", "unfinished"]
    assert kept_after("21d") == ["unfinished"]
    assert (api.states(), Attempt.objects.count(), Label.objects.count()) == (["pending"], 1, 0)


def test_a_finished_timer_that_is_run_again_is_active_until_that_ends(api, clock, service):
    api.set("order", {"after": 0})
    service.fire()
    tasks.apply_retention()

    def listed(state):
        return len(api.get(f"/timers?state={state}").json()["results"])

    assert (listed("active"), listed("finished")) == (0, 1)
    api.post("/timers/order/run")
    assert (listed("active"), listed("finished")) == (1, 0)
    service.fire()
    assert (listed("active"), listed("finished")) == (0, 1)


def test_an_app_that_arrives_during_a_purge_keeps_its_history(api, clock, service, monkeypatch):
    work_off, patient = chores.work_off, []

    def after_an_arrival(name, *work):
        if name == "history":
            patient.append(LocalApi("patient"))
            call_command("app", "retention", "patient", "90d")
            clock.now = began
            patient[0].set("fine", {"after": 0})
            service.fire()
            clock.advance("30d")
        work_off(name, *work)

    began = clock.now
    clock.advance("30d")
    monkeypatch.setattr(chores, "work_off", after_an_arrival)
    tasks.apply_retention()

    assert patient[0].states() == ["succeeded"]


def test_an_app_may_keep_its_history_shorter_or_longer_than_the_others(api, clock, service):
    for app in (api, LocalApi("brief"), LocalApi("patient")):
        app.set("fine", {"after": 0})
        service.fire()
        app.set("failed", {"after": 0}, retry={"max_attempts": 1})
        service.fire(ERROR)
    call_command("app", "retention", "brief", "1 D")
    call_command("app", "retention", "patient", "10d")

    def kept_after(duration):
        clock.advance(duration)
        tasks.apply_retention()
        timers = {f"{timer.app.name} {timer.name}" for timer in Timer.objects.all()}
        assert timers == {f"{each.app.name} {each.timer.name}" for each in Execution.objects.all()}
        return timers

    kept = kept_after(0)
    assert len(kept) == 6
    for wait, gone in [
        ("1d1s", "brief fine"),
        ("3d", "brief failed"),
        ("3d", "shop fine"),
        ("3d", "patient fine"),
    ]:
        kept.remove(gone)
        assert kept_after(wait) == kept
    assert kept_after("18d") == {"patient failed"}
    call_command("app", "retention", "patient")
    assert kept_after(0) == set()


@pytest.mark.parametrize("duration", ["7", "0", "a week or so"])
def test_a_retention_that_cannot_be_meant_is_refused(api, duration):
    with pytest.raises(CommandError, match="duration"):
        call_command("app", "retention", "shop", duration)


def test_only_a_keys_creating_and_deleting_a_one_shot_goes_with_its_timer(api, clock):
    api.set("order", {"after": "1h"})
    api.post("/timers/order/pause")
    api.set("nightly", {"every": "1d"})
    api.delete("/timers/order")
    api.delete("/timers/nightly")
    clock.advance("89d")
    tasks.apply_retention()

    assert not Timer.objects.exists()
    assert list(
        AuditEntry.objects.filter(action__startswith="timer").order_by("pk").values_list("action", "subject")
    ) == [("timer.pause", "order"), ("timer.create", "nightly"), ("timer.delete", "nightly")]
