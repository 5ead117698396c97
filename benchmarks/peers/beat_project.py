"""A Django project in one file, with django-celery-beat and a plain Celery task.

Run as a program, with COUNT and GAP, it stores one-off periodic tasks and becomes their beat.
"""

import os
import sys
import time
from datetime import UTC, datetime

import django
import environ
import urllib3
from celery import Celery, signals
from django.conf import settings
from django.core.management import call_command

from benchmarks.peers.request import signed

settings.configure(
    INSTALLED_APPS=["django_celery_beat"],
    DATABASES={"default": {**environ.Env().db("PEER_DATABASE_URL"), "CONN_MAX_AGE": None}},
    MIGRATION_MODULES={"django_celery_beat": None},
    TIME_ZONE="UTC",
)
django.setup()
app = Celery(broker=os.environ["PEER_BROKER_URL"])
app.conf.update(
    task_ignore_result=True,
    result_expires=None,  # its clean-up task would make beat read the whole schedule again
    task_acks_late=True,
    worker_prefetch_multiplier=16,
    timezone="UTC",
)
http = urllib3.PoolManager(retries=False, timeout=10)


@signals.worker_ready.connect
def say_ready(**_: object) -> None:
    print("ready", file=sys.__stdout__, flush=True)


@app.task(name="post")
def post(number: int, due: str) -> None:
    headers, body = signed(number, due)
    http.request("POST", os.environ["PEER_TARGET_URL"], headers=headers, body=body)


def main(count: int, gap: float) -> None:
    from django_celery_beat.models import ClockedSchedule, PeriodicTask
    from django_celery_beat.schedulers import DatabaseScheduler

    call_command("migrate", run_syncdb=True, verbosity=0)
    start = time.time() + 3 + count / 500  # for storing the rows, and for beat to read them
    dues = [datetime.fromtimestamp(start + number * gap, UTC) for number in range(count)]
    clocks = {due: ClockedSchedule.objects.create(clocked_time=due) for due in set(dues)}
    PeriodicTask.objects.bulk_create(
        PeriodicTask(
            name=f"burst-{n}",
            task="post",
            args=f'[{n}, "{due.isoformat()}"]',
            clocked=clocks[due],
            one_off=True,
        )
        for n, due in enumerate(dues)
    )
    scheduler = DatabaseScheduler(app)
    wait = scheduler.tick()
    if time.time() > start:
        sys.exit("The tasks fell due before beat had read them all.")
    print("ready", flush=True)
    while True:  # beat's own loop
        if wait > 0:
            time.sleep(wait)
        wait = scheduler.tick()


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
