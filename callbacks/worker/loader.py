"""Reading announced executions ahead of their time. Their messages take turns by app and lane."""

import asyncio
from collections.abc import Callable

from callbacks.worker.call_counts import CallCounts
from callbacks.worker.database import DatabaseThread
from timers.sharing import FairQueue
from timers.store.clock import LocalClock
from timers.store.firing import claims
from timers.store.firing.tickets import Ticket


class Loader:
    """Every method runs on the sender's loop."""

    def __init__(
        self, clock: LocalClock, keep: Callable[[list[Ticket], list[Ticket], CallCounts], int]
    ) -> None:
        self.clock, self.keep = clock, keep
        self.database = DatabaseThread("Loading")
        self._waiting: FairQueue[tuple[list[str], CallCounts]] = FairQueue()
        self._added = asyncio.Event()

    def add(self, ids: list[str], app_id: int, lane: str, counts: CallCounts) -> None:
        self._waiting.add(app_id, lane, (ids, counts))
        self._added.set()

    async def run(self) -> None:
        while await self._added.wait():
            self._added.clear()
            while message := self._waiting.pop(cost=lambda message: len(message[0])):
                ids, counts = message
                loaded = await self.database.run(claims.preload, ids, self.clock.now())
                if left := len(ids) - (self.keep(*loaded, counts) if loaded else 0):
                    counts.count("left_in_sql", left)
