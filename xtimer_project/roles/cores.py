"""Giving each web process cores of its own.

Its threads hand Python's lock to each other several times for each request. Left alone, the kernel moves
them between cores and lets each one that wakes interrupt the one that holds the lock.
"""

import os
import pkgutil
from contextlib import suppress
from functools import partial
from typing import Any

from granian.server.mp import MPServer


def share_of(cores: list[int], number: int, processes: int) -> list[int]:
    """All of them unless every process can have as many, because the server spreads requests evenly."""
    each, over = divmod(len(cores), processes)
    return cores[number * each : (number + 1) * each] if not over else cores


def _settle_and_load(number: int, processes: int, target: str) -> Any:
    """In the new process, before it starts the threads that inherit this."""
    with suppress(AttributeError, OSError):  # only Linux has these, and a sandbox may refuse them
        os.sched_setaffinity(0, share_of(sorted(os.sched_getaffinity(0)), number, processes))
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    return pkgutil.resolve_name(target)  # Granian's own loader would import from the current folder first


class SettlingServer(MPServer):
    def _spawn_worker(self, idx: int, target: Any, callback_loader: Any) -> Any:  # type: ignore[override]
        return super()._spawn_worker(idx, target, partial(_settle_and_load, idx, self.workers, self.target))
