"""What a cluster writes and reads while nothing is due, by the database's own counters."""

import time
from collections.abc import Callable
from contextlib import ExitStack

from benchmarks.meter import counters, since
from benchmarks.receiver import Figures, Receiver, faults
from benchmarks.stage import NAME, Stage, timer
from rig.cluster import Cluster
from rig.servers import Database, Redis

SECONDS = 20
# Until the roles have shared out their work.
SETTLING_SECONDS = 6
# The alerts take up each failing destination once more after 30 s.
ALERTS_SETTLED_SECONDS = 45
FEW, MANY = 100, 1000


def _each_second(read: Callable[[], dict[str, float]], seconds: float) -> dict[str, float]:
    before, began = read(), time.monotonic()
    time.sleep(seconds)
    return {name: gain / (time.monotonic() - began) for name, gain in since(before, read()).items()}


def binary_log(stage: Stage) -> Figures:
    """Of two dispatchers, two workers, beat and a web server, on a database server of their own."""
    with ExitStack() as stack:
        database = stack.enter_context(Database(options=("--log-bin=binary", "--server-id=1")))
        url, redis = database.create(NAME), stack.enter_context(Redis())
        stack.enter_context(Cluster(url, redis.url, beat=True, env=stage.settings, source=stage.source))
        time.sleep(SETTLING_SECONDS)

        def read() -> dict[str, float]:
            logged = sum(file[1] for file in database.query("SHOW BINARY LOGS"))
            return {"binary_log_bytes": logged, "statements": counters(database, redis)["statements"]}

        return _each_second(read, stage.scaled(SECONDS, least=6))


def waiting_retries(stage: Stage) -> Figures:
    """Each destination has failed once, and is retried in an hour."""
    few, many, rows_read = stage.scaled(FEW), stage.scaled(MANY, least=2), []
    with Receiver("failing", many) as receiver:
        timers = [
            timer(f"retried-{n}", {"after": 0}, f"{url}/fail", retry={"backoff": "1h"})
            for n, url in enumerate(receiver.destinations)
        ]
        for first, last in ((0, few), (few, many)):
            stage.put(timers[first:last])
            receiver.wait(last, time.time() + 60)
            time.sleep(ALERTS_SETTLED_SECONDS)
            counted = _each_second(lambda: counters(stage.database, stage.redis), SECONDS)
            rows_read.append(counted["rows_read"])
        figures = {"rows_read": rows_read[1], "growth": rows_read[1] / rows_read[0]}
        return {**figures, **faults(receiver.take(), many)}
