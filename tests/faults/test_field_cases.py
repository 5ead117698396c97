"""Faults that users of other schedulers have met."""

import time
from datetime import datetime

import httpx
import pytest

from faults.stage import FakeClock
from faults.stories import ms
from rig import Missing
from rig.api import wait_for
from rig.cluster import Cluster
from rig.servers import Database, Redis
from tests.conftest import or_skip
from tests.tables import with_tables


@pytest.fixture(scope="module")
def site():
    """The tests break its servers one after another, and each leaves them running."""
    with (
        or_skip(lambda: Database("64M")) as database,
        or_skip(Redis) as redis,
        Cluster(with_tables(database, "xtimer"), redis.url, dispatchers=3, workers=2) as cluster,
    ):
        yield cluster, database, redis


def every_second(api, receiver, count, name="tick"):
    """Returns the due times that the API's reply promises."""
    timer = {"schedule": {"every": 1, "max_runs": count}, "target": {"url": receiver.url}}
    created = api.put(f"/timers/{name}", timer).raise_for_status().json()
    first = ms(datetime.fromisoformat(created["next_run_at"]).timestamp())
    return list(range(first, first + count * 1000, 1000))


def dues_called(api, receiver, name="tick"):
    wait_for(lambda: api.get(f"/timers/{name}").json().get("state") == "finished", 90, interval=0.3)
    return sorted(ms(call.due) for call in receiver.find(timer=name))


def test_three_dispatchers_on_a_fresh_database_fire_each_due_time_once(site, receiver):
    cluster, _, _ = site
    api = cluster.create_app("fresh")

    dues = {f"tick-{n}": every_second(api, receiver, 3, f"tick-{n}") for n in range(20)}

    assert {name: dues_called(api, receiver, name) for name in dues} == dues


def test_a_redis_restart_splits_no_brain(site, receiver):
    cluster, _, redis = site
    api = cluster.create_app("restart")
    dues = every_second(api, receiver, 30)

    receiver.wait(15, timeout=60)
    redis.kill()
    redis.start()

    assert dues_called(api, receiver) == dues
    assert all(role.alive for role in cluster.processes)


def test_a_stopped_database_shows_in_health_and_is_recovered_from_unaided(site, receiver):
    cluster, database, _ = site
    api = cluster.create_app("stopped")
    dues = every_second(api, receiver, 15)

    database.stop()
    health = {path: cluster.status(path) for path in ("/healthz", "/readyz", "/statusz")}
    cause = httpx.get(f"{cluster.url}/statusz", trust_env=False).text
    refused = api.put("/timers/refused", {"schedule": {"after": 0}, "target": {"url": receiver.url}})
    time.sleep(20)
    database.start()

    assert health == {"/healthz": 200, "/readyz": 503, "/statusz": 503}
    assert "database" in cause.lower()
    assert refused.status_code == 503
    assert dues_called(api, receiver) == dues
    assert api.get("/timers/refused").status_code == 404
    wait_for(cluster.can_fire)
    assert all(role.alive for role in cluster.processes)


def test_connections_that_the_server_dropped_while_idle_are_replaced(site, receiver):
    cluster, database, _ = site
    api = cluster.create_app("dropped")
    timer = {"schedule": {"after": 0}, "target": {"url": receiver.url}}
    api.put("/timers/before", timer)
    dues_called(api, receiver, "before")

    def connections():
        return {
            n for (n,) in database.query("SELECT id FROM information_schema.processlist WHERE db = 'xtimer'")
        }

    # As a proxy does. The server's own wait_timeout would not do, because each connection sets its own.
    dropped = connections()
    for number in dropped:
        database.query(f"KILL {number}")
    wait_for(lambda: not connections() & dropped)

    assert len(dropped) >= len(cluster.processes)
    # More requests than the web server has threads, each of which keeps a connection.
    assert [api.put(f"/timers/after-{n}", timer).status_code for n in range(20)] == [201] * 20
    assert [len(dues_called(api, receiver, f"after-{n}")) for n in range(20)] == [1] * 20
    assert all(role.alive for role in cluster.processes)


def test_a_clock_that_steps_back_after_a_run_causes_no_second_run(started, new_cluster, receiver, tmp_path):
    try:
        clock = FakeClock(tmp_path)
    except Missing as missing:
        pytest.skip(str(missing))
    api = started(new_cluster(dispatchers=1, env=clock.env)).create_app("shop")
    dues = every_second(api, receiver, 13)

    receiver.wait(1)
    clock.set(-10)

    assert dues_called(api, receiver) == dues
    assert all(call.lateness >= 0 for call in receiver.calls)
