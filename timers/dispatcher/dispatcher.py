import logging
import threading
import time
from contextlib import suppress

from timers import process, progress
from timers.dispatcher.backlogs import Backlogs
from timers.dispatcher.sequels import Sequels
from timers.store import nodes, sql
from timers.store.clock import LocalClock
from timers.store.firing import announcing, horizon
from timers.store.firing.announcing import Publish
from timers.store.firing.horizon import Sight

log = logging.getLogger(__name__)

# Long enough to plan a large burst before it is due, and to outlast a dead dispatcher's leases.
LOOKAHEAD = 10_000
# The horizon moves in steps, so that a steady load makes two batches a second and not ten.
HORIZON_STEP = 500
POLL = 100
HEARTBEAT_SECONDS = 1


class Dispatcher:
    def __init__(self, publish: Publish) -> None:
        self.name = nodes.new_name("dispatcher")
        self.publish = publish
        self.clock = LocalClock()
        self.shards: list[int] = []
        self.backlogs = Backlogs(self._look, publish)
        self.sequels = Sequels(publish)
        self._heartbeat_due = 0.0

    def _look(self) -> Sight:
        now = self.clock.now()
        return Sight(self.shards, now, (now + LOOKAHEAD) // HORIZON_STEP * HORIZON_STEP)

    def tick(self) -> float:
        """Its work is bounded: an app that has more is handed to `backlogs`."""
        if time.monotonic() >= self._heartbeat_due:
            self._heartbeat()
        sight = self._look()
        there_are = horizon.glance(sight)
        if there_are.endings:
            self.sequels.wake()
        if there_are.timers:
            self._plan(sight)
        self.backlogs.progress.probe_if_idle()
        if there_are.timers or there_are.announcements:  # planning can leave some
            self.publish(announced := announcing.take(sight), sight.now)
            if len(announced) >= announcing.BATCH:
                return 0
        return (POLL - self.clock.now() % POLL) / 1000  # so that it wakes just as the horizon moves

    def _plan(self, sight: Sight) -> None:
        timer_ids, behind = horizon.timers_to_plan(sight, self.backlogs.apps())
        self.backlogs.add(behind)
        if timer_ids:
            self.backlogs.add(self.backlogs.plan(timer_ids, sight).behind)

    def _heartbeat(self) -> None:
        self.clock.sync()
        stuck = progress.stuck(self.backlogs.progress)
        nodes.heartbeat(self.name, self.clock.now(), stuck=stuck)
        shards = nodes.share_shards(self.name, self.clock.now())
        if shards != self.shards:
            log.info("%s is ready with %d shards", self.name, len(shards))
        self.shards = shards
        self._heartbeat_due = time.monotonic() + HEARTBEAT_SECONDS / (4 if stuck else 1)

    def run(self, stop: threading.Event) -> None:
        process.freeze_loaded_objects()
        process.start("Working off backlogs", self.backlogs.tick, stop)
        process.start("Following ended executions", self.sequels.tick, stop)
        process.run("Dispatching", self.tick, stop)
        with suppress(*sql.DatabaseAway):  # then the leases run out by themselves
            nodes.leave(self.name)
            nodes.share_shards(self.name, self.clock.now())
