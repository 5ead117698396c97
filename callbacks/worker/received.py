"""What a worker has been told of lately, so that the others can be told when it stops."""

import threading
import time
from collections import deque

from timers.store import sql
from timers.store.firing import announcing

# Longer than dispatchers look ahead.
KEPT_SECONDS = 12
# Celery takes up to a second to stop, and may be given the same messages again meanwhile.
AGAIN_SECONDS = 0.1


class Received:
    def __init__(self) -> None:
        self._messages: deque[tuple[float, list[str]]] = deque()
        self._lock = threading.Lock()

    def add(self, ids: list[str]) -> None:
        with self._lock:
            self._messages.append((now := time.monotonic(), ids))
            while self._messages[0][0] < now - KEPT_SECONDS:
                self._messages.popleft()

    def hand_back(self) -> float:
        """The safety net would find these too, but only once they are late."""
        with self._lock:
            ids = [pk for _, some in self._messages for pk in some]
            self._messages.clear()
        for chunk in sql.chunks(ids):
            announcing.again(chunk)
        return AGAIN_SECONDS
