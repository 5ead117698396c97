from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from rig.api import wait_for
from timers.store import sql


@pytest.mark.parametrize("rows", [6000, 60_000])
def test_locking_a_long_list_of_ids_locks_no_other_row(connect, database_server, database_url, rows):
    ids = [f"{n:032}" for n in range(rows)]
    wanted = ids[::3]
    with closing(database_server.connect(database_url.rpartition("/")[2])) as other:
        other.query("CREATE TABLE many (id VARCHAR(32) PRIMARY KEY, version INT DEFAULT 0)")
        other.cursor().executemany("INSERT INTO many (id) VALUES (%s)", [[each] for each in ids])
        with connect(database_url).cursor() as cursor:
            cursor.execute("BEGIN")
            query = f"SELECT id, version FROM many FORCE INDEX (PRIMARY) WHERE id IN {sql.marks(wanted)}"
            assert cursor.execute(f"{query} FOR UPDATE SKIP LOCKED", wanted) == len(wanted)

        free = other.cursor().execute("SELECT id FROM many FOR UPDATE SKIP LOCKED")

    assert free == rows - len(wanted)


@pytest.fixture
def snapshot_isolation(database_server):
    """On for new connections, as it is from MariaDB 11.6. MySQL has no such thing."""
    found = database_server.query("SHOW GLOBAL VARIABLES LIKE 'innodb_snapshot_isolation'")
    for name, _ in found:
        database_server.query(f"SET GLOBAL {name} = ON")
    yield
    for name, before in found:
        database_server.query(f"SET GLOBAL {name} = {before}")


def test_a_statement_may_lock_a_row_that_has_changed_since_it_began(
    connect, database_server, database_url, snapshot_isolation
):
    """A pull finds rows without a lock, and locks each in a subquery."""
    name = database_url.rpartition("/")[2]
    database_server.query("CREATE TABLE due (id INT PRIMARY KEY, n INT) SELECT 1 AS id, 0 AS n", name)
    waiting = "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'"

    def commit_once_waited_for():
        wait_for(lambda: int(database_server.query(waiting)[0][1]), 20)
        other.commit()

    with closing(database_server.connect(name)) as other, connect(database_url).cursor() as cursor:
        other.begin()
        other.query("UPDATE due SET n = 1")
        cursor.execute("BEGIN")
        with ThreadPoolExecutor() as pool:
            pool.submit(commit_once_waited_for)
            cursor.execute("SELECT (SELECT n FROM due WHERE id = e.id FOR UPDATE) FROM due e")

        assert cursor.fetchall() == ((1,),)
