"""Serving the API and the admin."""

import asyncio
import logging
import multiprocessing
import os
import resource
import signal
import socket
import sys
import threading
from contextlib import suppress
from functools import partial

from granian import Granian
from granian.constants import Interfaces

from monitoring.alerts import watcher
from timers.store import pool
from xtimer_project.roles.bounded_server import BoundedServer, pass_on
from xtimer_project.roles.cores import settle_and_load
from xtimer_project.roles.listening import listen, registered
from xtimer_project.roles.reception import Reception

log = logging.getLogger(__name__)


def _most_connections() -> int:
    """Granian counts idle connections too, and accepts none beyond. So only the system sets a limit."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS names a limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def run(host: str, port: int, processes: int) -> None:
    """For a cluster. Granian handles the signals, and replaces a process that dies."""
    probes = listen(host, port)  # Granian would share a port that is in use
    # It takes one address and no name. Of localhost's two, IPv4 is the one that every client tries.
    address = min(probes, key=lambda probe: probe.family != socket.AF_INET).getsockname()[0]
    for probe in probes:
        probe.close()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a container's first process would ignore it
    multiprocessing.set_start_method("spawn")  # this process has a thread and a connection of its own
    # Python's start of a child would import from the current folder first.
    os.environ["PYTHONSAFEPATH"] = "1"
    server = Granian(
        "xtimer_project.roles.granian_app:application",
        address=address,
        port=port,
        interface=Interfaces.RSGI,
        workers=processes,
        backpressure=_most_connections(),
        websockets=False,
        respawn_failed_workers=True,
        workers_kill_timeout=pool.WAIT_SECONDS,
        log_enabled=False,
    )
    with registered("web", address, port):
        log.info("The web server is ready on %s:%d", host, port)
        watcher.start(threading.Event())
        server.serve(target_loader=partial(settle_and_load, processes))


def run_embedded(sockets: list[socket.socket], stop: threading.Event) -> None:
    """Granian serves from processes of its own, so `up` uses the Tornado that Flower brings."""
    from xtimer_project.wsgi import application

    async def serve() -> None:
        answer = partial(pass_on, Reception(application))
        BoundedServer(answer, max_body_size=sys.maxsize).add_sockets(sockets)
        await asyncio.to_thread(stop.wait)

    with registered("web", *sockets[0].getsockname()[:2]):
        asyncio.new_event_loop().run_until_complete(serve())
