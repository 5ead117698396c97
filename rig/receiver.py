"""The app's side of a callback: an HTTP server that keeps its own log of every call.

It answers 200 unless a handler in `handlers` (by path) or the query string says otherwise:

    status=503               answer with this status
    delay=1.5                wait this many seconds first
    hang=1                   do not answer until `release()`
    fail=2                   answer 500 (or `status`) to the first two calls of each webhook-id, then 200
    header=Retry-After:3     add a header; may be repeated
    body=text                the answer's body
"""

import asyncio
import inspect
import json
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self
from urllib.parse import unquote

from aiohttp import web

from rig.api import wait_for
from rig.process import HOST, free_port


@dataclass(slots=True)
class Call:
    """Times are Unix seconds. `status` stays None if the caller hung up before the answer."""

    at: float
    method: str
    raw_path: str
    headers: Mapping[str, str]
    body: bytes
    closed_at: float | None = None
    status: int | None = None

    @property
    def path(self) -> str:
        return self.raw_path.partition("?")[0]

    @property
    def id(self) -> str:
        return self.headers.get("webhook-id", "")

    @property
    def timer(self) -> str:
        return unquote(self.headers.get("xtimer-timer", ""))

    @property
    def attempt(self) -> int:
        return int(self.headers["xtimer-attempt"])

    @property
    def due(self) -> float:
        return datetime.fromisoformat(self.headers["xtimer-scheduled-for"]).timestamp()

    @property
    def lateness(self) -> float:
        return self.at - self.due

    def json(self) -> Any:
        return json.loads(self.body)


# A function or coroutine that returns a status or an aiohttp response.
Handler = Callable[[Call], Any]


class Receiver:
    def __init__(self, host: str = HOST, tls: ssl.SSLContext | None = None) -> None:
        self.host = host
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        self.calls: list[Call] = []
        self.handlers: dict[str, Handler] = {}
        self._tls = tls
        self._tries: Counter[tuple[str, str]] = Counter()

    def start(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._released = asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_forever, name="receiver", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()

    def stop(self) -> None:
        if self._loop.is_closed():
            return
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def release(self) -> None:
        """Answer the calls that hang, and hang no more."""
        self._loop.call_soon_threadsafe(self._released.set)

    def find(self, path: str | None = None, timer: str | None = None) -> list[Call]:
        return [call for call in self.calls[:] if path in (None, call.path) and timer in (None, call.timer)]

    def wait(
        self, count: int = 1, timeout: float = 30, path: str | None = None, timer: str | None = None
    ) -> list[Call]:
        """The matching calls, once there are at least `count`."""
        calls = (lambda: self.find(path, timer)) if path or timer else (lambda: self.calls)
        try:
            wait_for(lambda: len(calls()) >= count, timeout)
        except TimeoutError:
            raise TimeoutError(f"{len(calls())} of {count} calls arrived in {timeout} s") from None
        return calls()[:]

    async def _listen(self) -> None:
        server = web.Server(self._serve, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, self.host, self.port, ssl_context=self._tls, backlog=4096).start()

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        call = Call(time.time(), request.method, request.raw_path, request.headers, await request.read())
        self.calls.append(call)
        try:
            handler = self.handlers.get(call.path)
            answer = handler(call) if handler else self._as_the_query_says(call, request)
            if inspect.isawaitable(answer):
                answer = await answer
            response = web.Response(status=answer) if isinstance(answer, int) else answer
            call.status = response.status
            return response
        finally:
            call.closed_at = time.time()

    async def _as_the_query_says(self, call: Call, request: web.BaseRequest) -> web.Response:
        query = request.query
        if "hang" in query:
            await self._released.wait()
        if "delay" in query:
            await asyncio.sleep(float(query["delay"]))
        status = int(query.get("status", 500 if "fail" in query else 200))
        if "fail" in query:
            self._tries[call.raw_path, call.id] += 1
            if self._tries[call.raw_path, call.id] > int(query["fail"]):
                status = 200
        headers = dict(header.split(":", 1) for header in query.getall("header", []))
        return web.Response(status=status, headers=headers, text=query.get("body"))
