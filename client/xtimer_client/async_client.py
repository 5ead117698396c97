"""The asyncio client."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self

import httpx

from . import _routes
from ._base import BaseClient, described_as
from ._exchange import Exchange, Listing, T

P = ParamSpec("P")
Keeper = AsyncGenerator[httpx.AsyncClient, None]


def _call(route: Callable[P, Exchange[T]]) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **options: P.kwargs) -> T:
        return await self._send(route(*args, **options))

    return described_as(route, method)


def _list(route: Callable[P, Listing[T]]) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **options: P.kwargs) -> AsyncIterator[T]:
        listing = route(*args, **options)
        while page := listing.next_page():
            for item in await self._send(page):
                yield item

    return described_as(route, method)


async def _keep(http: httpx.AsyncClient) -> Keeper:
    """A loop has no hook for its end, but it closes unfinished generators then."""
    try:
        yield http
    finally:
        await http.aclose()


class AsyncClient(BaseClient[httpx.AsyncClient]):
    """The methods of `Client`, to be awaited. Lists are read with `async for`.

    Any number of event loops may use it, in turn or at once.
    """

    _http_type = httpx.AsyncClient
    _kept: dict[tuple[int, asyncio.AbstractEventLoop], tuple[httpx.AsyncClient, Keeper]]

    create = _call(_routes.create)
    set = _call(_routes.set_timer)
    update = _call(_routes.update)
    get = _call(_routes.get)
    delete = _call(_routes.delete)
    pause = _call(_routes.pause)
    resume = _call(_routes.resume)
    run = _call(_routes.run)
    backfill = _call(_routes.backfill)
    batch = _call(_routes.batch)
    bulk = _call(_routes.bulk)
    compare = _call(_routes.compare)
    timers = _list(_routes.timers)
    executions = _list(_routes.executions)
    execution = _call(_routes.execution)
    attempts = _list(_routes.attempts)
    retry = _call(_routes.retry)
    cancel = _call(_routes.cancel)
    replay = _call(_routes.replay)
    replays = _list(_routes.replays)
    stop_replay = _call(_routes.stop_replay)
    complete = _call(_routes.complete)
    heartbeat = _call(_routes.heartbeat)
    preview = _call(_routes.preview)
    describe = _call(_routes.describe)
    now = _call(_routes.now)
    app = _call(_routes.app)
    set_calendar = _call(_routes.set_calendar)
    calendar = _call(_routes.calendar)
    calendars = _list(_routes.calendars)
    delete_calendar = _call(_routes.delete_calendar)
    set_throttle = _call(_routes.set_throttle)
    throttle = _call(_routes.throttle)
    throttles = _list(_routes.throttles)
    delete_throttle = _call(_routes.delete_throttle)
    set_endpoint = _call(_routes.set_endpoint)
    endpoint = _call(_routes.endpoint)
    endpoints = _list(_routes.endpoints)
    delete_endpoint = _call(_routes.delete_endpoint)
    request = _call(_routes.request)
    items = _list(_routes.items)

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

    async def _send(self, exchange: Exchange[T]) -> T:
        http, patience = await self._own_http(), self._patience(exchange)
        reply: httpx.Response | httpx.RequestError
        while True:
            try:
                async with asyncio.timeout(patience.left()):
                    reply = await http.send(exchange.request(http, patience.left()))
            except httpx.RequestError as error:
                reply = error
            except TimeoutError:
                reply = patience.run_out()
            if (pause := exchange.pause_before_retry(reply, patience)) is None:
                return exchange.result(reply)
            await asyncio.sleep(pause)
