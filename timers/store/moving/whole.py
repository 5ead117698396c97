"""Copying a stopped installation into an empty database."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from django.apps import apps
from django.contrib.auth.models import User

from timers.errors import Conflict
from timers.models import App, Lease, Marker, Node
from timers.store import clock, databases, leases, sql
from timers.store.moving import strides, tables
from timers.store.moving.tables import Table

# In an installation that has been copied: where to.
COPIED_TO = "copied to"


def _tables() -> list[Table]:
    return [table for table in apps.get_models(include_auto_created=True) if not table._meta.proxy]


def _copied() -> list[Table]:
    """The others are about the processes that ran."""
    return [table for table in _tables() if table not in (Node, Lease)]


def _existing() -> set[str]:
    return set(sql.connection().introspection.table_names())


def _require_stopped() -> None:
    for name in Node.objects.filter(alive_until__gt=clock.now()).values_list("name", flat=True):
        raise Conflict(f"{name} is running: stop xtimer first.")


def await_stopped() -> None:
    """Of the database in use, which may be of an earlier release. A last heartbeat outlives its process."""
    if Node._meta.db_table not in _existing():
        raise Conflict("There is no installation to copy: check XTIMER_DATA_DIR or XTIMER_DATABASE_URL.")
    left = max(Node.objects.values_list("alive_until", flat=True), default=0) - clock.now()
    time.sleep(min(max(left + 1, 0), leases.LEASE) / 1000)
    _require_stopped()


def refuse_if_copied(unless_to: str = "") -> None:
    for marker in Marker.objects.filter(name=COPIED_TO).exclude(value=unless_to):
        raise Conflict(
            f"This installation was copied to {marker.value}, and goes on there. To go back to it as it was "
            "then, stop that cluster for good and run 'xtimer copy-to --undo'."
        )


def undo() -> bool:
    return bool(Marker.objects.filter(name=COPIED_TO).delete()[0])


def require_empty() -> None:
    """It may be migrated, as it is after a copy that failed."""
    existing = _existing()
    foreign = existing - {table._meta.db_table for table in _tables()} - {"django_migrations"}
    # By name, since the router would look for people in the default database.
    used = [App.objects.using(databases.current()), User.objects.using(databases.current())]
    if foreign or any(rows.model._meta.db_table in existing and rows.exists() for rows in used):
        raise Conflict("The database to copy to is not empty.")
    if Marker._meta.db_table in existing and Marker.objects.filter(name=strides.MARKER).exists():
        raise Conflict("The database to copy to belongs to another installation.")


def _batches(table: Table, database: str) -> Iterator[list[Any]]:
    return sql.id_batches(table._default_manager.using(database), tables.BATCH)


def _values(table: Table, ids: list[Any], database: str) -> dict[Any, tuple[Any, ...]]:
    """As xtimer reads them, which is the same on every kind of database."""
    fields = [field.attname for field in table._meta.concrete_fields]
    rows = table._default_manager.using(database).filter(pk__in=ids).values_list("pk", *fields)
    return {row[0]: row for row in rows}


def _verify(table: Table, source: str, target: str) -> int:
    count = 0
    for ids in _batches(table, source):
        if _values(table, ids, source) != _values(table, ids, target):
            raise Conflict(f"The copy of {table._meta.db_table} reads back differently, so nothing was kept.")
        count += len(ids)
    return count


def _fill(source: str, target: str, progress: Callable[[int], None]) -> dict[Table, int]:
    require_empty()
    sql.execute("SET foreign_key_checks = 0")
    for table in _copied():
        sql.execute(f"DELETE FROM {table._meta.db_table}")  # what migrating has put there
        for ids in _batches(table, source):
            with databases.use(source):
                rows = tables.read_by(table, tables.key_of(table), ids)
            tables.write(table, rows)
            progress(len(rows))
    counts = {table: _verify(table, source, target) for table in _copied()}
    undo()  # the mark is the source's alone
    return counts


def copy(target: str, place: str, progress: Callable[[int], None]) -> dict[Table, int]:
    """From the database in use, in one transaction that commits only what has been read back.

    Both are migrated, and `place` names the target for people. Returns how many rows each table has.
    """
    source, counts = databases.current(), None
    # First, so that no crash leaves two installations that may start.
    Marker.objects.update_or_create(name=COPIED_TO, defaults={"value": place})
    try:
        with tables.snapshot():
            _require_stopped()
            with databases.use(target), tables.long_transaction():
                counts = _fill(source, target, progress)
    finally:
        if counts is None:  # a commit that fails may still have been made
            undo()
    return counts
