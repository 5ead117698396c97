"""Finding in SQL what no message brought in time.

This one mechanism covers a lost message, a broker that is down, a wrong host clock, a killed worker and
a backlog.
"""

import time
from collections.abc import Callable

from timers.models import State
from timers.store.clock import LocalClock
from timers.store.firing import claims, results, wakeups
from timers.store.firing.transitions import Transitions
from timers.store.firing.wakeups import Wakeup, Workload

# Seconds between two looks at the wakeups. A lost message makes a call this late, plus `wakeups.OVERDUE`.
POLL_SECONDS = 0.2
# Seconds between two looks at the claims, each with a step of the sweep. Those read more.
THOROUGH_SECONDS = 0.75
# Seconds without a heartbeat written, after which other workers may have been unable to write too.
OUTAGE_SECONDS = 3
CLAIM_SECONDS = claims.CLAIM / 1000


class SafetyNet:
    def __init__(
        self,
        clock: LocalClock,
        on_overdue: Callable[[list[Wakeup]], None],
        on_reaped: Callable[[Transitions], None],
        workload: Callable[[], Workload] = Workload,
    ) -> None:
        self.clock, self.on_overdue, self.on_reaped = clock, on_overdue, on_reaped
        self.workload = workload
        self._sweep, self._thorough_at = wakeups.Sweep(), 0.0
        self._wrote_at = time.monotonic()
        # A new worker cannot know whether the database has only just come back.
        self._reap_from = {State.RUNNING.value: self._wrote_at + CLAIM_SECONDS, State.WAITING.value: 0.0}

    def note_write(self) -> None:
        """Told by each heartbeat. Reads prove nothing: a database that is full or read-only answers them."""
        now = time.monotonic()
        if now - self._wrote_at > OUTAGE_SECONDS:
            self._give_time()
        self._wrote_at = now

    def note_step(self) -> None:
        """Told before the worker's clock follows a step, which may put every claim out of date."""
        self._give_time()

    def _give_time(self) -> None:
        """Nobody could renew a claim or report a result meanwhile, so they all get time to do it now."""
        self._reap_from = dict.fromkeys(self._reap_from, time.monotonic() + CLAIM_SECONDS)

    def _may_reap(self, state: str) -> bool:
        wrote_at, now = self._wrote_at, time.monotonic()
        return now - wrote_at <= OUTAGE_SECONDS and now >= self._reap_from[state]

    def _tell(self, overdue: list[Wakeup]) -> None:
        self.on_overdue([head for head in overdue if head.state == State.PENDING])

    def tick(self) -> float:
        thorough = (began := time.monotonic()) >= self._thorough_at
        swept = self._sweep.step() if thorough else []
        now = self.clock.now()  # before `_may_reap`, so that no step comes between them unnoticed
        overdue, more = wakeups.overdue(now, swept, self.workload(), self._tell)
        for head in overdue:
            if head.state == State.WAITING and self._may_reap(head.state):
                self.on_reaped(results.reap(State.WAITING, head.lane, by=now))
        if thorough:
            self._thorough_at = time.monotonic() + THOROUGH_SECONDS
            if self._may_reap(State.RUNNING) and results.any_claim_ran_out(now):
                self.on_reaped(results.reap(State.RUNNING, by=now))
                self._thorough_at = 0
        return 0 if more else max(began + POLL_SECONDS - time.monotonic(), 0)
