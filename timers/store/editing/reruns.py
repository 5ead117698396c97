"""Sending executions again."""

from collections.abc import Sequence

from timers.errors import Conflict
from timers.messages import Message as _
from timers.models import FINISHED, Resent, State, Timer
from timers.models import execution as ids
from timers.store import audit, clock, ownership, sql
from timers.store.audit import Actor
from timers.store.editing import locks
from timers.store.firing import both_tables, planning, transitions
from timers.store.firing.tickets import Ticket
from timers.store.firing.transitions import Transitions


def revise(timer: Timer, now: int) -> int:
    """Returns its new revision. A move copies an ended timer again only if it has ended since."""
    ended = {} if timer.ended_at is None else {"ended_at": now}
    Timer.objects.filter(pk=timer.pk).update(revision=timer.revision + 1, **ended)
    return timer.revision + 1


def restart(finished: Sequence[tuple[Ticket, int]], how: Resent, now: int) -> None:
    """Each locked ticket comes with the time at which to send it again."""
    timers = {timer.id: timer for timer in planning.read(list({ticket.timer_id for ticket, _ in finished}))}
    changes = Transitions(now)
    for ticket, at in finished:
        timer = timers[ticket.timer_id]
        # One that was cancelled ahead of its time still must not ring early.
        changes.restart(ticket, timer.shard, timer.route, timer.revision, max(at, ticket.due_at), how)
    changes.write()


def bring_forward(retrying: Sequence[Ticket], at: int) -> None:
    sooner = [ticket.id for ticket in retrying if at < ticket.ready_at]
    transitions.update(sooner, ready_at=at, wake_at=at, announce_at=at)


def _stands_for_all_parts(ticket: Ticket) -> bool:
    """The record of a pause, or of due times that were dropped, is a first part without the others."""
    is_untried_first = ticket.state == State.SKIPPED and not (ticket.attempt_count or ticket.part_index)
    has_others = (ticket.part_count or 1) > 1
    return is_untried_first and has_others and not both_tables.stored([ids.execution_id(ticket.run, 1)])


@sql.transaction
def retry(actor: Actor, execution_id: str, or_sooner: bool = False) -> None:
    """With `or_sooner`, one that waits for a retry has it now, and keeps its count of failures."""
    timer, ticket = locks.lock_execution(actor.app, execution_id)
    if timer.tombstone:
        raise Conflict(_("This execution's timer was deleted, so it cannot be sent again."))
    now = clock.now()
    waits_for_a_retry = ticket.state == State.PENDING and (ticket.failures or ticket.lost)
    if ticket.state in FINISHED:
        if ticket.part_count:  # its follow-up depends on how the other parts ended
            ownership.require_history(timer.app_id)
            if _stands_for_all_parts(ticket):
                raise Conflict(
                    _("This stands for all the parts of the due times that were passed over. Backfill them.")
                )
        restart([(ticket, now)], Resent.RETRY, now)
    elif or_sooner and waits_for_a_retry:
        if timer.paused:
            raise Conflict(_("Its timer is paused, so this retry waits for Resume."))
        bring_forward([ticket], now)
    else:
        raise Conflict(_("This execution is {}; only a finished one can be retried.").format(_(ticket.state)))
    audit.log(actor, now, "execution.retry", timer.name, execution_id)
