"""Servers that are too old, read-only or set to another character set."""

from contextlib import closing, contextmanager

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import OperationalError
from django.db.backends.base import base

from rig.api import wait_for
from rig.cluster import Cluster
from rig.servers import Database, Redis
from tests.conftest import or_skip
from timers.store import sql
from xtimer_project.mysql import base as backend


@pytest.fixture(scope="module")
def server():
    with or_skip(lambda: Database("32M")) as running:
        yield running


@pytest.fixture(scope="module")
def url(server):
    """A migrated database whose default is latin1, for a user with no rights outside it."""
    server.query("CREATE DATABASE xtimer CHARACTER SET latin1")
    server.query("CREATE TABLE not_ours (name VARCHAR(10))", "xtimer")
    with closing(Cluster(server.app_user("xtimer"), "memory://localhost/")) as cluster:
        cluster.run("migrate")
    return server.app_user("xtimer")


@pytest.fixture
def cluster(url):
    """Not started."""
    with or_skip(Redis) as redis, closing(Cluster(url, redis.url, dispatchers=1, workers=1)) as cluster:
        cluster.env["XTIMER_SECRET_KEY"] = "the same in every test"
        for role in cluster.processes:
            role.env = cluster.env
        yield cluster


@contextmanager
def read_only(server):
    server.query("SET GLOBAL read_only = 1")
    try:
        yield
    finally:
        server.query("SET GLOBAL read_only = 0")


@pytest.mark.parametrize(
    ("version", "needed"),
    [("10.5.27-MariaDB", "10.6"), ("10.6.0-MariaDB", None), ("8.0.16", "8.0.17"), ("8.0.17", None)],
)
def test_a_server_that_is_too_old_is_refused(connect, url, monkeypatch, version, needed):
    monkeypatch.setattr(base, "RAN_DB_VERSION_CHECK", set())
    connection = connect(url)
    connection.mysql_server_info = version

    if needed:
        with pytest.raises(ImproperlyConfigured, match=f"use {needed} or later"):
            connection.ensure_connection()
        assert connection.connection is None
    else:
        connection.check_database_version_supported()


def test_migrate_gives_its_own_tables_and_no_others_every_character(server, url):
    narrow = """SELECT DISTINCT table_name FROM information_schema.columns
        WHERE table_schema = 'xtimer' AND character_set_name = 'latin1' ORDER BY 1"""
    exact = "SHOW FULL COLUMNS FROM timers_timer LIKE 'name'"

    assert server.query(narrow) == [("not_ours",)]
    assert server.query(exact, "xtimer")[0][2] in ("utf8mb4_nopad_bin", "utf8mb4_0900_bin")


def test_roles_wait_for_a_writer_and_then_record_any_text(server, cluster, receiver):
    def all_say(words):
        return all(words in role.log for role in cluster.processes)

    api = cluster.create_app("shop")
    server.stop()
    server.command.append("--read-only")
    for role in cluster.processes:
        role.start(wait=False)
    wait_for(lambda: all_say("The database is not available. Waiting"), 60)
    assert cluster.workers[0].stop() == 0
    cluster.workers[0].start(wait=False)
    server.start()
    wait_for(lambda: all_say("The database is read-only. Waiting"), 60)
    assert not any(role.is_ready() for role in cluster.processes)

    server.query("SET GLOBAL read_only = 0")
    assert all(role.alive for role in cluster.processes)
    cluster.start()

    api.put("/timers/a", {"schedule": {"after": 0}, "target": {"url": f"{receiver.url}/?body=成功🎉"}})
    [execution] = wait_for(lambda: api.all("/executions", state="succeeded"))
    assert api.get(f"/executions/{execution['id']}").json()["attempts"][0]["response"] == "成功🎉"


def test_an_unknown_database_stops_a_role_at_once(server):
    with closing(Cluster(server.create("known") + "_not", "memory://localhost/")) as cluster:
        done = cluster.run("dispatch", check=False)

    assert done.returncode == 1
    assert "Unknown database" in done.stderr


def test_a_connection_that_only_reads_leaves_a_server_that_became_read_only(
    connect, server, url, monkeypatch
):
    def number():
        with connection.cursor() as cursor:
            cursor.execute("SELECT CONNECTION_ID()")
            return cursor.fetchone()

    monkeypatch.setattr(backend, "CHECK_EVERY_SECONDS", 0)
    connection = connect(url)
    first = number()
    assert number() == first

    with read_only(server):
        assert number() != first


def test_not_even_a_privileged_user_writes_to_a_read_only_server(connect, server, url):
    connection = connect(url.replace("app:", f"{server.user}:"))

    with read_only(server), pytest.raises(OperationalError) as refusal:
        connection.cursor().execute("INSERT INTO not_ours VALUES ('a')")

    assert sql.describe(refusal.value) == "The database is read-only."
