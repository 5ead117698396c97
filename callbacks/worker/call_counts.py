"""Counting how a group of executions fared, for Flower."""

import threading
from collections import defaultdict
from collections.abc import Callable

Counts = dict[str, int]


class CallCounts:
    """Written by the sender's loop; `done` and `counts` may be used from any thread."""

    def __init__(self, size: int, on_done: Callable[[Counts], None] | None = None) -> None:
        self.done = threading.Event()
        self._open, self._on_done = size, on_done
        self._counts: Counts = defaultdict(int, succeeded=0, failed=0)

    def count(self, what: str, number: int = 1) -> None:
        self._counts[what] += number
        self._open -= number
        if not self._open:
            self.done.set()
            if self._on_done:
                self._on_done(self.counts())

    def counts(self) -> Counts:
        return {**self._counts, "under_way": self._open} if self._open else dict(self._counts)
