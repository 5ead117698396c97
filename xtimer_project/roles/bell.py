"""A receiver that `up` runs so that a first timer has somewhere to ring. It prints each call."""

import asyncio
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import unquote

from aiohttp import web

from timers import timing


async def _ring(request: web.BaseRequest) -> web.Response:
    arrived, body = time.time() * 1000, await request.read()
    with suppress(KeyError, timing.TimingError):  # not a callback
        late = arrived - timing.parse_instant(request.headers["xtimer-scheduled-for"])
        name, text = unquote(request.headers["xtimer-timer"]), body[:200].decode(errors="replace")
        print(f"Ring! {name!r} arrived {late:.0f} ms after its due time, with {text!r}", flush=True)
    return web.Response(text="Ring!")


def run(sockets: list[socket.socket], stop: threading.Event) -> None:
    async def serve() -> None:
        runner = web.ServerRunner(web.Server(_ring, access_log=None))
        await runner.setup()
        await web.SockSite(runner, sockets[0]).start()
        await asyncio.to_thread(stop.wait)

    asyncio.new_event_loop().run_until_complete(serve())
