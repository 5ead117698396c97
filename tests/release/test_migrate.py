"""`migrate` beside live processes, and after it was cut short. test_upgrade.py has the whole sequence."""

import re
import sqlite3
from contextlib import closing

import pytest

from rig.cluster import Cluster, Embedded
from tests.release.test_stored_data import restore

IMPATIENT_MIGRATE = """
from django.core.management import execute_from_command_line
from xtimer_project.management.commands import migrate
migrate.LEAVE_SECONDS = 0.5
execute_from_command_line(["xtimer", "migrate"])
"""
# Each of xtimer's migrations is run twice, as if it had been killed just before it was recorded.
EACH_TWICE = """
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

executor = MigrationExecutor(connection)
for migration, _ in executor.migration_plan(executor.loader.graph.leaf_nodes()):
    if (key := (migration.app_label, migration.name))[0] in ("timers", "monitoring"):
        call_command("migrate", *key)
        executor.recorder.record_unapplied(*key)
        call_command("migrate", *key)
call_command("migrate")
"""


@pytest.fixture
def site(database_url, redis_server):
    with closing(Cluster(database_url, redis_server.url, dispatchers=0, workers=0)) as cluster:
        yield cluster


def name_of(url):
    return url.rpartition("/")[2]


def test_a_process_in_one_database_keeps_all_from_being_changed(site, database_server, database_url):
    default, east = name_of(database_url), f"{name_of(database_url)}_east"
    site.env["XTIMER_DATABASES"] = f"east={database_server.create(east)}"
    site.run("migrate", "--database", "east")
    (dispatcher := site.add("dispatch", "--database", "east")).start(wait=False)
    dispatcher.wait_until(lambda: "has yet to join" in dispatcher.log)
    site.run("migrate")
    dispatcher.wait_until(dispatcher.is_ready)
    dispatcher.wait_until(lambda: database_server.query("SELECT 1 FROM timers_node", east))
    last = "FROM django_migrations WHERE name = '0003_alerts'"
    for database in (default, east):
        database_server.query(f"DELETE {last}", database)

    refused = site.shell(IMPATIENT_MIGRATE, check=False)

    assert refused.returncode == 1
    assert re.search(rf"Nothing was migrated.* dispatcher@\S+:{dispatcher.pid}:", refused.stderr)
    assert database_server.query(f"SELECT 1 {last}", default) == []
    assert "0003_alerts" in site.run("migrate", "--plan").stdout
    dispatcher.kill()  # its last heartbeat has to run out
    site.run("migrate")
    assert database_server.query(f"SELECT 1 {last}", east)


def test_a_role_that_waits_for_the_tables_stops_when_told_to(site):
    site.web.start(wait=False)
    site.web.wait_until(lambda: "run 'xtimer migrate'" in site.web.log)

    assert site.web.stop() == 0


def test_each_migration_can_be_run_again_and_gives_the_same_tables(site, database_server, database_url):
    def tables(database):
        names = database_server.query("SHOW TABLES", database)
        shown = (database_server.query(f"SHOW CREATE TABLE {name}", database)[0][1] for (name,) in names)
        return [re.sub(r" AUTO_INCREMENT=\d+", "", text) for text in shown]

    twice, once = name_of(database_url), f"{name_of(database_url)}_once"
    site.shell(EACH_TWICE)
    site.env["XTIMER_DATABASE_URL"] = database_server.create(once)
    site.run("migrate")

    assert tables(twice) == tables(once)


def test_a_table_that_may_be_somebody_elses_is_not_taken_over(site, database_server, database_url):
    database_server.query("CREATE TABLE django_content_type (id int)", name_of(database_url))

    refused = site.run("migrate", check=False)

    assert refused.returncode == 1 and "Traceback" not in refused.stderr
    assert "django_content_type" in refused.stderr and "make it anew" in refused.stderr


def test_what_an_earlier_release_announced_is_announced_again(tmp_path):
    key = restore("1.0", tmp_path)["secret_key"]
    with closing(sqlite3.connect(tmp_path / "xtimer.sqlite3", isolation_level=None)) as database:
        database.execute("UPDATE timers_execution SET announce_at = NULL")
        with closing(Embedded(tmp_path, {"XTIMER_SECRET_KEY": key})) as up:
            up.run("migrate")
        query = "SELECT announce_at = wake_at FROM timers_execution WHERE state = 'pending' AND NOT held"

        assert set(database.execute(f"{query} AND NOT paused")) == {(1,)}
