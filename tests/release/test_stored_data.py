"""What each release stored must open, whole, and fire. Only its own code adds to a folder in `stored`."""

import json
import re
import sqlite3
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from rig.api import Api, wait_for
from rig.cluster import Cluster, Embedded
from timers.timing import format_instant

STORED = Path(__file__).parent / "stored"
RELEASES = sorted(folder.name for folder in STORED.iterdir())
STORED_PORT = re.compile(r"\b(127\.0\.0\.1|localhost):19999\b")
# Read while xtimer is stopped, or it would purge the audit log as the data grows old.
ACCOUNTS = """
import json, os
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client
from timers.store.accounts import brokers, identities, people

call_command("migrate", verbosity=0)
found = {"people": {}, "brokers": {}}
for user in User.objects.all():
    role, *apps = people.grants_of(user)
    found["people"][user.username] = [role, *(sorted(map(str, each)) for each in apps)]
for name, address in brokers.granted("shop").items():
    found["brokers"][name] = [address.kind, address.hosts, address.space, address.user, address.password]
api = Client(headers={"Authorization": f"Bearer {os.environ['API_KEY']}"})
found["audit"] = api.get("/api/v1/audit?limit=1000").json()["results"]
found["replays"] = api.get("/api/v1/replays").json()["results"]
back = identities.admit("https://id.example.com", "248289761001", "another name", ["xtimer:shop:viewer"])
print(json.dumps({**found, "signs_in_as": back.username}))
"""


