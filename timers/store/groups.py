"""Letting concurrent requests, of any app, share statements and a commit.

The first request starts at once. Those that come while it works form the next group, which the first of
them does for all. So a lone request waits for nobody, and a group only reads the database after every one
of its members has asked. Each database has a line of its own.

Busy clients ask again as soon as they are answered. Without a short wait for them they would stay split in
two halves that take turns, and each half would pay for a commit of its own.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from timers.store import databases, pool, sql
from timers.store.sql import in_transaction

Item = TypeVar("Item")

# A group waits for those who shared the last one. It waits a multiple of the time that one took, since busy
# clients need longer than that to come back, but never long enough to be felt.
GATHER_TIMES_LAST, GATHER_SECONDS = 2, 0.01
# How long a request waits for a group to take it. The one before may have met a lock after all.
PATIENCE_SECONDS = 0.25
AGAIN_SECONDS = 0.002
# In place of an answer: this item is to be done by itself, on its own thread; or by a later group.
ALONE: Any = object()
AGAIN: Any = object()
_LEAD: Any = object()


class Unready(Exception):
    """In place of an answer, like ALONE: the item needs a lock that someone holds, or has much to do."""


class _Disbanded(Exception):
    pass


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


class _Line:
    def __init__(self) -> None:
        self.has_leader = False
        self.waiting: list[_Member] = []
        self.crowd: _Crowd | None = None


class Groups(Generic[Item]):
    """`together` gives answers or exceptions by position, and waits for no lock. The others go `alone`.

    What it raises is raised for every member, as nobody knows whether a failed commit was stored.
    """

    def __init__(
        self, together: Callable[[Sequence[Item]], Mapping[int, Any]], alone: Callable[[Item], Any]
    ) -> None:
        self._together, self._alone = together, alone
        self._lock = threading.Lock()
        self._lines = {name: _Line() for name in databases.NAMES}

    def ask(self, item: Item, owner: Hashable) -> Any:
        """Going alone counts towards the `owner`'s cap on connections."""
        # Others must not join a transaction that this thread has open, and may yet roll back.
        answer, until = ALONE if in_transaction() else AGAIN, time.monotonic() + PATIENCE_SECONDS
        while answer is AGAIN and (answer := self._join(_Member(item))) is AGAIN:
            time.sleep(AGAIN_SECONDS)
            if time.monotonic() > until:
                answer = ALONE
        if answer is ALONE or isinstance(answer, Unready):
            with pool.long(owner):
                return self._alone(item)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _join(self, me: _Member) -> Any:
        line = self._lines[databases.current()]
        with self._lock:
            if must_wait := line.has_leader:
                line.waiting.append(me)
                if line.crowd and len(line.waiting) + 1 == line.crowd.size:
                    line.crowd.is_back.set()
            else:
                line.has_leader, me.answer = True, _LEAD
        if must_wait and not me.asleep.acquire(timeout=PATIENCE_SECONDS):
            with self._lock:
                if me in line.waiting:
                    line.waiting.remove(me)
                    return ALONE
            me.asleep.acquire()  # its group is at work
        if me.answer is _LEAD:
            self._lead(line, me)
        return me.answer

    def _work(self, line: _Line, group: list[_Member]) -> Mapping[int, Any]:
        # Without the gate of the leader's own app.
        with databases.use(databases.current()), pool.brief(self):
            with self._lock:
                group += line.waiting
                line.waiting.clear()
            try:
                return self._together([member.item for member in group])
            except _Disbanded as disbanded:
                if _is_away(disbanded.__cause__):
                    sql.disconnect()
                return {}

    def _lead(self, line: _Line, me: _Member) -> None:
        if crowd := line.crowd:
            crowd.is_back.wait(crowd.until - time.monotonic())
        group, began = [me], time.monotonic()
        try:
            answers = self._work(line, group)
        except Exception as error:
            answers = dict.fromkeys(range(len(group)), error)
        with self._lock:
            line.crowd = _expected(len(group), len(line.waiting), began)
            if line.waiting:
                following = line.waiting.pop(0)
                following.answer = _LEAD
                following.asleep.release()
            else:
                line.has_leader = False
        for position, member in enumerate(group):
            member.answer = answers.get(position, ALONE)
        for member in group[1:]:
            member.asleep.release()


def _expected(served: int, waiting: int, began: float) -> _Crowd | None:
    if max(served, waiting) < 2:
        return None
    now = time.monotonic()
    until = now + min(GATHER_TIMES_LAST * (now - began), GATHER_SECONDS)
    return _Crowd(served + waiting, until, threading.Event())


def _is_away(error: BaseException | None) -> bool:
    return isinstance(error, sql.DatabaseAway) and not sql.lost_a_race(error)


@contextmanager
def or_each_alone() -> Iterator[None]:
    """Around a group's work before its commit. If that fails, each member meets only its own trouble."""
    began = time.monotonic()
    try:
        yield
    except Exception as error:
        if _is_away(error) and time.monotonic() - began >= pool.HUNG_SECONDS:
            raise  # a hung server would only make each wait again
        raise _Disbanded from error
