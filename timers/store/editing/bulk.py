"""Pausing, resuming or deleting every timer that a filter finds, in small transactions."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from timers.models import Timer
from timers.store import clock, sql
from timers.store.audit import Actor
from timers.store.editing import batches, cursors, deletes, edits, follow_ups, locks, timer_rows
from timers.store.queries.pages import Condition, among, select
from timers.store.queries.timers import STATES, TimerSelection

STEP = 250
# By action, the timers that it would change.
CHANGES: dict[str, Condition] = {
    "pause": (f"NOT t.paused AND {STATES['active'].condition}",),
    "resume": ("t.paused",),
    "delete": ("TRUE",),
}


@cursors.transaction
def _step(actor: Actor, action: str, ids: Sequence[int], where: Sequence[Condition]) -> tuple[int, list[int]]:
    """How many were changed, and the ids that large timers left no room for."""
    sizes = dict(locks.hold(ids).values())
    # Asked again under the lock, because a timer may have been edited since it was found.
    rows = select("t.id", f"timers_timer t {sql.using()}", [among("t.id", list(sizes)), *where])
    matching = [pk for (pk,) in rows]
    if action == "delete":
        return len(deletes.delete(actor, matching)), []
    fit = 1 + sum(total < batches.PIECE_BYTES for total in accumulate(sizes[pk] for pk in matching))
    existing = {timer.name: timer for timer in timer_rows.load(matching[:fit])}
    changes = [{"name": name, "paused": action == "pause"} for name in existing]
    return len(edits.put(actor, changes, existing, clock.now())), matching[fit:]


def _in_steps(actor: Actor, action: str, ids: Sequence[int], where: Sequence[Condition]) -> int:
    count = 0
    while ids:
        began = time.monotonic()
        done, ids = _step(actor, action, ids, where)
        count += done
        if not sql.is_mysql():  # SQLite has one write lock, and keeps no queue for it
            time.sleep((time.monotonic() - began) / 2)
    return count


def _in_passes(
    actor: Actor,
    action: str,
    found: Callable[[], Iterable[Sequence[int]]],
    where: list[Condition],
    dry_run: bool,
) -> int:
    """A follow-up is deleted in a later pass than the timers that name it."""
    count = 0
    while True:
        again = action == "delete" and follow_ups.any_in_use(actor.app, where)
        if dry_run:
            return sum(map(len, found()))
        free = [*where, (f"NOT {follow_ups.IS_IN_USE}",)] if again else where
        count += (done := sum(_in_steps(actor, action, ids, free) for ids in found()))
        if not (again and done):
            return count


def apply(actor: Actor, action: str, chosen: TimerSelection, dry_run: bool = False) -> int:
    """Returns how many of the app's timers among `chosen` it changed. Repeating it does what is left."""
    chosen = replace(chosen, apps=[app for app in chosen.apps if app == actor.app.pk])
    # Timers that are created meanwhile stay out of it, so that it ends.
    newest = Timer.objects.order_by("-pk").values_list("pk", flat=True).first() or 0
    changeable = [CHANGES[action], ("t.id <= %s", newest)]

    def found() -> Iterable[Sequence[int]]:
        for scan in chosen.in_quickest_order():
            yield from scan.narrowed(changeable).in_steps(STEP)

    return _in_passes(actor, action, found, [*chosen.conditions(), *changeable], dry_run)


def apply_to(actor: Actor, action: str, ids: Sequence[int]) -> int:
    """Likewise, for timers that a person has picked."""
    picked = (f"t.app_id = %s AND t.id IN {sql.numbers(ids)}", actor.app.pk)
    return _in_passes(actor, action, lambda: sql.chunks(ids, STEP), [picked, CHANGES[action]], dry_run=False)
