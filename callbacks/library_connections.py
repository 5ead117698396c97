"""Holds a library that makes its own connections to the address guard, the egress proxy and a time limit.

Python reports each address that a socket is about to reach to its audit hooks. So one check covers every
protocol, every redirect and every answer of a resolver.
"""

import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Self
from urllib.parse import quote, urlsplit
from urllib.request import getproxies

from django.conf import settings

from callbacks.guard import Guard, Refused
from callbacks.proxy import Proxy
from callbacks.targets.http import proxying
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
        self._has_time, self._is_asking_proxy = seconds > 0, False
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
            if self.guard and not self._is_asking_proxy:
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

    def through(self, proxy: Proxy, url: str, send: Callable[..., Any]) -> Any:
        """One request of the requests library. Its destination is judged, and the proxy is not."""
        from requests.exceptions import ProxyError

        parts = urlsplit(url)
        self._judge(
            (parts.hostname or "").rstrip("."), parts.port or (443 if parts.scheme == "https" else 80)
        )
        login = quote(proxy.login.decode("latin-1"), safe=":")  # the library encodes it so
        self._is_asking_proxy = True
        try:
            response = send(proxies={"all": f"http://{login and f'{login}@'}{proxy}"})
        except ProxyError as error:
            cause: BaseException = error
            while cause.__context__:
                cause = cause.__context__
            self.refusal = Refused(proxying.unreachable(proxy, cause))
            raise
        finally:
            self._is_asking_proxy = False
        status = response.status_code
        if parts.scheme == "http" and proxying.is_the_proxys(status, response.headers.get("x-squid-error")):
            self.refusal = Refused(proxying.refusal(proxy, status, parts.hostname or ""))
        return response

    def _judge(self, host: str, port: int) -> None:
        found: list[Any] = []

        def look_up() -> None:
            with suppress(OSError, UnicodeError):  # left to the proxy, as is a lookup that hangs
                name = host.partition("%")[0] if ":" in host else host
                found.extend(socket.getaddrinfo(name, port, type=socket.SOCK_STREAM))

        if not self.guard:
            return
        (lookup := threading.Thread(target=look_up, name="Resolving", daemon=True)).start()
        lookup.join(proxying.LOOKUP_SECONDS)
        try:
            for *_kind, address in list(found):
                self.guard.check(str(address[0]), port)
        except Refused as refusal:
            self.refusal = refusal
            raise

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
    import requests.adapters
    import requests.utils

    send = requests.adapters.HTTPAdapter.send

    def send_by_proxy(adapter: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        sending, connections = partial(send, adapter, request, *arguments, **options), _current.get()
        if connections and (proxy := proxying.of(urlsplit(request.url).hostname or "")):
            return connections.through(proxy, request.url, sending)
        return sending()

    def proxies() -> dict[str, str]:
        # Through the environment's proxy, the guard would see only that proxy's address.
        connections = _current.get()
        return {} if connections and (connections.guard or settings.CALLBACK_PROXY) else getproxies()

    sys.addaudithook(_audit)
    requests.utils.getproxies = proxies
    requests.adapters.HTTPAdapter.send = send_by_proxy  # type: ignore[method-assign, assignment]
