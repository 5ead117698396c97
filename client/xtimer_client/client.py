"""The blocking client."""

import contextvars
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Self

import httpx

from ._base import BaseClient
from ._exchange import Exchange, Listing, Reply, T
from ._methods import with_methods


@with_methods
class Client(BaseClient[httpx.Client]):
    """One app's timers. `url` and `api_key` default to XTIMER_URL and XTIMER_API_KEY.

    Threads may share it, and so may processes that are forked.
    """

    _http_type = httpx.Client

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

    def _list(self, listing: Listing[T]) -> Iterator[T]:
        while page := listing.next_page():
            yield from self._send(page)

    def _send(self, exchange: Exchange[T]) -> T:
        http = self._own_http()
        exchange.begin(self._retries, self._deadline)
        while True:
            try:
                reply: Reply = _send_within(exchange.left(), http, exchange.request(http))
            except (httpx.RequestError, TimeoutError) as error:
                reply = error
            if (pause := exchange.pause_before_retry(reply)) is None:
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
