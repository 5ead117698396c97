"""Running a timer now, beside its schedule."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rest_framework.exceptions import ValidationError

from timers.background.step import FEW
from timers.errors import Invalid
from timers.models import Origin
from timers.models.execution import BY_HAND_NUMBERS
from timers.store import audit
from timers.store.accounts.jobs import Job, Turn
from timers.store.audit import Actor
from timers.store.editing import locks, reruns, shared_commits, timer_rows
from timers.store.firing import planning
from timers.store.queries import execution_reads, lookup
from timers.targets import Target


class _Run(NamedTuple):
    name: str
    body: Target
    trace: Mapping[str, str | None]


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
                extras = reruns._extras(timer, jobs[n].item.body, jobs[n].item.trace)
            except (Invalid, ValidationError) as refusal:
                answers[n] = refusal
                continue
            timer.revision += 1
            accepted[n] = timer, timer.revision, extras
    if not (revised := {timer.pk: timer for timer, _revision, _extras in accepted.values()}):
        return answers
    now, rows, entries, started = turn.now_under_locks(), [], [], {}
    timer_rows.save(list(revised.values()), ["revision"])
    reruns.reopen(list(revised))
    planned = {each.id: each for each in planning.read(list(revised))}
    for n, (timer, revision, extras) in accepted.items():
        number, body = BY_HAND_NUMBERS[revision % len(BY_HAND_NUMBERS)], jobs[n].item.body
        own = planning.rows_for(planned[timer.pk], now, now, revision, Origin.RUN.value, number, True)
        rows += [(*row, extras) for row in own]
        detail = f"with its own {' and '.join(body)}" if body else ""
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
