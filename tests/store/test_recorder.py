"""When a worker writes its results. Until then, a crash would repeat their calls."""

from collections import Counter
from types import SimpleNamespace

import pytest

from callbacks.worker import recorder as recorder_module
from callbacks.worker.recorder import Recorder
from tests.stepping import OK, LocalApi
from timers.background import step
from timers.store.firing import results
from timers.store.firing.results import Result


def test_a_burst_does_not_put_off_recording(api, clock, service):
    api.set("many", {"after": 0}, parts=1000)
    service.plan()
    claimed, began = service.claim(), clock.now
    recorder = Recorder("worker@test", SimpleNamespace(now=lambda: clock.now), lambda _: None)

    def make_overdue_calls():
        for _ in range(100):
            recorder.claimed(ticket := claimed.pop())
            ticket.ready_at = clock.now - 1000
            recorder.add(Result(ticket, OK, clock.now, 1))

    def while_it_waits(seconds):
        clock.now += round(1000 * seconds)
        make_overdue_calls()

    make_overdue_calls()
    recorder._gathered.wait = while_it_waits
    recorder.tick()

    assert clock.now - began <= 100
    assert len(api.executions("state=succeeded")) == 200


@pytest.mark.parametrize("apps, overlap", [(1, "allow"), (1, "queue"), (20, "allow")])
def test_an_awaited_result_neither_shares_the_others_transaction_nor_waits_for_it(
    clock, service, monkeypatch, apps, overlap
):
    for number in range(apps):
        LocalApi(f"app-{number}").set("many", {"after": 0}, parts=500 // apps, overlap=overlap)
    other = LocalApi("billing")
    for name in ("before", "meanwhile"):
        other.set(name, {"after": 0}, overlap="queue")
    service.plan()
    claimed = service.claim()
    recorder = Recorder("worker@test", SimpleNamespace(now=lambda: clock.now), lambda _: None)
    transactions, record = [], results.record

    def end_calls(name):
        for ticket in [ticket for ticket in claimed if ticket.name == name]:
            recorder.claimed(ticket)
            recorder.add(Result(ticket, OK, clock.now, 1))

    def note_transaction(batch, now):
        names = Counter(result.ticket.name for result in batch)
        if names == {"many": 500}:
            end_calls("meanwhile")
            recorder.tick_awaited()
        transactions.append(names)
        return record(batch, now)

    monkeypatch.setattr(results, "record", note_transaction)
    recorder.progress.passed()  # or its probe would be the first transaction
    end_calls("many")
    end_calls("before")
    recorder.tick_awaited()
    recorder.tick()

    assert transactions == [{"before": 1}, {"meanwhile": 1}, {"many": 500}]
    assert len(other.executions("state=succeeded")) == 2
    assert recorder.is_empty()


def recorder_with(tickets, clock):
    recorder = Recorder("worker@test", SimpleNamespace(now=lambda: clock.now), lambda _: None)
    for ticket in tickets:
        recorder.claimed(ticket)
        recorder.add(Result(ticket, OK, clock.now, 1))
    return recorder


@pytest.mark.parametrize(
    "fields, is_awaited",
    [
        ({}, False),
        ({"catch_up": "latest"}, False),
        ({"throttle": "rate"}, False),
        ({"throttle": "places"}, True),
        ({"overlap": "queue"}, True),
        ({"on_failure": "next"}, True),
    ],
)
def test_results_gather_unless_another_execution_may_wait_for_one(
    api, clock, service, monkeypatch, fields, is_awaited
):
    api.put("/throttles/rate", {"per_second": 10})
    api.put("/throttles/places", {"max_in_flight": 10})
    api.set("next", {"manual": True})
    api.set("one", {"after": 0}, **fields)
    service.plan()
    recorder = recorder_with(service.claim(), clock)
    monkeypatch.setattr(recorder_module, "IDLE_SECONDS", 0)
    monkeypatch.setattr(recorder_module.sql, "disconnect", lambda: None)

    recorder.tick_awaited()

    assert api.states() == ["succeeded" if is_awaited else "running"]


@pytest.mark.parametrize("limits, gathers", [({"per_second": 10_000}, True), ({"max_in_flight": 100}, False)])
def test_a_backlog_gathers_unless_it_holds_a_throttles_places(api, clock, service, limits, gathers):
    api.put("/throttles/bank", limits)
    api.set("many", {"after": 0}, parts=100, throttle="bank")
    service.plan()
    recorder, waits = recorder_with(service.claim(), clock), []
    recorder._gathered.wait = lambda _: waits.append(not recorder._gathered.is_set())

    recorder.tick()

    assert (waits, api.states()) == ([gathers], ["succeeded"] * 100)


def test_an_app_is_behind_until_its_results_are_written(api, clock, service, monkeypatch):
    monkeypatch.setattr(recorder_module, "MOST_UNRECORDED", 20)
    api.set("many", {"after": 0}, parts=10)
    service.plan()
    recorder, app_id = recorder_with(service.claim(), clock), api.actor.app.pk

    assert recorder.is_behind(app_id) and not recorder.is_behind(app_id + 1)
    recorder.tick()
    assert not recorder.is_behind(app_id)


def test_backlogs_share_a_bounded_transaction_equally(api, clock, service, monkeypatch):
    monkeypatch.setattr(step, "ROWS", 160)
    for app in (api, other := LocalApi("billing")):
        app.set("many", {"after": 0}, parts=200)
    service.plan()
    recorder = recorder_with(sorted(service.claim(), key=lambda ticket: ticket.app_id), clock)

    recorder.tick()

    assert [len(app.executions("state=succeeded")) for app in (api, other)] == [80, 80]
    assert recorder._gathered.is_set(), "The rest would gather once more"
