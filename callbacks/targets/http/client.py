"""One HTTP request, with its failures in plain words.

It knows no cookies or compression, so a request goes out exactly as given.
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
from callbacks.targets.http import proxying, verdict
from callbacks.targets.http.answer import Answer, NotHttp
from callbacks.targets.http.connection import Connection, Stale
from callbacks.targets.http.expectation import Expectation, reads_body
from callbacks.targets.http.pool import Pool
from callbacks.targets.http.resolver import SlowLookup
from callbacks.targets.http.urls import Place
from timers import timing
from timers.messages import Message as _
from timers.targets import Shortage

INSIST_SECONDS = 30
# What the system and OpenSSL say most often. Their words are their own ids.
_OF_THE_SYSTEM = (
    *(_("Connection refused"), _("Connection reset by peer"), _("Connection timed out")),
    *(_("No route to host"), _("Network is unreachable"), _("unable to get local issuer certificate")),
    *(_("self-signed certificate"), _("self-signed certificate in certificate chain")),
    _("certificate has expired"),
)
# By OpenSSL's code.
MISMATCHES = {
    62: _("Hostname mismatch, certificate is not valid for '{}'."),
    64: _("IP address mismatch, certificate is not valid for '{}'."),
}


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
        return _("{} demands a client certificate.").format(host)
    if "CERTIFICATE" in alert or alert == "UNKNOWN_CA":
        return _("{} does not accept the client certificate: {}.").format(
            host, alert.lower().replace("_", " ")
        )
    return ""


def _not_connected(error: OSError, place: Place) -> str:
    host = place.destination
    if isinstance(error, proxying.ProxyFailed):
        return str(error)
    if isinstance(error, Refused):
        return _("Not called: {}").format(error)
    if isinstance(error, socket.gaierror):
        return _("The name of {} could not be resolved.").format(host)
    if isinstance(error, ssl.SSLCertVerificationError):
        mismatch = MISMATCHES.get(error.verify_code)
        why = mismatch.format(place.host) if mismatch else _(error.verify_message)
        return _("The certificate of {} is not accepted: {}").format(host, why)
    if place.tls and isinstance(error, ssl.SSLError | ConnectionResetError):
        return _("The TLS handshake with {} failed. Does it serve HTTPS?").format(host)
    return _("Could not connect to {}: {}.").format(
        host, _(os.strerror(error.errno)) if error.errno else error
    )


def _not_answered(error: Exception, host: str) -> str:
    if isinstance(error, NotHttp):
        return _("The answer from {} is not valid HTTP, or its headers are too large.").format(host)
    verb = _("reset") if isinstance(error, ConnectionResetError) else _("closed")
    return _("{} {} the connection before answering.").format(host, verb)


def _too_slow(error: TimeoutError, host: str, seconds: float) -> str:
    within = timing.format_duration(round(seconds * 1000))
    if isinstance(error, SlowLookup):
        return _("The name of {} could not be resolved within {}.").format(host, within)
    return _("No answer from {} within {}.").format(host, within)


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
        if proxy := self.pool.proxy and proxying.of(place.host):
            host = _("{} (through the proxy {})").format(host, proxy)
            request = request if place.tls else proxying.addressed(request, place, proxy)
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
                    raise NoAnswer(
                        _("The worker lacked the means to connect to {}.").format(host), was_sent
                    ) from None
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
                self.pool.give_back(place.origin, connection)
            if (
                proxy
                and not place.tls
                and proxying.is_the_proxys(answer.status, answer.header(b"x-squid-error"))
            ):
                why = proxying.refusal(proxy, answer.status, place.destination)
                raise NoAnswer(why, answer.was_resent or answer.status in verdict.LEAVE_IT_OPEN)
            return answer

    async def _insist(self, app: str, place: Place, allowance: Allowance, must_be_new: bool) -> Connection:
        """An attempt that has sent something cannot be given back as if it had not, so it waits a while."""
        until = time.monotonic() + INSIST_SECONDS
        while time.monotonic() < until:
            with suppress(Shortage):
                return await self.pool.get(app, place, allowance, must_be_new)
            await allowance.excluding(asyncio.sleep(0.25))
        return await self.pool.get(app, place, allowance, must_be_new)
