"""Holds and a sanitized copy, with real processes, judged by the receivers."""

import json
import os
import subprocess
from contextlib import closing

import pytest

from rig.api import Api, wait_for
from rig.cluster import Cluster
from rig.receiver import Receiver
from rig.servers import Redis
from tests.conftest import or_skip
from tests.tables import with_tables

CALLS, RATE = 60, 20


@pytest.fixture(scope="module")
def original(cluster_server):
    url = with_tables(cluster_server, "original")
    with or_skip(Redis) as redis, Cluster(url, redis.url, dispatchers=1, workers=1) as running:
        yield running


def put(api, name, url, after=0, **fields):
    timer = {"schedule": {"after": after}, "target": {"url": url, "headers": {"X-Token": "sesame"}}, **fields}
    api.put(f"/timers/{name}", timer).raise_for_status()


def restore(server, source, name):
    login = ["--no-defaults", "-h", "127.0.0.1", "-P", str(server.port), "-u", "app"]
    server.create(name)
    copy = server.app_user(name)
    server.app_user(source)
    run = {"env": {**os.environ, "MYSQL_PWD": server.password}, "check": True, "capture_output": True}
    options = ["--single-transaction", "--hex-blob", "--no-tablespaces", "--loose-set-gtid-purged=OFF"]
    dump = subprocess.run([server.tool("mysqldump"), *login, *options, source], **run).stdout
    subprocess.run([server.tool("mysql"), *login, name], input=dump, **run)
    return copy


def test_nothing_starts_under_a_hold_and_its_release_keeps_its_rate_over_a_restart(original, receiver):
    shop, (worker,) = original.create_app("mail"), original.workers
    put(shop, "read-ahead", receiver.url, after=2)
    wait_for(lambda: shop.all("/executions"))
    hold = {"host": receiver.url.removeprefix("http://"), "release_per_second": RATE}
    shop.put("/holds/window", hold).raise_for_status()
    timers = [
        {"name": f"t{n}", "schedule": {"after": 0}, "target": {"url": receiver.url}} for n in range(CALLS)
    ]
    shop.post("/batch", {"put": timers}).raise_for_status()
    with Receiver() as other:
        put(shop, "free", other.url)
        other.wait(1)
    wait_for(lambda: shop.get("/holds/window").json()["waiting"] == CALLS + 1)
    assert (receiver.calls, original.status()) == ([], 200)

    shop.delete("/holds/window").raise_for_status()
    receiver.wait(10)
    worker.stop()
    worker.start()
    calls = receiver.wait(CALLS + 1)

    assert len({call.id for call in calls}) == CALLS + 1
    assert {call.attempt for call in calls} == {1}
    # A busy machine can bunch the calls of one pull, which are half a second's at most.
    assert all(
        later.at - call.at > 0.9 for call, later in zip(calls, calls[RATE * 3 // 2 + 2 :], strict=False)
    )
    wait_for(lambda: shop.all("/holds") == [])


def test_a_sanitized_copy_reaches_nobody_and_takes_no_key(original, cluster_server, receiver):
    shop = original.create_app("shop")
    shop.put("/endpoints/orders", {"url": receiver.url, "headers": {"X-Token": "sesame"}}).raise_for_status()
    put(shop, "refund", receiver.url, paused=True)
    assert "can decrypt" in original.run("sanitize", "--confirm", "original", check=False).stderr

    with or_skip(Redis) as redis:
        url = restore(cluster_server, "original", "staging")
        with closing(Cluster(url, redis.url, dispatchers=1, workers=1, beat=True)) as copy:
            copy.run("migrate")
            copy.run("sanitize", "--confirm", "staging")
            copy.start()
            assert Api(copy.url, shop.key).get("/timers").status_code == 401
            api = Api(copy.url, json.loads(copy.run("app", "add-key", "shop", "--json").stdout)["api_key"])
            api.post("/timers/refund/resume").raise_for_status()
            api.put("/timers/other", {"schedule": {"after": 0}, "target": {"endpoint": "orders"}})
            wait_for(lambda: api.get("/holds/sanitized").json()["waiting"] == 2)
            assert receiver.calls == []

            api.delete("/holds/sanitized").raise_for_status()
            assert [call.headers["X-Token"] for call in receiver.wait(2)] == ["********"] * 2
