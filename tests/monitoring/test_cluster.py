"""Incidents on real processes, with their real waits, and a real Prometheus."""

import json
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import httpx
import pytest
import yaml

from rig import Missing
from rig.api import wait_for
from rig.cluster import SOURCE, Cluster, status_of
from rig.process import HOST, find_program
from rig.receiver import Receiver
from rig.servers import Database, Redis, Server
from tests.conftest import or_skip
from tests.monitoring.conftest import address, titles
from tests.tables import with_tables

RULES = SOURCE / "deploy/prometheus-rules.yml"


class Prometheus(Server):
    def __init__(self, cluster):
        program = find_program("prometheus", install="prometheus")
        super().__init__("prometheus")
        self.url = f"http://{HOST}:{self.port}"
        job = {
            "job_name": "xtimer",
            "scrape_interval": "1s",
            "authorization": {"credentials": cluster.env["XTIMER_METRICS_TOKEN"]},
            "static_configs": [{"targets": [f"{HOST}:{cluster.port}"]}],
        }
        (self.directory / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
        self.command = [program, "--config.file=prometheus.yml", f"--web.listen-address={HOST}:{self.port}"]
        self.command.append(f"--storage.tsdb.path={self.directory}/data")

    def is_ready(self):
        return status_of(f"{self.url}/-/ready") == 200

    def query(self, expression, by="app"):
        answer = httpx.get(f"{self.url}/api/v1/query", params={"query": expression}, trust_env=False)
        rows = answer.raise_for_status().json()["data"]["result"]
        return {row["metric"].get(by): float(row["value"][1]) for row in rows}


@pytest.fixture(scope="module")
def pager():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="module")
def servers():
    with or_skip(Database) as database, or_skip(Redis) as redis:
        yield database, redis


@pytest.fixture(scope="module")
def own_cluster(servers, pager):
    env = {"XTIMER_ALERT_URLS": address(pager), "XTIMER_LOG_FORMAT": "json"}
    with Cluster(with_tables(servers[0], "alerts"), servers[1].url, env=env) as running:
        yield running


@pytest.fixture(scope="module")
def prometheus(own_cluster):
    with or_skip(lambda: Prometheus(own_cluster)) as running:
        yield running


@pytest.fixture
def told(pager):
    """Waits until so many of this test's alerts begin with these words, and returns all their titles."""
    before, began = len(titles(pager)), time.monotonic()

    def told(words, count=1):
        nonlocal began
        wait_for(lambda: sum(title.startswith(words) for title in titles(pager)[before:]) >= count, 120)
        print(f"{words!r} after {time.monotonic() - began:.1f} s")
        began = time.monotonic()
        return titles(pager)[before:]

    return told


