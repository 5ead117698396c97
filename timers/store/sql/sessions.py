"""This thread's connection to the database in use."""

import functools
from contextlib import suppress
from typing import Any

from django.db import DatabaseError, InterfaceError, OperationalError, connections

from timers.store import databases
from timers.store.sql.errors import READ_ONLY


def connection() -> Any:
    """This thread's, to the database in use."""
    return connections[databases.current()]


@functools.cache
def _is_mysql(name: str) -> bool:
    return connections[name].vendor == "mysql"


def is_mysql() -> bool:
    return _is_mysql(databases.current())


def is_mariadb() -> bool:
    return getattr(connection(), "mysql_is_mariadb", False)


def in_transaction() -> bool:
    return connection().in_atomic_block


def disconnect() -> None:
    """Drop this thread's connection, so that the next query opens a new one. A dead one stays dead."""
    with suppress(DatabaseError, InterfaceError):
        connection().close()


def is_read_only() -> bool:
    """Of the server that this thread last used."""
    return getattr(connection(), "is_read_only", False)


def require_writer() -> None:
    """Raises one of `DatabaseAway` unless this thread is connected to a server that takes writes."""
    connection().close_if_health_check_failed()
    connection().ensure_connection()
    if is_read_only():
        raise OperationalError(READ_ONLY, "the server's read_only is on")
