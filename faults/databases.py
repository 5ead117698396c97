"""Faults of databases as companies run them.

A replica is semi-synchronous and stands behind HAProxy, and Galera is set up as in docs/deploying.md.
"""

import sys
import time
from contextlib import ExitStack, closing, suppress
from random import Random

import MySQLdb

from faults.stage import DATABASE, Stage
from rig.api import wait_for
from rig.databases import Galera, OnSmallDisk, Replicated

TOO_MANY_CONNECTIONS = 1040
FILLING_SECONDS = 120
CLOCK_STEP = 30


def _hold(stage: Stage, seconds: float) -> None:
    time.sleep(seconds)
    stage.watch.wait_for_red()


def switch_over(stage: Stage, random: Random, seconds: float) -> None:
    """The old primary stays up and keeps its connections, but nothing reaches it any more."""
    assert isinstance(stage.store, Replicated)
    stage.database.query("SET GLOBAL read_only = 1")
    _hold(stage, seconds)
    stage.store.promote()


def kill_primary(stage: Stage, random: Random, seconds: float) -> None:
    assert isinstance(stage.store, Replicated)
    stage.database.kill()
    _hold(stage, seconds)
    stage.store.promote()


def kill_galera_writer(stage: Stage, random: Random, seconds: float) -> None:
    """The others and the proxy are left to sort it out. It is over once one of them takes a write."""
    assert isinstance(stage.store, Galera)
    writer = stage.database
    survivor = next(node for node in stage.store.nodes if node is not writer)
    survivor.query("CREATE TABLE IF NOT EXISTS usable (id INT AUTO_INCREMENT PRIMARY KEY)", DATABASE)
    writer.kill()

    def takes_a_write() -> bool:
        with suppress(MySQLdb.OperationalError):
            survivor.query("INSERT INTO usable VALUES ()", DATABASE)
            return True
        return False

    wait_for(takes_a_write, 60)


def fill_disk(stage: Stage, random: Random, seconds: float) -> float:
    """The tables have room left in their files, so the fault bites only some time after the disk is full.

    The disk is a tmpfs that is really filled, and `seconds` count from when the server first says so. The
    binary log is off. The faults of Sentinel and the clocks run on this server too.
    """
    database = stage.database
    assert isinstance(database, OnSmallDisk)
    known = len(database.log)

    def bites() -> bool:
        database.fill()
        return "is full" in database.log[known:] or not database.alive

    wait_for(bites, FILLING_SECONDS, interval=0.5)
    for _ in range(round(seconds * 2)):
        bites()
        time.sleep(0.5)
    stage.watch.wait_for_red()
    database.make_room()
    # MariaDB can crash on a full disk, and come back with a damaged index. These are the runbook's steps.
    with suppress(MySQLdb.OperationalError):
        return _start_and_mend(database)
    database.kill()  # it was still dying
    return _start_and_mend(database)


def _start_and_mend(database: OnSmallDisk) -> float:
    database.start()
    usable_at = time.time()
    for (table,) in database.query("SHOW TABLES LIKE 'timers%'", DATABASE):
        if database.query(f"CHECK TABLE {table}", DATABASE)[-1][-1] != "OK":
            print(f"The server damaged {table}, which is rebuilt", file=sys.stderr)
            database.query(f"ALTER TABLE {table} FORCE", DATABASE)
            usable_at = time.time()
    return usable_at


def exhaust_connections(stage: Stage, random: Random, seconds: float) -> None:
    """Another client takes every free connection, and then each one that xtimer loses."""
    database = stage.database
    with ExitStack() as taken, closing(database.connect()) as admin:
        cursor = admin.cursor()

        def take_all_free() -> None:
            for _ in range(1000):
                try:
                    taken.enter_context(closing(database.connect(user="app")))
                except MySQLdb.OperationalError as error:
                    if error.args[0] != TOO_MANY_CONNECTIONS:
                        raise
                    return

        def none_is_left() -> bool:
            cursor.execute("SELECT id FROM information_schema.processlist WHERE db = %s", [DATABASE])
            for (number,) in (xtimers := cursor.fetchall()):
                with suppress(MySQLdb.OperationalError):  # it has ended by itself
                    cursor.execute(f"KILL {number:d}")
                take_all_free()
            take_all_free()
            return not xtimers

        take_all_free()
        time.sleep(2)
        wait_for(none_is_left, 60, interval=0.01)
        _hold(stage, seconds)


def step_database_clock(stage: Stage, random: Random, seconds: float) -> None:
    """Back and then forward, so that the receiver's clock can still tell what is early.

    Meanwhile two throttles work off backlogs, and must keep their pace and their cap. Edits rest, because
    what they promise is reckoned by the judge's clock. Follow-ups that start during the step bear the
    database's time, and are checked but not timed.
    """
    assert stage.database_clock
    stage.database_clock.set(-CLOCK_STEP)
    time.sleep(seconds)
    stage.database_clock.set(0)
    wait_for(
        lambda: float(stage.database.query("SELECT UNIX_TIMESTAMP()")[0][0]) > time.time() - CLOCK_STEP / 2
    )
