"""Calls beside the schedule: run now, and retry."""

from collections.abc import Mapping, Sequence

from timers.definition.runs import clean_body
from timers.errors import Conflict, Invalid
from timers.messages import Message as _
from timers.models import FINISHED, Origin, Phase, State, Timer
from timers.models.execution import BY_HAND_NUMBERS
from timers.models.fields import to_json
from timers.store import audit, clock, sql
from timers.store.audit import Actor
from timers.store.editing import locks
from timers.store.firing import planning, transitions
from timers.store.firing.tickets import Ticket
from timers.store.firing.transitions import Transitions
from timers.targets import Target

MAX_RUN_BYTES = 4 << 20


def reopen(timer_ids: Sequence[int]) -> None:
    Timer.objects.filter(pk__in=timer_ids, phase=Phase.FINISHED).update(phase=Phase.ENDING, ended_at=None)


def restart(finished: Sequence[tuple[Ticket, int]], origin: Origin, now: int, replayed: bool = False) -> None:
    """Each locked ticket comes with the time at which to send it again."""
    timers = {timer.id: timer for timer in planning.read(list({ticket.timer_id for ticket, _ in finished}))}
    changes = Transitions(now)
    for ticket, at in finished:
        timer = timers[ticket.timer_id]
        # One that was cancelled ahead of its time still must not ring early.
        changes.restart(ticket, timer.route, timer.revision, max(at, ticket.due_at), origin, replayed)
    changes.write()
    reopen(list(timers))


def _extras(timer: Timer, body: Target, trace: Mapping[str, str | None]) -> str | None:
    """A run never belongs to the trace of the request that set its timer."""
    if not (body or trace or timer.traceparent):
        return None
    extras = to_json({"body": clean_body(timer.target, body), **trace})
    if len(extras.encode()) * len(planning.parts_of(timer.parts)) > MAX_RUN_BYTES:
        most = f"{MAX_RUN_BYTES >> 20} MiB"
        raise Invalid(
            _("Each part gets a copy, and together they may have {}.").format(most), next(iter(body))
        )
    return extras


def bring_forward(retrying: Sequence[Ticket], at: int) -> None:
    sooner = [ticket.id for ticket in retrying if at < ticket.ready_at]
    transitions.update(sooner, ready_at=at, wake_at=at, announce_at=at)


@sql.transaction
def run_now(actor: Actor, name: str, body: Target | None = None, trace: Mapping[str, str | None] = {}) -> str:
    """Returns the execution's id; with parts, the first one's. It runs even while the timer is paused."""
    timer = locks.lock_timer(actor.app, name)
    extras = _extras(timer, body or {}, trace)
    now, revision = clock.now(), timer.revision + 1
    Timer.objects.filter(pk=timer.pk).update(revision=revision)
    number = BY_HAND_NUMBERS[revision % len(BY_HAND_NUMBERS)]
    rows = planning.rows_for(planning.read([timer.pk])[0], now, now, revision, Origin.RUN.value, number, True)
    planning.insert([(*row, extras) for row in rows], "extras")
    reopen([timer.pk])
    audit.log(
        actor,
        now,
        "timer.run",
        name,
        _("with its own {}").format(_("{} and {}").between(body)) if body else "",
    )
    return rows[0][0]


@sql.transaction
def retry(actor: Actor, execution_id: str, or_sooner: bool = False) -> None:
    """With `or_sooner`, one that waits for a retry has it now, and keeps its count of failures."""
    timer, ticket = locks.lock_execution(actor.app, execution_id)
    if timer.tombstone:
        raise Conflict(_("This execution's timer was deleted, so it cannot be sent again."))
    now = clock.now()
    waits_for_a_retry = ticket.state == State.PENDING and (ticket.failures or ticket.lost)
    if ticket.state in FINISHED:
        restart([(ticket, now)], Origin.RETRY, now)
    elif or_sooner and waits_for_a_retry:
        if timer.paused:
            raise Conflict(_("Its timer is paused, so this retry waits for Resume."))
        bring_forward([ticket], now)
    else:
        raise Conflict(_("This execution is {}; only a finished one can be retried.").format(_(ticket.state)))
    audit.log(actor, now, "execution.retry", timer.name, execution_id)
