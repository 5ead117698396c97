"""Where a call gets its connection: one that was kept, one that becomes free, or a new one."""

import asyncio
import sys
from functools import partial
from typing import Any

from django.conf import settings

from callbacks.proxy import Proxy
from callbacks.shortage import is_shortage
from callbacks.targets.allowance import Allowance
from callbacks.targets.http import proxying, sockets
from callbacks.targets.http.answer_memory import AnswerMemory
from callbacks.targets.http.connection import Connection
from callbacks.targets.http.idle_connections import IdleConnections
from callbacks.targets.http.loop_budget import STEPS_IN_A_TICK, BudgetTaken, LoopBudget
from callbacks.targets.http.resolver import Resolver
from callbacks.targets.http.tls import tls_context
from callbacks.targets.http.urls import Origin, Place
from timers.targets import Shortage


class Pool:
    def __init__(self) -> None:
        self._loop, self._tls = asyncio.get_running_loop(), tls_context()
        self._budget, self._memory, self._idle = LoopBudget(), AnswerMemory(), IdleConnections()
        self._resolver = Resolver(self._budget)
        self.proxy: Proxy | None = settings.CALLBACK_PROXY
        self.kept, self.close = self._idle.take, self._idle.close

    def give_back(self, origin: Origin, connection: Connection) -> None:
        if not self._budget.offer(origin, connection):
            self._idle.add(origin, connection)

    async def get(self, app: str, place: Place, allowance: Allowance, must_be_new: bool) -> Connection:
        """For a call that found none kept. Raises Shortage, TimeoutError or OSError."""
        may_retry = True
        while True:
            try:
                return await self._get(app, place, allowance, must_be_new)
            except (Shortage, OSError, RuntimeError) as error:
                if not is_shortage(error):
                    raise
                if isinstance(error, BudgetTaken) or not (may_retry and self._idle):
                    raise Shortage(str(error)) from None
            may_retry = False
            self._idle.clear()
            await allowance.excluding(asyncio.sleep(0))  # the loop closes them in its next round

    async def _get(self, app: str, place: Place, allowance: Allowance, must_be_new: bool) -> Connection:
        origin, steps = place.origin, STEPS_IN_A_TICK if place.tls else 1
        if proxy := self.proxy and proxying.of(place.host):
            addresses = await proxying.addresses(app, place, proxy, self._resolver, allowance)
        else:
            name = place.host, place.port
            addresses = place.addresses or await self._resolver.resolve(app, name, allowance)
        if must_be_new:  # so it waits in a lane to which no connection is offered
            await allowance.excluding(self._budget.wait(app, (origin, "new"), steps))
        elif connection := (
            self.kept(origin)
            or await allowance.excluding(self._budget.wait(app, origin, steps))
            or self.kept(origin)  # a call may have ended since its turn came
        ):
            return connection
        return await self._open(place, proxy, addresses, allowance)

    async def _open(
        self, place: Place, proxy: Proxy | None, addresses: Any, allowance: Allowance
    ) -> Connection:
        tls: Any = {}
        if place.tls:
            tls = {"ssl": place.origin[3] or self._tls, "server_hostname": place.host.rstrip(".")}
            # The loop insists on a limit of its own, which would go on counting while the process is frozen.
            tls["ssl_handshake_timeout"] = sys.maxsize
        async with allowance.limit():
            connected = await (
                proxying.connect(place, proxy, addresses) if proxy else sockets.connect(addresses)
            )
            protocol = partial(Connection, self._budget, self._memory, place.origin)
            return (await self._loop.create_connection(protocol, sock=connected, **tls))[1]