def promtool(*arguments, text=None):
    try:
        program = find_program("promtool", install="prometheus")
    except Missing as missing:
        pytest.skip(str(missing))
    done = subprocess.run([program, *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_are_valid_and_fire_once_for_the_cluster():
    promtool("check", "rules", RULES)
    promtool("test", "rules", Path(__file__).with_name("rules-test.yml"))


def test_every_rule_has_a_runbook():
    manual = (SOURCE / "docs/operating.md").read_text()

    assert [name for name in re.findall(r"alert: (\w+)", RULES.read_text()) if name not in manual] == []


def test_fifty_failures_are_one_alert_one_replay_and_one_recovery(own_cluster, prometheus, receiver, told):
    shop, host = own_cluster.create_app("shop"), receiver.url.removeprefix("http://")
    receiver.handlers["/refund"] = lambda call: 500
    timer = {"schedule": {"after": 1}, "target": {"url": f"{receiver.url}/refund"}}
    refunds = [
        {**timer, "name": f"r{n}", "retry": {"max_attempts": 2, "backoff": "200ms"}} for n in range(50)
    ]
    shop.post("/batch", {"put": refunds}).raise_for_status()

    alert = f"50 executions of shop failed for good at {host}"
    assert told("50 executions") == [alert]
    failed, calls = {each["id"] for each in shop.all("/executions", state="failed")}, len(receiver.calls)
    del receiver.handlers["/refund"]
    assert shop.post("/executions/replay", {}).json() == {"count": 50}

    assert told("Recovered") == [alert, f"Recovered: calls of shop to {host} succeed again"]
    assert sorted(call.id for call in receiver.calls[calls:]) == sorted(failed)
    records = [json.loads(line) for worker in own_cluster.workers for line in worker.log.splitlines()]
    assert {record["execution"] for record in records if record.get("app") == "shop"} == failed


def test_prometheus_counts_what_the_api_lists(own_cluster, prometheus, receiver, told):
    api = own_cluster.create_app("billing")
    good, bad = {"url": receiver.url}, {"url": f"{receiver.url}/?status=410"}
    api.put("/throttles/shut", {"paused": True})
    timers = {
        "good": {"schedule": {"after": 0}, "target": good, "parts": 200},
        "retried": {"schedule": {"after": 0}, "target": {"url": f"{receiver.url}/?fail=1"}, "parts": 10},
        "bad": {"schedule": {"after": 0}, "target": bad, "parts": 7},
        "expired": {"schedule": {"at": "2020-01-01T00:00:00Z"}, "target": good, "expires_after": 1},
        "cancelled": {"schedule": {"after": 0}, "target": good, "parts": 3, "throttle": "shut"},
    }
    api.post("/batch", {"put": [{"name": name, **each} for name, each in timers.items()]}).raise_for_status()
    wait_for(lambda: api.all("/executions", timer="cancelled"))
    api.delete("/timers/cancelled")
    wait_for(lambda: not api.all("/timers", state="active"))
    executions, listed_at = api.all("/executions"), time.time()
    wait_for(lambda: prometheus.query(f"timestamp(xtimer_can_fire) > {listed_at}"))

    listed = Counter(execution["state"] for execution in executions)
    assert listed == {"succeeded": 210, "failed": 7, "skipped": 1, "cancelled": 3}
    assert prometheus.query('xtimer_executions_total{app="billing"}', by="outcome") == listed
    assert prometheus.query("xtimer_attempts_total")["billing"] == sum(e["attempt_count"] for e in executions)
    late = [each["lateness_ms"] for each in executions if each["attempt_count"]]
    assert prometheus.query("xtimer_lateness_seconds_count")["billing"] == len(late)
    assert prometheus.query("xtimer_lateness_seconds_sum")["billing"] == pytest.approx(sum(late) / 1000)
    assert prometheus.query("xtimer_owned_shards", by="dispatcher") == {"0": 32, "1": 32}


def test_the_dashboard_and_the_rules_ask_only_for_what_is_scraped(own_cluster, prometheus):
    own_cluster.create_app("idle")
    panels = json.loads((SOURCE / "deploy/grafana-dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    scraped = wait_for(lambda: prometheus.query("xtimer_attempts_total")) and prometheus.query(
        '{job="xtimer"}', by="__name__"
    )

    assert set(re.findall(r"xtimer_\w+", " ".join(queries) + RULES.read_text())) <= scraped.keys()
    for query in queries:
        wait_for(lambda q=query: prometheus.query(q.replace("$app", ".*").replace("$__rate_interval", "1m")))
    token = {"Authorization": f"Bearer {own_cluster.env['XTIMER_METRICS_TOKEN']}"}
    promtool(
        "check", "metrics", text=httpx.get(f"{own_cluster.url}/metrics", headers=token, trust_env=False).text
    )


def test_losing_workers_and_redis_needs_neither_to_be_told(own_cluster, servers, pager):
    def times_told(title):
        return sum(title in call.body.decode() for call in pager.calls)

    for each in (*own_cluster.workers, servers[1]):
        each.kill()
    began = time.monotonic()
    try:
        wait_for(lambda: times_told("No worker is alive") and times_told("Redis does not answer"), 120)
        print(f"Told after {time.monotonic() - began:.1f} s")
    finally:
        servers[1].start()
        own_cluster.start()

    wait_for(lambda: times_told("a worker is alive again") and times_told("Redis answers again"), 120)
    assert (times_told("No worker is alive"), times_told("Redis does not answer")) == (1, 1)


def test_losing_the_database_is_told_by_one_of_five_processes(own_cluster, servers, told):
    servers[0].kill()
    try:
        told("The database")
    finally:
        servers[0].start()

    about_it = [title for title in told("Recovered: the database") if "database" in title]
    assert about_it == ["The database does not answer", "Recovered: the database answers again"]
