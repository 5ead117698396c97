"""Where a call gets its connection: one that was kept, one that becomes free, or a new one."""

import asyncio
import ssl
import time
from collections import OrderedDict, deque
from contextlib import suppress
from functools import partial
from typing import Any

from django.conf import settings

from callbacks.shortage import descriptor_limit, is_shortage
from callbacks.targets.allowance import Allowance
from callbacks.targets.http import sockets
from callbacks.targets.http.connection import Connection
from callbacks.targets.http.names import Names
from callbacks.targets.http.pace import Pace
from callbacks.targets.http.turns import BudgetTaken, Turn, Turns
from callbacks.targets.http.urls import Origin, Place
from timers.targets import Shortage

# Shorter than servers commonly keep an idle connection, so that a call rarely meets one that is closing.
KEEP_ALIVE_SECONDS = 1.5
SWEEP_SECONDS = 0.25
CLOSED_AT_ONCE = 16
# Opening a connection takes the loop a fraction of a millisecond, and with TLS up to four.
OPENED_AT_ONCE = {"http": 6, "https": 1}
SPARE_TURNS = 1
TURN_SECONDS = 0.004
# More connections to a destination that is answering help only while the loop has time to spare.
ROUNDS_BETWEEN_EXTRA_HANDSHAKES = 10
# The loop insists on a limit of its own, which would go on counting while the process is frozen.
HANDSHAKE_SECONDS = 24 * 3600


class SlowLookup(TimeoutError):
    pass


def tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Python 3.13 would refuse a CA made by plain `openssl req -x509`, which curl trusts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # With TLS 1.3, a server that wants a certificate for some paths only can ask in no other way.
    context.post_handshake_auth = True
    if settings.CALLBACK_CA_FILE:
        context.load_verify_locations(settings.CALLBACK_CA_FILE)
    return context


class Pool:
    def __init__(self) -> None:
        self._tls = tls_context()
        self._loop = asyncio.get_running_loop()
        self._names, self._pace = Names(), Pace()
        self._turns = {
            scheme: Turns(size, SPARE_TURNS, TURN_SECONDS) for scheme, size in OPENED_AT_ONCE.items()
        }
        self._extra_turns = Turns(1, 0, TURN_SECONDS, ROUNDS_BETWEEN_EXTRA_HANDSHAKES)
        # Where a connection has lately passed from one call to the next, and when.
        self._answering: dict[Origin, float] = {}
        # The same connections twice, each time with the longest idle first.
        self._idle: OrderedDict[Connection, Origin] = OrderedDict()
        self._idle_at: dict[Origin, deque[Connection]] = {}
        self._sweep()

    def kept(self, origin: Origin) -> Connection | None:
        idle = self._idle_at.get(origin)
        while idle:
            connection = idle.pop()
            del self._idle[connection]
            if not idle:
                del self._idle_at[origin]
            if connection.reusable:
                return connection
        return None

    def give_back(self, app: str, origin: Origin, connection: Connection) -> None:
        for turns in (self._extra_turns, self._turns[origin[0]]):
            if turns.line.apps and turns.offer(app, origin, connection):
                self._answering[origin] = time.monotonic()
                return
        connection.idle_since = time.monotonic()
        self._idle[connection] = origin
        if idle := self._idle_at.get(origin):
            idle.append(connection)
        else:
            self._idle_at[origin] = deque([connection])
        if len(self._idle) > self._most_idle:
            self._close_longest_idle()

    async def get(self, app: str, place: Place, allowance: Allowance, must_be_new: bool) -> Connection:
        """For a call that found none kept. Raises Shortage, TimeoutError or OSError."""
        while True:
            try:
                return await self._get(app, place, allowance, must_be_new)
            except (Shortage, OSError, RuntimeError) as error:
                if not is_shortage(error):
                    raise
                if isinstance(error, BudgetTaken) or not self._idle:
                    raise Shortage(str(error)) from None
            for _ in range(min(CLOSED_AT_ONCE, len(self._idle))):
                self._close_longest_idle()
            await allowance.excluding(asyncio.sleep(0.005))  # the loop closes them in its next turns

    async def _get(self, app: str, place: Place, allowance: Allowance, must_be_new: bool) -> Connection:
        addresses = place.addresses or await self._resolve(app, place, allowance)
        if must_be_new:  # so it waits under a name to which no connection is offered
            wait = self._turns[place.origin[0]].take(app, (place.origin, "new"))
        elif connection := self.kept(place.origin):
            return connection
        else:
            wait = self._wait(app, place)
        if not isinstance(given := await allowance.excluding(wait), Turn):
            return given
        with given:
            # Another app's call may have ended meanwhile.
            kept = None if must_be_new else self.kept(place.origin)
            return kept or await self._open(place, addresses, allowance)

    async def _open(self, place: Place, addresses: Any, allowance: Allowance) -> Connection:
        tls: Any = {}
        if place.tls:
            tls = {"ssl": place.origin[3] or self._tls, "server_hostname": place.host.rstrip(".")}
            tls["ssl_handshake_timeout"] = HANDSHAKE_SECONDS
        async with allowance.limit():
            connected = await sockets.connect(addresses)
            protocol = partial(Connection, self._pace, place.origin)
            return (await self._loop.create_connection(protocol, sock=connected, **tls))[1]

    async def _wait(self, app: str, place: Place) -> Connection | Turn:
        origin, turns = place.origin, self._turns[place.origin[0]]
        if not (place.tls and origin in self._answering):
            given = await turns.take(app, origin)
            if not (isinstance(given, Turn) and place.tls and origin in self._answering):
                return given
            turns.end(given)
        return self.kept(origin) or await self._extra_turns.take(app, origin)

    async def _resolve(self, app: str, place: Place, allowance: Allowance) -> Any:
        lookup = await allowance.excluding(self._names.start(app, (place.host, place.port)))
        if not lookup.done():
            with suppress(TimeoutError):
                async with allowance.limit():
                    await asyncio.shield(lookup)
        if not lookup.done():
            raise SlowLookup
        if isinstance(found := lookup.result(), Exception):
            raise found.with_traceback(None)
        return found

    def _close_longest_idle(self) -> None:
        connection, origin = self._idle.popitem(last=False)
        self._idle_at[origin].popleft()
        if not self._idle_at[origin]:
            del self._idle_at[origin]
        connection.close()

    def _sweep(self) -> None:
        self._most_idle = descriptor_limit() // 5  # the worker raises the limit after it has opened this
        since, closed = time.monotonic() - KEEP_ALIVE_SECONDS, 0
        self._answering = {origin: at for origin, at in self._answering.items() if at > since}
        while self._idle and closed < CLOSED_AT_ONCE and next(iter(self._idle)).idle_since <= since:
            self._close_longest_idle()
            closed += 1
        self._sweeper = self._loop.call_later(0.001 if closed else SWEEP_SECONDS, self._sweep)

    def close(self) -> None:
        self._sweeper.cancel()
        while self._idle:
            self._close_longest_idle()
