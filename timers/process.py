"""What every role shares: a `tick()` that does bounded work and says how long to rest."""

import gc
import logging
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from typing import TypeVar

from timers.store import databases, sql

log = logging.getLogger(__name__)

REST_AFTER_ERROR = 0.25
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
SAY_AGAIN_SECONDS = 30

T = TypeVar("T")
Tick = Callable[[], float]

_signalled = threading.Event()


class Trouble:
    """Logs a failure that repeats several times a second only when it begins and when it ends."""

    def __init__(self, what: str) -> None:
        self.what, self.ongoing = what + f" ({databases.current()})" * databases.SEVERAL, False

    def failed(self, error: Exception) -> None:
        if not self.ongoing:
            expected = isinstance(error, (*sql.DatabaseAway, OSError))
            log.error("%s failed, and is tried again: %s", self.what, error, exc_info=not expected)
        self.ongoing = True

    def passed(self) -> None:
        if self.ongoing:
            log.info("%s works again", self.what)
        self.ongoing = False


def wait_for_database(first_use: Callable[[], T], seconds: float = math.inf) -> T:
    """For what a role must do before it can tick. A stop signal ends the calling thread."""
    deadline, said, say_at = time.monotonic() + seconds, "", 0.0
    while True:
        try:
            return first_use()
        except sql.DatabaseAway as error:
            if sql.code_of(error) in sql.REFUSALS or time.monotonic() > deadline or not sql.is_mysql():
                raise
            if sql.describe(error) != said or time.monotonic() >= say_at:
                said, say_at = sql.describe(error), time.monotonic() + SAY_AGAIN_SECONDS
                log.warning("%s Waiting for it: %s", said, error)
            sql.disconnect()
        if _signalled.wait(REST_AFTER_ERROR):
            sys.exit(0)


def run(what: str, tick: Tick, stop: threading.Event) -> None:
    """Tick until stopped, whatever goes wrong."""
    trouble = Trouble(what)
    while not stop.is_set():
        try:
            rest = tick()
            trouble.passed()
        except Exception as error:
            trouble.failed(error)
            sql.disconnect()
            rest = REST_AFTER_ERROR
        stop.wait(rest)


def start(what: str, tick: Tick, stop: threading.Event) -> threading.Thread:
    def run_and_disconnect() -> None:
        run(what, tick, stop)
        sql.disconnect()

    # On the database that the caller is using.
    thread = threading.Thread(target=copy_context().run, args=[run_and_disconnect], name=what, daemon=True)
    thread.start()
    return thread


def freeze_loaded_objects(young_objects: int = 3000) -> None:
    """Once started. Each full garbage collection would otherwise walk every module, for tens of ms."""
    gc.freeze()
    gc.set_threshold(young_objects, 3, 30)


def stop_on_signal() -> threading.Event:
    # A handler runs only when the main thread wakes, and it sleeps on if another thread took the signal.
    stop, (reader, writer) = threading.Event(), os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)

    def listen() -> None:
        while os.read(reader, 1)[0] not in STOP_SIGNALS:
            pass
        stop.set()
        _signalled.set()

    threading.Thread(target=listen, name="Signals", daemon=True).start()
    return stop
