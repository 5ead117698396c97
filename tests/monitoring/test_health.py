"""Health says yes only while work passes through planning, claiming and recording."""

from contextlib import contextmanager
from io import StringIO
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.core.management import call_command

from monitoring import health
from rig.servers import Redis
from tests.conftest import or_skip
from timers import progress
from timers.progress import Progress
from timers.store import heartbeats, sql
from timers.store.firing import probes

PROBES = {"planning": probes.plan, "claiming": probes.claim, "recording": probes.record}


@pytest.fixture
def seconds(monkeypatch):
    now = SimpleNamespace(value=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now.value))
    return now


def problems(clock, **stuck):
    """Each keyword is a process, such as `worker_1`, with the stages that it is stuck in."""
    for name, stages in {"dispatcher_1": "", "worker_1": "", **stuck}.items():
        heartbeats.heartbeat(name.replace("_", "@"), clock.now, stuck=stages.split())
    return [problem.partition(":")[0] for problem in health.status().problems]


@pytest.mark.parametrize(
    ("stuck", "said"),
    [
        ({}, []),
        ({"dispatcher_1": "planning", "worker_1": "claiming recording"}, ["Planning is stuck"]),
        ({"dispatcher_2": "planning"}, []),
        ({"worker_1": "claiming recording"}, ["Claiming is stuck"]),
        ({"worker_2": "claiming"}, []),
        ({"worker_2": "recording"}, ["Recording is stuck"]),
        ({"dispatcher_1": "deadlines"}, ["Deadlines are stuck"]),
    ],
)
def test_the_first_stage_that_nobody_makes_up_for_is_named(db, clock, stuck, said):
    assert problems(clock, **stuck) == said


def test_a_dead_worker_does_not_look_alive_because_the_clock_stepped_back(db, clock):
    assert problems(clock) == []

    clock.now -= 30_000

    assert "No worker is alive." in health.status().problems


@contextmanager
def refusing(change):
    sql.execute(f"CREATE TRIGGER refuse BEFORE {change} FOR EACH ROW SIGNAL SQLSTATE '45000'")
    try:
        yield
    finally:
        sql.execute("DROP TRIGGER refuse")


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("change", "stuck"),
    [
        ("INSERT ON timers_execution", ["planning", "claiming", "recording"]),
        ("UPDATE ON timers_execution", ["claiming"]),
        ("INSERT ON timers_history", ["recording"]),
        ("INSERT ON timers_tally", ["recording"]),
        ("INSERT ON timers_label", []),
    ],
)
def test_a_probe_fails_where_the_real_work_would(database_server, change, stuck):
    stages = [Progress(stage, probe) for stage, probe in PROBES.items()]

    with refusing(change):
        for stage in stages:
            stage.probe_if_idle()

    assert progress.stuck(*stages) == stuck


def test_probes_leave_nothing_behind(db):
    def counts():
        return {model: model.objects.count() for model in apps.get_models()}

    before = counts()
    for probe in PROBES.values():
        probe()

    assert counts() == before


def test_an_idle_stage_is_probed_every_five_seconds_and_a_busy_one_never(seconds):
    probed = []
    stage = Progress("claiming", lambda: probed.append(seconds.value))

    for seconds.value in range(40):
        if 12 <= seconds.value < 30:
            stage.passed()
        stage.probe_if_idle()
        assert not stage.is_stuck()

    assert probed == [0, 5, 10, 34, 39]


def test_a_probe_does_not_vouch_for_real_work_that_fails(seconds):
    stage = Progress("claiming", lambda: None)
    assert stage.is_stuck()
    stage.passed()

    for seconds.value in range(13):
        if seconds.value % 5 == 0:
            stage.failed()
        stage.probe_if_idle()

    assert stage.is_stuck()


def test_status_says_that_a_redis_at_maxmemory_takes_nothing(db, clock, settings):
    def status():
        call_command("status", stdout=(shown := StringIO()))
        return shown.getvalue()

    problems(clock)
    with or_skip(Redis) as redis:
        settings.BROKER_URL, settings.BROKER_TRANSPORT_OPTIONS = redis.url, {}
        assert "Broker: reachable" in status()

        redis.connect().config_set("maxmemory", 1)

        assert "Broker: is at its maxmemory, and takes nothing" in status()
