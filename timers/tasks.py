"""Housekeeping that beat schedules and workers run. No firing depends on it."""

from celery import shared_task
from django.conf import settings

from timers.store import clock, housekeeping


@shared_task(name="xtimer.retention")
def retention() -> dict[str, int]:
    now = clock.now()
    return {"settled": housekeeping.settle(now), **housekeeping.purge(now, settings.RETENTION)}


@shared_task(name="xtimer.time_data")
def time_data() -> int:
    return housekeeping.adopt_new_time_data()
