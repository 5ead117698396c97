"""What calls need from the database besides their timer. A burst of calls shares one reading."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from callbacks.worker.database import DatabaseThread
from timers.targets import Shortage

# Short enough that a change wins over what starts a second later.
KEPT_SECONDS = 0.5
READ_AT_ONCE = 100
MOST_REMEMBERED = 2000

T = TypeVar("T")
_DATABASE_AWAY = object()


class Readings(Generic[T]):
    def __init__(self, what: str, read: Callable[[str, list[str]], Mapping[str, T]]) -> None:
        """`read` is given an app and some names, and may block."""
        self._what, self._read, self._database = what, read, DatabaseThread(f"Reading {what}")
        # By app and name, with when it was asked for.
        self._readings: OrderedDict[tuple[str, str], tuple[float, asyncio.Future[Any]]] = OrderedDict()
        # By app. Each has one statement under way at most, so that apps take turns.
        self._unread: dict[str, dict[str, asyncio.Future[Any]]] = {}
        self._readers: dict[str, asyncio.Task[None]] = {}

    async def get(self, app: str, name: str) -> T | None:
        """None if there is none of that name. Raises Shortage."""
        key, now = (app, name), time.monotonic()
        if key not in self._readings or now > self._readings[key][0] + KEPT_SECONDS:
            future = asyncio.get_running_loop().create_future()
            self._readings[key] = now, self._unread.setdefault(app, {}).setdefault(name, future)
            self._readings.move_to_end(key)
            if app not in self._readers:
                self._readers[app] = asyncio.create_task(self._read_all(app))
            if len(self._readings) > MOST_REMEMBERED:
                self._readings.popitem(last=False)
        if (found := await self._readings[key][1]) is _DATABASE_AWAY:
            raise Shortage(f"{self._what} could not be read from the database")
        return found

    async def _read_all(self, app: str) -> None:
        unread = self._unread[app]
        while some := {name: unread.pop(name) for name in list(unread)[:READ_AT_ONCE]}:
            found = await self._database.run(self._read, app, list(some))
            for name, future in some.items():
                if not future.done():
                    future.set_result(_DATABASE_AWAY if found is None else found.get(name))
        del self._unread[app], self._readers[app]
