"""A statement that xtimer gives up on also ends on the server."""

from contextlib import closing

import pytest
from django.db import OperationalError

from rig.api import wait_for
from rig.cluster import Cluster
from xtimer_project.mysql import abandoned


@pytest.fixture
def name(database_url):
    return database_url.rpartition("/")[2]


@pytest.fixture
def running(database_server, name):
    query = f"SELECT info FROM information_schema.processlist WHERE db = '{name}' AND command = 'Query'"
    return lambda: database_server.query(query)


@pytest.fixture
def locked_row(database_server, name):
    """Waiting for it stands for any slow statement, and takes no CPU."""
    database_server.query("CREATE TABLE slow (id INT PRIMARY KEY, n INT) SELECT 1 AS id, 0 AS n", name)
    with closing(database_server.connect(name)) as holder:
        holder.begin()
        holder.query("UPDATE slow SET n = 1")
        yield


def give_up_on(statement, connection):
    with pytest.raises(OperationalError) as lost, connection.cursor() as cursor:
        cursor.execute("SET innodb_lock_wait_timeout = 200")
        cursor.execute(statement)
    assert lost.value.args[0] in (2013, 2026)  # the connection is lost, in plain text or with TLS
    connection.close()


def test_abandoned_statements_do_not_pile_up(connect, database_url, locked_row, running):
    connection = connect(f"{database_url}?read_timeout=1")

    for statement in ("UPDATE slow SET n = 2", "INSERT INTO slow VALUES (1, 3)", "DELETE FROM slow"):
        give_up_on(statement, connection)

    wait_for(lambda: not running(), 20)


def test_the_server_ends_a_query_whose_process_has_gone(
    connect, database_url, locked_row, running, monkeypatch
):
    monkeypatch.setattr(abandoned, "end_soon", lambda *_: None)

    give_up_on("SELECT * FROM slow FOR UPDATE", connect(f"{database_url}?read_timeout=1"))

    wait_for(lambda: not running(), 20)


def test_a_connection_that_only_has_the_same_number_is_left_alone(connect, database_url):
    other = connect(database_url)
    other.ensure_connection()

    abandoned._end(other.get_connection_params(), other.thread_id)

    assert other.is_usable()


def test_migrate_has_no_time_limit(database_server, database_url, name):
    with closing(Cluster(f"{database_url}?read_timeout=1", "memory://localhost/")) as cluster:
        cluster.run("migrate", "contenttypes", "0001")
        slow = "CREATE TRIGGER slow BEFORE INSERT ON django_migrations FOR EACH ROW SET @cut = SLEEP(2.5)"
        database_server.query(slow, name)

        assert "OK" in cluster.run("migrate", "contenttypes").stdout
