"""The database connections of a web process, which its many threads borrow. Each database has its own.

Most threads only wait for a commit that they share, and need no connection of their own.
"""

import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from django.db import OperationalError, connections

from timers.errors import Busy
from timers.messages import Message as _
from timers.sharing import Places
from timers.store import databases, sql

# One app's long work gets half, and all long work leaves one for brief work.
CONNECTIONS = 8
# For a turn at long work. That outlasts two requests which wait in vain for a lock.
WAIT_SECONDS = 10
# A connection that fails only after this long met a hung server, not a dead one.
HUNG_SECONDS = 1


class _Pool:
    def __init__(self, name: str = databases.DEFAULT) -> None:
        self._name = name
        self._free = threading.Semaphore(CONNECTIONS)
        self._long_work: Places[threading.Event] = Places(CONNECTIONS)
        self._lock = threading.Lock()
        # Each with what it last served. A connection opens when it is first used.
        self._idle: list[tuple[object, Any]] = [(None, None)] * CONNECTIONS
        self._hung_at = 0.0

    @contextmanager
    def brief(self, purpose: object = None, fresh: bool = False) -> Iterator[None]:
        """A connection for this thread, unless it has one. It may have died in the last two seconds."""
        asked_at = None if fresh else time.monotonic()
        with nullcontext() if _has_connection() else self._lend(asked_at, purpose):
            if fresh:
                sql.disconnect()
            yield

    @contextmanager
    def long(self, owner: Hashable, fail_fast: bool = True) -> Iterator[None]:
        """For work that may wait for a lock: a checked connection, within the owner's cap. Raises Busy."""
        if _has_connection():
            yield
            return
        asked_at = time.monotonic() if fail_fast else None
        self._wait_for_turn(owner)
        try:
            with self._lend(asked_at, check=True):
                yield
        finally:
            with self._lock:
                for turn in self._long_work.leave(owner):
                    turn.set()

    def _wait_for_turn(self, owner: Hashable) -> None:
        with self._lock:
            if self._long_work.ask(owner, turn := threading.Event()):
                return
        turn.wait(WAIT_SECONDS)
        with self._lock:
            if self._long_work.withdraw(owner, turn):
                raise Busy(_("Too many of this app's requests are waiting. Send this one again."))

    @contextmanager
    def _lend(self, asked_at: float | None, purpose: object = None, check: bool = False) -> Iterator[None]:
        with self._free:
            if asked_at and asked_at < self._hung_at:  # it would add a timeout to the one that it sat out
                raise OperationalError("The server does not answer.")
            own, lent, began = connections[self._name], self._take(purpose), time.monotonic()
            connections[self._name] = lent
            lent.health_check_done, was_used = not check, lent.connection is not None
            try:
                if asked_at:
                    _require_an_answer()
                yield
            except sql.DatabaseAway as error:
                if not sql.lost_a_race(error) and databases.blamed_for(error) == self._name:
                    was_used = True
                    with databases.use(self._name):
                        sql.disconnect()
                raise
            finally:
                if was_used and lent.connection is None and time.monotonic() - began > HUNG_SECONDS:
                    self._hung_at = time.monotonic()
                connections[self._name] = own
                with self._lock:
                    self._idle.append((purpose, lent))

    def close(self) -> None:
        with self._lock:
            for _unused, each in self._idle:
                if each:
                    each.close()

    def _take(self, purpose: object) -> Any:
        # Going from single statements to transactions, or back, costs a connection a round trip.
        with self._lock:
            alike = [n for n, (served, each) in enumerate(self._idle) if each and served is purpose]
            taken = self._idle.pop(alike[-1] if alike else 0)[1]
        if taken is None:
            taken = connections.create_connection(self._name)
            taken.inc_thread_sharing()
        return taken


def _has_connection() -> bool:
    current = sql.connection()
    return current.connection is not None or current.allow_thread_sharing


def _require_an_answer() -> None:
    """A dead connection fails its check at once, and is replaced."""
    began, current = time.monotonic(), sql.connection()
    current.close_if_health_check_failed()
    if current.connection is None and time.monotonic() - began > HUNG_SECONDS:
        raise OperationalError("The server does not answer.")


def check() -> None:
    """Replace this thread's connection if it is dead, or its server is no longer the writer."""
    sql.connection().health_check_done = False
    _require_an_answer()


_pools = {name: _Pool(name) for name in databases.NAMES}


def brief(purpose: object = None, fresh: bool = False) -> AbstractContextManager[None]:
    return _pools[databases.current()].brief(purpose, fresh)


def long(owner: Hashable, fail_fast: bool = True) -> AbstractContextManager[None]:
    return _pools[databases.current()].long(owner, fail_fast)


def close_all() -> None:
    """Those that are idle, and this thread's own."""
    for name, pool in _pools.items():
        pool.close()
        with databases.use(name):
            sql.disconnect()
