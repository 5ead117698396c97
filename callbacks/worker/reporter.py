"""Showing in Flower, which knows only tasks, what happens outside them: calls, pulls and final failures."""

import logging
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from celery import Celery

from callbacks.worker.call_counts import Counts
from timers.dispatcher.dispatcher import HEARTBEAT_SECONDS
from timers.store.firing.transitions import Failure

log = logging.getLogger(__name__)

# Tasks that may wait to be shown. Beyond that the oldest are dropped.
MOST_WAITING = 10_000
# Failures shown in a second. Each costs as much as five calls, so a flood of them is spread out.
FAILURES_A_TICK = 100
# It has the worker's totals, so one that is lost, or a Flower that starts later, misses nothing.
CALLS_EVENT = "calls-counted"


class Reporter:
    """Sends task events from a thread of its own, and drops them while the broker is away."""

    def __init__(self, celery: Celery, name: str) -> None:
        self.celery, self.name = celery, name
        self._failures: deque[Failure] = deque(maxlen=MOST_WAITING)
        self._pulls: deque[tuple[str, Counts]] = deque(maxlen=MOST_WAITING)
        # What the batches have counted since the worker started. Written by the sender's loop.
        self.calls = {"succeeded": 0, "failed": 0, "left_in_sql": 0}

    def pull_reporter(self, rescuing: bool) -> Callable[[Counts], None]:
        return lambda counts: self._pulls.append(("xtimer.rescue" if rescuing else "xtimer.pull", counts))

    def failed(self, failures: Iterable[Failure]) -> None:
        for failure in failures:
            context = {"app": failure.app, "timer": failure.timer, "execution": failure.id}
            log.warning("Failed for good: %s", failure.reason, extra=context)
            self._failures.append(failure)

    def _ended_tasks(self) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
        """Pulls are many and small, so those that have ended since the last tick show as one task."""
        pulls = [self._pulls.popleft() for _ in range(len(self._pulls))]
        for task in {task for task, _ in pulls}:
            same, total = [counts for each, counts in pulls if each == task], Counter[str]()
            for counts in same:
                total.update(counts)
            yield task, f"({len(same)} pulls)", "task-succeeded", {"result": repr(dict(total)), "runtime": 0}
        for _ in range(min(len(self._failures), FAILURES_A_TICK)):
            execution_id, app, timer, reason = self._failures.popleft()
            args = f"({app}, {timer}, {execution_id})"
            yield "xtimer.execution", args, "task-failed", {"exception": reason, "result": reason}

    def tick(self) -> float:
        ended, calls = list(self._ended_tasks()), dict(self.calls)
        try:
            with self.celery.events.default_dispatcher(hostname=self.name) as events:
                events.send(CALLS_EVENT, **calls)
                for task, args, ending, fields in ended:
                    task_id = str(uuid.uuid4())
                    events.send("task-received", uuid=task_id, name=task, args=args, kwargs="{}", retries=0)
                    events.send("task-started", uuid=task_id)
                    events.send(ending, uuid=task_id, **fields)
        except Exception as error:
            raise ConnectionError(error) from error
        return HEARTBEAT_SECONDS
