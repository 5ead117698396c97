"""One worker: its loop, its threads, and their order of starting and stopping."""

import logging
import resource
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import uvloop
from celery import Celery, shared_task
from celery.signals import task_received
from django.conf import settings

from callbacks.guard import guard
from callbacks.worker.call_counts import CallCounts, Counts
from callbacks.worker.capacity import Capacity
from callbacks.worker.received import Received
from callbacks.worker.recorder import Recorder
from callbacks.worker.reporter import Reporter
from callbacks.worker.safety_net import CLAIM_SECONDS, OUTAGE_SECONDS, POLL_SECONDS, SafetyNet
from callbacks.worker.sender import Sender
from timers import process, progress
from timers.dispatcher.dispatcher import HEARTBEAT_SECONDS
from timers.dispatcher.publisher import RING_TASK
from timers.store import heartbeats, sql
from timers.store.clock import LocalClock
from timers.store.firing.transitions import Transitions
from timers.store.firing.wakeups import Wakeup

log = logging.getLogger(__name__)

# Threads for Celery's tasks. A task waits for its calls only to show their counts in Flower, so half may.
POOL_THREADS = 256
# Seconds for which it waits: from its ETA until calls with the default timeout have ended.
TASK_WAIT_SECONDS = 20
# The share of descriptors for calls. The others are for idle connections, the database, Redis and files.
DESCRIPTORS_FOR_CALLS = 0.6
# Seconds that a database thread waits after each statement for the busy loop to give way. Python's are 0.005.
SWITCH_SECONDS = 0.001
# New objects that start a garbage collection. With fewer than a full lane's calls hold, it would walk them
# again and again, and with more its pauses grow.
YOUNG_OBJECTS = 8000


class Worker:
    running: "Worker | None" = None

    def __init__(self, celery: Celery) -> None:
        self.name = heartbeats.new_name("worker")
        self.clock = LocalClock()
        self._loop = uvloop.new_event_loop()
        self._reporter = Reporter(celery, self.name)
        self._recorder = Recorder(self.name, self.clock, self._after_transitions)
        capacity = Capacity(settings.LANE_CALLS, int(_allow_many_sockets() * DESCRIPTORS_FOR_CALLS))
        self._sender = Sender(self.name, self.clock, capacity, self._recorder, self._reporter)
        self._safety_net = SafetyNet(
            self.clock, self._on_overdue, self._after_transitions, lambda: self._sender.workload
        )
        self._waiting_tasks = threading.Semaphore(POOL_THREADS // 2)
        self.received = Received()
        Worker.running = self

    def ring(self, ids: list[str], app_id: int, lane: str) -> Counts:
        counts = CallCounts(len(ids))
        self._loop.call_soon_threadsafe(self._sender.loader.add, ids, app_id, lane, counts)
        if self._waiting_tasks.acquire(blocking=False):
            counts.done.wait(TASK_WAIT_SECONDS)
            self._waiting_tasks.release()
        return counts.counts()

    def _after_transitions(self, transitions: Transitions) -> None:
        self._reporter.failed(transitions.failures)
        self._loop.call_soon_threadsafe(self._sender.recorded, transitions.freed_lanes, transitions.now)

    def _on_overdue(self, overdue: list[Wakeup]) -> None:
        self._loop.call_soon_threadsafe(self._sender.rescue, overdue)

    def _heartbeat(self) -> float:
        if self.clock.sync(before_step=self._safety_net.note_step):
            log.warning("The database's clock has stepped")
            self._loop.call_soon_threadsafe(self._sender.clock_stepped)
        stuck = progress.stuck(self._sender.progress, self._recorder.progress)
        heartbeats.heartbeat(self.name, self.clock.now(), stuck=stuck, renewed_at=self._recorder.renewed_at)
        self._safety_net.note_write()
        return POLL_SECONDS if stuck else HEARTBEAT_SECONDS  # so that health is not slow to turn green

    def _tick_safety_net(self) -> float:
        rest = self._safety_net.tick()
        # A probe stands for real claims only while the loop would hear of work, and act on it.
        if time.monotonic() - self._sender.rescued_at < OUTAGE_SECONDS:
            self._sender.progress.probe_if_idle()
        return rest

    def _refresh_guard(self) -> float:
        guard.refresh()
        return 3

    def _stop_sender_on(self, stop: threading.Event, ended: threading.Event) -> None:
        stop.wait()
        self._loop.call_soon_threadsafe(self._sender.stop)
        process.run("Handing messages back", self.received.hand_back, ended)

    def _ready(self) -> None:
        sys.setswitchinterval(SWITCH_SECONDS)
        process.freeze_loaded_objects(YOUNG_OBJECTS)
        log.info("%s is ready", self.name)

    def run(self, stop: threading.Event) -> None:
        """After `stop` it starts no call, lets those in flight end, and records them."""
        process.wait_for_database(guard.refresh)
        ended = threading.Event()
        process.start("The safety net", self._tick_safety_net, stop)
        process.start("Recording", self._recorder.tick, ended)
        process.start("Recording what is awaited", self._recorder.tick_awaited, ended)
        process.start("Renewing claims", self._recorder.renew, ended)
        process.start("Reporting to Flower", self._reporter.tick, ended)
        process.start("Finding xtimer's own servers", self._refresh_guard, ended)
        heartbeat = process.start("The worker's heartbeat", self._heartbeat, ended)
        (stopping := threading.Thread(target=self._stop_sender_on, args=[stop, ended], daemon=True)).start()
        self._loop.run_until_complete(self._sender.run(settings.SHUTDOWN_GRACE_SECONDS, self._ready))
        deadline = time.monotonic() + CLAIM_SECONDS  # by then a killed worker's calls would be made again
        while not self._recorder.is_empty() and time.monotonic() < deadline:
            time.sleep(0.02)
        ended.set()
        heartbeat.join(1)
        stopping.join(1)
        sql.disconnect()  # it has been idle since the start
        with suppress(*sql.DatabaseAway):
            self.received.hand_back()
            heartbeats.leave(self.name)


def _allow_many_sockets() -> int:
    """Returns how many descriptors this process may have."""
    with suppress(ValueError, OSError):  # each call in flight is a socket
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if allowed == resource.RLIM_INFINITY else allowed


@shared_task(name=RING_TASK)
def ring(ids: list[str], app_id: int = 0, lane: str = "") -> Counts:
    """A message that mixes apps or lanes names none."""
    return Worker.running.ring(ids, app_id, lane) if Worker.running else {"left_in_sql": len(ids)}


@task_received.connect
def _note_received(request: Any, **_: Any) -> None:
    if Worker.running and request.name == RING_TASK:
        Worker.running.received.add(request.args[0])
