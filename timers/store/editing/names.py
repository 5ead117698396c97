"""Finding the rows that several apps name, in one statement."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from timers.store import sql

# An app's id, and a name within that app.
Name = tuple[int, str]


def select(kind: str, columns: str, names: Collection[Name]) -> tuple[str, Sequence[Any]]:
    """A query and its parameters. Each row starts with its `Name`."""
    by_app = defaultdict(list)
    for app_id, name in sorted(names):
        by_app[app_id].append(name)
    any_of = " OR ".join(f"app_id = {pk:d} AND name IN {sql.marks(own)}" for pk, own in by_app.items())
    index = sql.using(f"{kind}_name") if sql.is_mysql() else ""  # SQLite has no name for it
    query = f"SELECT app_id, name, {columns} FROM timers_{kind} {index} WHERE ({any_of})"
    return query + " AND tombstone = 0" * (kind == "timer"), [name for own in by_app.values() for name in own]


def fetch(kind: str, columns: str, names: Collection[Name], lock: str = "") -> dict[Name, Sequence[Any]]:
    if not names:
        return {}
    query, params = select(kind, columns, names)
    return {row[:2]: row[2:] for row in sql.fetch(f"{query} {lock}", params)}