def holds(found, stored):
    """A later release may add fields."""
    if isinstance(stored, dict):
        return all(key in found and holds(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored


def restore(release, folder, port=19999):
    """Returns what is expected of it. Its timers call `port`."""

    def read(name):
        return STORED_PORT.sub(rf"\1:{port}", (STORED / release / name).read_text())

    with closing(sqlite3.connect(folder / "xtimer.sqlite3")) as database:
        database.executescript(read("database.sql"))
    return json.loads(read("expected.json"))


@contextmanager
def in_place(folder, settings, request):
    with Embedded(folder, settings) as up:
        yield up


@contextmanager
def copied_to_a_cluster(folder, settings, request):
    url, redis = request.getfixturevalue("database_url"), request.getfixturevalue("redis_server")
    with closing(sqlite3.connect(folder / "xtimer.sqlite3")) as database, database:
        # `up` makes a login, which the stored data leaves out.
        database.execute(
            "INSERT INTO auth_user (username, password, is_superuser, is_staff, is_active, date_joined, "
            "first_name, last_name, email) VALUES ('admin', '!', 1, 1, 1, '2026-10-01 08:00:00', '', '', '')"
        )
        # As when it was stopped just now: the last heartbeat is good for five seconds.
        database.execute(
            "INSERT INTO timers_node (name, role, endpoints, started_at, alive_until) "
            "VALUES ('worker@laptop:1', 'worker', '[]', 0, ?)",
            [int(time.time() + 5) * 1000],
        )
    with closing(Embedded(folder, settings)) as stopped:
        assert "Copied and checked" in stopped.run("copy-to", url).stdout
        again = stopped.run("copy-to", url, check=False)
        assert (again.returncode, again.stderr) == (1, "xtimer: The database to copy to is not empty.\n")
    with Cluster(url, redis.url, dispatchers=1, workers=1, env=settings) as cluster:
        yield cluster
        assert "admin" in cluster.run("person", "list").stdout
        assert "is running" in cluster.run("copy-to", url, check=False).stderr


def check_schedules_that_are_now_refused(site, shop, requests, folder):
    """They can be sent back in every way, and `status` names them."""
    before = {name: shop.get(f"/timers/{name}").json() for name in requests}
    for name, request in requests.items():
        assert shop.post("/timers", {**request, "name": "new"}).status_code == 400
        assert shop.post("/timers", {**request, "name": name}).status_code == 200
        assert shop.put(f"/timers/{name}", request).status_code == 200
        assert shop.put(f"/timers/{name}", before[name]).status_code == 200
        assert shop.patch(f"/timers/{name}", {"labels": {"a": "b"}}).status_code == 200
    results = shop.post("/batch", {"put": list(before.values())}).json()["results"]
    assert {each["outcome"] for each in results} == {"updated"}
    # This test's receiver could not be written into an endpoint's sealed copy of its URL.
    for endpoint in shop.all("/endpoints"):
        shop.put(f"/endpoints/{endpoint['name']}", {"url": endpoint["url"], "headers": {"X-Token": "new"}})
    site.env |= {"XTIMER_URL": site.url, "XTIMER_API_KEY": shop.key}
    (folder / "timers.yaml").write_text(site.run("export").stdout)
    site.run("apply", str(folder / "timers.yaml"))
    for name, timer in before.items():
        kept = {key: timer[key] for key in ("schedule", "next_run_at")}
        assert holds(shop.get(f"/timers/{name}").json(), kept)
    named = re.findall(r"The timer '(.*)' of shop fires as it did", site.run("status").stdout)
    assert sorted(named) == sorted(name for name, timer in before.items() if timer["next_run_at"])


def check_what_was_waiting(shop, waiting, receiver):
    """A held call has missed its deadline by now, and goes when its hold ends. A long job can report."""
    [held], [job] = ([each for each in waiting if each["state"] == state] for state in ("pending", "waiting"))
    wait_for(lambda: shop.get(f"/executions/{held['id']}").json()["missed_deadline"], interval=0.2)
    assert shop.get(f"/executions/{held['id']}").json()["reason"] == held["reason"]
    assert receiver.find(timer="held") == []
    shop.delete("/holds/outage").raise_for_status()
    assert [call.id for call in receiver.wait(timer="held")] == [held["id"]]
    report = shop.post(f"/executions/{job['id']}/complete", {"attempt": 1, "ok": True})
    assert report.json()["state"] == "succeeded"


@pytest.mark.parametrize(
    ("release", "opened"),
    [*((each, in_place) for each in RELEASES), ("1.0", copied_to_a_cluster), ("1.1", copied_to_a_cluster)],
)
def test_stored_data_opens_whole_and_fires(release, opened, tmp_path, receiver, request):
    expected = restore(release, tmp_path, receiver.port)
    replies = expected["replies"]
    waiting = [each for each in replies["/executions"] if each["timer"] in ("held", "long-job")]
    owed = {"retrying": 1, "cut-off": 1, "订单-1042": 1, "sharded": 4, **expected.get("further_calls", {})}
    owed |= {name: len(times) for name, times in expected["due_times"].items()}
    settings = {"XTIMER_SECRET_KEY": expected["secret_key"], "XTIMER_RETENTION": "36500d"}

    with opened(tmp_path, settings, request) as site, closing(Api(site.url, expected["api_key"])) as shop:
        calls = receiver.wait(sum(owed.values()))
        for timer in replies["/timers"]:
            del timer["state"], timer["next_run_at"]
        for path in replies.keys() - {"/executions"}:
            assert holds(shop.all(path), replies[path]), path
        for execution in replies["/executions"]:
            if execution["state"] in ("succeeded", "failed", "skipped", "cancelled"):
                assert holds(shop.get(f"/executions/{execution['id']}").json(), execution)
        if release == "1.1":  # it stored 2096-01-01, which is a year late
            assert shop.get("/timers/week-52").json()["next_run_at"] == "2095-01-02T09:00:00.000Z"
        if opened is in_place and expected["now_refused"]:
            check_schedules_that_are_now_refused(site, shop, expected["now_refused"], tmp_path)
        if waiting:
            check_what_was_waiting(shop, waiting, receiver)

    for name, times in expected["due_times"].items():
        assert sorted(format_instant(round(call.due * 1000)) for call in calls if call.timer == name) == times
    assert Counter(call.timer for call in calls) == owed
    unfinished = {each["id"] for each in replies["/executions"] if each["timer"] in ("retrying", "cut-off")}
    assert {call.id for call in calls if call.attempt == 2} == unfinished
    (overdue,) = receiver.find("/overdue")
    assert overdue.headers["X-Token"] == "a stored secret"
    assert Webhook(expected["signing_secret"]).verify(overdue.body, dict(overdue.headers)) == {"order": 1042}


@pytest.mark.parametrize("release", RELEASES[2:])  # test_roles.py and test_upgrade.py have the first two
def test_people_brokers_and_the_audit_log_open_whole(release, tmp_path):
    expected = restore(release, tmp_path)
    settings = {"XTIMER_SECRET_KEY": expected["secret_key"], "API_KEY": expected["api_key"]}

    with closing(Embedded(tmp_path, settings)) as stopped:
        found = json.loads(stopped.shell(ACCOUNTS).stdout.splitlines()[-1])

    assert holds(found, expected["accounts"])
