import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from timers import process
from timers.store import nodes, planning, sql
from timers.store.clock import LocalClock
from timers.store.planning import Hint

log = logging.getLogger(__name__)

# Long enough to plan a large burst before it is due, and to outlast a dead dispatcher's leases.
LOOKAHEAD = 10_000
# The horizon moves in steps, so that a steady load makes two batches a second and not ten.
HORIZON_STEP = 500
POLL = 100
HEARTBEAT_SECONDS = 1


class Dispatcher:
    def __init__(self, publish: Callable[[list[Hint]], None]) -> None:
        self.name = nodes.new_name("dispatcher")
        self.publish = publish
        self.clock = LocalClock()
        self.shards: list[int] = []
        self._heartbeat_due = 0.0

    def tick(self) -> float:
        if time.monotonic() >= self._heartbeat_due:
            self._heartbeat()
        now = self.clock.now()
        horizon = (now + LOOKAHEAD) // HORIZON_STEP * HORIZON_STEP
        due = planning.find_due(self.shards, now, horizon)
        hints = planning.plan(due, now, horizon) if due else []
        hints += planning.take_announcements(self.shards, now, horizon)
        self.publish(hints)
        if hints and max(len(due), len(hints)) >= planning.BATCH_TIMERS:
            return 0
        return (POLL - self.clock.now() % POLL) / 1000  # so that it wakes just as the horizon moves

    def _heartbeat(self) -> None:
        self.clock.sync()
        nodes.heartbeat(self.name, self.clock.now())
        shards = nodes.share_shards(self.name, self.clock.now())
        if shards != self.shards:
            log.info("%s is ready with %d shards", self.name, len(shards))
        self.shards = shards
        self._heartbeat_due = time.monotonic() + HEARTBEAT_SECONDS

    def run(self, stop: threading.Event) -> None:
        process.run("Dispatching", self.tick, stop)
        with suppress(*sql.DatabaseAway):  # then the leases run out by themselves
            nodes.leave(self.name)
            nodes.share_shards(self.name, self.clock.now())
