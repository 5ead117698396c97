"""A receiver that `up` runs so that a first timer has somewhere to ring. It prints each call."""

import asyncio
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import unquote

from tornado.httputil import HTTPHeaders, HTTPServerRequest, ResponseStartLine

from timers import timing
from xtimer_project.roles.bounded_server import BoundedServer


def _ring(request: HTTPServerRequest) -> None:
    with suppress(KeyError, timing.TimingError):  # not a callback
        late = time.time() * 1000 - timing.parse_instant(request.headers["xtimer-scheduled-for"])
        name, text = unquote(request.headers["xtimer-timer"]), request.body[:200].decode(errors="replace")
        print(f"Ring! {name!r} arrived {late:.0f} ms after its due time, with {text!r}", flush=True)
    assert request.connection
    request.connection.write_headers(
        ResponseStartLine("HTTP/1.1", 200, "OK"), HTTPHeaders({"Content-Length": "0"})
    )
    request.connection.finish()


def run(sockets: list[socket.socket], stop: threading.Event) -> None:
    async def serve() -> None:
        BoundedServer(_ring).add_sockets(sockets)
        await asyncio.to_thread(stop.wait)

    asyncio.new_event_loop().run_until_complete(serve())
