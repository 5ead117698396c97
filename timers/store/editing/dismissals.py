"""Giving up one execution by hand: cancelling it, or marking its failure as resolved."""

from timers.errors import Conflict
from timers.messages import Message as _
from timers.messages import sentences
from timers.models import FINISHED, Dismissal, Execution, State
from timers.models.reasons import dump_reason
from timers.store import audit, clock, sql
from timers.store.audit import Actor
from timers.store.editing import locks
from timers.store.firing import results, transitions
from timers.store.firing.tickets import Ticket
from timers.store.firing.transitions import Transitions


def _failure_before_replay(ticket: Ticket) -> str | None:
    """If a replay has released it, and it has not been tried since."""
    if ticket.state != State.PENDING or ticket.failures or ticket.lost:
        return None
    if not Execution.objects.filter(pk=ticket.id, replayed=True).exists():
        return None
    return results.current_attempt(ticket).values_list("error", flat=True).first() or ""


@sql.transaction
def cancel(actor: Actor, execution_id: str) -> str:
    """Returns its state now: a call that is under way goes on, and a replayed one is failed again."""
    timer, ticket = locks.lock_execution(actor.app, execution_id)
    execution = Execution.objects.filter(pk=ticket.id)
    if ticket.state == State.CANCELLED or execution.filter(dismissal=Dismissal.REPLAY_CANCELLED).exists():
        return ticket.state
    if ticket.state in FINISHED:
        raise Conflict(_("This execution has already ended as {}.").format(_(ticket.state)))
    if ticket.state == State.RUNNING and ticket.stop_reason:
        return ticket.state
    changes = Transitions(clock.now())
    if (error := _failure_before_replay(ticket)) is not None:
        changes.end(ticket, State.FAILED, sentences(_("Its replay was cancelled by hand."), error))
        execution.update(dismissal=Dismissal.REPLAY_CANCELLED)
    else:
        changes.cancel(ticket, _("Cancelled by hand."))
    changes.write()
    audit.log(actor, changes.now, "execution.cancel", timer.name, execution_id)
    return execution.values_list("state", flat=True).get()


@sql.transaction
def resolve(actor: Actor, execution_id: str) -> None:
    """Take a failed execution off the list of failures, because someone did its work another way."""
    timer, ticket = locks.lock_execution(actor.app, execution_id)
    if ticket.state != State.FAILED:
        raise Conflict(
            _("This execution is {}; only a failed one can be marked as resolved.").format(_(ticket.state))
        )
    reason = dump_reason(_("Resolved by hand by {}.").format(actor.name))
    transitions.update(
        [ticket.id], state=State.CANCELLED.value, dismissal=Dismissal.RESOLVED.value, reason=reason
    )
    audit.log(actor, clock.now(), "execution.resolve", timer.name, execution_id)
