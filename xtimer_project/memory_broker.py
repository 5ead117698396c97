"""The broker inside `xtimer up`. Its readers are woken, where Celery's own poll."""

import threading
import time
from contextlib import suppress
from queue import Empty
from typing import Any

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
