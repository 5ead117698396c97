"""Speaking to the egress proxy: a tunnel for HTTPS, and the whole URL in the request for plain HTTP."""

import asyncio
import os
import socket
from contextlib import suppress
from typing import Any

from django.conf import settings

from callbacks.guard import guard
from callbacks.proxy import Proxy
from callbacks.targets.allowance import Allowance
from callbacks.targets.http import sockets, urls
from callbacks.targets.http.answer import Answer, NotHttp
from callbacks.targets.http.resolver import Resolver, SlowLookup
from callbacks.targets.http.urls import Place
from timers.messages import Message as _

# Behind a proxy, the lookup of an outside name may hang, and it serves only the guard.
LOOKUP_SECONDS = 1


class ProxyFailed(OSError):
    """The text says why, for people."""


def refusal(proxy: Proxy, status: int, destination: str) -> str:
    if status == 407:
        return _("The proxy {} does not accept the login in XTIMER_CALLBACK_PROXY.").format(proxy)
    if status < 500:
        return _("The proxy {} refused the call to {}, with {}.").format(proxy, destination, status)
    return _("The proxy {} got no answer from {}, and answered {}.").format(proxy, destination, status)


def unreachable(proxy: Proxy, error: BaseException) -> str:
    if isinstance(error, socket.gaierror):
        return _("The name of the proxy {} could not be resolved.").format(proxy)
    why = _(os.strerror(error.errno)) if isinstance(error, OSError) and error.errno else error
    return _("The proxy {} could not be used: {}.").format(proxy, why)


def is_the_proxys(status: int, squid_error: object) -> bool:
    """Over plain HTTP, no standard tells a proxy's other answers from the receiver's."""
    return status == 407 or (status >= 400 and bool(squid_error))


def of(host: str) -> Proxy | None:
    return None if host in settings.CALLBACK_NO_PROXY else settings.CALLBACK_PROXY


def addressed(request: bytes, place: Place, proxy: Proxy) -> bytes:
    method, rest = request.split(b" ", 1)
    line, rest = rest.split(b"\r\n", 1)
    return b"%b http://%b%b\r\n%b%b" % (method, place.host_header.encode(), line, proxy.header(), rest)


async def addresses(app: str, place: Place, proxy: Proxy, resolver: Resolver, allowance: Allowance) -> Any:
    """The proxy's, once the guard has admitted every address of `place` that can be seen from here."""
    seen = place.addresses or []
    with suppress(socket.gaierror, SlowLookup):
        name = place.host.rstrip("."), place.port  # as a proxy reads it
        seen = seen or await allowance.excluding(resolver.resolve(app, name, Allowance(LOOKUP_SECONDS)))
    for *_kind, address in seen:
        guard.check(address[0], address[1])
    own = urls.parse(f"http://{proxy}")
    try:
        return own.addresses or await resolver.resolve(app, (own.host, own.port), allowance)
    except (socket.gaierror, SlowLookup):
        raise ProxyFailed(unreachable(proxy, socket.gaierror())) from None


async def connect(place: Place, proxy: Proxy, proxy_addresses: Any) -> socket.socket:
    """For HTTPS, the socket then leads to `place` itself."""
    try:
        connected = await sockets.connect(proxy_addresses, is_guarded=False)
        try:
            status = await _open_tunnel(connected, place, proxy) if place.tls else 200
        except BaseException:
            connected.close()
            raise
    except OSError as error:
        raise ProxyFailed(unreachable(proxy, error)) from None
    except NotHttp:
        raise ProxyFailed(_("The proxy {} does not answer in HTTP.").format(proxy)) from None
    if status // 100 != 2:
        connected.close()
        raise ProxyFailed(refusal(proxy, status, place.destination))
    return connected


async def _open_tunnel(connected: socket.socket, place: Place, proxy: Proxy) -> int:
    loop, answer = asyncio.get_running_loop(), Answer(headers_only=True, expectation=None)
    to = f"{place.destination.removesuffix(f':{place.port}')}:{place.port}".encode()
    await loop.sock_sendall(
        connected, b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (to, to, proxy.header())
    )
    while not answer.status:
        if not (data := await loop.sock_recv(connected, 4096)):
            raise ConnectionError(_("the connection was closed"))
        answer.feed(data)
    return answer.status
