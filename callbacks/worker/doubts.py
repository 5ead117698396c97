"""Pacing the calls of apps that hold much to lanes which are not known to answer.

A call that hangs costs as much as ten that are answered, and those that start together also time out
together. So such lanes share a few tries in each period, the longest unserved first.
"""

from collections import Counter, deque
from collections.abc import Iterable
from operator import attrgetter

from callbacks.worker.room import Lane
from timers.store.firing.wakeups import OVERDUE

TRIES_A_PERIOD = 100
# So that a burst to many healthy destinations soon goes at full speed.
TRIES_FOR_AN_ANSWER = 3


class Doubts:
    def __init__(self) -> None:
        self._waiting: deque[Lane] = deque()
        self._tries: Counter[Lane] = Counter()

    def begin_period(self, doubtful: Iterable[Lane]) -> None:
        self._waiting, self._tries = deque(sorted(doubtful, key=attrgetter("claimed_at"))), Counter()
        self.allow(TRIES_A_PERIOD)

    def allow(self, tries: int) -> list[Lane]:
        """Returns the lanes that share them."""
        lanes = [self._waiting.popleft() for _ in range(min(tries, len(self._waiting)))]
        self._tries.update({lane: tries // len(lanes) for lane in lanes})
        return lanes

    def tries_of(self, lane: Lane, now: int) -> int:
        """A new lane's first call does not wait for a turn if it can still be on time."""
        is_new = lane.answers is None and not lane.busy
        return self._tries[lane] or int(is_new and now - (lane.waits_since() or now) < OVERDUE)

    def spend(self, lane: Lane, tries: int) -> None:
        self._tries[lane] = max(0, self._tries[lane] - tries)
