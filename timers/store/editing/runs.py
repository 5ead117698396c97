"""Running a timer now, beside its schedule."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rest_framework.exceptions import ValidationError

from timers.background.step import FEW
from timers.definition.runs import clean_body
from timers.errors import Invalid
from timers.messages import Message as _
from timers.models import Origin, Timer
from timers.models.execution import BY_HAND_NUMBERS
from timers.models.fields import to_json
from timers.store import audit
from timers.store.accounts.jobs import Job, Turn
from timers.store.audit import Actor
from timers.store.editing import locks, shared_commits, timer_rows
from timers.store.firing import planning
from timers.store.queries import execution_reads, lookup
from timers.targets import Target

MAX_RUN_BYTES = 4 << 20


class _Run(NamedTuple):
    name: str
    body: Target
    trace: Mapping[str, str | None]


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


def _start(jobs: Mapping[int, Job[_Run]], turn: Turn) -> dict[int, Any]:
    asked = {n: (job.actor.app.pk, job.item.name) for n, job in jobs.items()}
    held, unready = locks.hold_each(list(set(asked.values())), turn.is_alone, with_executions=False)
    timers = {(t.app_id, t.name): t for t in timer_rows.load([each.id for each in held.values()])}
    answers: dict[int, Any] = {}
    accepted = {}
    for n, name in asked.items():
        if not (timer := timers.get(name)):
            if name not in unready:
                answers[n] = lookup.no_timer(name[1])
        elif turn.is_alone or len(planning.parts_of(timer.parts)) <= FEW:
            try:
                extras = _extras(timer, jobs[n].item.body, jobs[n].item.trace)
            except (Invalid, ValidationError) as refusal:
                answers[n] = refusal
                continue
            timer.revision += 1
            accepted[n] = timer, timer.revision, extras
    if not (revised := {timer.pk: timer for timer, *_rest in accepted.values()}):
        return answers
    now, rows, entries, started = turn.now_under_locks(), [], [], {}
    for timer in revised.values():  # a move copies an ended timer again only if it has ended since
        timer.ended_at = timer.ended_at and now
    timer_rows.save(list(revised.values()), ["revision", "ended_at"])
    planned = {each.id: each for each in planning.read(list(revised))}
    for n, (timer, revision, extras) in accepted.items():
        number, body = BY_HAND_NUMBERS[revision % len(BY_HAND_NUMBERS)], jobs[n].item.body
        own = planning.rows_for(planned[timer.pk], now, now, revision, Origin.RUN.value, number, True)
        rows += [(*row, extras) for row in own]
        detail = _("with its own {}").format(_("{} and {}").between(body)) if body else ""
        entries.append((jobs[n].actor, "timer.run", timer.name, detail))
        started[n] = jobs[n].actor.app, own[0][0]
    planning.insert(rows, "extras")
    audit.log_each(now, entries)
    return answers | execution_reads.of_changed(started, turn)


def run_now(
    actor: Actor, name: str, body: Target | None = None, trace: Mapping[str, str | None] = {}
) -> dict[str, Any]:
    """Returns the execution in full; with parts, the first one. It runs even while the timer is paused."""
    return shared_commits.ask(Job(_start, actor, _Run(name, body or {}, trace)))
