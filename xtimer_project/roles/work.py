"""A Celery worker that feeds xtimer's own. Calls go on from SQL while Celery has no broker."""

import functools
import threading
from typing import Any

from celery.worker import state
from celery.worker.consumer import Consumer

from callbacks.worker.worker import POOL_THREADS, Worker
from timers import process
from xtimer_project.celery_app import app


class PromptConsumer(Consumer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.hub:
            # Kombu would start ten ETA tasks, and then sleep for up to a second.
            self.hub.fire_timers = functools.partial(self.hub.fire_timers, max_timers=10_000)

    def apply_eta_task(self, task: Any) -> None:
        # The two refer to each other, so the message and its ids would wait for a full garbage collection.
        task._eta_timer_entry = None
        super().apply_eta_task(task)

    def ensure_connected(self, conn: Any) -> Any:
        # Celery would back off to 30 s between tries.
        conn.ensure_connection = functools.partial(conn.ensure_connection, interval_start=1, interval_max=1)
        return super().ensure_connected(conn)


class DiscreetController(app.WorkController):
    def stats(self) -> dict[str, Any]:
        stats = super().stats()
        if isinstance(stats.get("broker"), dict):  # Flower shows these, and they hold the brokers' passwords
            stats["broker"] |= {"transport_options": {}, "alternates": []}
        return stats


def _consume(name: str) -> float:
    """Returns only if Celery gives up, and is then started again."""
    DiscreetController(
        hostname=name,
        pool_cls="threads",
        concurrency=POOL_THREADS,
        consumer_cls=PromptConsumer,
        without_mingle=True,
        without_gossip=True,
    ).start()
    return 1


def _stop_consuming_on(stop: threading.Event) -> None:
    """While calls in flight end, new batches must go to the other workers."""
    stop.wait()
    state.should_stop = 0  # the exit code that Celery's own SIGTERM handler sets


def run(stop: threading.Event) -> None:
    worker = process.wait_for_database(lambda: Worker(app))
    app.loader.import_default_modules()
    process.start("Celery", functools.partial(_consume, worker.name), stop)
    threading.Thread(target=_stop_consuming_on, args=[stop], daemon=True).start()
    worker.run(stop)
