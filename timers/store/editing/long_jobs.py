"""What a receiver tells of a long job: that it goes on, or how it ended."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from timers.errors import Conflict
from timers.messages import Message as _
from timers.messages import sentences
from timers.models import Attempt, State, Timer
from timers.models.reasons import dump_reason
from timers.store.accounts.jobs import Job, Turn
from timers.store.audit import Actor
from timers.store.editing import locks, shared_commits
from timers.store.firing import results, transitions
from timers.store.firing.tickets import Ticket
from timers.store.firing.transitions import WAITING, Transitions
from timers.store.queries import execution_reads
from timers.targets import Outcome, Tried


class _Report(NamedTuple):
    execution_id: str
    attempt: int
    # None for a heartbeat.
    ok: bool | None
    message: str


def _objection(timer: Timer, ticket: Ticket, report: _Report) -> Conflict | None:
    if timer.target.get("complete_within") is None and ticket.state == State.RUNNING:
        return Conflict(_("This timer's target has no 'complete_within', so it takes no reports."))
    if report.attempt != ticket.attempt_count:
        detail = _("Attempt {} is not the current one, which is {}.")
        return Conflict(detail.format(report.attempt, ticket.attempt_count), "attempt")
    if ticket.state in (State.RUNNING, State.WAITING):
        return None
    if report.ok is not None and results.current_attempt(ticket).filter(reported_ok=report.ok).exists():
        return None  # the same report again
    return Conflict(
        _("Attempt {} is over; the execution is {}.").format(ticket.attempt_count, _(ticket.state)), "attempt"
    )


def _outcome(report: _Report) -> Outcome:
    failure = _("The receiver reported a failure: {}")
    return Outcome(
        "" if report.ok else failure.format(report.message or _("no message")), response=report.message
    )


def _note_in_attempts(reports: Sequence[_Report]) -> dict[str, tuple[Tried, ...]]:
    """Of attempts that were waiting for these. Returns what each had tried."""
    alike, tried = defaultdict(list), {}
    for report in reports:
        alike[report.attempt, report.ok, "" if report.ok else report.message].append(report)
    for (number, ok, _message), some in alike.items():
        rows = Attempt.objects.filter(execution_id__in=[each.execution_id for each in some], number=number)
        rows.update(error=_outcome(some[0]).error, reported_ok=ok)
        for pk, stored in rows.values_list("execution_id", "tried"):
            tried[pk] = tuple(Tried(**each) for each in stored or ())
    return tried


def _go_on(changes: Transitions, timer: Timer, ticket: Ticket, message: str) -> None:
    if message:
        reason = sentences(WAITING, _("It last said: {}").format(message))
        transitions.update([ticket.id], reason=dump_reason(reason))
    if ticket.state == State.WAITING and (within := timer.target.get("complete_within")):
        changes.wait(ticket, round(within * 1000), keep_reason=True)


def _end(changes: Transitions, ticket: Ticket, report: _Report, tried: tuple[Tried, ...]) -> None:
    outcome = _outcome(report)
    if ticket.state == State.RUNNING:
        changes.log_attempt(ticket, outcome, ticket.started_at, None, reported_ok=report.ok)
    outcome.tried = tried
    if report.ok:
        changes.finish(ticket, State.SUCCEEDED, report.message, outcome.last_host)
    else:
        changes.fail_attempt(ticket, outcome)


def _take(jobs: Mapping[int, Job[_Report]], turn: Turn) -> dict[int, Any]:
    held = locks.hold_executions(
        [(job.actor.app, job.item.execution_id) for job in jobs.values()], turn.is_alone
    )
    answers: dict[int, Any] = {}
    taken, to_show = [], {}
    for n, job in jobs.items():
        # Of several for one execution, only the first takes part.
        found = held.pop((job.actor.app.pk, job.item.execution_id), None)
        if not found or not (turn.is_alone or found[1].attempt_count <= execution_reads.FEW_ATTEMPTS):
            continue
        if refusal := _objection(*found, job.item):
            answers[n] = refusal
            continue
        to_show[n] = job.actor.app, job.item.execution_id
        if found[1].state in (State.RUNNING, State.WAITING):
            taken.append((*found, job.item))
    awaited = [
        each for _timer, ticket, each in taken if each.ok is not None and ticket.state == State.WAITING
    ]
    tried, changes = _note_in_attempts(awaited), Transitions(turn.now_under_locks())
    for timer, ticket, report in taken:
        if report.ok is None:
            _go_on(changes, timer, ticket, report.message)
        else:
            _end(changes, ticket, report, tried.get(ticket.id, ()))
    results.write(changes)
    return answers | execution_reads.of_changed(to_show, turn)


def complete(actor: Actor, execution_id: str, attempt: int, ok: bool, message: str) -> dict[str, Any]:
    """Returns the execution in full, as `heartbeat` does."""
    return shared_commits.ask(Job(_take, actor, _Report(execution_id, attempt, ok, message)))


def heartbeat(actor: Actor, execution_id: str, attempt: int, message: str = "") -> dict[str, Any]:
    """The latest message stays in the execution's reason while it waits."""
    return shared_commits.ask(Job(_take, actor, _Report(execution_id, attempt, None, message)))
