"""What is true while the history that 1.1 stored is still being converted."""

import json
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

from rig.cluster import Cluster, Embedded
from tests.release.test_stored_data import holds

STORED = Path(__file__).parent / "stored/1.1"
RETRYING = "1a22ee6b000000000000300000000000"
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


RESUME_AT_ONCE = """
import os
from django.core.management import call_command
from tests.local_api import ApiClient
from timers.store import clock
from timers.store.firing import planning
from xtimer_project.management.commands import migrate

migrate.CONVERT_SECONDS = 0
call_command("migrate", verbosity=0)
client = ApiClient(headers={"Authorization": f"Bearer {os.environ['KEY']}", "Host": "localhost"})
assert client.patch("/api/v1/timers/succeeded", {"paused": False}, "application/json").status_code == 200
planning.plan_overdue([1, 2], clock.now())
"""


def test_a_due_time_that_has_ended_ahead_of_its_cursor_is_not_planned_again(tmp_path):
    expected = json.loads((STORED / "expected.json").read_text())
    settings = {"XTIMER_SECRET_KEY": expected["secret_key"], "KEY": expected["api_key"]}
    with closing(sqlite3.connect(tmp_path / "xtimer.sqlite3", isolation_level=None)) as database:
        database.executescript((STORED / "database.sql").read_text())
        # Both were backfilled while paused, and the second was resumed just before the stop.
        database.executescript("""
            UPDATE timers_execution SET origin = 'backfill' WHERE timer_id <= 2;
            UPDATE timers_timer SET phase = 'scheduled', runs = 0, revision = 2, next_due = anchor
                WHERE id <= 2;
            UPDATE timers_timer SET paused = 1 WHERE id = 1;
            UPDATE timers_timer SET plan_at = next_due WHERE id = 2;
        """)

        with closing(Embedded(tmp_path, settings)) as up:
            up.shell(RESUME_AT_ONCE)

        assert list(database.execute("SELECT id FROM timers_execution WHERE timer_id <= 2")) == []
        assert list(database.execute("SELECT phase FROM timers_timer WHERE id <= 2")) == [("finished",)] * 2


TABLES_OF_1_1 = """
from django.core.management import call_command
from django.db import connection
from django.db.backends.mysql.schema import DatabaseSchemaEditor

connection.SchemaEditorClass = DatabaseSchemaEditor
call_command("migrate", "timers", "0002")
"""


def test_any_text_is_converted_in_a_database_whose_default_is_latin1(database_server, database_url):
    name, text = database_url.rpartition("/")[2], "库存不足 😀"
    query = partial(database_server.query, name=name)
    query(f"ALTER DATABASE {name} CHARACTER SET latin1")
    with closing(Cluster(database_url, "memory://localhost/")) as site:
        site.shell(TABLES_OF_1_1)
        with closing(sqlite3.connect(":memory:")) as stored, closing(database_server.connect(name)) as server:
            stored.executescript((STORED / "database.sql").read_text())
            for table, pk in (("app", 1), ("timer", 3), ("execution", RETRYING), ("attempt", 3)):
                row = stored.execute(f"SELECT * FROM timers_{table} WHERE id = ?", [pk])
                columns = ", ".join(f"`{column[0]}` = %s" for column in row.description)
                server.cursor().execute(f"INSERT INTO timers_{table} SET {columns}", row.fetchone())
        for table, column in (("execution", "reason"), ("attempt", "response")):
            query(f"ALTER TABLE timers_{table} MODIFY {column} VARCHAR(500) CHARACTER SET utf8mb4 NOT NULL")
            query(f"UPDATE timers_{table} SET {column} = '{text}'")

        site.run("migrate")

    assert query("SELECT reason, response FROM timers_execution, timers_attempt") == [(text, text)]
    narrow = "SELECT DISTINCT table_name FROM information_schema.columns WHERE character_set_name = 'latin1'"
    assert query(f"{narrow} AND table_schema = DATABASE()") == [("django_migrations",)]
