"""Giving up one execution by hand: cancelling it, or marking its failure as resolved."""

from collections import defaultdict
from collections.abc import Mapping

from timers.errors import Conflict
from timers.messages import Message as _
from timers.messages import sentences
from timers.models import FINISHED, Dismissal, Origin, PastExecution, Resent, State
from timers.models.execution import due_of, first_id_at, number_of
from timers.store import audit, clock, sql
from timers.store.audit import Actor
from timers.store.editing import locks
from timers.store.firing import planning, results, tickets
from timers.store.firing.tickets import Ticket
from timers.store.firing.transitions import Transitions


def _failure_before_replay(ticket: Ticket) -> str | None:
    """If a replay has released it, and it has not been tried since."""
    if ticket.state != State.PENDING or ticket.failures or ticket.lost or ticket.resent != Resent.REPLAY:
        return None
    return results.current_attempt(ticket).values_list("error", flat=True).first() or ""


@sql.transaction
def cancel(actor: Actor, execution_id: str) -> str:
    """Returns its state now: a call that is under way goes on, and a replayed one is failed again."""
    timer, ticket = locks.lock_execution(actor.app, execution_id)
    ended = PastExecution.objects.filter(pk=ticket.id)
    if ticket.state == State.CANCELLED or ended.filter(dismissal=Dismissal.REPLAY_CANCELLED).exists():
        return ticket.state
    if ticket.state in FINISHED:
        raise Conflict(_("This execution has already ended as {}.").format(_(ticket.state)))
    if ticket.state == State.RUNNING and ticket.stop_reason:
        return ticket.state
    changes = Transitions(clock.now())
    if (error := _failure_before_replay(ticket)) is not None:
        reason = sentences(_("Its replay was cancelled by hand."), error)
        changes.end(ticket, State.FAILED, reason, Dismissal.REPLAY_CANCELLED.value)
    else:
        changes.cancel(ticket, _("Cancelled by hand."))
    changes.write()
    audit.log(actor, changes.now, "execution.cancel", timer.name, execution_id)
    return ended.values_list("state", flat=True).first() or ticket.state


def carry_over(former_series: Mapping[int, int], now: int) -> None:
    """These timers have new parts, and so new ids. What was cancelled ahead of its time stays cancelled."""
    if not former_series:
        return
    ahead = PastExecution.objects.filter(
        timer__in=former_series, pk__gte=first_id_at(now + 1), state=State.CANCELLED
    )
    cancelled = defaultdict(list)
    for each in sql.pinned(ahead, "history_of_timer").only("timer", "part", "part_count"):
        if number_of(each.pk) == former_series[each.timer_id]:
            cancelled[each.timer_id, due_of(each.pk)].append(each)
    for (timer_id, due), parts in cancelled.items():
        (timer,) = planning.read([timer_id])
        is_whole, names = len(parts) == (parts[0].part_count or 1), {each.part for each in parts}
        rows = planning.rows_for(timer, due, due, 0, Origin.SCHEDULE.value, timer.series, False)
        rows = [
            row for row, name in zip(rows, planning.parts(timer), strict=True) if is_whole or name in names
        ]
        planning.insert(rows)
        changes = Transitions(now)
        for ticket in tickets.load([row[0] for row in rows]):
            changes.end(ticket, State.CANCELLED, _("Cancelled by hand."))
        changes.write()


@sql.transaction
def resolve(actor: Actor, execution_id: str) -> None:
    """Take a failed execution off the list of failures, because someone did its work another way."""
    timer, ticket = locks.lock_execution(actor.app, execution_id)
    if ticket.state != State.FAILED:
        raise Conflict(
            _("This execution is {}; only a failed one can be marked as resolved.").format(_(ticket.state))
        )
    reason = _("Resolved by hand by {}.").format(actor.name)
    failed = PastExecution.objects.filter(pk=ticket.id)
    failed.update(state=State.CANCELLED, dismissal=Dismissal.RESOLVED, reason=reason)
    audit.log(actor, clock.now(), "execution.resolve", timer.name, execution_id)
