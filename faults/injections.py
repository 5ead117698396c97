"""The faults. Each breaks something, holds it for some seconds, and puts it back."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from random import Random

import MySQLdb
import psutil

from faults import databases
from faults.stage import DATABASE, Stage
from rig.api import wait_for
from rig.process import Process


def restart_each_role(stage: Stage, random: Random, seconds: float) -> None:
    for role in stage.cluster.processes:
        if (code := role.stop()) != 0:
            raise RuntimeError(f"{role.name} exited with {code} on SIGTERM")
        role.start()
        time.sleep(seconds)


def kill_dispatcher(stage: Stage, random: Random, seconds: float) -> None:
    _kill([random.choice(stage.cluster.dispatchers)], seconds)


def kill_worker(stage: Stage, random: Random, seconds: float) -> None:
    _kill([random.choice(stage.cluster.workers)], seconds)


def kill_web(stage: Stage, random: Random, seconds: float) -> None:
    """Meanwhile more connections create and delete orders, so that the kills meet shared commits."""
    for _ in range(3):
        time.sleep(seconds * random.uniform(0.5, 1))
        _kill([stage.cluster.web], 0)


def freeze_roles(stage: Stage, random: Random, seconds: float) -> None:
    _freeze([random.choice(stage.cluster.dispatchers), random.choice(stage.cluster.workers)], seconds)


def freeze_roles_in_transactions(stage: Stage, random: Random, seconds: float) -> None:
    frozen = [
        _catch_in_transaction(stage, roles) for roles in (stage.cluster.dispatchers, stage.cluster.workers)
    ]
    _freeze(frozen, seconds)


def kill_redis(stage: Stage, random: Random, seconds: float) -> None:
    _kill([stage.redis], seconds)


def hang_redis(stage: Stage, random: Random, seconds: float) -> None:
    _freeze([stage.redis], seconds)


def flush_redis(stage: Stage, random: Random, seconds: float) -> None:
    for _ in range(round(seconds * 2)):
        stage.redis.connect().flushall()
        time.sleep(0.5)


def fail_redis_over(stage: Stage, random: Random, seconds: float) -> None:
    old = stage.redis
    old.kill()
    wait_for(lambda: stage.redis is not old, 60)
    time.sleep(seconds)
    old.start()
    old.connect().replicaof("127.0.0.1", stage.redis.port)


def kill_database(stage: Stage, random: Random, seconds: float) -> None:
    _kill([stage.database], seconds)


def hang_database(stage: Stage, random: Random, seconds: float) -> None:
    _freeze([stage.database], seconds)


def hang_east(stage: Stage, random: Random, seconds: float) -> None:
    assert stage.east
    _freeze([stage.east], seconds)


def cut_connections(stage: Stage, random: Random, seconds: float) -> None:
    for _ in range(round(seconds * 2)):
        time.sleep(random.uniform(0, 1))
        for (connection,) in stage.database.query(
            f"SELECT id FROM information_schema.processlist WHERE db = '{DATABASE}'"
        ):
            with suppress(MySQLdb.OperationalError):  # it has ended by itself
                stage.database.query(f"KILL {connection}")


def move_clock(*offsets: int) -> Callable[[Stage, Random, float], None]:
    """With libfaketime, for one node: a dispatcher, a worker and the web server."""

    def inject(stage: Stage, random: Random, seconds: float) -> None:
        assert stage.clock
        for offset in offsets:
            stage.clock.set(offset)
            time.sleep(seconds / len(offsets))
        stage.clock.set(0)

    return inject


def kill_everything(stage: Stage, random: Random, seconds: float) -> None:
    for process in [*stage.cluster.processes, *stage.servers]:
        process.freeze()  # so that none sees another one go
    stage.cluster.kill()
    _kill(stage.servers, seconds)
    for role in stage.cluster.processes:
        role.start(wait=False)


def _kill(processes: list[Process], seconds: float) -> None:
    for process in processes:
        process.kill()
    time.sleep(seconds)
    for process in processes:
        process.start()


def _freeze(processes: list[Process], seconds: float) -> None:
    for process in processes:
        process.freeze()
    time.sleep(seconds)
    for process in processes:
        process.thaw()


def _catch_in_transaction(stage: Stage, roles: Sequence[Process]) -> Process:
    """Stall all writes, freeze the roles, let their statements through, and keep one that holds row locks."""
    holders = """SELECT SUBSTRING_INDEX(host, ':', -1) FROM information_schema.processlist
        JOIN information_schema.innodb_trx ON trx_mysql_thread_id = id
        WHERE trx_rows_locked > 0 AND command = 'Sleep'"""
    for attempt in range(100):
        role = roles[attempt % len(roles)]
        with closing(stage.database.connect(DATABASE)) as connection:
            connection.cursor().execute("LOCK TABLES timers_execution READ")
            time.sleep(0.2)
            role.freeze()
        time.sleep(0.15)
        ports = {connection.laddr.port for connection in psutil.Process(role.pid).net_connections("tcp")}
        if ports & {int(port) for (port,) in stage.database.query(holders)}:
            return role
        role.thaw()
    raise RuntimeError(f"{roles[0].name} was never caught inside a transaction")


@dataclass(frozen=True)
class Fault:
    name: str
    description: str
    inject: Callable[[Stage, Random, float], float | None]  # returns when it ended, if that is not just now
    seconds: float
    bound: float  # the latest that a due timer may fire
    breaks: frozenset[str]  # faults that break different things may run at once
    needs: str = ""
    from_recovery: bool = False  # the bound counts from the fault's end
    cuts_calls: bool = False
    freezes: bool = False
    stops_firing: bool = False  # for long enough that health must be seen red
    amid_orders: bool = False
    strikes: str = ""  # one of several databases; the bound is then for the apps in the others


ROLES, BROKER, STORE, CLOCK = (frozenset([part]) for part in ("roles", "broker", "database", "clock"))

# fmt: off
FAULTS = {fault.name: fault for fault in [
    Fault("restart", "each role stopped with SIGTERM and started again", restart_each_role, 1, 1,
          ROLES | STORE),  # "no repeats" needs a database to record in
    Fault("dispatcher-killed", "one dispatcher killed", kill_dispatcher, 13, 10, ROLES),
    Fault("worker-killed", "one worker killed with calls in flight", kill_worker, 11, 15, ROLES,
          cuts_calls=True),
    Fault("web-killed", "the web server killed three times amid shared commits", kill_web, 2, 1, ROLES,
          amid_orders=True),
    Fault("frozen", "a dispatcher and a worker frozen for 20 s", freeze_roles, 20, 15, ROLES,
          cuts_calls=True, freezes=True),
    Fault("frozen-in-transaction", "the same, each inside a transaction", freeze_roles_in_transactions,
          20, 15, ROLES | STORE, cuts_calls=True, freezes=True),
    Fault("redis-killed", "Redis killed", kill_redis, 11, 5, BROKER),
    Fault("redis-hung", "Redis hung", hang_redis, 11, 5, BROKER),
    Fault("redis-flushed", "Redis flushed twice a second", flush_redis, 5, 5, BROKER),
    Fault("redis-failover", "Redis failed over by Sentinel", fail_redis_over, 8, 5, BROKER, "sentinel"),
    Fault("database-killed", "the database killed", kill_database, 11, 15, STORE, from_recovery=True,
          stops_firing=True),
    Fault("database-hung", "the database hung", hang_database, 11, 15, STORE, from_recovery=True),
    Fault("database-cut", "the database's connections cut twice a second", cut_connections, 5, 15, STORE,
          from_recovery=True),
    Fault("connections-exhausted", "the database's connections all taken by others",
          databases.exhaust_connections, 9, 15, STORE, from_recovery=True, stops_firing=True),
    Fault("disk-full", "the database's disk full", databases.fill_disk, 12, 15, STORE, "small disk",
          from_recovery=True, stops_firing=True),
    Fault("database-clock", "the database's clock stepping 30 s back, and forward again",
          databases.step_database_clock, 8, 15, STORE, "database clock", from_recovery=True),
    Fault("switchover", "a switchover, with the old primary left running", databases.switch_over, 9, 15,
          STORE, "replica", from_recovery=True, stops_firing=True),
    Fault("primary-killed", "the primary killed, and its replica promoted", databases.kill_primary, 9, 15,
          STORE, "replica", from_recovery=True, stops_firing=True),
    Fault("galera-writer-killed", "Galera's writer killed (MariaDB only)", databases.kill_galera_writer,
          1, 15, STORE, "galera", from_recovery=True),
    Fault("default-killed", "of two databases, the default one killed: the other's apps", kill_database,
          11, 1, STORE, "databases", stops_firing=True, strikes="default"),
    Fault("default-hung", "of two databases, the default one hung: the other's apps", hang_database,
          11, 1, STORE, "databases", stops_firing=True, strikes="default"),
    Fault("second-hung", "of two databases, the second one hung: the other's apps", hang_east,
          11, 1, STORE, "databases", stops_firing=True, strikes="east"),
    Fault("clock-ahead", "a node's clock 30 s ahead", move_clock(30), 11, 5, CLOCK, "clock"),
    Fault("clock-behind", "a node's clock 30 s behind", move_clock(-30), 11, 5, CLOCK, "clock"),
    Fault("clock-stepping", "a node's clock stepping", move_clock(30, -30, 10, -10), 8, 5, CLOCK, "clock"),
    Fault("everything-killed", "everything killed at once", kill_everything, 3, 15, ROLES | BROKER | STORE,
          from_recovery=True, cuts_calls=True),
]}
# fmt: on
