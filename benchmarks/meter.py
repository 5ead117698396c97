"""What processes and servers spend while a scenario runs."""

import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Self

import psutil

from rig.process import Process
from rig.servers import Database, Redis

SAMPLE_SECONDS = 0.1


class Meter:
    """A role with children counts with the sum of their CPU, and the memory of its largest process."""

    def __init__(self, processes: Iterable[Process]) -> None:
        # Found once: looking for children costs more than all the sampling.
        parents = {process.name: psutil.Process(process.pid) for process in processes}
        self._families = {name: [each, *each.children(recursive=True)] for name, each in parents.items()}
        self.samples: list[tuple[float, dict[str, float]]] = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._sample()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        with suppress(psutil.NoSuchProcess):  # then `cpu` raises it
            while not self._stop.wait(SAMPLE_SECONDS):
                self._sample()

    def _sample(self) -> None:
        sizes = {name: max(p.memory_info().rss for p in each) / 1e6 for name, each in self._families.items()}
        self.samples.append((time.time(), sizes))

    def cpu(self) -> dict[str, float]:
        return {name: sum(sum(p.cpu_times()[:2]) for p in each) for name, each in self._families.items()}

    def peak_mb(self, until: float = float("inf")) -> dict[str, float]:
        samples = [sizes for at, sizes in self.samples if at <= until]
        return {name: max(sizes[name] for sizes in samples) for name in self._families}


def since(before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, float]:
    return {name: after[name] - before[name] for name in before}


def counters(database: Database, redis: Redis) -> dict[str, float]:
    status = {name: int(value) for name, value in database.query("SHOW GLOBAL STATUS") if value.isdecimal()}
    deadlocks = "SELECT `count` FROM information_schema.innodb_metrics WHERE name = 'lock_deadlocks'"
    with redis.connect() as connection:
        info = connection.info()
    return {
        "statements": status["Questions"],
        "rows_read": sum(value for name, value in status.items() if name.startswith("Handler_read_")),
        "rows_written": sum(status[f"Handler_{verb}"] for verb in ("write", "update", "delete")),
        "log_bytes": status["Innodb_os_log_written"],
        "lock_waits": status["Innodb_row_lock_waits"],
        "lock_wait_ms": status["Innodb_row_lock_time"],
        "deadlocks": database.query(deadlocks)[0][0],
        "redis_commands": info["total_commands_processed"],
        "redis_bytes": info["total_net_input_bytes"],
    }
