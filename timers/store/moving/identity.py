"""Joining databases into one installation, and checking that each is the one that the settings say."""

import hashlib
import secrets
from itertools import combinations

from timers.errors import Conflict
from timers.models import ELSEWHERE, App, Home, Marker, Stay
from timers.store import databases, ownership, sql
from timers.store.databases import DEFAULT
from timers.store.moving import owners, strides, tables
from timers.store.moving.strides import MARKER, Identity


def _has_table(table: tables.Table) -> bool:
    return table._meta.db_table in sql.connection().introspection.table_names()


def _check_name(known: Identity | None) -> None:
    if known and known.name != (name := databases.current()):
        if known.name in databases.NAMES and databases.SEVERAL:
            raise Conflict(
                f"The database given as '{name}' is the one named '{known.name}': give each its own URL."
            )
        raise Conflict(f"The database given as '{name}' is named '{known.name}', and keeps that name.")


def _check_none_is_left_out() -> None:
    # Outside the default database, the row of an app that has gone may point to where it once went.
    # An app whose history is following runs without its source, which may be lost.
    settled = [Stay.HERE, Stay.FILLING, *(() if databases.current() == DEFAULT else ELSEWHERE)]
    left_out = Home.objects.exclude(state__in=settled).exclude(other__in=databases.NAMES).in_bulk()
    for app in App.objects.filter(pk__in=left_out, removed_at=None):
        home = left_out[app.pk]
        bond = "lives in" if home.state in ELSEWHERE else "has an unfinished move that needs"
        raise Conflict(f"The app '{app}' {bond} the database '{home.other}': add that to XTIMER_DATABASES.")


def check() -> str | None:
    """Of the database in use, which is migrated. Returns its installation, if it has been one of several."""
    _check_name(known := strides.read())
    if known:
        _check_none_is_left_out()
    return known.installation if known else None


def check_one_installation(installations: dict[str, str | None]) -> None:
    for (first, one), (second, other) in combinations(installations.items(), 2):
        if one and other and one != other:
            raise Conflict(f"The databases '{first}' and '{second}' belong to different installations.")


def _check_all_differ() -> None:
    """Two URLs can lead to one database. A named lock shows that, and stores nothing."""
    salt, holders = secrets.token_hex(8), dict[int, list[str]]()
    for name in databases.NAMES:
        with databases.use(name):
            (schema,) = sql.column("SELECT DATABASE()")
            lock = hashlib.sha256(f"{salt}{schema}".encode()).hexdigest()  # as long as a lock's name may be
            ((own, is_first, holder),) = sql.fetch(
                "SELECT CONNECTION_ID(), GET_LOCK(%s, 0), IS_USED_LOCK(%s)", [lock, lock]
            )
        if not is_first:
            other = holders[holder][-1]
            raise Conflict(f"'{other}' and '{name}' are one database: give each name a database of its own.")
        holders.setdefault(own, []).append(name)


def _apps_in(name: str) -> set[tuple[int, int]]:
    with databases.use(name):
        return set(App.objects.values_list("pk", "created_at")) if _has_table(App) else set()


def check_before_migrating() -> None:
    if databases.SEVERAL:
        _check_all_differ()
    installations = {}
    for name in databases.NAMES:
        with databases.use(name):
            installations[name] = known = check() if _has_table(Marker) else None
            if not known and name != DEFAULT and _has_table(App) and App.objects.exists():
                raise Conflict(f"The database '{name}' holds the apps of another installation.")
    check_one_installation(installations)
    joined = [name for name, each in installations.items() if each]
    # A backup of the default database from before it had others is known by its apps.
    if joined and DEFAULT not in joined and not any(_apps_in(DEFAULT) & _apps_in(name) for name in joined):
        raise Conflict(f"The databases '{DEFAULT}' and '{joined[0]}' belong to different installations.")


def join_all() -> None:
    """Gives each database a number of its own. One that owns apps keeps the one that it has."""
    known, in_use = {}, set()
    for name in databases.NAMES:
        with databases.use(name):
            if identity := strides.read():
                known[name] = identity
            if name == DEFAULT or ownership.own_apps().exists():
                in_use.add(name)
    numbers: dict[str, int] = {}
    for name in sorted(databases.NAMES, key=lambda name: (name not in in_use, name not in known)):
        wanted = [known[name].number] if name in known else []
        numbers[name] = next(n for n in [*wanted, *range(len(databases.NAMES))] if n not in numbers.values())
    # A power of two, so that when it grows each database counts through some of the ids that it had.
    stride = max([1 << max(numbers.values()).bit_length(), *(each.stride for each in known.values())])
    installation = next((each.installation for each in known.values()), secrets.token_hex(8))
    for name in databases.NAMES:
        with databases.use(name):
            value = f"{installation} {name} {numbers[name]} {stride}"
            Marker.objects.update_or_create(name=MARKER, defaults={"value": value})
            ownership.settle_in(App.objects.values_list("pk", flat=True))
    owners.settle(databases.NAMES)  # after a restore, this is the one time at which all must answer
