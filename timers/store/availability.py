"""Which databases this web process believes to be away.

After a failure one thread at a time tries the database, so that a hung one cannot tie up all of them.
"""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from django.db import OperationalError

from timers.store import clock, databases, pool, sql

T = TypeVar("T")

# One failure may be one connection's alone. For this long, requests wait to hear whether it was.
DOUBT_SECONDS = 0.5
GLANCE_SECONDS = 0.05


class StillAway(OperationalError):
    """It was not asked again."""


class _Doubt:
    def __init__(self, name: str) -> None:
        self.name, self.away, self.until = name, False, 0.0
        self.probing = threading.Lock()

    def probe(self) -> None:
        if self.probing.acquire(timeout=max(GLANCE_SECONDS, self.until - time.monotonic())):
            try:
                # A connection from before the outage would add its own timeout.
                with databases.use(self.name), pool.brief(fresh=True):
                    clock.now()
                self.away = False
            except sql.DatabaseAway:
                pass
            finally:
                self.probing.release()


_doubts = {name: _Doubt(name) for name in databases.NAMES}


def failed(error: Exception) -> None:
    """Told of each error that is one of `sql.DatabaseAway`."""
    if isinstance(error, StillAway):
        return
    doubt = _doubts[databases.blamed_for(error)]
    if not doubt.away:
        doubt.until = time.monotonic() + DOUBT_SECONDS
    doubt.away = True
    with databases.use(doubt.name):
        sql.disconnect()


def is_doubted(name: str) -> bool:
    return _doubts[name].away


def require(patiently: bool = True) -> None:
    """Raises StillAway. A request that can do without this database leaves the trying to another thread."""
    if not (doubt := _doubts[databases.current()]).away:
        return
    if patiently:
        doubt.probe()
    elif not doubt.probing.locked():
        trying = threading.Thread(target=doubt.probe, name="Trying a database", daemon=True)
        trying.start()
        trying.join(GLANCE_SECONDS)
    if doubt.away:
        raise StillAway("The server does not answer.")


class Answers(NamedTuple, Generic[T]):
    given: dict[str, T]
    # Of each database that gave none, one of `sql.DatabaseAway`.
    errors: dict[str, Exception]

    def require_one(self) -> dict[str, T]:
        if not self.given:
            raise next(iter(self.errors.values()))
        return self.given


def ask_each(
    question: Callable[[], T], names: Iterable[str] = databases.NAMES, always: bool = False
) -> Answers[T]:
    """One database after another. Of several, one that is away is not waited for, unless `always`."""
    answers = Answers[T]({}, {})
    for name in names:
        try:
            with databases.use(name):
                if databases.SEVERAL and not always:
                    require(patiently=False)
                with pool.long("asking each", fail_fast=databases.SEVERAL):
                    answers.given[name] = question()
        except sql.DatabaseAway as error:
            answers.errors[name] = error
            if databases.SEVERAL and not sql.lost_a_race(error):
                failed(error)
    return answers
