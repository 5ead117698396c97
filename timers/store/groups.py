"""Letting concurrent requests share a statement or a commit.

The first request for a key starts at once. Those that come while it works form the next group, which the
first of them does for all. So a lone request waits for nobody, and a group only reads the database after
every one of its members has asked.

Busy clients ask again as soon as they are answered. Without a short wait for them they would stay split in
two halves that take turns, and each half would pay for a commit of its own.
"""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from timers.store import databases, pool, sql
from timers.store.sql import in_transaction

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# A group waits for those who shared the last one. It waits a multiple of the time that one took, since busy
# clients need longer than that to come back, but never long enough to be felt.
GATHER_TIMES_LAST, GATHER_SECONDS = 2, 0.01
# How long a request waits for the group before its own, which may have met a lock after all.
PATIENCE_SECONDS = 0.25
# In place of an answer: this item is to be done by itself, on its own thread.
ALONE: Any = object()
_LEAD: Any = object()


class _Member:
    def __init__(self, item: Any) -> None:
        self.item, self.answer = item, ALONE
        self.asleep = threading.Lock()
        self.asleep.acquire()


class _Crowd(NamedTuple):
    """How many were asking when a group ended, and until when the next one waits for as many."""

    size: int
    until: float
    is_back: threading.Event


class Groups(Generic[Item, Answer]):
    """`together` gives each item an answer, an exception or ALONE, and should wait for no lock.

    What it raises is raised for every member, as nobody knows whether a failed commit was stored.
    `alone` may wait.
    """

    def __init__(
        self,
        together: Callable[[Sequence[Item]], Sequence[Answer | Exception]],
        alone: Callable[[Item], Answer],
    ) -> None:
        self._together, self._alone = together, alone
        self._lock = threading.Lock()
        # By key whose group is at work, those who wait for the next.
        self._lines: dict[Hashable, list[_Member]] = {}
        self._crowds: dict[Hashable, _Crowd] = {}

    def ask(self, key: Hashable, item: Item, owner: Hashable) -> Answer:
        """Going alone counts towards the `owner`'s cap on connections."""
        # Others must not join a transaction that this thread has open, and may yet roll back.
        answer = ALONE if in_transaction() else self._join((databases.current(), key), _Member(item))
        if answer is ALONE:
            with pool.long(owner):
                return self._alone(item)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _join(self, key: Hashable, me: _Member) -> Any:
        with self._lock:
            if (line := self._lines.get(key)) is None:
                self._lines[key], me.answer = [], _LEAD
            else:
                line.append(me)
                if (crowd := self._crowds.get(key)) and len(line) + 1 >= crowd.size:
                    crowd.is_back.set()
        if line is not None and not me.asleep.acquire(timeout=PATIENCE_SECONDS):
            with self._lock:
                if me in line:
                    line.remove(me)
                    return ALONE
            me.asleep.acquire()  # its group is at work
        if me.answer is _LEAD:
            self._lead(key, me)
        return me.answer

    def _expect(self, key: Hashable, served: int, began: float) -> None:
        now, waiting = time.monotonic(), len(self._lines[key])
        self._crowds = {k: crowd for k, crowd in self._crowds.items() if k != key and crowd.until > now}
        if max(served, waiting) > 1:
            until = now + min(GATHER_TIMES_LAST * (now - began), GATHER_SECONDS)
            self._crowds[key] = _Crowd(served + waiting, until, threading.Event())

    def _lead(self, key: Hashable, me: _Member) -> None:
        if crowd := self._crowds.get(key):
            crowd.is_back.wait(crowd.until - time.monotonic())
        group, me.answer, began = [me], ALONE, time.monotonic()
        try:
            with pool.brief(self):
                with self._lock:
                    group += self._lines[key]
                    self._lines[key].clear()
                answers = self._together([member.item for member in group])
        except Exception as error:
            answers = [error] * len(group)
        with self._lock:
            self._expect(key, len(group), began)
            if line := self._lines[key]:
                following = line.pop(0)
                following.answer = _LEAD
                following.asleep.release()
            else:
                del self._lines[key]
        for member, answer in zip(group, answers, strict=True):
            member.answer = answer
        for member in group[1:]:
            member.asleep.release()


def is_worth_trying_alone(error: Exception, began: float) -> bool:
    """Of a group's failure before its commit. A hung server would only make each member wait again."""
    is_away = isinstance(error, sql.DatabaseAway) and not sql.lost_a_race(error)
    return not is_away or time.monotonic() - began < pool.HUNG_SECONDS
