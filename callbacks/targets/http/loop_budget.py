"""Connecting, starting lookups and reading long answers share a budget, since they run on the worker's loop.

The budget is renewed by a timer, and so at most once in a round of the loop. An idle loop spends it a
thousand times a second, and a busy one still comes round to its other work after each. Nothing is held while
a peer is silent, so one that is far away or hangs costs no more than one that is near.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from timers.sharing import FairQueue
from timers.targets import Shortage

# The loop's shortest timer, and about what it spends on one TLS handshake.
TICK_SECONDS = 0.001
# A step is a plain connection, the start of a lookup or a piece of an answer. So many cost about a tick.
STEPS_IN_A_TICK = 8
# After this the execution goes back to SQL, where waiting is free and another worker may take it.
LONGEST_WAIT_SECONDS = 2

# Returns the steps that it has taken or set off.
Job = Callable[[], int]


class BudgetTaken(Shortage):
    """A limit of xtimer's own, not of the machine."""


@dataclass(slots=True, eq=False)
class _WakeUp:
    waiter: asyncio.Future[Any]
    steps: int

    def __call__(self) -> int:
        return self.steps if self.give(None) else 0

    def give(self, result: object) -> bool:
        if is_waiting := not self.waiter.done():
            self.waiter.set_result(result)
        return is_waiting


class LoopBudget:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._queue: FairQueue[tuple[str, Hashable, Job]] = FairQueue()
        # By lane, the waiting calls of all apps, with the longest waiting first.
        self._waiting: dict[Hashable, OrderedDict[_WakeUp, None]] = {}
        self._spent = 0.0  # in steps
        self._renewal: asyncio.TimerHandle | None = None
        self._is_working = False

    def run(self, app: str, lane: Hashable, job: Job) -> None:
        """At once, if some of the budget is left."""
        self._queue.add(app, lane, (app, lane, job))
        if not self._is_working:
            self._work()

    async def wait(self, app: str, lane: Hashable, steps: int = 1) -> Any:
        """None when it is the caller's turn, or what was offered in its place. Raises BudgetTaken."""
        waiter = self._loop.create_future()
        self.run(app, lane, wake_up := _WakeUp(waiter, steps))
        self._waiting.setdefault(lane, OrderedDict())[wake_up] = None
        patience = self._loop.call_later(LONGEST_WAIT_SECONDS, wake_up.give, BudgetTaken)
        try:
            given = await waiter
        finally:
            patience.cancel()
            self._leave(lane, wake_up)
        if given is BudgetTaken:
            raise BudgetTaken("too many calls are waiting to connect")
        return given

    def _leave(self, lane: Hashable, wake_up: _WakeUp) -> None:
        if waiting := self._waiting.get(lane):
            waiting.pop(wake_up, None)
            if not waiting:
                del self._waiting[lane]

    def offer(self, lane: Hashable, instead: object) -> bool:
        """Give the longest waiting call something that makes its turn needless. False if none waits."""
        while waiting := self._waiting.get(lane):
            self._leave(lane, wake_up := next(iter(waiting)))
            if wake_up.give(instead):
                return True
        return False

    def _work(self) -> None:
        self._is_working = True
        try:
            while self._spent < STEPS_IN_A_TICK and (found := self._queue.pop(cost=lambda _: 0)):
                app, lane, job = found
                began = time.thread_time()
                if steps := job():
                    # A piece may hold thousands of chunks, or end a megabyte of JSON.
                    cost = max(steps, (time.thread_time() - began) / TICK_SECONDS * STEPS_IN_A_TICK)
                    self._spent += cost
                    self._queue.charge(app, lane, cost)
        finally:
            self._is_working = False
            if (self._spent or self._queue) and not self._renewal:
                self._renewal = self._loop.call_later(TICK_SECONDS, self._renew)

    def _renew(self) -> None:
        self._renewal, self._spent = None, max(self._spent - STEPS_IN_A_TICK, 0)
        self._work()
