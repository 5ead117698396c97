"""Pieces of SQL, among them those that differ between MySQL, MariaDB and SQLite."""

import functools
from collections.abc import Collection
from typing import Any

from django.db.models import QuerySet
from django.db.models.sql.datastructures import BaseTable

from timers.store.sql.sessions import is_mariadb, is_mysql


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


def numbers(values: Collection[int]) -> str:
    return f"({','.join(f'{value:d}' for value in values) or 'NULL'})"


def ids(values: Collection[str]) -> str:
    """Of executions, ready for `IN`. They have only ASCII letters and digits, so other text is none."""
    if not ((joined := "".join(values)).isascii() and joined.isalnum()):
        values = [each for each in values if each.isascii() and each.isalnum()]
    return "('" + "','".join(values) + "')" if values else "(NULL)"
