"""A look costs what is new and not what is waiting, whoever led before."""

import json
from importlib import import_module

import pytest
from django.apps import apps as models
from django.db import connection

from monitoring.alerts import destinations, incidents
from monitoring.alerts.watcher import LEADER, Watcher
from monitoring.models import Incident
from tests.monitoring.conftest import address, titles
from tests.monitoring.test_alerts import NOW, ONCE, fail
from tests.stepping import ERROR, OK, LocalApi
from tests.store.test_backlogs import at_most_doubles, cost
from timers.models import Marker, Tally
from timers.store.accounts import apps
from timers.store.queries import backlog, failures, processes

IN_AN_HOUR = {"backoff": "1h", "max_backoff": "1h"}


def fail_at(api, service, count, prefix="h", retry=IN_AN_HOUR, **fields):
    timers = [
        {"schedule": NOW, "target": {"url": f"http://{prefix}{n}/"}, "retry": retry, **fields}
        for n in range(count)
    ]
    assert api.post("/batch", {"put": timers}).status_code == 200
    service.fire(ERROR)


@pytest.mark.parametrize("retry", [IN_AN_HOUR, ONCE], ids=["retried", "failed"])
def test_a_quiet_look_costs_the_same_at_any_number_of_incidents(api, service, watch, monkeypatch, retry):
    # That search reads an index entry for each lane, with or without an incident.
    monkeypatch.setattr(backlog, "overdue", lambda *_: {})

    def quiet_look(count):
        fail_at(api, service, count, f"h{count}-", retry)
        watch.during("40s")
        return cost(watch.step)

    small, large = quiet_look(40), quiet_look(400)
    assert Incident.objects.count() == 440
    assert at_most_doubles(small, large), (small, large)


@pytest.mark.parametrize("retry", [IN_AN_HOUR, ONCE], ids=["retried", "failed"])
def test_new_counts_are_read_judged_and_told_in_bulk(api, service, watch, retry):
    def statements(count):
        fail_at(api, service, count, f"h{count}-", retry, parts=3)
        told = []
        spent, _ = cost(lambda: told.extend(watch.during("40s")))
        assert [title.rpartition("(")[2] for title in told] == [f"and {count - 1} more)"]
        return spent

    assert statements(200) <= 1.2 * statements(20)


def test_one_apps_flood_is_few_messages_and_delays_no_other_app(api, service, watch, receiver, monkeypatch):
    monkeypatch.setattr(incidents, "MOST_AT_ONCE", 20)
    billing = LocalApi("billing")
    apps.set_alert_urls(billing.actor, [address(receiver, "/billing")])
    fail_at(api, service, 200, retry=ONCE)
    fail(billing, service)

    told = watch.during("8s")
    assert titles(receiver, "/billing") == ["1 execution of billing failed for good at orders:8000"]
    assert Incident.objects.count() == 40

    assert len(told + watch.during("1m")) == 11
    assert Incident.objects.filter(failed=1, failed_when_told=1).count() == 201


def test_retries_are_found_beside_and_within_long_lanes(api, service, monkeypatch):
    monkeypatch.setattr(failures, "ROWS_AT_A_GLANCE", 4)
    monkeypatch.setattr(failures, "SEARCHED_FOR_A_REASON", 10)
    api.put("/throttles/few", {"max_in_flight": 50})
    fail_at(api, service, 9)
    fail_at(api, service, 6, "throttled", throttle="few")
    for host, after in (("h3", "2h"), ("h5", "1s"), ("healthy", "1s")):
        api.set(host, {"after": after}, target={"url": f"http://{host}/"}, parts=30)
    service.clock.advance("1s")
    service.plan()
    failing = set(Tally.objects.filter(minute__gt=0).values_list("app", "host"))
    app_id, host = min(failing)

    found = failures.retry_reasons({*failing, (app_id, host.replace("h0", "healthy")), (app_id + 1, host)})

    assert len(failing) == 15
    assert set(found) == failing
    assert all("answered 500" in reason for reason in found.values())


def tallies_as_1_0_notes_them():
    recent = Tally.objects.filter(minute__gt=0)
    return {f"{t.minute} {t.app_id} {t.host}": [t.failed, t.failed_attempts, t.succeeded] for t in recent}


def test_what_a_watcher_of_1_0_counted_is_told_and_not_counted_again(api, service, watch, clock):
    fail(api, service)
    watch.during("8s")
    api.post("/executions/replay", {})
    service.fire(OK)
    watch.during("20s")
    fail(api, service, 2)
    fail(api, service, 3, target={"url": "http://stock:1/"})
    # As its last look left them.
    fresh = {"began_at": clock.now, "seen_at": clock.now, "first_failed_at": clock.now, "succeeded_at": 0}
    Incident.objects.update(**fresh, told_at=None, ended_at=None, failed=2, failed_when_told=0)
    Incident.objects.create(
        **fresh, kind="destination", app=Incident.objects.get().app, host="stock:1", failed=3
    )
    Marker.objects.filter(name="alerts").update(value=json.dumps(tallies_as_1_0_notes_them()))

    migration = import_module("monitoring.migrations.0003_alerts")
    migration.take_readings_out_of_the_marker(models, connection.schema_editor())

    assert len(watch.during("1m")) == 1
    assert "2 executions of shop failed for good at orders:8000" in watch.last_body
    assert "3 executions of shop failed for good at stock:1" in watch.last_body


def test_two_that_look_at_once_tell_an_incident_once(api, service, watch, clock):
    fail(api, service)
    watch.during("4s")
    first, second = destinations.look(clock.now), destinations.look(clock.now)

    assert len(first.messages) == len(second.messages) == 1
    assert [len(destinations.record(each)) for each in (first, second)] == [1, 0]


def test_a_worker_leads_only_while_no_other_role_can(watch, clock):
    worker, other = Watcher(in_worker=True), Watcher()

    def leader_after(duration, *watchers):
        watch.watchers = watchers
        watch.during(duration, every="2s")
        return processes.lease_holder(LEADER, clock.now)

    assert leader_after("2s", worker) == worker.name
    assert leader_after("4s", worker, other) == other.name
    assert leader_after("20s", worker, other) == other.name
    assert leader_after("6s", worker) == worker.name
