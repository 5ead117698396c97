"""Giving each web process cores of its own.

Its threads hand Python's lock to each other several times for each request. Left alone, the kernel moves
them between cores and lets each one that wakes interrupt the one that holds the lock.
"""

import os
import pkgutil
import socket
from contextlib import suppress
from typing import Any

import django


def share_of(cores: list[int], number: int, processes: int) -> list[int]:
    """All of them unless every process can have as many, because the server spreads requests evenly."""
    each, over = divmod(len(cores), processes)
    return cores[number * each : (number + 1) * each] if not over else cores


def _claim_number(processes: int) -> int:
    """The first that no sibling has. The name of a socket is held until its process ends."""
    claim = socket.socket(socket.AF_UNIX)
    for number in range(processes):
        with suppress(OSError):
            claim.bind(f"\0xtimer-web-{os.getppid()}-{number}")
            break
    claim.detach()
    return number


def settle_and_load(processes: int, target: str) -> Any:
    """In the new process, before it starts the threads that inherit this."""
    with suppress(AttributeError, OSError):  # only Linux has these, and a sandbox may refuse them
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, share_of(cores, _claim_number(processes), processes))
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    django.setup()
    return pkgutil.resolve_name(target)  # Granian's own loader would import from the current folder first
