"""The one way for small changes: those of any kind, app and key share a transaction.

A group waits for no lock, and refuses a job before it has written anything of it. A job that would have to
wait, or has much to do, takes the same steps in a transaction of its own.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from timers.store import databases, groups, ownership, pool, sql
from timers.store.accounts import jobs
from timers.store.accounts.allowance import Allowances
from timers.store.accounts.jobs import Job, Turn
from timers.store.audit import Actor
from timers.store.editing import cursors, quota


def _nothing(asked: Mapping[int, Job[None]], turn: Turn) -> dict[int, None]:
    return dict.fromkeys(asked)


def _must_spend(job: Job[Any]) -> bool:
    """A request whose key is confirmed has been through `admit`."""
    return bool(job.actor.unconfirmed) or job.work is _nothing


@sql.transaction
def _commit_together(asked: Sequence[Job[Any]]) -> dict[int, Any]:
    with groups.or_each_alone():
        good, answers, now = jobs.confirm(asked)
        apps = {job.actor.app.pk: job.actor.app for job in good.values()}
        at_home = ownership.hold_those_at_home(apps)
        capped = {
            pk for pk, app in apps.items() if app.max_requests_per_second is not None or quota.counts(app)
        }
        allowances, ready, paid = Allowances(capped, now, may_wait=False), {}, []
        for n, job in good.items():
            app = job.actor.app
            if app.pk not in at_home:
                continue
            if app.pk in capped and not allowances.holds(app):  # most likely by another process's group
                answers[n] = groups.AGAIN
            elif app.pk not in capped or not _must_spend(asked[n]):
                ready[n] = job
            elif refusal := allowances.spend(app):
                answers[n] = refusal
            else:
                ready[n] = job
                paid.append(n)
        answers |= jobs.do(ready, Turn(now, is_alone=False))
        for n in paid:
            if n not in answers or isinstance(answers[n], groups.Unready):
                allowances.give_back(good[n].actor.app)
        allowances.save()
        return answers


def _write_together(asked: Sequence[Job[Any]]) -> dict[int, Any]:
    pool.check()
    return _commit_together(asked)


@sql.transaction
def _spend_alone(actor: Actor, now: int) -> None:
    allowances = Allowances([actor.app.pk], now, may_wait=True)
    if refusal := allowances.spend(actor.app):
        raise refusal
    allowances.save()


def _write_alone(job: Job[Any]) -> Any:
    good, errors, now = jobs.confirm([job])
    if errors:
        raise errors[0]
    if _must_spend(job) and good[0].actor.app.max_requests_per_second is not None:
        with databases.use(databases.current()):  # without the gate, since an app may read while it moves
            _spend_alone(good[0].actor, now)
    return None if job.work is _nothing else cursors.transaction(jobs.do_alone)(good[0], now)


_writes = groups.Groups(_write_together, _write_alone)


def ask(job: Job[Any]) -> Any:
    """Returns once the job's answer is on disk, or raises its refusal."""
    return _writes.ask(job, owner=job.actor.app.pk)


def admit(actor: Actor) -> None:
    """Spends one request of the app's allowance, if it has one. Raises OverAllowance."""
    if actor.app.max_requests_per_second is not None:
        ask(Job(_nothing, actor, None))
