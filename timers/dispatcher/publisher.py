"""Publishing announcements as batched Celery ETA tasks.

A message carries ids and nothing else. Losing or repeating one changes no outcome, so this never retries,
and it has a thread of its own: a hung broker must not hold up planning.
"""

import queue
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from celery import Celery

from timers import timing
from timers.process import Trouble
from timers.sharing import BACKLOG
from timers.store.firing import claims
from timers.store.firing.announcing import Announcement
from timers.store.firing.lanes import THROTTLE_PREFIX

RING_TASK = "xtimer.ring"
# Executions in a message. A worker reads each with one query.
BATCH_IDS = 500
# Milliseconds from the ETA to the due time, for a worker to read a burst. It keeps the exact time itself.
LEAD = 6000
# Messages that wait for a hung broker. The safety net finds the executions of any more.
MOST_WAITING = 1000


class Message(NamedTuple):
    # Whose turn it takes in a worker. These are 0 and empty if it mixes apps or lanes.
    app_id: int
    lane: str
    announcements: list[Announcement]


def _worth_sending(announcements: list[Announcement], now: int) -> list[Announcement]:
    """A throttle's lane, and any lane's backlog, is pulled as a whole. One id stands for all the others."""
    chosen: dict[object, Announcement] = {}
    for each in sorted(announcements):
        if each.at < now - claims.BACKLOG_AFTER:
            chosen.setdefault(each.lane, each)
        else:
            chosen.setdefault(
                (each.lane, each.at) if each.lane.startswith(THROTTLE_PREFIX) else each.id, each
            )
    return list(chosen.values())


def messages(announcements: list[Announcement], now: int) -> Iterator[Message]:
    """A lane or an app that has many gets messages of its own, so that workers can load them in turns."""
    sent = _worth_sending(announcements, now)
    of_lane, of_app = Counter(each.lane for each in sent), Counter(each.app_id for each in sent)
    filling: dict[tuple[int, str], list[Announcement]] = defaultdict(list)
    for each in sent:
        owner = (
            each.app_id if of_app[each.app_id] >= BACKLOG else 0,
            each.lane if of_lane[each.lane] >= BACKLOG else "",
        )
        if len(filling[owner]) == BATCH_IDS:
            yield Message(*owner, filling.pop(owner))
        filling[owner].append(each)
    yield from (Message(*owner, batch) for owner, batch in filling.items())


class Publisher:
    def __init__(self, celery: Celery) -> None:
        self.celery = celery
        self._waiting: queue.Queue[Message | None] = queue.Queue(MOST_WAITING)
        self._thread = threading.Thread(target=self._run, name="Publishing", daemon=True)
        self._thread.start()

    def publish(self, announcements: list[Announcement], now: int) -> None:
        with suppress(queue.Full):
            for message in messages(announcements, now):
                self._waiting.put_nowait(message)

    def close(self) -> None:
        with suppress(queue.Full):
            self._waiting.put_nowait(None)
        self._thread.join(timeout=3)

    def _run(self) -> None:
        trouble = Trouble("Publishing to the broker")
        while message := self._waiting.get():
            try:
                self._send(*message)
                trouble.passed()
            except Exception as error:
                trouble.failed(ConnectionError(error))

    def _send(self, app_id: int, lane: str, batch: list[Announcement]) -> None:
        eta = batch[0].at - LEAD
        self.celery.send_task(
            RING_TASK,
            args=[[each.id for each in batch], app_id, lane],
            argsrepr=f"({len(batch)} executions, due from {timing.format_instant(batch[0].at)})",
            # Celery may look at its ETA tasks only once a second, so one whose time has come gets none.
            eta=timing.to_datetime(eta) if eta > time.time() * 1000 else None,
            ignore_result=True,
        )
