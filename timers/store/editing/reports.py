"""What a receiver tells of a long job: that it goes on, or how it ended."""

from django.db.models import F

from timers.errors import Conflict
from timers.messages import Message as _
from timers.messages import sentences
from timers.models import App, OpenExecution, State
from timers.store import clock, sql
from timers.store.editing import locks
from timers.store.firing import results
from timers.store.firing.tickets import Ticket
from timers.store.firing.transitions import WAITING, Transitions
from timers.targets import Outcome


def _lock_for_report(app: App, execution_id: str, attempt: int) -> tuple[Ticket, int]:
    timer, ticket = locks.lock_execution(app, execution_id)
    within = timer.target.get("complete_within")
    if within is None and ticket.state == State.RUNNING:
        raise Conflict(_("This timer's target has no 'complete_within', so it takes no reports."))
    if attempt != ticket.attempt_count:
        raise Conflict(
            _("Attempt {} is not the current one, which is {}.").format(attempt, ticket.attempt_count),
            "attempt",
        )
    return ticket, round((within or 0) * 1000)


def _over(ticket: Ticket) -> Conflict:
    return Conflict(
        _("Attempt {} is over; the execution is {}.").format(ticket.attempt_count, _(ticket.state)), "attempt"
    )


@sql.transaction
def complete(app: App, execution_id: str, attempt: int, ok: bool, message: str) -> None:
    ticket, _within = _lock_for_report(app, execution_id, attempt)
    transitions = Transitions(clock.now())
    error = "" if ok else _("The receiver reported a failure: {}").format(message or _("no message"))
    outcome = Outcome(error, response=message)
    if ticket.state == State.RUNNING:
        transitions.log_attempt(ticket, outcome, ticket.started_at, None, reported_ok=ok)
    elif ticket.state == State.WAITING:
        results.current_attempt(ticket).update(error=error, reported_ok=ok)
        outcome.tried = results.tried_in(ticket)
    elif results.current_attempt(ticket).filter(reported_ok=ok).exists():
        return  # the same report again
    else:
        raise _over(ticket)
    if ok:
        transitions.finish(ticket, State.SUCCEEDED, message, outcome.last_host)
    else:
        transitions.fail_attempt(ticket, outcome)
    results.write(transitions)


@sql.transaction
def heartbeat(app: App, execution_id: str, attempt: int, message: str = "") -> None:
    """The latest message stays in the execution's reason while it waits."""
    ticket, within = _lock_for_report(app, execution_id, attempt)
    if ticket.state not in (State.RUNNING, State.WAITING):
        raise _over(ticket)
    if message:
        reason = sentences(WAITING, _("It last said: {}").format(message))
        OpenExecution.objects.filter(pk=ticket.id).update(reason=reason, version=F("version") + 1)
    if ticket.state == State.WAITING and within:
        transitions = Transitions(clock.now())
        transitions.wait(ticket, within, keep_reason=True)
        transitions.write()
