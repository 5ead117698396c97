"""What is true while the history that 1.1 stored is still being converted."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from rig.cluster import Embedded
from tests.release.test_stored_data import holds

STORED = Path(__file__).parent / "stored/1.1"
STEP_BY_STEP = """
import json, os
from django.core.management import call_command
from tests.local_api import ApiClient
from timers.background.step import Step
from timers.store import clock
from timers.store.housekeeping import conversion, retention
from xtimer_project.management.commands import migrate

migrate.CONVERT_SECONDS, conversion.BATCH = 0, 1
call_command("migrate", verbosity=0)
client = ApiClient(headers={"Authorization": f"Bearer {os.environ['KEY']}", "Host": "localhost"})
failed, backfill = os.environ["FAILED"], json.loads(os.environ["BACKFILL"])

def ask(method, path, body=None):
    return client.generic(method, f"/api/v1{path}", json.dumps(body) if body else "", "application/json")

seen = {
    "first": ask("GET", "/executions").json()["results"],
    "timers": ask("GET", "/timers").json()["results"],
    "refused": [
        ask("GET", f"/executions/{failed}").status_code,
        ask("POST", f"/executions/{failed}/retry").status_code,
        ask("POST", "/executions/replay", {"state": "failed"}).status_code,
        ask("POST", *backfill).status_code,
    ],
    "said": conversion.unfinished(),
}
conversion.go_on(Step())
seen["purged"] = retention.purge(clock.now() * 2, 1)
conversion.go_on_for(60)
listed = ask("GET", "/executions").json()["results"]
seen["last"] = [ask("GET", f"/executions/{each['id']}").json() for each in listed]
print(json.dumps(seen))
"""


def test_work_comes_first_and_what_needs_the_history_waits_for_it(tmp_path):
    expected = json.loads((STORED / "expected.json").read_text())
    stored, timers = expected["replies"]["/executions"], expected["replies"]["/timers"]
    failed = next(each["id"] for each in stored if each["state"] == "failed")
    name, (due, *_) = next(iter(expected["due_times"].items()))
    backfill = json.dumps([f"/timers/{name}/backfill", {"start": due, "end": due}])
    settings = {"XTIMER_SECRET_KEY": expected["secret_key"], "KEY": expected["api_key"]}
    with closing(sqlite3.connect(tmp_path / "xtimer.sqlite3", isolation_level=None)) as database:
        database.executescript((STORED / "database.sql").read_text())

        with closing(Embedded(tmp_path, {**settings, "FAILED": failed, "BACKFILL": backfill})) as up:
            seen = json.loads(up.shell(STEP_BY_STEP).stdout.splitlines()[-1])

        assert not list(database.execute("SELECT 1 FROM sqlite_master WHERE name LIKE 'timers_old%'"))
    first = {each["id"] for each in seen["first"]}
    assert {each["id"] for each in stored if not each["finished_at"]} <= first and failed not in first
    assert [each["state"] for each in seen["timers"]] == [each["state"] for each in timers]
    assert (seen["refused"], len(seen["said"])) == ([503] * 4, 1)
    assert seen["purged"] == {"executions": 0, "timers": 0}
    last = {each["id"]: each for each in seen["last"]}
    assert holds(last, {each["id"]: each for each in stored})
