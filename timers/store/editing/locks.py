"""Locking what a user names, before it is changed."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from timers.errors import NotFound
from timers.messages import Message as _
from timers.models import App, Timer
from timers.store import sql
from timers.store.editing import names, timer_rows
from timers.store.editing.names import Name
from timers.store.firing import tickets, unfinished
from timers.store.firing.edit_propagation import FEWEST_AT_ONCE
from timers.store.firing.tickets import Ticket
from timers.store.queries import lookup

_SIZE = "LENGTH(target) + LENGTH(secrets) + LENGTH(labels) + COALESCE(LENGTH(parts), 0)"
SMALL_BYTES = 32 * 1024
IS_LARGE = f"({_SIZE} > {SMALL_BYTES})"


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


def hold_named(app: App, named: Collection[str]) -> dict[str, Held]:
    # Found first and locked by id: a locking search by name may scan, and lock, all of the app's timers.
    return hold(lookup.timer_ids(app, named).values())


def lock_timer(app: App, name: str) -> Timer:
    for found in timer_rows.load([held.id for held in hold_named(app, [name]).values()]):
        return found
    raise lookup.no_timer(name)


class Ready(NamedTuple):
    id: int
    # Known only to a group.
    is_follow_up: bool = False


def _try_names(some: Sequence[Name]) -> tuple[list[tuple[Any, ...]], list[Name]]:
    """The rows that are locked now, and the names that someone else holds."""
    # By name and not by id, so as to meet a timer that someone else is creating, too.
    columns = f"id, is_follow_up, {IS_LARGE} OR plan_at <= {sql.now_sql()}, runs OR revision"
    if (rows := sql.fetch_unless_locked(*names.select("timer", columns, some)) if some else ()) is not None:
        return list(rows), []
    if len(some) == 1:
        return [], list(some)
    first, second = _try_names(some[: len(some) // 2]), _try_names(some[len(some) // 2 :])
    return first[0] + second[0], first[1] + second[1]


def _with_executions_in_the_way(timer_ids: Collection[int]) -> set[int]:
    found = unfinished.oldest(timer_ids, FEWEST_AT_ONCE + 1)
    few = [row.id for rows in found.values() if len(rows) <= FEWEST_AT_ONCE for row in rows]
    locked = tickets.lock(few, skip_locked=True)
    return {pk for pk, rows in found.items() if any(row.id not in locked for row in rows)}


def hold_each(
    some: Sequence[Name], may_wait: bool, with_executions: bool = True
) -> tuple[dict[Name, Ready], set[Name]]:
    """Locks the timers that exist. Unless it may wait, it sets apart those that are slow to change."""
    if may_wait:
        found = {pk: name for name, (pk,) in names.fetch("timer", "id", some).items()}
        return {found[pk]: Ready(pk) for pk, _size in hold(found).values()}, set()
    rows, locked = _try_names(some)
    in_the_way = _with_executions_in_the_way([row[2] for row in rows if row[-1] and with_executions])
    ready, unready = {}, set(locked)
    for app_id, name, pk, is_follow_up, is_much_work, _has_history in rows:
        if is_much_work or pk in in_the_way:
            unready.add((app_id, name))
        else:
            ready[app_id, name] = Ready(pk, is_follow_up)
    return ready, unready


def hold_follow_ups(some: Collection[Name]) -> set[Name]:
    """Without waiting: those that are marked as follow-ups already, and now cannot be deleted."""
    # Only the index entries are locked, which leaves the rows to the dispatchers.
    held = names.fetch("timer", "id", some, sql.for_share(skip_locked=True))
    return {name for name, (is_marked,) in names.fetch("timer", "is_follow_up", held).items() if is_marked}


def lock_execution(app: App, execution_id: str) -> tuple[Timer, Ticket]:
    timer_id = lookup.execution(app, execution_id).timer_id
    tickets.lock_timers({timer_id})
    for ticket in tickets.lock_and_load([execution_id]):
        return Timer.objects.get(pk=timer_id), ticket
    raise NotFound(_("This execution was removed just now."))


def hold_executions(asked: Sequence[tuple[App, str]], may_wait: bool) -> dict[Name, tuple[Timer, Ticket]]:
    """`lock_execution` for many. Unless it may wait, it omits the locked, large, deleted and unknown."""
    if may_wait:
        return {(app.pk, pk): lock_execution(app, pk) for app, pk in asked}
    wanted = {(app.pk, pk) for app, pk in asked}
    seen = [each for each in tickets.load(list({pk for _, pk in wanted})) if (each.app_id, each.id) in wanted]
    small = f"id IN {sql.numbers([each.timer_id for each in seen])} AND NOT {IS_LARGE}"
    lock = sql.for_update(skip_locked=True)
    timer_ids = sql.column(f"SELECT id FROM timers_timer {sql.using()} WHERE {small} {lock}")
    timers = {timer.pk: timer for timer in timer_rows.load(timer_ids)}
    locked = tickets.lock_and_load([each.id for each in seen if each.timer_id in timers], skip_locked=True)
    return {(each.app_id, each.id): (timers[each.timer_id], each) for each in locked}
