"""Running statements, and cutting large jobs into bounded ones."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeVar

from django.db import OperationalError
from django.db.models import QuerySet

from timers.store.sql.clauses import ids, marks, using
from timers.store.sql.errors import LOCK_WAIT_TIMEOUT, LOCKED_NOW, STATEMENT_TIMEOUTS, code_of
from timers.store.sql.sessions import connection, in_transaction, is_mariadb, is_mysql

T = TypeVar("T")
Key = TypeVar("Key", int, str)
LOCK_WAIT_SECONDS = 2
# Even, so that no statement parts the two queries of a pair.
QUERIES_TOGETHER = 250
SPARE_ROWS_A_KEY = 12


def chunks(items: Sequence[T], size: int = 2000) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def id_batches(rows: QuerySet[Any], size: int) -> Iterator[list[Any]]:
    keys = rows.order_by("pk").values_list("pk", flat=True)
    batch = list(keys[:size])
    while batch:
        yield batch
        batch = list(keys.filter(pk__gt=batch[-1])[:size])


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
    if len(queries) == 1:
        return list(fetch(*queries[0]))
    part = "({})" if is_mysql() else "SELECT * FROM ({})"
    rows: list[tuple[Any, ...]] = []
    for chunk in chunks(queries, QUERIES_TOGETHER):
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


def column(query: str, params: Sequence[Any] = ()) -> list[Any]:
    return [row[0] for row in fetch(query, params)]


def execute(statement: str, params: Sequence[Any] = ()) -> int:
    with connection().cursor() as cursor:
        cursor.execute(statement, params)
        return cursor.rowcount


def delete(table: str, execution_ids: Collection[str]) -> int:
    """By the primary key. Given a list, MariaDB would scan a small table, and wait for others' rows."""
    if not execution_ids:
        return 0
    if not is_mysql():
        return execute(f"DELETE FROM {table} WHERE id IN {ids(execution_ids)}")
    gone = "gone CHAR(32) CHARACTER SET ascii COLLATE ascii_bin PATH '$'"
    listed = f"JSON_TABLE(%s, '$[*]' COLUMNS ({gone})) own"
    return execute(
        f"DELETE {table} FROM {listed} STRAIGHT_JOIN {table} {using()} ON id = gone",
        [json.dumps(list(execution_ids))],
    )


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
