"""What the scenarios about neighbours share: fresh roles, the bystander, and the neighbour's requests.

The bystander is a `Ticker` with a receiver of its own. It is judged from just before the load is created, and
for longer than is planned ahead wherever the load could stall planning. Its failed attempts are those
recorded with an error. Destinations are loopback addresses of one receiver process. A round trip to the
database is made by a proxy that holds data back for half of it in each direction.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import httpx

from benchmarks.bursts import at
from benchmarks.meter import counters, since
from benchmarks.neighbours.ticker import Ticker
from benchmarks.receiver import Figures, Receiver, summary
from benchmarks.stage import APP, BATCH, Stage, Timer, sleep_until, timer
from rig.distance import Distance

# The apps. The neighbour is the one that every scenario of the suite uses.
NEIGHBOUR, BYSTANDER, HEALTHY = APP, "bystander", "healthy"
# Long enough to plan a load and read it ahead, so that this is not counted as sending it.
LEAD = 4
PATIENCE = 10
ROUND_TRIP_MS = 10


class Scene:
    def __init__(self, stage: Stage, stack: ExitStack) -> None:
        self.stage = stage
        self._meter = stack.enter_context(stage.meter())
        self._answers: list[bool] = []

    def ask(self, method: str, path: str, body: Any = None, **options: Any) -> float:
        """A request of the neighbour's, and its seconds. Any answer but a 2xx in time is a refusal."""
        began = time.perf_counter()
        try:
            answer = self.stage.api.request(method, path, body, timeout=PATIENCE, **options)
            problem = f"{answer.status_code} {answer.text[:200]}" if answer.is_error else ""
        except httpx.TransportError as error:
            problem = repr(error)
        if problem and all(self._answers):
            print(f"The first refusal: {method} {path}: {problem}", flush=True)
        self._answers.append(not problem)
        return time.perf_counter() - began

    def put(self, timers: Sequence[Timer]) -> None:
        for first in range(0, len(timers), BATCH):
            self.ask("POST", "/batch", {"put": timers[first : first + BATCH]})

    def add_throttles(
        self, prefix: str, count: int, differing: Mapping[str, str] = {}, **limits: Any
    ) -> None:
        """They are named `prefix`-1 and so on."""
        self.stage.send("PUT", f"/throttles/{prefix}", limits)
        original = self.stage.sql("SELECT MAX(id) FROM timers_throttle")[0][0]
        self.stage.copy_row("throttle", original, count, {"name": "CONCAT(name, '-', n)", **differing})
        self.stage.send("DELETE", f"/throttles/{prefix}")

    def tick(self, app: str, receiver: Receiver, url: str = "") -> Ticker:
        ticker = Ticker(receiver, math.ceil(time.time() + 1), url)
        self.stage.put(ticker.timers(), app)
        return ticker

    def watch(self) -> float:
        """Starts the bystander, and returns when its first calls have been made and the window opens."""
        self._bystander = self.tick(BYSTANDER, self.stage.receiver)
        self.opened = self._bystander.start + 0.5
        sleep_until(self.opened)
        return self.opened

    def close_window(self, until: float) -> Figures:
        """The bystander's figures, and those that every scenario has."""
        until = max(until, time.time())
        sleep_until(until)
        figures = self._bystander.figures(self.opened, until)
        failed = self.failed_attempts(BYSTANDER)
        return {**figures, "failed": failed, "window_seconds": until - self.opened, **self.totals()}

    def totals(self) -> Figures:
        return {
            "requests": len(self._answers),
            "refused": self._answers.count(False),
            "peak_mb": self.stage.largest(self._meter.peak_mb()),
            "details": {"CPU s": self._meter.cpu(), "peak MB": self._meter.peak_mb()},
        }

    def _executions(self) -> str:
        tables = {"execution", self.stage.history}
        rows = (f"SELECT id, app_id, timer_id, state, attempt_count FROM timers_{table}" for table in tables)
        return f"({' UNION ALL '.join(rows)}) e"

    def of_app(self, app: str, value: str, condition: str = "TRUE") -> int:
        """An aggregate over an app's executions."""
        query = f"SELECT {value} FROM {self._executions()} WHERE app_id = %s AND {condition}"
        return int(self.stage.sql(query, self.stage.app_id(app))[0][0] or 0)

    def failed_attempts(self, app: str) -> int:
        return self.stage.sql(
            f"SELECT COUNT(*) FROM {self._executions()} "
            "STRAIGHT_JOIN timers_attempt a ON a.execution_id = e.id "
            "WHERE e.app_id = %s AND a.error <> ''",
            self.stage.app_id(app),
        )[0][0]

    def store_burst(self, name: str, count: int, lead: float = LEAD) -> float:
        """A healthy app's one-shots. Returns their instant."""
        due = time.time() + lead + count / 20_000
        self.stage.put_copies(timer(name, at(due), f"{self.stage.other.url}/fast"), count, HEALTHY)
        return due

    def load(self, seconds: float) -> Figures:
        """What the roles and the database spend in the next seconds."""
        stage = self.stage
        counted, before, began = counters(stage.database, stage.redis), self._meter.cpu(), time.time()
        time.sleep(seconds)
        cpu, seconds = since(before, self._meter.cpu()), time.time() - began
        statements = since(counted, counters(stage.database, stage.redis))["statements"]
        return {
            "statements_a_second": statements / seconds,
            "database_percent": 100 * cpu["database"] / seconds,
            "worker_percent": 100 * max(cpu[role.name] for role in stage.cluster.workers) / seconds,
            "dispatcher_percent": 100 * max(cpu[role.name] for role in stage.cluster.dispatchers) / seconds,
        }


def arrivals(receiver: Receiver, count: int, due: float, seconds: float = PATIENCE) -> Figures:
    """Of a burst. If part of it has not come after `seconds`, its rate is that of the part which has."""
    sleep_until(due)
    receiver.wait(count, due + seconds)
    waited, calls = time.time() - due, receiver.take()
    arrived = len({call.id for call in calls})
    taken = summary(calls, count)["seconds"] if arrived >= count else waited
    return {"seconds": taken, "rate": arrived / taken, "left": count - arrived}


def prefixed(prefix: str, figures: Figures, *names: str) -> Figures:
    return {f"{prefix}_{name}": figures[name] for name in names or figures}


@contextmanager
def fresh_scene(
    stage: Stage, env: Mapping[str, str] = {}, descriptors: int = 0, round_trip: int = 0
) -> Iterator[Scene]:
    """New roles on empty tables. They are killed afterwards, with whatever they were still doing."""
    for app in (BYSTANDER, HEALTHY):
        stage.app(app)
    stage.wipe()
    with ExitStack() as stack:
        if round_trip:
            proxy = stack.enter_context(Distance(stage.database, round_trip))
            url = stage.database_url.replace(f":{stage.database.port}/", f":{proxy.port}/")
            env = {**env, "XTIMER_DATABASE_URL": url}
        for role in stage.roles:
            stack.callback(vars(role).update, env=role.env, command=role.command)
            role.env = {**role.env, **env}
            if descriptors and role in stage.cluster.workers:
                role.command = ["sh", "-c", f'ulimit -n {descriptors} && exec "$@"', "sh", *role.command]
        stack.callback(stage.wipe)
        stage.cluster.start()
        yield Scene(stage, stack)
