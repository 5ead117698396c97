"""One HTTP request, with its failures in plain words.

It knows no proxies, cookies or compression, so a request goes out exactly as given.
"""

import asyncio
import os
import socket
import ssl
import time
from contextlib import suppress
from typing import Any

from callbacks.guard import Refused
from callbacks.targets.allowance import Allowance
from callbacks.targets.http.answer import Answer, NotHttp
from callbacks.targets.http.connection import Connection, Stale
from callbacks.targets.http.expectation import Expectation, reads_body
from callbacks.targets.http.pool import Pool, SlowLookup
from callbacks.targets.http.urls import Place
from timers import timing
from timers.targets import Shortage

INSIST_SECONDS = 30


class NoAnswer(Exception):
    """The text says why, for people."""

    def __init__(self, why: str, was_sent: bool) -> None:
        super().__init__(why)
        self.was_sent = was_sent


def _about_our_certificate(error: Exception, host: str) -> str:
    """With TLS 1.3 a server says so only after the handshake, even on a connection that was kept."""
    cause = error.__cause__ if isinstance(error, Stale) else error
    alert = (cause.reason or "").partition("_ALERT_")[2] if isinstance(cause, ssl.SSLError) else ""
    if alert == "CERTIFICATE_REQUIRED":
        return f"{host} demands a client certificate."
    if "CERTIFICATE" in alert or alert == "UNKNOWN_CA":
        return f"{host} does not accept the client certificate: {alert.lower().replace('_', ' ')}."
    return ""


def _not_connected(error: OSError, place: Place) -> str:
    host = place.destination
    if isinstance(error, Refused):
        return f"Not called: {error}"
    if isinstance(error, socket.gaierror):
        return f"The name of {host} could not be resolved."
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"The certificate of {host} is not accepted: {error.verify_message}"
    if place.tls and isinstance(error, ssl.SSLError | ConnectionResetError):
        return f"The TLS handshake with {host} failed. Does it serve HTTPS?"
    return f"Could not connect to {host}: {os.strerror(error.errno) if error.errno else error}."


def _not_answered(error: Exception, host: str) -> str:
    if isinstance(error, NotHttp):
        return f"The answer from {host} is not valid HTTP, or its headers are too large."
    verb = "reset" if isinstance(error, ConnectionResetError) else "closed"
    return f"{host} {verb} the connection before answering."


def _too_slow(error: TimeoutError, host: str, seconds: float) -> str:
    within = f"within {timing.format_duration(round(seconds * 1000))}"
    if isinstance(error, SlowLookup):
        return f"The name of {host} could not be resolved {within}."
    return f"No answer from {host} {within}."


class Client:
    def __init__(self) -> None:
        self.pool = Pool()

    async def request(
        self,
        app: str,
        place: Place,
        request: bytes,
        expect: dict[str, Any],
        allowance: Allowance,
        has_begun: bool = False,
    ) -> Answer:
        """Raises NoAnswer, or Shortage while nothing of the attempt has gone out."""
        host, connection = place.destination, self.pool.kept(place.origin)
        must_be_new = was_sent = False
        while True:
            answer = Answer(request.startswith(b"HEAD "), Expectation(expect) if reads_body(expect) else None)
            answer.was_resent = was_sent
            try:
                if connection is None:
                    get = self._insist if has_begun or was_sent else self.pool.get
                    connection = await get(app, place, allowance, must_be_new)
                ended = connection.exchange(app, request, answer, allowance)
                was_sent = True
                await ended
            except Shortage:
                if has_begun or was_sent:
                    raise NoAnswer(f"The worker lacked the means to connect to {host}.", was_sent) from None
                raise
            except TimeoutError as error:
                raise NoAnswer(_too_slow(error, host, allowance.seconds), was_sent) from None
            except (Stale, OSError, EOFError, NotHttp) as error:
                if refusal := _about_our_certificate(error, host):  # which ends the handshake, however late
                    raise NoAnswer(refusal, answer.was_resent) from None
                if isinstance(error, Stale):
                    connection, must_be_new = None, True
                    continue
                if connection is None and isinstance(error, OSError):
                    raise NoAnswer(_not_connected(error, place), was_sent) from None
                raise NoAnswer(_not_answered(error, host), was_sent) from None
            if connection.reusable:
                self.pool.give_back(app, place.origin, connection)
            return answer

    async def _insist(self, app: str, place: Place, allowance: Allowance, must_be_new: bool) -> Connection:
        """An attempt that has sent something cannot be given back as if it had not, so it waits a while."""
        until = time.monotonic() + INSIST_SECONDS
        while time.monotonic() < until:
            with suppress(Shortage):
                return await self.pool.get(app, place, allowance, must_be_new)
            await allowance.excluding(asyncio.sleep(0.25))
        return await self.pool.get(app, place, allowance, must_be_new)
