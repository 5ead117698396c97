"""What every role shares: a `tick()` that does bounded work and says how long to rest."""

import logging
import signal
import threading
from collections.abc import Callable

from timers.store import sql

log = logging.getLogger(__name__)

REST_AFTER_ERROR = 0.25

Tick = Callable[[], float]


class Trouble:
    """Logs a failure that repeats several times a second only when it begins and when it ends."""

    def __init__(self, what: str) -> None:
        self.what, self.ongoing = what, False

    def failed(self, error: Exception) -> None:
        if not self.ongoing:
            expected = isinstance(error, (*sql.DatabaseAway, OSError))
            log.error("%s failed, and is tried again: %s", self.what, error, exc_info=not expected)
        self.ongoing = True

    def passed(self) -> None:
        if self.ongoing:
            log.info("%s works again", self.what)
        self.ongoing = False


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

    thread = threading.Thread(target=run_and_disconnect, name=what, daemon=True)
    thread.start()
    return thread


def stop_on_signal() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop
