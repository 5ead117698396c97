"""Transactions, and the few statements that differ between MySQL and SQLite.

The firing path uses plain SQL: at thousands of rows a second, the ORM would cost more than the calls.
"""

import functools
import random
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ParamSpec, TypeVar

from django.db import DatabaseError, InterfaceError, InternalError, OperationalError, connections
from django.db.models import QuerySet
from django.db.models.sql.datastructures import BaseTable
from django.db.transaction import atomic

from timers.store import databases

P = ParamSpec("P")
T = TypeVar("T")
Key = TypeVar("Key", int, str)
Names = tuple[str, ...]

# The driver calls some errors of a full disk internal.
DatabaseAway = (OperationalError, InterfaceError, InternalError)
# A refused login, an unknown database or a failed TLS check: waiting mends none of these.
REFUSALS = {1044, 1045, 1049, 1130, 1142, 1698, 1820, 1862, 2059, 2061, 2999, 3118, 3159, 4151}
READ_ONLY = 1290
STATES = {
    **dict.fromkeys((READ_ONLY, 1036, 1792, 1836), "is read-only"),
    **dict.fromkeys((1040, 1203, 1226), "has no free connection"),
    **dict.fromkeys((3, 1021, 1026, 1114), "cannot write to its disk"),
    **dict.fromkeys(REFUSALS, "refuses xtimer's connection"),
}

# A process frozen inside a transaction keeps its locks, so the server ends it after this many seconds.
IDLE_TRANSACTION_SECONDS = 4
IDLE_CONNECTION_SECONDS = 8 * 3600
LOCK_WAIT_TIMEOUT, DEADLOCK = 1205, 1213
DUPLICATE_KEY, LOCKED_NOW, STATEMENT_TIMEOUTS = 1062, 3572, (1969, 3024)
LOCK_WAIT_SECONDS = 2
# A transaction that loses a race is tried at least this often, and for at least this long.
TRIES, RACE_SECONDS = 3, 5
SPARE_ROWS_A_KEY = 12
# Well inside the 16 MiB that MariaDB takes by default, at four bytes a character.
STATEMENT_CHARACTERS = 2 << 20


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


def now_sql() -> str:
    """The database's time in Unix milliseconds: the only clock that xtimer trusts."""
    if is_mysql():
        return "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000)"
    return "CAST((julianday('now') - 2440587.5) * 86400000 + 0.5 AS INTEGER)"


def for_update(skip_locked: bool = False) -> str:
    if not is_mysql():
        return ""  # a SQLite transaction holds the one write lock
    return "FOR UPDATE SKIP LOCKED" if skip_locked else "FOR UPDATE"


def for_share(skip_locked: bool = False) -> str:
    if not is_mysql():
        return ""
    mode = "LOCK IN SHARE MODE" if is_mariadb() else "FOR SHARE"
    return f"{mode} SKIP LOCKED" if skip_locked else mode


def using(index: str = "PRIMARY") -> str:
    """Pin a query to an index. Statistics lag behind a burst, and a scan would lock far more rows."""
    if is_mysql():
        return f"FORCE INDEX ({index})"
    return "" if index == "PRIMARY" else f"INDEXED BY {index}"


@functools.cache
def _table_using(index: str) -> type[BaseTable]:
    class Pinned(BaseTable):
        def as_sql(self, compiler: Any, connection: Any) -> Any:
            table, params = super().as_sql(compiler, connection)
            return f"{table} {using(index)}", params

    return Pinned


def pinned(rows: QuerySet[Any], index: str) -> QuerySet[Any]:
    """`using` for the ORM, which cannot name an index."""
    rows = rows.all()
    alias = rows.query.get_initial_alias()
    rows.query.alias_map[alias] = _table_using(index)(rows.model._meta.db_table, alias)
    return rows


def marks(values: Collection[Any]) -> str:
    return f"({','.join(['%s'] * len(values))})" if values else "(NULL)"


def chunks(items: Sequence[T], size: int = 2000) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def id_batches(rows: QuerySet[Any], size: int) -> Iterator[list[Any]]:
    ids = rows.order_by("pk").values_list("pk", flat=True)
    batch = list(ids[:size])
    while batch:
        yield batch
        batch = list(ids.filter(pk__gt=batch[-1])[:size])


def fetch(query: str, params: Sequence[Any] = ()) -> Sequence[tuple[Any, ...]]:
    with connection().cursor() as cursor:
        cursor.execute(query, params)
        return cursor.fetchall()


def fetch_locking(query: str, params: Sequence[Any] = ()) -> Sequence[tuple[Any, ...]]:
    """Lock what `query` selects. The server limits each row's wait, but their sum could look like a hang."""
    if not is_mysql():
        return fetch(query, params)
    if is_mariadb():
        query = f"SET STATEMENT max_statement_time = {LOCK_WAIT_SECONDS} FOR {query}"
    else:
        query = query.replace("SELECT", f"SELECT /*+ MAX_EXECUTION_TIME({LOCK_WAIT_SECONDS * 1000}) */", 1)
    try:
        return fetch(f"{query} FOR UPDATE", params)
    except OperationalError as error:
        if code_of(error) in STATEMENT_TIMEOUTS:
            raise OperationalError(LOCK_WAIT_TIMEOUT, "Lock wait timeout exceeded") from error
        raise


def fetch_unless_locked(query: str, params: Sequence[Any]) -> Sequence[tuple[Any, ...]] | None:
    """Lock what `query` selects, or return None at once if someone else holds any of it."""
    try:
        return fetch(f"{query} FOR UPDATE NOWAIT" if is_mysql() else query, params)
    except OperationalError as error:
        if code_of(error) in (LOCK_WAIT_TIMEOUT, LOCKED_NOW):
            return None
        raise


def fetch_together(queries: Sequence[tuple[str, Sequence[Any]]]) -> list[tuple[Any, ...]]:
    """The rows of many small queries, each with its own order and limit, in few round trips."""
    part = "({})" if is_mysql() else "SELECT * FROM ({})"
    rows: list[tuple[Any, ...]] = []
    for chunk in chunks(queries, 250):
        union = " UNION ALL ".join(part.format(query) for query, _ in chunk)
        rows += fetch(union, [value for _, params in chunk for value in params])
    return rows


def first_of_each(
    query: str, keys: Collection[Key], each: int, descending: bool = False
) -> dict[Key, list[tuple[Any, ...]]]:
    """Up to `each` rows for each key, without reading through the rest.

    `query` selects the rows of `{keys}` from an index, the key first, in the order of the keys.
    """
    if not (left := sorted(keys, reverse=descending)):
        return {}
    limit = each + SPARE_ROWS_A_KEY * len(left)
    rows = list(fetch(f"{query.format(keys=marks(left))} LIMIT {limit}", left))
    if len(rows) == limit:  # some key has many, so the rest are asked for one by one
        last = rows[-1][0]
        left = left[left.index(last) :]
        if sum(row[0] == last for row in rows) >= each:
            del left[0]
        else:
            rows = [row for row in rows if row[0] != last]
        rows += fetch_together([(f"{query.format(keys='(%s)')} LIMIT {each}", [key]) for key in left])
    found: dict[Key, list[tuple[Any, ...]]] = {}
    for row in rows:
        if len(group := found.setdefault(row[0], [])) < each:
            group.append(row)
    return found


def numbers(values: Collection[int]) -> str:
    return f"({','.join(f'{value:d}' for value in values) or 'NULL'})"


def ids(values: Collection[str]) -> str:
    """Of executions, ready for `IN`. They have only letters and digits, so any other text is none."""
    if not "".join(values).isalnum():
        values = list(filter(str.isalnum, values))
    return "('" + "','".join(values) + "')" if values else "(NULL)"


def column(query: str, params: Sequence[Any] = ()) -> list[Any]:
    return [row[0] for row in fetch(query, params)]


def execute(statement: str, params: Sequence[Any] = ()) -> int:
    with connection().cursor() as cursor:
        cursor.execute(statement, params)
        return cursor.rowcount


def execute_unless_locked(statement: str, params: Sequence[Any]) -> int | None:
    """None, with nothing changed, if it might have to wait. MySQL cannot be told not to."""
    if not is_mysql():
        return execute(statement, params)
    if not is_mariadb() or in_transaction():  # a server can be set to roll all of that back
        return None
    try:
        return execute(f"SET STATEMENT innodb_lock_wait_timeout = 0 FOR {statement}", params)
    except OperationalError as error:
        if code_of(error) == LOCK_WAIT_TIMEOUT:
            return None
        raise


@functools.cache
def _insert_statement(
    mysql: bool, table: str, columns: Names, key: Names, replace: Names, add: Names
) -> tuple[str, str]:
    """What comes before the values, and what comes after them."""
    quote = "`{}`".format  # SQLite takes MySQL's quotes too
    start = f"INSERT INTO {table} ({','.join(map(quote, columns))}) VALUES"
    if not key:
        return start, ""
    new = "VALUES({})" if mysql else "excluded.{}"
    changes = [f"{name}={new.format(name)}" for name in map(quote, replace)]
    changes += [f"{name}={name}+{new.format(name)}" for name in map(quote, add)]
    # Not INSERT IGNORE, which would also swallow truncation and other errors.
    conflict = "ON DUPLICATE KEY UPDATE" if mysql else f"ON CONFLICT ({','.join(key)}) DO UPDATE SET"
    return start, f"{conflict} {','.join(changes) or f'{key[0]}={key[0]}'}"


def insert(
    table: str,
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    key: Sequence[str] = (),
    replace: Sequence[str] = (),
    add: Sequence[str] = (),
) -> None:
    """Insert in bulk. A row whose `key` exists is kept, but for the columns to `replace` or `add` to."""
    if not rows:
        return
    start, end = _insert_statement(is_mysql(), table, tuple(columns), tuple(key), tuple(replace), tuple(add))
    with connection().cursor() as cursor:
        if is_mysql():
            _insert_into_mysql(cursor, start, rows, end)
        else:
            cursor.executemany(f"{start} {marks(columns)} {end}", rows)


def _written(column: Sequence[Any], escape: Callable[[Any], bytes]) -> tuple[str, Sequence[Any]]:
    """A format for the column, and the values to fill in. Escaping each would cost more than all else."""
    if column.count(first := column[0]) == len(column):
        text = "NULL" if first is None else str(first) if type(first) is int else escape(first).decode()
        return text.replace("%", "%%"), ()
    if (kinds := set(map(type, column))) == {int}:
        return "%d", column
    if kinds == {str} and "".join(column).isalnum():
        return "'%s'", column
    return "%s", [escape(value).decode() for value in column]


def _insert_into_mysql(cursor: Any, start: str, rows: Sequence[Sequence[Any]], end: str) -> None:
    escape = connection().connection.literal
    columns = [_written(column, escape) for column in zip(*rows, strict=True)]
    row, varying = f"({','.join(form for form, _ in columns)})", [values for _, values in columns if values]
    texts, characters = list[str](), 0
    for values in zip(*varying, strict=True) if varying else [()] * len(rows):
        texts.append(row % values)
        if (characters := characters + len(texts[-1])) > STATEMENT_CHARACTERS:
            cursor.execute(f"{start} {','.join(texts)} {end}")
            texts, characters = [], 0
    if texts:
        cursor.execute(f"{start} {','.join(texts)} {end}")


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


def lost_a_race(error: Exception) -> bool:
    # Two requests that create one name meet at the unique index; the second try finds the row.
    codes = (DUPLICATE_KEY, LOCK_WAIT_TIMEOUT, DEADLOCK)
    return isinstance(error, DatabaseError) and code_of(error) in codes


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


def code_of(error: Exception) -> int:
    return error.args[0] if error.args and isinstance(error.args[0], int) else 0


def is_outage(error: Exception) -> bool:
    """Whether it says nothing against the statement or its data."""
    code = code_of(error)
    lost = not code or 2000 <= code < 3000  # SQLite's errors, and the client library's own
    return isinstance(error, DatabaseAway) and (lost or code in (*STATES, LOCK_WAIT_TIMEOUT, DEADLOCK))


def describe(error: Exception) -> str:
    """One of `DatabaseAway` as a sentence that anyone may see: the server's own can name users and hosts."""
    state = STATES.get(code_of(error), "is not available")
    if databases.SEVERAL:
        return f"The database '{databases.blamed_for(error)}' {state}."
    return f"The database {state}."


def is_hung() -> bool:
    """Checks this thread's connection. A dead one fails at once and is replaced; a hung one is slow."""
    began = time.monotonic()
    connection().close_if_health_check_failed()
    return connection().connection is None and time.monotonic() - began > 1
