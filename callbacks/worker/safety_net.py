"""Finding in SQL what no message brought in time.

This one mechanism covers a lost message, a broker that is down, a wrong host clock, a killed worker and
a backlog.
"""

import time
from collections.abc import Callable

from timers.models import State
from timers.store import claims, lanes, results
from timers.store.clock import LocalClock
from timers.store.transitions import Transitions

POLL_SECONDS = 0.2
# Until then, the worker that got the message is given the chance to send it.
OVERDUE = 250
OUTAGE_SECONDS = 2
CLAIM_SECONDS = claims.CLAIM / 1000


class SafetyNet:
    def __init__(
        self,
        clock: LocalClock,
        on_overdue: Callable[[list[tuple[str, int, bool]]], None],
        on_reaped: Callable[[Transitions], None],
    ) -> None:
        self.clock, self.on_overdue, self.on_reaped = clock, on_overdue, on_reaped
        self._polled_at = time.monotonic()
        # A new worker cannot know whether the database has only just come back.
        self._reap_from = {State.RUNNING.value: self._polled_at + CLAIM_SECONDS, State.WAITING.value: 0.0}

    def tick(self) -> float:
        heads = lanes.heads()
        previous, self._polled_at = self._polled_at, time.monotonic()
        if self._polled_at - previous > OUTAGE_SECONDS:
            # Nobody could renew a claim or report a result meanwhile, so they all get time to do it now.
            self._reap_from = dict.fromkeys(self._reap_from, self._polled_at + CLAIM_SECONDS)
        now, overdue = self.clock.now(), []
        for head in heads:
            if head.state != State.PENDING:
                if head.wake_at <= now and self._polled_at >= self._reap_from[head.state]:
                    self.on_reaped(results.reap(head))
            elif head.wake_at <= now - OVERDUE:
                # A throttle's backlog is meant to be late, so draining it is no rescue.
                overdue.append((head.lane, head.wake_at, lanes.throttle_of(head.lane) is None))
        self.on_overdue(overdue)
        return POLL_SECONDS
