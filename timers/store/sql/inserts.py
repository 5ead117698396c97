"""Inserting many rows with few statements."""

import functools
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from timers.store.sql.clauses import marks
from timers.store.sql.sessions import connection, is_mariadb, is_mysql

Names = tuple[str, ...]
# Well inside the 16 MiB that MariaDB takes by default, at four bytes a character.
STATEMENT_CHARACTERS = 2 << 20
FEW = 3


@functools.cache
def _insert_statement(
    mysql: bool, table: str, columns: Names, key: Names, replace: Names, add: Names
) -> tuple[str, str]:
    """What comes before the values, and what comes after them."""
    quote = "`{}`".format  # SQLite takes MySQL's quotes too
    start = f"INSERT INTO {table} ({','.join(map(quote, columns))})"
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
    alike: bool = False,
) -> None:
    """Insert in bulk. A row whose `key` exists is kept, but for the columns to `replace` or `add` to.

    MariaDB logs a statement's text beside its rows, so of rows that are `alike` it is told once what they
    share. That is not for a table that counts its ids, which it would lock.
    """
    if not rows:
        return
    start, end = _insert_statement(is_mysql(), table, tuple(columns), tuple(key), tuple(replace), tuple(add))
    with connection().cursor() as cursor:
        if is_mysql():
            _insert_into_mysql(cursor, start, rows, end, alike and len(rows) > FEW and is_mariadb())
        else:
            cursor.executemany(f"{start} VALUES {marks(columns)} {end}", rows)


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


def _insert_into_mysql(cursor: Any, start: str, rows: Sequence[Sequence[Any]], end: str, alike: bool) -> None:
    escape = connection().connection.literal
    columns = [_written(column, escape) for column in zip(*rows, strict=True)]
    row, varying = f"({','.join(form for form, _ in columns)})", [values for _, values in columns if values]
    if alike and varying:
        row, names = f"({','.join(form for form, values in columns if values)})", map("v{}".format, count())
        selected = [next(names) if values else form % () for form, values in columns]
        own = ",".join(f"v{number}" for number in range(len(varying)))
        start = f"{start} WITH own ({own}) AS (VALUES"
        end = f") SELECT {','.join(selected)} FROM own {end}"
    else:
        start = f"{start} VALUES"
    texts, characters = list[str](), 0
    for values in zip(*varying, strict=True) if varying else [()] * len(rows):
        texts.append(row % values)
        if (characters := characters + len(texts[-1])) > STATEMENT_CHARACTERS:
            cursor.execute(f"{start} {','.join(texts)} {end}")
            texts, characters = [], 0
    if texts:
        cursor.execute(f"{start} {','.join(texts)} {end}")
