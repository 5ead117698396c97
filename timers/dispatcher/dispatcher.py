"""A dispatcher's threads. The first only sends heartbeats and looks for work, and three others do it."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial

from timers import process, progress
from timers.background import step
from timers.background.stage import Stage
from timers.dispatcher.stages import Stages
from timers.store import heartbeats, leases, sql
from timers.store.clock import LocalClock
from timers.store.firing.announcing import Publish
from timers.store.firing.horizon import Sight

log = logging.getLogger(__name__)

# Milliseconds: enough to plan a large burst before it is due, and to outlast a dead dispatcher's heartbeat.
LOOKAHEAD = 10_000
# The horizon moves by this many milliseconds, so that a steady load makes two batches a second and not ten.
HORIZON_STEP = 500
# New work waits no longer to be seen than for a step to end.
POLL = round(step.SECONDS * 1000)
# So often a worker sends its heartbeat, and a dispatcher reads who is alive.
HEARTBEAT_SECONDS = 1


class Dispatcher:
    def __init__(self, publish: Publish) -> None:
        self.name = heartbeats.new_name("dispatcher")
        self.clock = LocalClock()
        self.shards: list[int] = []
        self.stages = Stages(self._look, publish)
        self._polled = threading.Condition()
        self._heartbeat_at, self._sharing_due = 0, 0.0
        self._said_stuck: list[str] = []

    def _look(self) -> Sight:
        now = self.clock.now()
        return Sight(self.shards, now, (now + LOOKAHEAD) // HORIZON_STEP * HORIZON_STEP)

    def tick(self) -> float:
        stuck = {stage.name for stage in self.stages.all if stage.seconds_stuck() > progress.STUCK_SECONDS}
        names = sorted(stuck.union(progress.stuck(self.stages.progress)))
        if shares := time.monotonic() >= self._sharing_due:
            self.clock.sync()
        self._heartbeat(names)
        if shares:
            self._take_share()
        self.stages.wake()
        self._wake_threads()
        return (POLL - self.clock.now() % POLL) / 1000  # so that it wakes just as the horizon moves

    def _wake_threads(self) -> None:
        with self._polled:
            self._polled.notify_all()

    def _heartbeat(self, stuck: list[str]) -> None:
        now = self.clock.now()
        # Either way, since the database's clock may step back.
        if abs(now - self._heartbeat_at) >= heartbeats.RENEWAL or stuck != self._said_stuck:
            heartbeats.heartbeat(self.name, now, stuck=stuck)
            self._heartbeat_at, self._said_stuck = now, stuck

    def _take_share(self) -> None:
        holders = leases.shard_holders(self.clock.now())
        shards = [shard for shard, holder in holders.items() if holder == self.name]
        if shards != self.shards:
            log.info("%s is ready with %d shards", self.name, len(shards))
        self.shards, self._sharing_due = shards, time.monotonic() + HEARTBEAT_SECONDS

    def _step_each(self, stages: Sequence[Stage]) -> float:
        plans = self.stages.planning in stages
        with self._polled:
            if not (any(stage.has_work() for stage in stages) or (plans and self.stages.may_announce)):
                self._polled.wait(HEARTBEAT_SECONDS)
        with ExitStack() as each:  # runs them all, the last first, even if one raises
            if plans:
                each.callback(self.stages.progress.probe_if_idle)
            if plans and self.stages.may_announce:
                each.callback(self.stages.announce)
            for stage in reversed(stages):
                if stage.has_work():
                    each.callback(stage.step)
        return 0

    def run(self, stop: threading.Event) -> None:
        process.freeze_loaded_objects()
        stages = self.stages
        planning, backlogs = (
            [stages.delays, stages.planning],
            [stages.edits, stages.replays, stages.holds, stages.conversion, stages.deadlines],
        )
        # One end of a burst is computed while the database writes the other. SQLite has one writer.
        (backlogs if sql.is_mysql() else planning).append(stages.planning_ahead)
        planner = process.start("Planning", partial(self._step_each, planning), stop)
        process.start("Working off backlogs", partial(self._step_each, backlogs), stop)
        process.start("Starting follow-ups", partial(self._step_each, [stages.follow_ups]), stop)
        process.run("Dispatching", self.tick, stop)
        self._wake_threads()
        planner.join(HEARTBEAT_SECONDS)  # so that what it has just planned is published
        with suppress(*sql.DatabaseAway):  # then its heartbeat runs out by itself
            heartbeats.leave(self.name)
