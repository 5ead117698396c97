"""What the roles that serve HTTP share."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.management import CommandError
from tornado.netutil import bind_sockets

from callbacks.guard import local_addresses
from timers import process
from timers.store import availability, clock, databases, heartbeats, pool, sql, uptime


def listen(host: str, port: int) -> list[socket.socket]:
    try:
        return bind_sockets(port, host, backlog=1024)
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}:{port} ({error}): choose another --port.") from None


@contextmanager
def registered(role: str, host: str, port: int) -> Iterator[None]:
    """Tell the cluster where this role listens, so that no callback is let through to it."""
    found = {str(info[4][0]) for info in socket.getaddrinfo(host, port)}
    addresses = local_addresses() if found & {"0.0.0.0", "::"} else found
    name, stop = heartbeats.new_name(role), threading.Event()

    @sql.transaction  # one commit, which spares the binary log
    def heartbeat() -> float:
        heartbeats.heartbeat(name, now := clock.now(), [(address, port) for address in sorted(addresses)])
        if role == "web":
            uptime.note(name, now)
        return heartbeats.RENEWAL / 1000

    process.wait_for_database(lambda: availability.ask_each(heartbeat).require_one())
    pool.close_all()
    threads = []
    for database in databases.NAMES:
        with databases.use(database):
            threads.append(process.start(f"The {role} heartbeat", heartbeat, stop))
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(1)
        availability.ask_each(lambda: heartbeats.leave(name))
