"""django-celery-beat, run by the oldest live beat alone, since two would both send.

After an outage, two may lead for one tick. Housekeeping that runs twice does no harm.
"""

import logging
import threading
from contextlib import suppress
from typing import Any

from django_celery_beat.models import IntervalSchedule, PeriodicTask
from django_celery_beat.schedulers import DatabaseScheduler, ModelEntry

from timers import process
from timers.store import clock, databases, heartbeats, leases, sql
from xtimer_project.celery_app import app, for_database

log = logging.getLogger(__name__)

# Each task with its name in the admin and its period in seconds.
HOUSEKEEPING = {
    "xtimer.retention": ("Delete what is past its retention", 60),
    "xtimer.time_data": ("Correct next times after new zone or holiday data", 3600),
}


def install_schedules() -> None:
    """Only those that are missing, so that what an operator changed in the admin stays."""
    for task, (name, seconds) in HOUSEKEEPING.items():
        if not PeriodicTask.objects.filter(task=task).exists():
            interval = IntervalSchedule.objects.create(every=seconds, period=IntervalSchedule.SECONDS)
            PeriodicTask.objects.create(name=name, task=task, interval=interval, expire_seconds=seconds)


class Entry(ModelEntry):
    def save(self) -> None:
        # The library writes the whole row back, which would undo a change made in the same moment.
        run = {"last_run_at": self.model.last_run_at, "total_run_count": self.model.total_run_count}
        PeriodicTask.objects.filter(pk=self.model.pk).update(**run)


class Scheduler(DatabaseScheduler):
    Entry = Entry
    further = {name: for_database(name) for name in databases.NAMES[1:]}

    def apply_entry(self, entry: ModelEntry, producer: Any = None) -> None:
        """Each database has its own housekeeping."""
        super().apply_entry(entry, producer)
        for name, celery in self.further.items():
            try:
                celery.send_task(entry.task, expires=entry.options.get("expires"), ignore_result=True)
            except Exception as error:  # kombu and redis share no base class
                log.error("The housekeeping of '%s' waits for its Redis: %s", name, error)


class Beat:
    def __init__(self) -> None:
        self.name = heartbeats.new_name("beat")
        self._scheduler: DatabaseScheduler | None = None

    def tick(self) -> float:
        scheduler, self._scheduler = self._scheduler, None  # after an error or another's lead, read afresh
        heartbeats.heartbeat(self.name, now := clock.now())
        if leases.oldest("beat", now) == self.name:
            scheduler = scheduler or Scheduler(app, sync_every_tasks=1)
            scheduler.tick()
            self._scheduler = scheduler
        return heartbeats.RENEWAL / 1000


def run(stop: threading.Event) -> None:
    beat = Beat()
    log.info("%s is ready", beat.name)
    process.run("Beat", beat.tick, stop)
    with suppress(*sql.DatabaseAway):
        heartbeats.leave(beat.name)
