"""Housekeeping that beat schedules and workers run. No firing depends on it."""

import time
from contextlib import suppress
from functools import partial

from celery import shared_task
from django.conf import settings

from timers.store import clock, databases, sql
from timers.store.accounts import directory
from timers.store.editing import removals
from timers.store.housekeeping import chores, retention, time_data

# Half of the task's usual period, so that other apps' retention goes on.
REMOVAL_SECONDS = 30


@shared_task(name="xtimer.retention")
def apply_retention() -> dict[str, int]:
    remove = partial(removals.delete_timers, deadline=time.monotonic() + REMOVAL_SECONDS)
    chores.work_off("removals", remove, [removals.find()])
    counts = retention.purge(clock.now(), settings.RETENTION)
    if databases.current() != databases.DEFAULT:
        _catch_up_with_the_directory()
    return counts


def _catch_up_with_the_directory() -> None:
    """On what was changed while one of the two was away."""
    with suppress(*sql.DatabaseAway):
        directory.mirror_brokers()
        directory.strike_removed()
    with databases.use(databases.DEFAULT):
        sql.disconnect()  # each of a worker's many threads would keep one


@shared_task(name="xtimer.time_data")
def adopt_time_data() -> int:
    return time_data.adopt()
