"""Showing that a stage works while it has no work.

Each probe does the stage's writes to an execution of no app, in a transaction that it rolls back. So nobody
else ever sees it. That commits work is shown by the heartbeats.
"""

import secrets

from timers.models import OpenExecution, Origin, State
from timers.models.execution import execution_id, run_id
from timers.store import clock, sql
from timers.store.firing import claims, planning, results, tickets, wakeups
from timers.targets import Outcome


class ProbeFailed(Exception):
    pass


def _insert(state: State) -> OpenExecution:
    # An app of its own, so that two probes share no row.
    now, number = clock.now(), secrets.randbits(30) + 1
    return OpenExecution.objects.create(
        id=execution_id(run_id(now, 0, number), 0),
        app_id=-number,
        timer_id=-number,
        shard=0,
        origin=Origin.RUN,
        state=state,
        version=0,
        **dict.fromkeys(("due_at", "wake_at"), now),
        ready_at=0,
    )


@sql.transaction
def plan() -> None:
    planning.read([0], lock=sql.for_update(skip_locked=True))
    execution = _insert(State.PENDING)
    wakeups.add([wakeups.Wakeup(State.PENDING.value, "", execution.app_id, 0)], execution.due_at)
    sql.roll_back_at_the_end()


def check(error: Exception) -> None:
    """After a step has failed. Raises if the database fails a probe too, so that no item gets the blame."""
    if isinstance(error, sql.DatabaseAway) and not sql.in_transaction():
        sql.disconnect()
    plan()


@sql.transaction
def claim() -> None:
    execution = _insert(State.PENDING)
    if not claims.claim(claims.load([execution.id], "1 = 0"), "probe", execution.due_at):
        raise ProbeFailed("An execution that was due could not be claimed.")
    sql.roll_back_at_the_end()


@sql.transaction
def record() -> None:
    execution = _insert(State.RUNNING)
    [ticket] = tickets.load([execution.id])
    ticket.overlap = "allow"
    _, postponed = results.record([results.Result(ticket, Outcome(""), 0, 0)], execution.due_at)
    if postponed:
        raise ProbeFailed("A result was put off.")
    sql.roll_back_at_the_end()
