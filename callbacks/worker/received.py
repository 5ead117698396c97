"""What a worker has been told of lately, so that the others can be told when it stops."""

import threading
import time
from collections import deque

from callbacks.worker.safety_net import POLL_SECONDS
from timers.dispatcher.dispatcher import LOOKAHEAD
from timers.store import sql
from timers.store.firing import announcing


class Received:
    def __init__(self) -> None:
        self._messages: deque[tuple[float, list[str]]] = deque()
        self._lock = threading.Lock()

    def add(self, ids: list[str]) -> None:
        with self._lock:
            self._messages.append((now := time.monotonic(), ids))
            while self._messages[0][0] < now - LOOKAHEAD / 1000:  # all of it has fallen due
                self._messages.popleft()

    def hand_back(self) -> float:
        """The safety net would find these too, but only once they are late."""
        with self._lock:
            ids = [pk for _, some in self._messages for pk in some]
            self._messages.clear()
        for chunk in sql.chunks(ids):
            announcing.again(chunk)
        return POLL_SECONDS  # Celery takes up to a second to stop, and may get the same messages again
