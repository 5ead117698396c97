"""Connections that are kept for the next call."""

import asyncio
import time
from collections import OrderedDict, deque

from callbacks.shortage import descriptor_limit
from callbacks.targets.http.connection import Connection
from callbacks.targets.http.urls import Origin

# Shorter than servers commonly keep an idle connection, so that a call rarely meets one that is closing.
KEEP_ALIVE_SECONDS = 1.5
# Calls in flight, lookups and the database need the others.
SHARE_OF_DESCRIPTORS = 0.2


class IdleConnections:
    def __init__(self) -> None:
        # The same connections twice, each time with the longest idle first.
        self._all: OrderedDict[Connection, Origin] = OrderedDict()
        self._at: dict[Origin, deque[Connection]] = {}
        self._expire()

    def __bool__(self) -> bool:
        return bool(self._all)

    def take(self, origin: Origin) -> Connection | None:
        idle = self._at.get(origin)
        while idle:
            connection = idle.pop()
            del self._all[connection]
            if not idle:
                del self._at[origin]
            if connection.reusable:
                return connection
        return None

    def add(self, origin: Origin, connection: Connection) -> None:
        connection.idle_since = time.monotonic()
        self._all[connection] = origin
        if idle := self._at.get(origin):
            idle.append(connection)
        else:
            self._at[origin] = deque([connection])
        if len(self._all) > self._most:
            self._close_longest_idle()

    def clear(self) -> None:
        while self._all:
            self._close_longest_idle()

    def close(self) -> None:
        self._expiry.cancel()
        self.clear()

    def _close_longest_idle(self) -> None:
        connection, origin = self._all.popitem(last=False)
        self._at[origin].popleft()
        if not self._at[origin]:
            del self._at[origin]
        connection.close()

    def _expire(self) -> None:
        self._most = descriptor_limit() * SHARE_OF_DESCRIPTORS  # the worker may raise the limit later
        while (left := self._left_of_longest_idle()) <= 0:
            self._close_longest_idle()
        self._expiry = asyncio.get_running_loop().call_later(left, self._expire)

    def _left_of_longest_idle(self) -> float:
        idle_for = time.monotonic() - next(iter(self._all)).idle_since if self._all else 0
        return KEEP_ALIVE_SECONDS - idle_for
