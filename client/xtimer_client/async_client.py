"""The asyncio client."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Self

import httpx

from ._base import BaseClient
from ._exchange import Exchange, Listing, Reply, T
from ._methods import with_methods

Keeper = AsyncGenerator[httpx.AsyncClient, None]


async def _keep(http: httpx.AsyncClient) -> Keeper:
    """A loop has no hook for its end, but it closes unfinished generators then."""
    try:
        yield http
    finally:
        await http.aclose()


@with_methods
class AsyncClient(BaseClient[httpx.AsyncClient]):
    """The methods of `Client`, to be awaited. Lists are read with `async for`.

    Any number of event loops may use it, in turn or at once.
    """

    _http_type = httpx.AsyncClient
    _kept: dict[tuple[int, asyncio.AbstractEventLoop], tuple[httpx.AsyncClient, Keeper]]

    async def close(self) -> None:
        """Close this loop's connections. Those of other loops are closed as each ends."""
        await (await self._own_http()).aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _own_http(self) -> httpx.AsyncClient:
        """A connection works only in the process and the loop that opened it."""
        if self._shares_transport:
            return self._http
        if (owner := (os.getpid(), asyncio.get_running_loop())) not in self._kept:
            for pid, loop in self._kept.copy():
                if loop.is_closed():
                    self._kept.pop((pid, loop), None)
            keeper = _keep(self._open())
            self._kept[owner] = await anext(keeper), keeper
        return self._kept[owner][0]

    async def _list(self, listing: Listing[T]) -> AsyncIterator[T]:
        while page := listing.next_page():
            for item in await self._send(page):
                yield item

    async def _send(self, exchange: Exchange[T]) -> T:
        http = await self._own_http()
        exchange.begin(self._retries, self._deadline)
        while True:
            try:
                async with asyncio.timeout(exchange.left()):
                    reply: Reply = await http.send(exchange.request(http))
            except (httpx.RequestError, TimeoutError) as error:
                reply = error
            if (pause := exchange.pause_before_retry(reply)) is None:
                return exchange.result(reply)
            await asyncio.sleep(pause)
