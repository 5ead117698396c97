"""What a request asks of its group: some work, which is done once for all who ask for the same kind."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from timers.store import clock
from timers.store.accounts import keys
from timers.store.audit import Actor

Item = TypeVar("Item")


class Turn(NamedTuple):
    # The database's time, read after the last of the group had asked.
    now: int
    # There is one job, which may wait for locks and take its time.
    is_alone: bool

    def now_under_locks(self) -> int:
        return clock.now() if self.is_alone else self.now


class Job(NamedTuple, Generic[Item]):
    # Gives answers or refusals, under the keys of its jobs. A job that it leaves out then goes alone.
    work: Callable[[Mapping[int, "Job[Item]"], Turn], Mapping[int, Any]]
    actor: Actor
    item: Item


class PresumedWrongly(Exception):
    """The key or its app is not as it was last found. Nothing was done."""


def _still_holds(key: keys.Caller, presumed: Actor) -> bool:
    return key.actor.app.pk == presumed.app.pk and not (key.is_revoked or key.is_elsewhere)


def confirm(asked: Sequence[Job[Any]]) -> tuple[dict[int, Job[Any]], dict[int, Any], int]:
    """By position, the jobs that may go on and the errors of the others; and the time.

    One statement serves all keys. It starts after every request has come, so a revoked key fails at once.
    """
    found = keys.look_up({job.actor.unconfirmed for job in asked} - {""})
    good, errors = {}, {}
    for position, job in enumerate(asked):
        if not (digest := job.actor.unconfirmed):
            good[position] = job
        elif (key := found.get(digest)) and _still_holds(key, job.actor):
            good[position] = Job(job.work, key.actor, job.item)
        else:
            errors[position] = PresumedWrongly()
    return good, errors, next(iter(found.values())).now if found else clock.now()


def do(jobs: Mapping[int, Job[Any]], turn: Turn) -> dict[int, Any]:
    by_work: dict[Any, dict[int, Job[Any]]] = defaultdict(dict)
    for position, job in jobs.items():
        by_work[job.work][position] = job
    return {n: answer for work, alike in by_work.items() for n, answer in work(alike, turn).items()}


def do_alone(job: Job[Any], now: int) -> Any:
    if isinstance(answer := do({0: job}, Turn(now, is_alone=True))[0], Exception):
        raise answer
    return answer
