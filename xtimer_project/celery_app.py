"""The Celery app. It is not given Django's settings, because Flower shows a worker's whole configuration."""

import os

from celery import Celery
from django.conf import settings

# These would silently win over XTIMER_BROKER_URL, and may be meant for another app on this machine.
for _name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[_name]
os.environ["CELERY_SKIP_CHECKS"] = "1"

app = Celery("xtimer", include=["callbacks.worker.worker", "timers.tasks"])
app.conf.update(
    broker_url=settings.BROKER_URL,
    broker_transport_options=settings.BROKER_TRANSPORT_OPTIONS,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_publish_retry=False,
    task_ignore_result=True,
    result_expires=None,
    # Names of our own, so that the Redis can be shared with other Celery apps.
    task_default_queue="xtimer",
    event_exchange="xtimer-events",
    control_exchange="xtimer",
    worker_send_task_events=True,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    worker_timer_precision=0.05,
)
