"""A service's handlers."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Unpack, cast, overload

from ..async_client import AsyncClient
from ..callbacks import Headers
from ..client import Client
from ..definitions import Schedule, TimerDefinition
from ..errors import NotFound, XtimerError
from . import _mounting
from ._alarms import P
from ._answering import Answer, Job, accept
from ._handler import Handler, HandlerOptions


def _in_new_loop(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: asyncio.run(function(*args))


async def _awaited(result: Awaitable[Any]) -> None:
    await result


class Handlers:
    """`endpoint` names the one whose URL is this service's route. The object is that route, as an ASGI app.

    `signing_secret` defaults to XTIMER_SIGNING_SECRET, and other keywords are `Client`'s. No setting is
    read before it is needed, so tests can import the service without them.
    """

    def __init__(self, endpoint: str, *, signing_secret: str | None = None, **client_options: Any) -> None:
        self.endpoint, self.signing_secret, self._client_options = endpoint, signing_secret, client_options
        self._handlers: dict[str, Handler[Any]] = {}
        self._recurring: dict[str, Schedule] = {}

    @cached_property
    def client(self) -> Client:
        return Client(**self._client_options)

    @cached_property
    def async_client(self) -> AsyncClient:
        return AsyncClient(**self._client_options)

    @overload
    def handler(self, function: Callable[P, Any], /) -> Handler[P]: ...
    @overload
    def handler(
        self, *, name: str | None = None, schedule: Schedule | None = None, **options: Unpack[HandlerOptions]
    ) -> Callable[[Callable[P, Any]], Handler[P]]: ...
    def handler(self, function: Any = None, **options: Any) -> Any:
        """Declares a function, plain or async. With a `schedule` it recurs, once `sync` has set it."""
        if function is None:
            return partial(self.handler, **options)
        name, schedule = options.pop("name", None) or function.__name__, options.pop("schedule", None)
        handler = Handler(self, self.endpoint, name, function, cast(HandlerOptions, options))
        if handler.name in self._handlers:
            raise XtimerError(f"Two handlers are named {handler.name}.")
        if schedule is not None:
            if "after" in schedule or "at" in schedule:
                raise XtimerError(f"{handler.name}: a declared schedule recurs. Set a single time by key.")
            handler.arguments({})  # it is called with none
            self._recurring[handler.name] = schedule
        self._handlers[handler.name] = handler
        return handler

    def remote(self, endpoint: str, name: str, **options: Unpack[HandlerOptions]) -> Handler[...]:
        """A handler of another service in the same app. Its arguments are checked only there."""

        def elsewhere(**arguments: Any) -> None:
            raise XtimerError(f"{name} runs at the endpoint {endpoint}. Set a timer for it.")

        return Handler(self, endpoint, name, elsewhere, options)

    def sync(self) -> dict[str, str]:
        """Sets the recurring handlers' timers, and removes those no longer declared. Gives each outcome."""
        if not self._handlers:
            raise XtimerError("No handler is declared, so nothing was removed. Import their modules first.")
        source = f"handlers:{self.endpoint}"
        own = {timer.name for timer in self.client.timers(source=source)}
        for name in self._recurring.keys() - own:
            with suppress(NotFound):
                if (owner := self.client.get(name).source) != source:
                    raise XtimerError(
                        f"The timer {name} belongs to {owner or 'no source'}. Nothing was changed."
                    )
        # One that has run its course is kept, or a later deployment would start it anew.
        declared = [
            {**self._handlers[name].fields(), "name": name, "schedule": schedule, "source": source}
            | {"keep_finished": True}
            for name, schedule in self._recurring.items()
        ]
        gone = sorted(own - self._recurring.keys())
        outcomes = self.client.batch(put=cast(list[TimerDefinition], declared), delete=gone)
        return outcomes | dict.fromkeys(gone, "removed")

    def answer(self, body: bytes, headers: Headers, *, to_sync: Callable[..., Any] = _in_new_loop) -> Answer:
        """Serves one request, given its raw body."""
        job = self._serve(body, headers, to_sync)
        return job.answer if isinstance(job, Job) else job

    async def answer_async(self, body: bytes, headers: Headers) -> Answer:
        """Likewise. A plain handler runs in a thread."""
        if not isinstance(job := self._accept(body, headers), Job):
            return job
        with job.running():
            call = partial(job.handler.function, **job.arguments)
            result = call() if inspect.iscoroutinefunction(call) else await asyncio.to_thread(call)
            if inspect.isawaitable(result):
                await result
        return job.answer

    def _serve(
        self, body: bytes, headers: Headers, to_sync: Callable[..., Any] = _in_new_loop
    ) -> Job | Answer:
        if isinstance(job := self._accept(body, headers), Job):
            with job.running():
                if inspect.isawaitable(result := job.handler.function(**job.arguments)):
                    to_sync(_awaited)(result)
        return job

    def _accept(self, body: bytes, headers: Headers) -> Job | Answer:
        if not (secret := (self.signing_secret or os.environ.get("XTIMER_SIGNING_SECRET", "")).strip()):
            raise XtimerError("Pass signing_secret, or set XTIMER_SIGNING_SECRET.")
        return accept(self._handlers, secret, body, headers)

    async def __call__(self, scope: Any, receive: _mounting.Channel, send: _mounting.Channel) -> None:
        await _mounting.asgi(self, scope, receive, send)

    def wsgi(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
        return _mounting.wsgi(self, environ, start_response)

    @property
    def django_view(self) -> Callable[[Any], Any]:
        return _mounting.django_view(self)
