"""The time that a receiver or a broker has. None of it passes while xtimer itself is in the way."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import TypeVar
from weakref import WeakKeyDictionary

TICK_SECONDS = 0.1
# A loop that has not looked at its clock for longer was frozen, swapped out or blocked.
HALT_SECONDS = 0.3
# So that a loop which does little but halt still ends the calls that hang.
COUNTED_OF_A_HALT = 0.01

T = TypeVar("T")


class RunningTime:
    """A clock that stands still while its loop does. An answer that arrives then is read only afterwards."""

    def __init__(self) -> None:
        self._seen_at, self._halted = time.monotonic(), 0.0
        self._tick()

    def now(self) -> float:
        before, self._seen_at = self._seen_at, time.monotonic()
        if self._seen_at - before > HALT_SECONDS:
            self._halted += self._seen_at - before - COUNTED_OF_A_HALT
        return self._seen_at - self._halted

    def _tick(self) -> None:
        self.now()
        asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)


_clocks: WeakKeyDictionary[asyncio.AbstractEventLoop, RunningTime] = WeakKeyDictionary()


class Allowance:
    __slots__ = ("_clock", "deadline", "seconds", "waited")

    def __init__(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        self._clock = _clocks.get(loop) or _clocks.setdefault(loop, RunningTime())
        self.seconds, self.deadline, self.waited = seconds, self._clock.now() + seconds, 0.0

    def left(self) -> float:
        return self.deadline - self._clock.now()

    async def excluding(self, wait: Awaitable[T]) -> T:
        """For a wait that is xtimer's doing."""
        began, left = time.monotonic(), self.left()
        try:
            return await wait
        finally:
            self.deadline = self._clock.now() + left
            self.waited += time.monotonic() - began

    @asynccontextmanager
    async def limit(self) -> AsyncIterator[None]:
        """Like `asyncio.timeout`, for what is left."""
        loop = asyncio.get_running_loop()
        alarm: asyncio.TimerHandle

        def ring() -> None:
            nonlocal alarm
            if (left := self.left()) > 0:
                alarm = loop.call_later(left, ring)
            else:
                timeout.reschedule(loop.time())

        async with asyncio.timeout(None) as timeout:
            alarm = loop.call_later(self.left(), ring)
            try:
                yield
            finally:
                alarm.cancel()
