"""The servers, the cluster and the receivers that all scenarios share."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from copy import copy
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from benchmarks.meter import Meter
from benchmarks.receiver import Call, Receiver
from rig.api import Api, wait_for
from rig.cluster import SOURCE, Cluster, Role
from rig.process import Process
from rig.servers import Database, Redis

NAME = "xtimer"
BUFFER_POOL = "2G"
SERVER_OPTIONS = ("--max-connections=500", "--innodb-log-file-size=1G")
# How far ahead the dispatcher plans, and how long before its instant a burst is stored.
PLAN_AHEAD = 10
BURST_LEAD = 12
BATCH = 1000
# Calls that have not arrived at this rate, plus half a minute, count as missing.
SLOWEST_RATE = 500
APP = "benchmark"
# Tables that hold the installation rather than its work, and those that running roles rely on.
INSTALLATION = {"app", "app_people", "apikey", "broker", "broker_apps", "home", "lease", "marker"}
IN_USE = {"node", "tally", "throttle"}
Timer = dict[str, Any]
T = TypeVar("T")


def instant(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.time()))


def timer(name: str, schedule: dict[str, Any], url: str, order: int = 0, **fields: Any) -> Timer:
    return {"name": name, "schedule": schedule, "target": {"url": url, "json": {"order": order}}, **fields}


class Stage:
    def __init__(self, scale: float, settings: Mapping[str, str], source: Path = SOURCE) -> None:
        self.scale, self.settings, self.source = scale, settings, source
        self._apps: dict[str, Api] = {}
        self.has_history = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.database = stack.enter_context(Database(BUFFER_POOL, SERVER_OPTIONS))
            self.redis = stack.enter_context(Redis())
            self.receiver = stack.enter_context(Receiver(destinations=1, tls=True))
            self.other = stack.enter_context(Receiver("other"))
            self.database_url = self.database.create(NAME)
            cluster = Cluster(
                self.database_url,
                self.redis.url,
                dispatchers=1,
                workers=2,
                env={"XTIMER_CALLBACK_CA_FILE": str(self.receiver.ca_file), **self.settings},
                web_args=(),
                source=self.source,
            )
            self.cluster = stack.enter_context(cluster)
            self.api = self.app(APP)
            self.fast = f"{self.receiver.url}/fast"
            self._connection = self.database.connect(NAME)
            stack.callback(lambda: self._connection.close())
            self._warm_up()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def keep(self, resource: AbstractContextManager[T]) -> T:
        """It is closed with the stage."""
        return self._stack.enter_context(resource)

    def _warm_up(self) -> None:
        self.put([timer(f"warm-{n}", {"after": 1}, self.fast) for n in range(BATCH)])
        self.collect(BATCH, time.time())

    def app(self, name: str, *options: str) -> Api:
        if name not in self._apps:
            self._apps[name] = self.cluster.create_app(name, *options)
        return self._apps[name]

    @contextmanager
    def seen_from(self, server: Database) -> Iterator[Self]:
        """The same stage, whose SQL goes to another of its databases."""
        other = copy(self)
        other.database, other._connection = server, server.connect(NAME)
        with closing(other._connection):
            yield other

    def app_id(self, name: str) -> int:
        return self.sql("SELECT id FROM timers_app WHERE name = %s", name)[0][0]

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.scale))

    def resize(self, dispatchers: int, workers: int) -> None:
        cluster = self.cluster
        for roles, command, wanted in (
            (cluster.dispatchers, "dispatch", dispatchers),
            (cluster.workers, "work", workers),
        ):
            roles += [cluster.add(command) for _ in range(wanted - len(roles))]
            while len(roles) > wanted:
                cluster.processes.remove(role := roles.pop())
                role.stop()
        cluster.start()

    @property
    def roles(self) -> list[Role]:
        return self.cluster.processes

    def meter(self) -> Meter:
        return Meter([*self.roles, self.database, self.redis, self.receiver])

    def largest(self, by_process: Mapping[str, float]) -> float:
        """Among xtimer's own processes."""
        return max(by_process[role.name] for role in self.roles)

    def sql(self, statement: str, *values: Any) -> list[tuple[Any, ...]]:
        cursor = self._connection.cursor()
        cursor.execute(statement, values or None)
        return list(cursor.fetchall())

    def _empty_tables(self, but: set[str]) -> None:
        for (table,) in self.sql("SHOW TABLES LIKE 'timers%'"):
            if table.removeprefix("timers_") not in but:
                self.sql(f"TRUNCATE {table}")

    def clear(self) -> None:
        """Each scenario starts with empty tables, unless it is one of those about history."""
        if not self.has_history:
            self._empty_tables(but=INSTALLATION | IN_USE)
        self.other.release()
        self.other.take()
        self.receiver.take()

    def wipe(self) -> None:
        """Kills the roles and their queries, and forgets their work. `cluster.start` brings them back."""
        self.cluster.kill()
        others = "SELECT id FROM information_schema.processlist WHERE db = %s AND id <> CONNECTION_ID()"
        for (connection,) in self.sql(others, NAME):
            with suppress(self._connection.OperationalError):  # it has ended meanwhile
                self.sql(f"KILL {connection:d}")
        self._empty_tables(but=INSTALLATION)
        self.sql("UPDATE timers_lease SET expires_at = 0")
        own = [self.app_id(name) for name in self._apps]
        self.sql("DELETE FROM timers_apikey WHERE app_id NOT IN %s", own)
        self.sql("DELETE FROM timers_app WHERE id NOT IN %s", own)
        with self.redis.connect() as redis:
            redis.flushall()
        self.other.take()
        self.receiver.take()

    def restart_database(self, buffer_pool: str) -> None:
        self.cluster.stop()
        self._connection.close()
        self.database.stop(600)
        self.database.command.append(f"--innodb-buffer-pool-size={buffer_pool}")
        self.database.start()
        self._connection = self.database.connect(NAME)
        self.cluster.start()
        self._warm_up()

    def send(self, method: str, path: str, body: Any = None, app: str = APP) -> Any:
        response = self.app(app).request(method, path, body)
        if response.is_error:
            raise RuntimeError(f"{method} {path} answered {response.status_code}: {response.text[:500]}")
        return response.json() if response.content else None

    def put(self, timers: Sequence[Timer], app: str = APP) -> None:
        for first in range(0, len(timers), BATCH):
            self.send("POST", "/batch", {"put": timers[first : first + BATCH]}, app)

    def copy_row(self, table: str, original_id: int, count: int, differing: Mapping[str, str]) -> None:
        """`differing` has SQL for some columns, in which `n` counts the copies from 1."""
        columns = [row[0] for row in self.sql(f"SHOW COLUMNS FROM timers_{table}") if row[0] != "id"]
        self.sql(
            f"INSERT INTO timers_{table} (`{'`, `'.join(columns)}`) "
            f"SELECT {', '.join(differing.get(column, f'`{column}`') for column in columns)} "
            f"FROM timers_{table}, JSON_TABLE(%s, '$[*]' COLUMNS (n FOR ORDINALITY)) numbers WHERE id = %s",
            str([0] * count),
            original_id,
        )

    def put_copies(
        self, original: Timer, count: int, app: str = APP, differing: Mapping[str, str] = {}
    ) -> None:
        """Copies of the row that the API stores for `original`, which differ in name, shard and body.

        That takes a fraction of the API's time, and a known one, so the instant can be set beforehand.
        """
        self.put([{**original, "paused": True}], app)  # so that it is not planned before it is copied
        name = "CONCAT(name, '-', n)"
        usual = {
            "name": name,
            "shard": f"CRC32(CONCAT(app_id, '/', {name})) %% 64",
            "target": """REPLACE(target, '"order":0', CONCAT('"order":', n))""",
            "paused": "FALSE",
            "plan_at": "next_due",
        }
        original_id = self.sql("SELECT MAX(id) FROM timers_timer")[0][0]
        self.copy_row("timer", original_id, count, {**usual, **differing})
        self.sql("DELETE FROM timers_timer WHERE id = %s", original_id)

    def burst_instant(self, count: int) -> int:
        """A whole second that leaves the time to store `count` copies."""
        return round(time.time() + BURST_LEAD + 0.5 + count / 20_000)

    @cached_property
    def history(self) -> str:
        """The table of executions that have ended. Release 1.1 has only one for all."""
        return "history" if self.sql("SHOW TABLES LIKE 'timers_history'") else "execution"

    def count(self, *states: str) -> int:
        """They are all unfinished states, or all finished ones."""
        table = "execution" if states[0] in ("pending", "running", "waiting") else self.history
        return self.sql(f"SELECT COUNT(*) FROM timers_{table} WHERE state IN %s", states)[0][0]

    def await_calls(self, count: int, last_due: float) -> None:
        self.receiver.wait(count, last_due + 30 + count / SLOWEST_RATE)

    def collect(self, count: int, last_due: float) -> list[Call]:
        """The calls once every result is recorded, so that no repeat can still come."""
        self.await_calls(count, last_due)
        wait_for(lambda: not self.count("pending", "running"), 60, 0.2)
        return self.receiver.take()

    def bytes_stored(self, *tables: str) -> int:
        names = [f"timers_{table}" for table in tables]
        self.sql(f"ANALYZE TABLE {', '.join(names)}")
        query = "SELECT SUM(data_length + index_length) FROM information_schema.tables"
        return int(self.sql(f"{query} WHERE table_schema = %s AND table_name IN %s", NAME, names)[0][0])

    def race(self, contestants: Sequence[Process], count: int, seconds: float) -> list[Call]:
        """The calls that another scheduler's processes make within `seconds`."""
        self.receiver.wait(count, time.time() + seconds, lambda: not all(each.alive for each in contestants))
        for each in contestants:
            if each.exit_code:
                raise RuntimeError(f"{each.name} exited with {each.exit_code}:\n{each.log[-2000:]}")
        time.sleep(0.3)  # for a repeat to show
        for each in contestants:
            each.kill()
        return self.receiver.take()


@contextmanager
def scratch() -> Iterator[tuple[Path, ExitStack]]:
    """A folder, and a stack for ending the processes that work in it."""
    with tempfile.TemporaryDirectory(prefix="xtimer-benchmark-") as folder, ExitStack() as stack:
        yield Path(folder), stack
