"""Holds a library that makes its own connections to the address guard, and to a time limit.

Python reports each address that a socket is about to reach to its audit hooks. So one check covers every
protocol, every redirect and every answer of a resolver.
"""

import socket
import sys
import threading
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, Self
from urllib.request import getproxies

from callbacks.guard import Guard, Refused
from timers.messages import Message as _

EVENTS = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})

_current: ContextVar["Connections | None"] = ContextVar("connections", default=None)


class Connections:
    """Those that this thread makes inside a `with` block. With 0 seconds, each is judged and none made."""

    def __init__(self, guard: Guard | None, seconds: float) -> None:
        self.guard = guard
        # Libraries swallow the error, so it is kept here.
        self.refusal: Refused | None = None
        self.any_admitted = self.any_connected = False
        self._has_time = seconds > 0
        self._timer = threading.Timer(seconds, self._cut_off)
        self._lock = threading.Lock()
        self._sockets: list[socket.socket] = []

    def __enter__(self) -> Self:
        _install_hooks()
        self._timer.start()
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
        self._timer.cancel()
        self._cut_off()

    def admit(self, opened: socket.socket, address: Any) -> None:
        try:
            if self.guard and opened.family not in (socket.AF_INET, socket.AF_INET6):
                raise Refused(_("Only addresses on a network are allowed."))
            if self.guard:
                self.guard.check(address[0], address[1])
        except Refused as refusal:
            self.refusal = refusal
            raise
        self.any_admitted = True
        with self._lock:
            if not self._has_time:
                raise TimeoutError
            # A copy, because TLS takes the descriptor away from the socket that it wraps.
            self._sockets.append(opened.dup())

    def _cut_off(self) -> None:
        with self._lock:
            self._has_time = False
            while self._sockets:
                with self._sockets.pop() as each, suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)
                    self.any_connected = True


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in EVENTS and arguments[1] is not None and (connections := _current.get()):
        connections.admit(*arguments)


@cache
def _install_hooks() -> None:
    """On first use, because an audit hook can never be removed."""
    import requests.utils

    def proxies() -> dict[str, str]:
        # Through a proxy, the guard would see only the proxy's address.
        connections = _current.get()
        return {} if connections and connections.guard else getproxies()

    sys.addaudithook(_audit)
    requests.utils.getproxies = proxies
