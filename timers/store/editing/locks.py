"""Locking what a user names, before it is changed."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from timers.errors import NotFound
from timers.messages import Message as _
from timers.models import App, Timer
from timers.store import sql
from timers.store.editing import timer_rows
from timers.store.firing import tickets, unfinished
from timers.store.firing.edit_propagation import FEWEST_AT_ONCE
from timers.store.firing.tickets import Ticket
from timers.store.queries import lookup

_SIZE = "LENGTH(target) + LENGTH(secrets) + LENGTH(labels) + COALESCE(LENGTH(parts), 0)"
SMALL_BYTES = 32 * 1024


class Held(NamedTuple):
    id: int
    stored_bytes: int


def hold(timer_ids: Collection[int]) -> dict[str, Held]:
    """Lock timers, all at once and so in id order. Returns those that still exist, by name."""
    if not timer_ids:
        return {}
    rows = sql.fetch_locking(
        f"SELECT name, id, {_SIZE} FROM timers_timer {sql.using()} "
        f"WHERE id IN {sql.numbers(timer_ids)} AND tombstone = 0"
    )
    return {name: Held(*rest) for name, *rest in rows}


def hold_named(app: App, names: Collection[str]) -> dict[str, Held]:
    # Found first and locked by id: a locking search by name may scan, and lock, all of the app's timers.
    return hold(lookup.timer_ids(app, names).values())


def lock_timer(app: App, name: str) -> Timer:
    for found in timer_rows.load([held.id for held in hold_named(app, [name]).values()]):
        return found
    raise lookup.no_timer(name)


def _try_names(app: App, names: Collection[str]) -> Sequence[tuple[Any, ...]] | None:
    # By name and not by id, so as to meet a timer that someone else is creating, too.
    return sql.fetch_unless_locked(
        f"SELECT name, id, {_SIZE} > {SMALL_BYTES} OR plan_at <= {sql.now_sql()}, runs OR revision "
        f"FROM {lookup.by_name()} WHERE app_id = %s AND name IN {sql.marks(names)} AND tombstone = 0",
        [app.pk, *names],
    )


def _with_executions_in_the_way(timer_ids: Collection[int]) -> set[int]:
    found = unfinished.oldest(timer_ids, FEWEST_AT_ONCE + 1)
    few = [row.id for rows in found.values() if len(rows) <= FEWEST_AT_ONCE for row in rows]
    locked = tickets.lock(few, skip_locked=True)
    return {pk for pk, rows in found.items() if any(row.id not in locked for row in rows)}


def hold_ready(app: App, names: Collection[str]) -> tuple[dict[str, int], set[str]]:
    """Without waiting: the ids of timers that are now locked and quick to change, and the unready names."""
    unready = set()
    if (rows := _try_names(app, names) if names else []) is None:
        tried = {name: _try_names(app, [name]) for name in names}
        unready = {name for name, found in tried.items() if found is None}
        rows = [row for found in tried.values() for row in found or ()]
    in_the_way = _with_executions_in_the_way([pk for _, pk, _, has_history in rows if has_history])
    unready |= {name for name, pk, is_much_work, _ in rows if is_much_work or pk in in_the_way}
    return {name: pk for name, pk, *_ in rows if name not in unready}, unready


def lock_execution(app: App, execution_id: str) -> tuple[Timer, Ticket]:
    timer_id = lookup.execution(app, execution_id).timer_id
    tickets.lock_timers({timer_id})
    for ticket in tickets.lock_and_load([execution_id]):
        return Timer.objects.get(pk=timer_id), ticket
    raise NotFound(_("This execution was removed just now."))
