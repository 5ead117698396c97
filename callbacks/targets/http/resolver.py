"""Looking up host names. A lookup blocks a thread and cannot be ended, so the threads are shared out."""

import asyncio
import socket
import threading
from contextlib import suppress
from typing import Any

from callbacks.shortage import descriptor_limit
from callbacks.targets.allowance import Allowance
from callbacks.targets.http.loop_budget import BudgetTaken, LoopBudget
from timers.sharing import Caps
from timers.targets import Shortage

# Long enough to serve a burst, and short enough to follow a name that moves.
KEPT_SECONDS = 10
# Each has a stack. One app may have half of them, which is room for hundreds of names that hang.
MOST_THREADS = 1024
# A lookup also holds a descriptor, and calls need most of them.
SHARE_OF_DESCRIPTORS = 0.1

Name = tuple[str, int]
# What `getaddrinfo` returned or raised.
Lookup = asyncio.Future[Any]


class SlowLookup(TimeoutError):
    pass


def _look_up(name: Name) -> Any:
    try:
        try:
            return socket.getaddrinfo(*name, type=socket.SOCK_STREAM)
        except socket.gaierror as error:
            if error.errno == socket.EAI_MEMORY:
                raise Shortage("no memory for a lookup") from None
            socket.socket().close()  # a resolver that can open nothing says that the name is unknown
            raise
    except Exception as error:
        return error


class Resolver:
    def __init__(self, budget: LoopBudget) -> None:
        self._loop, self._budget = asyncio.get_running_loop(), budget
        # Calls to one name share a lookup, and a good one is kept a while.
        self._lookups: dict[Name, Lookup] = {}
        self._threads = Caps(MOST_THREADS)

    async def resolve(self, app: str, name: Name, allowance: Allowance) -> Any:
        """Raises Shortage, SlowLookup or what `getaddrinfo` does."""
        lookup = self._lookups.get(name) or await allowance.excluding(self._start(app, name))
        if not lookup.done():
            with suppress(TimeoutError):
                async with allowance.limit():
                    await asyncio.shield(lookup)
        if not lookup.done():
            raise SlowLookup
        if isinstance(found := lookup.result(), Exception):
            raise found.with_traceback(None)
        return found

    async def _start(self, app: str, name: Name) -> Lookup:
        offered = await self._budget.wait(app, name)  # starting a thread holds up the loop
        lookup = offered or self._lookups.get(name) or self._start_thread(app, name)
        while self._budget.offer(name, lookup):
            pass
        return lookup

    def _start_thread(self, app: str, name: Name) -> Lookup:
        self._threads.total = min(MOST_THREADS, int(descriptor_limit() * SHARE_OF_DESCRIPTORS))
        if self._threads.left_for(app) <= 0:
            raise BudgetTaken("too many lookups are under way")

        def look_up() -> None:
            found = _look_up(name)
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._end, app, name, found)

        threading.Thread(target=look_up, name="Resolving", daemon=True).start()
        self._threads.take(app)
        self._lookups[name] = self._loop.create_future()
        return self._lookups[name]

    def _end(self, app: str, name: Name, found: Any) -> None:
        self._threads.give_back(app)
        self._lookups[name].set_result(found)
        if isinstance(found, Exception):
            del self._lookups[name]
        else:
            self._loop.call_later(KEPT_SECONDS, self._lookups.pop, name, None)
