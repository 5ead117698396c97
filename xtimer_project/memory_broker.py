"""The broker inside `xtimer up`, and the timer of its ETA tasks. They are woken, where Celery's own poll."""

import threading
import time
from contextlib import suppress
from queue import Empty
from typing import Any

from celery.utils import timer2
from kombu.transport import memory

_message_put = threading.Condition()


class Channel(memory.Channel):
    def basic_publish(self, *args: Any, **kwargs: Any) -> None:
        with _message_put:
            super().basic_publish(*args, **kwargs)
            _message_put.notify_all()


class Transport(memory.Transport):
    Channel = Channel
    cycle: Any

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        began, taken = time.monotonic(), list[tuple[Any, str]]()
        with _message_put:
            while not taken:
                with suppress(Empty):
                    self.cycle.get(lambda message, queue: taken.append((message, queue)))
                left = None if timeout is None else began + timeout - time.monotonic()
                if not taken and not _message_put.wait(left):
                    raise TimeoutError
        self._deliver(*taken[0])


class Timer(timer2.Timer):
    def _next_entry(self) -> None:
        with self.not_empty:
            delay, entry = next(self.scheduler)
            if entry is None:
                self.not_empty.wait(delay or 1)
                return
        self.schedule.apply_entry(entry)
