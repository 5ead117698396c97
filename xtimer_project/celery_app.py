"""The Celery app. It is not given Django's settings, because Flower shows a worker's whole configuration."""

import os
import sys

from celery import Celery
from kombu.transport import TRANSPORT_ALIASES

from timers.store import databases

# These would silently win over XTIMER_BROKER_URL, and may be meant for another app on this machine.
for _name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[_name]
os.environ["CELERY_SKIP_CHECKS"] = "1"
TRANSPORT_ALIASES["memory"] = "xtimer_project.memory_broker:Transport"


def _route(celery: Celery, database: str) -> None:
    url, options = databases.broker(database)
    # Databases may share a Redis, and a worker can only use the ids of its own.
    queue = "xtimer" if database == databases.DEFAULT else f"xtimer-database.{database}"
    celery.conf.update(broker_url=url, broker_transport_options=options, task_default_queue=queue)


def for_database(database: str, is_main: bool = False) -> Celery:
    path = sys.path.copy()
    celery = Celery("xtimer", include=["callbacks.worker.worker", "timers.tasks"], set_as_current=is_main)
    sys.path[:] = path  # Celery puts the current folder first, where any file could stand in for a library
    celery.conf.update(
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_publish_retry=False,
        task_ignore_result=True,
        result_expires=None,
        # Names of our own, so that the Redis can be shared with other Celery apps.
        event_exchange="xtimer-events",
        control_exchange="xtimer",
        worker_send_task_events=True,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    _route(celery, database)
    return celery


app = for_database(databases.DEFAULT, is_main=True)


def serve(database: str) -> None:
    """Before `app` is first used."""
    _route(app, database)
