"""The blocking client."""

import contextvars
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Concatenate, ParamSpec, Self

import httpx

from . import _routes
from ._base import BaseClient, described_as
from ._exchange import Exchange, Listing, T

P = ParamSpec("P")


def _call(route: Callable[P, Exchange[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **options: P.kwargs) -> T:
        return self._send(route(*args, **options))

    return described_as(route, method)


def _list(route: Callable[P, Listing[T]]) -> Callable[Concatenate["Client", P], Iterator[T]]:
    def method(self: "Client", /, *args: P.args, **options: P.kwargs) -> Iterator[T]:
        listing = route(*args, **options)
        while page := listing.next_page():
            yield from self._send(page)

    return described_as(route, method)


class Client(BaseClient[httpx.Client]):
    """One app's timers. `url` and `api_key` default to XTIMER_URL and XTIMER_API_KEY.

    Threads may share it, and so may processes that are forked.
    """

    _http_type = httpx.Client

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

    def close(self) -> None:
        self._own_http().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _own_http(self) -> httpx.Client:
        """On connections that came through a fork, processes would read each other's answers."""
        if self._pid != os.getpid():
            # The old one is not closed: a thread that was left behind may hold its lock.
            self._http, self._pid = self._open(), os.getpid()
        return self._http

    def _send(self, exchange: Exchange[T]) -> T:
        http, patience = self._own_http(), self._patience(exchange)
        reply: httpx.Response | httpx.RequestError
        while True:
            try:
                reply = _send_within(patience.left(), http, exchange.request(http, patience.left()))
            except httpx.RequestError as error:
                reply = error
            except TimeoutError:
                reply = patience.run_out()
            if (pause := exchange.pause_before_retry(reply, patience)) is None:
                return exchange.result(reply)
            time.sleep(pause)


def _send_within(seconds: float | None, http: httpx.Client, request: httpx.Request) -> httpx.Response:
    if seconds is None:
        return http.send(request)
    # httpx limits each read, but neither their sum nor a name's lookup, so another thread sends.
    reply: Future[httpx.Response] = Future()

    def send() -> None:
        try:
            reply.set_result(http.send(request))
        except BaseException as error:
            reply.set_exception(error)

    try:
        threading.Thread(target=contextvars.copy_context().run, args=[send], daemon=True).start()
    except RuntimeError:  # no thread starts in an `atexit` function
        send()
    return reply.result(seconds)
