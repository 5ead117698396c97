"""What users see when processes are stopped or killed. Each test may do so, on this file's own cluster."""

import time
from collections import Counter
from itertools import pairwise

import pytest

from rig.api import wait_for
from rig.cluster import Cluster
from tests.tables import with_tables


@pytest.fixture(scope="module")
def own_cluster(database_server, redis_server):
    with Cluster(
        with_tables(database_server, "outages"), f"{redis_server.url.rpartition('/')[0]}/7"
    ) as running:
        yield running


@pytest.fixture(scope="module")
def shop(own_cluster):
    return own_cluster.create_app("shop")


def put(app, name, schedule, url, **fields):
    app.put(f"/timers/{name}", {"schedule": schedule, "target": {"url": url}, **fields}).raise_for_status()


def history(app, name):
    wait_for(lambda: app.get(f"/timers/{name}").json()["state"] == "finished", timeout=60)
    return [execution["state"] for execution in app.all("/executions", timer=name)][::-1]


def test_a_restart_repeats_no_run_and_forgets_no_delete(own_cluster, shop, receiver):
    put(shop, "done", {"after": 0}, receiver.url)
    assert history(shop, "done") == ["succeeded"]
    put(shop, "deleted", {"after": 3}, receiver.url)
    put(shop, "witness", {"after": 4}, receiver.url)
    time.sleep(1.2)
    assert shop.delete("/timers/deleted").json() == {"outcome": "cancelled"}
    own_cluster.stop()
    assert [process.exit_code for process in own_cluster.processes] == [0] * 5
    own_cluster.start()

    assert history(shop, "witness") == history(shop, "done") == ["succeeded"]
    assert [call.timer for call in receiver.calls] == ["done", "witness"]


def test_a_worker_that_stops_has_its_messages_sent_again(own_cluster, shop, receiver, database_server):
    def unannounced():
        query = f"SELECT announce_at IS NOT NULL FROM timers_execution WHERE id = '{execution}'"
        return database_server.query(query, "outages")[0][0]

    put(shop, "handed-back", {"after": 10}, receiver.url)
    execution = wait_for(lambda: shop.all("/executions", timer="handed-back"))[0]["id"]
    time.sleep(2)
    for dispatcher in own_cluster.dispatchers:
        dispatcher.kill()
    assert not unannounced()

    for worker in own_cluster.workers:
        worker.stop()
    assert unannounced() or receiver.calls  # on a very slow machine, its time has come first

    own_cluster.start()
    assert history(shop, "handed-back") == ["succeeded"]
    assert len(receiver.calls) == 1


@pytest.mark.parametrize("down", ["dispatchers", "workers", "processes"])
def test_missed_time_comes_out_the_same_whatever_was_down(own_cluster, shop, receiver, down):
    policies = {"all": {}, "latest": {"catch_up": "latest"}, "expiring": {"expires_after": 1}}
    for process in own_cluster.dispatchers if down == "dispatchers" else own_cluster.workers:
        process.stop()
    if down == "processes":
        for process in own_cluster.dispatchers:
            process.stop()
    start = time.time() + 2
    for name, fields in policies.items():
        put(shop, f"{down}-{name}", {"every": 1, "start": start, "max_runs": 3}, receiver.url, **fields)
    assert own_cluster.status() == 503
    if down == "processes":
        own_cluster.kill()
    time.sleep(start + 3.1 - time.time())
    own_cluster.start()

    assert history(shop, f"{down}-all") == ["succeeded"] * 3
    assert history(shop, f"{down}-latest") == ["skipped", "skipped", "succeeded"]
    assert history(shop, f"{down}-expiring") == ["skipped"] * 3
    assert Counter(call.timer for call in receiver.calls) == {f"{down}-all": 3, f"{down}-latest": 1}


def test_overlap_rules_outlast_a_killed_worker(own_cluster, shop, receiver):
    put(shop, "skip", {"every": 1}, f"{receiver.url}/skip?hang=1", overlap="skip")
    queue = {"overlap": "queue", "retry": {"backoff": "100ms"}}
    put(shop, "queue", {"every": 1, "max_runs": 4}, f"{receiver.url}/queue?hang=1&fail=1", **queue)
    stuck = receiver.wait(path="/skip")[0]
    receiver.wait(path="/queue")
    for worker in own_cluster.workers:
        worker.kill()
    wait_for(lambda: all(call.closed_at for call in receiver.calls))
    receiver.release()
    own_cluster.start()

    assert history(shop, "queue") == ["succeeded"] * 4
    queued = receiver.find("/queue")
    assert len(queued) == 9 and [call.due for call in queued] == sorted(call.due for call in queued)
    assert all(earlier.closed_at <= later.at for earlier, later in pairwise(queued))
    later_calls = receiver.wait(4, path="/skip")[1:]
    shop.delete("/timers/skip")
    assert [call.attempt for call in later_calls if call.id == stuck.id] == [2]
    assert shop.all("/executions", timer="skip", state="skipped")
