"""The one place that makes HTTP requests. Whatever a receiver does costs bounded time and memory."""

import asyncio
import errno
import os
import socket
import ssl
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
from django.conf import settings

from callbacks.guard import Refused, guard
from callbacks.targets.http.urls import Endpoint
from timers import timing
from timers.targets import Outcome

RESPONSE_BYTES = 1024
# The status decides the attempt, so the body that is shown beside it gets only this long.
BODY_SECONDS = 1
# Shorter than servers commonly keep an idle connection, so that a call rarely meets one that is closing.
KEEP_ALIVE_SECONDS = 1.5


def _guarded_socket(info: Any) -> socket.socket:
    # Called with the very address that is about to be connected to, for names and literals alike.
    family, kind, protocol, _, address = info
    guard.check(address[0], address[1])
    return socket.socket(family, kind, protocol)


def _describe(error: Exception, host: str) -> str:
    """In plain words, and without the library's own text where that can quote the URL."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        problem = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return f"The certificate of {host} is not accepted: {problem}"
    if isinstance(error, aiohttp.ClientSSLError):
        return f"The TLS handshake with {host} failed. Does it serve HTTPS?"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return f"The name of {host} could not be resolved."
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = error.os_error
        if isinstance(cause, Refused):
            return f"Not called: {cause}"
        return f"Could not connect to {host}: {os.strerror(cause.errno) if cause.errno else cause}."
    if isinstance(error, aiohttp.InvalidURL):
        return f"Not called: {host} is not an address in its usual spelling."
    if isinstance(error, aiohttp.ClientResponseError):
        return f"The answer from {host} is not valid HTTP, or its headers are too large."
    if isinstance(error, OSError) and error.errno == errno.ECONNRESET:
        return f"{host} reset the connection before answering."
    return f"{host} closed the connection before answering."


def _retry_after(header: str, now: int) -> int | None:
    with suppress(ValueError, OverflowError):
        if header.strip().isdecimal():
            return int(header) * 1000
        moment = parsedate_to_datetime(header)  # HTTP's dates are in GMT, also where they do not say so
        return max(0, timing.to_ms(moment.replace(tzinfo=moment.tzinfo or UTC)) - now)
    return None


async def _first_bytes(response: aiohttp.ClientResponse) -> bytes:
    content = response.content
    if content.is_eof():
        return content.read_nowait(RESPONSE_BYTES)
    body = b""
    with suppress(TimeoutError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        async with asyncio.timeout(BODY_SECONDS):
            while len(body) < RESPONSE_BYTES and (more := await content.read(RESPONSE_BYTES - len(body))):
                body += more
    return body


class Client:
    def __init__(self) -> None:
        tls = ssl.create_default_context()
        if settings.CALLBACK_CA_FILE:
            tls.load_verify_locations(settings.CALLBACK_CA_FILE)
        connector = aiohttp.TCPConnector(
            limit=0, ssl=tls, keepalive_timeout=KEEP_ALIVE_SECONDS, socket_factory=_guarded_socket
        )
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
            skip_auto_headers=("Accept-Encoding", "Content-Type"),
            auto_decompress=False,
            trust_env=False,  # a proxy would connect where the guard cannot see
        )

    async def request(
        self, method: str, endpoint: Endpoint, headers: dict[str, str], body: bytes, timeout: float, now: int
    ) -> Outcome:
        host = endpoint.destination
        try:
            async with asyncio.timeout(timeout):
                response = await self._session.request(
                    method, endpoint.url, headers=headers, data=body or None, allow_redirects=False
                )
        except TimeoutError:
            return Outcome(f"No answer from {host} within {timing.format_duration(round(timeout * 1000))}.")
        except (aiohttp.ClientError, OSError) as error:
            return Outcome(_describe(error, host))
        try:
            text = (await _first_bytes(response)).decode(errors="replace")
        finally:
            response.release()  # closes the connection if the body is not at its end
        status = response.status
        if 200 <= status < 300:
            return Outcome("", status, text)
        note = ", and redirects are not followed" if 300 <= status < 400 else ""
        retry_after = _retry_after(response.headers.get("Retry-After", ""), now)
        return Outcome(f"{host} answered {status}{note}.", status, text, retry_after)

    async def close(self) -> None:
        await self._session.close()
