"""Serving the API and the admin."""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from granian.constants import Interfaces
from tornado.wsgi import WSGIContainer

from monitoring.alerts import watcher
from timers import process
from timers.store import clock, databases, nodes, pool, reach
from xtimer_project.roles.bounded_server import BoundedServer
from xtimer_project.roles.cores import SettlingServer
from xtimer_project.roles.listening import listen, registered

log = logging.getLogger(__name__)

# Most wait for a commit that they share. They borrow their connections from `timers.store.pool`.
# Those that wait for a database that has just hung must leave some for the others.
THREADS = 64 * min(len(databases.NAMES), 4)


def _wait_for_older_processes(stop: threading.Event) -> None:
    """The API must not accept a timer that a worker or dispatcher of an earlier release would misread."""
    done = threading.Event()
    said: list[str] = []

    def look() -> float:
        found = reach.ask_each(lambda: nodes.outdated(clock.now())).require_one()
        if stop.is_set() or not (older := [name for names in found.values() for name in names]):
            done.set()
        elif older != said:
            said[:] = older
            log.warning(
                "The web server waits for these processes of an older version to stop: %s. "
                "Upgrade dispatchers and workers first.",
                ", ".join(older),
            )
        return 0.25

    process.run("Looking for older processes", look, done)
    pool.close_all()


def run(host: str, port: int, processes: int) -> None:
    """For a cluster. Granian handles the signals, and replaces a process that dies."""
    probes = listen(host, port)  # Granian would share a port that is in use
    # It takes one address and no name. Of localhost's two, IPv4 is the one that every client tries.
    address = min(probes, key=lambda probe: probe.family != socket.AF_INET).getsockname()[0]
    for probe in probes:
        probe.close()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a container's first process would ignore it
    _wait_for_older_processes(threading.Event())
    multiprocessing.set_start_method("spawn")  # this process has a thread and a connection of its own
    # Python's start of a child would import from the current folder first.
    os.environ["PYTHONSAFEPATH"] = "1"
    server = SettlingServer(
        "xtimer_project.wsgi:application",
        address=address,
        port=port,
        interface=Interfaces.WSGI,
        workers=processes,
        blocking_threads=THREADS,
        backpressure=1024,
        websockets=False,
        respawn_failed_workers=True,
        workers_kill_timeout=10,
        log_enabled=False,
    )
    with registered("web", address, port):
        log.info("The web server is ready on %s:%d", host, port)
        watcher.start(threading.Event())
        server.serve()


def run_embedded(sockets: list[socket.socket], stop: threading.Event) -> None:
    """Granian serves WSGI only from processes of its own, so `up` uses the Tornado that Flower brings."""
    from xtimer_project.wsgi import application

    def trimmed(environ: Any, start_response: Any) -> Any:
        # Django starts a Set-Cookie value with a space, which Tornado refuses to send.
        return application(
            environ, lambda status, headers: start_response(status, [(k, v.strip()) for k, v in headers])
        )

    async def serve() -> None:
        container = WSGIContainer(trimmed, ThreadPoolExecutor(THREADS, "Web"))
        BoundedServer(container, max_body_size=sys.maxsize, body_timeout=60).add_sockets(sockets)
        await asyncio.to_thread(stop.wait)

    _wait_for_older_processes(stop)
    with registered("web", *sockets[0].getsockname()[:2]):
        asyncio.new_event_loop().run_until_complete(serve())
