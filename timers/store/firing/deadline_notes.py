"""A note for each planned due time of a timer with `succeed_within`. Other timers have none."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from timers.background.stage import Found
from timers.background.step import BATCH, Item
from timers.store import sql


class Note(NamedTuple):
    id: str
    app_id: int
    at: int
    parts: int
    is_lost: bool = False


def add(notes: Sequence[Note]) -> None:
    sql.insert("timers_deadline", Note._fields, notes, key=["id"], replace=["at", "parts"], alike=True)


def lose(runs: Collection[str], now: int) -> None:
    """These can no longer succeed by themselves, so those that have a deadline miss it at once."""
    for chunk in sql.chunks(sorted(runs)):
        sql.execute(
            f"UPDATE timers_deadline {sql.using()} SET at = %s, is_lost = TRUE WHERE id IN {sql.ids(chunk)}",
            [now],
        )


def settle(free: Collection[str], held: Collection[str], now: int) -> None:
    """A deadline that has passed, but is not yet judged, goes by whether a pause held all of its run."""
    table, passed = f"timers_deadline {sql.using()}", f"at <= {now:d} AND NOT is_lost"
    for chunk in sql.chunks(sorted(free)):
        sql.execute(f"UPDATE {table} SET is_lost = TRUE WHERE id IN {sql.ids(chunk)} AND {passed}")
    for chunk in sql.chunks(sorted(held)):
        delete(
            sql.column(f"SELECT id FROM {table} WHERE id IN {sql.ids(chunk)} AND {passed} {sql.for_update()}")
        )


def delete(runs: Collection[str]) -> None:
    sql.delete("timers_deadline", runs)


def apps_with_some_due(now: int) -> list[int]:
    table = f"timers_deadline {sql.using('deadline_of_app')}"
    firsts = sql.fetch(f"SELECT app_id, MIN(at) FROM {table} GROUP BY app_id")
    return [app_id for app_id, at in firsts if at <= now]


def find(now: int, without: Collection[str]) -> Found:
    """An equal share of each app's oldest."""
    others = f"id NOT IN {sql.ids(without)}" if without else "TRUE"
    query = (
        f"SELECT app_id, id FROM timers_deadline {sql.using('deadline_of_app')} "
        f"WHERE app_id IN {{keys}} AND at <= {now:d} AND {others} ORDER BY app_id, at"
    )
    apps = apps_with_some_due(now)
    share = math.ceil(BATCH / max(len(apps), 1))
    found = sql.first_of_each(query, apps, share).values()
    return Found([Item(*row) for rows in found for row in rows], share in map(len, found))


def lock(runs: Collection[str], now: int) -> list[Note]:
    """It waits for nothing: what someone else holds stays for a later step."""
    rows = sql.fetch(
        f"SELECT {', '.join(Note._fields)} FROM timers_deadline {sql.using()} "
        f"WHERE id IN {sql.ids(runs)} AND at <= {now:d} {sql.for_update(skip_locked=True)}"
    )
    return list(map(Note._make, rows))
