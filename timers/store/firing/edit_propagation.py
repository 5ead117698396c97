"""Making unfinished executions follow a change of their timer.

A few follow in the transaction of the edit. Many cannot, so the edit is deferred: it is noted, and moves
its app's fence. From then on no row can be claimed as it was, because a ticket that was read before has the
old fence and one that is read after is `outdated`. Such a row follows when its lane is pulled, or when a
dispatcher comes to it.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from timers.background.stage import Found
from timers.background.step import BATCH, FEW, ROWS, Item, Step
from timers.messages import Message as _
from timers.models import UNFINISHED, App, DeferredEdit
from timers.models.execution import CHANGE_BITS
from timers.store import clock, fences, ownership, sql
from timers.store.firing import lanes, tickets, unfinished
from timers.store.firing.tickets import Ticket
from timers.store.firing.transitions import Transitions

# Rows of one timer that an edit takes along: more would keep its request waiting.
ROWS_OF_ONE_TIMER = 200
FEWEST_AT_ONCE = FEW


class Edit(NamedTuple):
    """The timer's revisions at which it was last changed in each way, as in `DeferredEdit`."""

    changed: int
    paused_or_resumed: int = 0
    cancelled: int = 0

    @classmethod
    def at(cls, revision: int, pauses_or_resumes: bool = False, cancels: bool = False) -> "Edit":
        return cls(revision, revision * pauses_or_resumes, revision * cancels)

    def and_then(self, later: "Edit") -> "Edit":
        return Edit(*map(max, self, later))


NO_EDIT = Edit(0)


def follow(locked: Sequence[Ticket], changes: Transitions, edits: Mapping[int, Edit] | None = None) -> None:
    """Apply `edits`, and those that were deferred, to the executions that they concern."""
    if not locked:
        return
    # One statement, so that an edit which commits meanwhile is seen whole or not at all.
    timers = sql.fetch(
        "SELECT t.id, t.app_id, t.host, t.throttle_id, t.overlap, t.catch_up, t.paused, t.tombstone, "
        "COALESCE(d.changed, 0), COALESCE(d.paused_or_resumed, 0), COALESCE(d.cancelled, 0) "
        f"FROM timers_timer t {sql.using()} LEFT JOIN timers_deferrededit d ON d.timer_id = t.id "
        f"WHERE t.id IN {sql.numbers({ticket.timer_id for ticket in locked})}"
    )
    outdated_apps = {ticket.app_id for ticket in locked if ticket.outdated}
    removed = set(
        App.objects.filter(pk__in=outdated_apps).exclude(removed_at=None).values_list("pk", flat=True)
    )
    now_is = {
        pk: (
            lanes.route_of(*row[:5]),
            row[5],
            row[6],
            Edit(*row[7:]).and_then((edits or {}).get(pk, NO_EDIT)),
        )
        for pk, *row in timers
    }
    queues = {pk for pk, *row in timers if row[3] == "queue" and row[4] != "latest"}
    # By queue, the one run that is judged again. Its end wakes the next, so the rest can be held.
    fronts: dict[int, str] = {}
    for ticket in locked:
        route, paused, deleted, edit = now_is[ticket.timer_id]
        revision = ticket.version >> CHANGE_BITS
        if ticket.state not in UNFINISHED:
            continue
        if ticket.app_id in removed:
            changes.cancel(ticket, _("The app was removed."))
            continue
        if revision >= edit.changed:
            continue
        if revision < edit.cancelled:
            reason = _("The timer was deleted.") if deleted else _("The timer was set again.")
            changes.cancel(ticket, reason, await_report=bool(deleted))
            continue
        paused, queued = paused if revision < edit.paused_or_resumed else ticket.paused, False
        if ticket.timer_id in queues and not (paused or ticket.failures or ticket.is_expired(changes.now)):
            queued = fronts.setdefault(ticket.timer_id, ticket.run) < ticket.run
        changes.reroute(ticket, route, paused, edit.changed, queued)


class Passed(NamedTuple):
    # As they were before the edit.
    followed: list[Ticket]
    # By timer whose edit was deferred: its oldest unfinished execution.
    deferred: dict[int, unfinished.Row]


def pass_on(app_id: int, edits: Mapping[int, Edit], now: int) -> Passed:
    """Make the saved changes of these locked timers apply to every attempt that has not started."""
    if not edits:
        return Passed([], {})
    most = max(FEWEST_AT_ONCE, min(ROWS_OF_ONE_TIMER, ROWS // len(edits)))
    found = unfinished.oldest(edits, most + 1)
    deferred = {pk: rows[0] for pk, rows in found.items() if len(rows) > most}
    few = tickets.lock_and_load([row.id for pk in found.keys() - deferred for row in found[pk]])
    if deferred:
        _defer(app_id, {pk: edits[pk] for pk in deferred})
    follow(few, changes := Transitions(now), edits)
    changes.write()
    return Passed([ticket for ticket in few if ticket.state in UNFINISHED], deferred)


def _defer(app_id: int, edits: Mapping[int, Edit]) -> None:
    fences.move(app_id)
    noted = DeferredEdit.objects.filter(pk__in=edits).values_list("pk", *Edit._fields)
    earlier = {pk: Edit(*revisions) for pk, *revisions in noted}
    rows = [(pk, app_id, *earlier.get(pk, NO_EDIT).and_then(edit), "") for pk, edit in edits.items()]
    columns = ("timer_id", "app_id", *Edit._fields, "done_through")
    sql.insert("timers_deferrededit", columns, rows, key=columns[:1], replace=columns[2:])


def find(without: Collection[int]) -> Found:
    """Of each app, one timer whose edit is deferred."""
    others = f"timers_deferrededit WHERE timer_id NOT IN {sql.numbers(without or [0])}"
    firsts = sql.fetch(f"SELECT app_id, MIN(timer_id) FROM {others} GROUP BY app_id")
    return Found([Item(*row) for row in firsts], is_cut=True)


@ownership.step_transaction
def follow_further(step: Step) -> None:
    """Takes the next executions of each timer through its deferred edit."""
    noted = DeferredEdit.objects.in_bulk(tickets.lock_timers(set(step.ids), skip_locked=True))
    locked: list[Ticket] = []
    finished = []
    for item in step.in_turns(item for item in step.items if item.id in noted):
        ids = unfinished.among_next({item.id: noted[item.id].done_through}, BATCH)
        locked += (own := tickets.lock_and_load(ids, skip_locked=True))
        done = list(takewhile({ticket.id for ticket in own}.__contains__, ids))
        step.spend(len(own) if done else int(not ids))
        if len(done) == len(ids) < BATCH:
            finished.append(item.id)
        elif done:
            DeferredEdit.objects.filter(pk=item.id).update(done_through=done[-1])
    follow(locked, changes := Transitions(clock.now()))
    changes.write()
    DeferredEdit.objects.filter(pk__in=finished).delete()
