"""Transactions that are tried again if they lose a race, and ended if their process freezes."""

import functools
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import ParamSpec, TypeVar

from django.db import DatabaseError, connections
from django.db.transaction import atomic

from timers.store import databases
from timers.store.sql.errors import DatabaseAway, lost_a_race
from timers.store.sql.sessions import connection, is_mariadb, is_mysql
from timers.store.sql.statements import execute

P = ParamSpec("P")
T = TypeVar("T")
# A process frozen inside a transaction keeps its locks, so the server ends it after this many seconds.
IDLE_TRANSACTION_SECONDS = 4
IDLE_CONNECTION_SECONDS = 8 * 3600
# A transaction that loses a race is tried at least this often, and for at least this long.
TRIES, RACE_SECONDS = 3, 5


@contextmanager
def _ended_if_frozen() -> Iterator[None]:
    # MariaDB is given `idle_transaction_timeout` on connecting. MySQL has no such setting.
    if not is_mysql() or is_mariadb():
        yield
        return
    execute(f"SET SESSION wait_timeout = {IDLE_TRANSACTION_SECONDS}")
    try:
        yield
    finally:
        if connection().connection is not None:
            with suppress(*DatabaseAway):  # must not turn a commit into an error
                execute(f"SET SESSION wait_timeout = {IDLE_CONNECTION_SECONDS}")


def transaction(function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` in one transaction, and again if it loses a race. It must make no network call."""

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        name, gate = databases.scope()
        if connections[name].in_atomic_block:
            with atomic(name):
                return function(*args, **kwargs)
        tries, until = 0, time.monotonic() + RACE_SECONDS
        while True:
            try:
                with _ended_if_frozen(), atomic(name):
                    if gate:
                        gate()
                    return function(*args, **kwargs)
            except DatabaseError as error:
                tries += 1
                if not lost_a_race(error) or (tries >= TRIES and time.monotonic() > until):
                    raise
                time.sleep(random.random() * 0.01 * min(tries, 10))

    return run


def roll_back_at_the_end() -> None:
    connection().set_rollback(True)
