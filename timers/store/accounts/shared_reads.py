"""Small reads, from any app and any key, which share their statements."""

from collections.abc import Sequence
from typing import Any

from timers.store import groups, pool
from timers.store.accounts import jobs
from timers.store.accounts.jobs import Job, PresumedWrongly, Turn


def _confirm(asked: Sequence[Job[Any]]) -> tuple[dict[int, Job[Any]], dict[int, Any], int]:
    good, errors, now = jobs.confirm(asked)
    for n, job in good.items():  # spending an allowance is a write
        if asked[n].actor.unconfirmed and job.actor.app.max_requests_per_second is not None:
            errors[n] = PresumedWrongly()
    return {n: job for n, job in good.items() if n not in errors}, errors, now


def _read_together(asked: Sequence[Job[Any]]) -> dict[int, Any]:
    pool.check()
    with groups.or_each_alone():
        good, errors, now = _confirm(asked)
        return errors | jobs.do(good, Turn(now, is_alone=False))


def _read_alone(job: Job[Any]) -> Any:
    good, errors, now = _confirm([job])
    if errors:
        raise errors[0]
    return jobs.do_alone(good[0], now)


_reads = groups.Groups(_read_together, _read_alone)


def ask(job: Job[Any]) -> Any:
    return _reads.ask(job, owner=job.actor.app.pk)
