"""All that a dispatcher does, stage by stage. It knows no thread."""

from collections.abc import Callable

from timers.background.stage import Stage
from timers.background.step import Step
from timers.progress import Progress
from timers.store.editing import deadlines, fixed_delays, follow_up_runs, holds, replays
from timers.store.firing import announcing, deadline_notes, edit_propagation, horizon, planning, probes
from timers.store.firing.announcing import Publish
from timers.store.firing.horizon import Sight
from timers.store.housekeeping import conversion


class Stages:
    def __init__(
        self, look: Callable[[], Sight], publish: Publish, check: Callable[[Exception], None] = probes.check
    ) -> None:
        self._look, self._publish = look, publish
        self._due = horizon.DueTimers(look)
        self.progress = Progress("planning", probes.plan)
        self.planning = Stage("planning", self._plan, check, self._due.nearest)
        self.planning_ahead = Stage("planning", self._plan, check, self._due.farthest)
        self.delays = Stage("delays", fixed_delays.move_on, check, fixed_delays.find)
        self.follow_ups = Stage("follow-ups", self._follow, check, follow_up_runs.find)
        self.edits = Stage("edits", edit_propagation.follow_further, check, edit_propagation.find)
        self.replays = Stage("replays", replays.release, check, replays.find)
        self.holds = Stage("holds", holds.wind_down, check, holds.find)
        self.conversion = Stage("conversion", conversion.go_on, check, conversion.find)
        self.deadlines = Stage(
            "deadlines", deadlines.judge, check, lambda without: deadline_notes.find(look().now, without)
        )
        self.all = [
            self.delays,
            self.follow_ups,
            self.planning,
            self.planning_ahead,
            self.edits,
            self.replays,
            self.holds,
            self.conversion,
            self.deadlines,
        ]
        self.may_announce = False

    def wake(self) -> None:
        """Those that have work."""
        there_are = horizon.glance(self._look())
        for stage, has_work in (
            (self.planning, there_are.timers),
            (self.planning_ahead, there_are.timers and self._due.crowded),
            (self.delays, there_are.endings),
            (self.follow_ups, there_are.endings),
            (self.edits, there_are.edits),
            (self.replays, there_are.replays),
            (self.holds, there_are.holds),
            (self.conversion, there_are.old_history),
            (self.deadlines, there_are.deadlines),
        ):
            if has_work:
                stage.is_wanted = True
        if there_are.announcements:
            self.may_announce = True

    def _plan(self, step: Step) -> None:
        sight = self._look()
        self._publish(planning.plan(step, sight.now, sight.horizon), sight.now)
        if step.rows:
            self.progress.passed()

    def _follow(self, step: Step) -> None:
        self._publish(follow_up_runs.start(step), self._look().now)

    def announce(self) -> None:
        self.may_announce, sight = False, self._look()
        with self.progress.noting_failure():
            self._publish(announced := announcing.take(sight), sight.now)
        if len(announced) >= announcing.BATCH:
            self.may_announce = True
