"""Working off backlogs beside the dispatcher's own loop: a step for each app in turn."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from timers.progress import Progress
from timers.store import sql
from timers.store.editing import replays
from timers.store.firing import edited, horizon, planning, probes
from timers.store.firing.announcing import Publish
from timers.store.firing.horizon import Sight

REST_SECONDS = 0.5


class Backlogs:
    """`add` and `apps` are for the dispatcher's thread. `tick` has one of its own."""

    def __init__(self, look: Callable[[], Sight], publish: Publish) -> None:
        self.look, self.publish = look, publish
        self.progress = Progress("planning", probes.plan)
        self._apps: set[int] = set()
        self._added = threading.Event()
        self._rest = REST_SECONDS
        self._beside = ThreadPoolExecutor(1, "Planning")

    def apps(self) -> set[int]:
        """Those whose timers are planned here, until they have caught up."""
        return self._apps.copy()

    def add(self, app_ids: Iterable[int]) -> None:
        self._apps.update(app_ids)
        if self._apps:
            self._added.set()

    def tick(self) -> float:
        if not self.step():
            self._added.wait(self._rest)
            self._added.clear()
        return 0

    def step(self) -> bool:
        """Returns whether more is left."""
        for app_id in self.apps():
            if not self._plan_some(app_id):
                self._apps.discard(app_id)
        followed = [edited.follow_further(timer_id) for timer_id in edited.deferred_timers().values()]
        now = self.look().now
        replay_at = replays.step_each_app(now)
        self._rest = REST_SECONDS if replay_at is None else min(REST_SECONDS, (replay_at - now) / 1000)
        return bool(self._apps) or any(followed) or not self._rest

    def plan(self, timer_ids: list[int], sight: Sight) -> planning.Plan:
        """One batch, for the dispatcher's own loop too."""
        with self.progress.noting_failure():
            made = planning.plan(timer_ids, sight.now, sight.horizon)
        if made.announcements:
            self.progress.passed()
        self.publish(made.announcements, sight.now)
        return made

    def _plan_some(self, app_id: int) -> bool:
        sight = self.look()

        def plan(timer_ids: list[int]) -> bool:
            made = self.plan(timer_ids, sight)
            return bool(made.behind or made.announcements and len(timer_ids) == horizon.BATCH_TIMERS)

        def plan_beside(timer_ids: list[int]) -> bool:
            try:
                return plan(timer_ids)
            except Exception:
                sql.disconnect()
                raise

        batches = horizon.backlog_to_plan(sight, app_id)
        # One batch is computed while the database writes another. SQLite has one writer.
        beside = [self._beside.submit(plan_beside, batches.pop())] if sql.is_mysql() and batches[1:] else []
        return any([*map(plan, batches), *(each.result() for each in beside)])
