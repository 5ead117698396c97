"""The one place that makes HTTP requests: connections, the address guard, and failures in plain words.

It knows no proxies, cookies, redirects or compression, so a request goes out exactly as given.
"""

import asyncio
import os
import socket
import ssl
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import aiohappyeyeballs
from django.conf import settings

from callbacks.guard import Refused, guard
from callbacks.targets.http.connection import Connection, NotHttp
from callbacks.targets.http.urls import Endpoint
from timers import timing
from timers.targets import Outcome

# Shorter than servers commonly keep an idle connection, so that a call rarely meets one that is closing.
KEEP_ALIVE_SECONDS = 1.5
NAMES_KEPT_SECONDS = 10
SWEEP_SECONDS = 0.25
# So that names whose lookups hang do not hold up the others.
RESOLVER_THREADS = 64


def _encode(method: str, endpoint: Endpoint, headers: dict[str, str], body: bytes) -> bytes:
    # Names and values were checked for line breaks when the timer was saved.
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    length = f"Content-Length: {len(body)}\r\n" if body or method in ("POST", "PUT", "PATCH") else ""
    start = f"{method} {endpoint.path} HTTP/1.1\r\nHost: {endpoint.host_header}\r\n"
    return f"{start}{lines}{length}\r\n".encode() + body


def _guarded_socket(info: Any) -> socket.socket:
    # Called with the very address that is about to be connected to, for names and literals alike.
    family, kind, protocol, _, address = info
    guard.check(address[0], address[1])
    return socket.socket(family, kind, protocol)


def _not_connected(error: OSError, endpoint: Endpoint) -> str:
    host = endpoint.destination
    if isinstance(error, Refused):
        return f"Not called: {error}"
    if isinstance(error, socket.gaierror):
        return f"The name of {host} could not be resolved."
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"The certificate of {host} is not accepted: {error.verify_message}"
    if endpoint.tls and isinstance(error, ssl.SSLError | ConnectionResetError):
        return f"The TLS handshake with {host} failed. Does it serve HTTPS?"
    return f"Could not connect to {host}: {os.strerror(error.errno) if error.errno else error}."


def _not_answered(error: Exception, host: str) -> str:
    if isinstance(error, NotHttp):
        return f"The answer from {host} is not valid HTTP, or its headers are too large."
    verb = "reset" if isinstance(error, ConnectionResetError) else "closed"
    return f"{host} {verb} the connection before answering."


def _retry_after(header: str, now: int) -> int | None:
    with suppress(ValueError, OverflowError):
        if header.strip().isdecimal():
            return int(header) * 1000
        moment = parsedate_to_datetime(header)  # HTTP's dates are in GMT, also where they do not say so
        return max(0, timing.to_ms(moment.replace(tzinfo=moment.tzinfo or UTC)) - now)
    return None


class Client:
    def __init__(self) -> None:
        self._tls = ssl.create_default_context()
        if settings.CALLBACK_CA_FILE:
            self._tls.load_verify_locations(settings.CALLBACK_CA_FILE)
        self._loop = asyncio.get_running_loop()
        self._resolver = ThreadPoolExecutor(RESOLVER_THREADS, "Resolving")
        self._names: dict[tuple[str, int], asyncio.Future[Any]] = {}
        # By origin, the longest idle first.
        self._idle: dict[tuple[str, str, int], deque[Connection]] = {}
        self._sweeper = self._loop.call_later(SWEEP_SECONDS, self._sweep)

    async def request(
        self, method: str, endpoint: Endpoint, headers: dict[str, str], body: bytes, timeout: float, now: int
    ) -> Outcome:
        host, deadline, connection = endpoint.destination, time.monotonic() + timeout, self._reuse(endpoint)
        try:
            if connection is None:
                async with asyncio.timeout(timeout):
                    connection = await self._connect(endpoint)
            request = _encode(method, endpoint, headers, body)
            status, retry_after, start = await connection.exchange(request, deadline - time.monotonic())
        except TimeoutError:
            return Outcome(f"No answer from {host} within {timing.format_duration(round(timeout * 1000))}.")
        except (OSError, EOFError, NotHttp) as error:
            if connection is None and isinstance(error, OSError):
                return Outcome(_not_connected(error, endpoint))
            return Outcome(_not_answered(error, host))
        if connection.reusable:
            connection.idle_since = time.monotonic()
            self._idle.setdefault(endpoint.origin, deque()).append(connection)
        text = start.decode(errors="replace")
        if 200 <= status < 300:
            return Outcome("", status, text)
        note = ", and redirects are not followed" if 300 <= status < 400 else ""
        wait = _retry_after(retry_after.decode(errors="replace"), now)
        return Outcome(f"{host} answered {status}{note}.", status, text, wait)

    def _reuse(self, endpoint: Endpoint) -> Connection | None:
        idle = self._idle.get(endpoint.origin)
        while idle:
            if (connection := idle.pop()).reusable:
                return connection
        return None

    async def _connect(self, endpoint: Endpoint) -> Connection:
        connected = await aiohappyeyeballs.start_connection(
            await self._resolve(endpoint), happy_eyeballs_delay=0.25, socket_factory=_guarded_socket
        )
        tls: Any = {"ssl": self._tls, "server_hostname": endpoint.host.rstrip(".")} if endpoint.tls else {}
        _, connection = await self._loop.create_connection(Connection, sock=connected, **tls)
        return connection

    async def _resolve(self, endpoint: Endpoint) -> Any:
        """Calls to one name share a lookup. A failed one is forgotten at once, and a good one soon."""
        key = endpoint.host, endpoint.port
        if key not in self._names:
            look_up = partial(socket.getaddrinfo, *key, type=socket.SOCK_STREAM)
            self._names[key] = self._loop.run_in_executor(self._resolver, look_up)
            self._names[key].add_done_callback(
                lambda done: self._loop.call_later(
                    0 if done.exception() else NAMES_KEPT_SECONDS, self._names.pop, key
                )
            )
        return await asyncio.shield(self._names[key])

    def _sweep(self) -> None:
        self._close_idle(time.monotonic() - KEEP_ALIVE_SECONDS)
        self._sweeper = self._loop.call_later(SWEEP_SECONDS, self._sweep)

    def _close_idle(self, since: float) -> None:
        for idle in self._idle.values():
            while idle and idle[0].idle_since <= since:
                idle.popleft().close()
        self._idle = {origin: idle for origin, idle in self._idle.items() if idle}

    async def close(self) -> None:
        self._sweeper.cancel()
        self._close_idle(time.monotonic())
        self._resolver.shutdown(wait=False)
