"""OAuth2 client credentials: one token for all of an endpoint's calls in this worker."""

import asyncio
import base64
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus, urlencode

from callbacks.targets.allowance import Allowance
from callbacks.targets.http import verdict
from callbacks.targets.http.answer import Answer
from callbacks.targets.http.client import Client, NoAnswer
from callbacks.targets.http.urls import Place
from timers import timing
from timers.messages import Message as _
from timers.targets import Shortage

TIMEOUT_SECONDS = 10
UNKNOWN_LIFETIME_SECONDS, LONGEST_LIFETIME_SECONDS = 300, 24 * 3600
RENEWED_SECONDS_EARLY = 60
# A token server that has failed is left alone for this long, however many calls need it.
REST_SECONDS, LONGEST_REST_SECONDS = 0.5, 60
# If a token is refused this soon, the next is likely to be refused too, and providers count and bill them.
FRESH_SECONDS, LONGEST_PAUSE_SECONDS = 15, 600
BEARER = ("bearer", "bearertoken")  # the second is Apigee's
TOKEN = re.compile(r"[!-~]{1,16384}")
ERROR_CODE = re.compile(r'"error"\s*:\s*"([a-z_]{1,40})"')


class NoToken(Exception):
    """The text says why, for people."""

    def __init__(self, why: str, retry_after: int | None = None) -> None:
        super().__init__(why)
        self.retry_after = retry_after  # milliseconds, if the token server has asked for a wait


def _request(place: Place, oauth2: dict[str, Any], login_in_body: bool) -> bytes:
    form, login = {"grant_type": "client_credentials", **oauth2.get("params", {})}, ""
    if oauth2["scope"]:
        form["scope"] = oauth2["scope"]
    if login_in_body:
        form |= {key: oauth2[key] for key in ("client_id", "client_secret") if oauth2[key]}
    else:
        pair = f"{quote_plus(oauth2['client_id'])}:{quote_plus(oauth2['client_secret'])}"
        login = f"Authorization: Basic {base64.b64encode(pair.encode()).decode()}\r\n"
    body = urlencode(form)
    return (
        f"POST {place.path} HTTP/1.1\r\nHost: {place.host_header}\r\nUser-Agent: xtimer\r\n{login}"
        "Accept: application/json\r\nContent-Type: application/x-www-form-urlencoded\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


def _read(answer: Answer, host: str) -> tuple[str, float]:
    """The token and its lifetime. Nothing of the answer is quoted but a standard error code."""
    if not answer.expectation:
        code = ERROR_CODE.search(answer.text())
        wait = verdict.retry_after(answer, int(time.time() * 1000))
        raise NoToken(
            _("{} answered {}{}.").format(host, answer.status, f" ({code[1]})" if code else ""), wait
        )
    found = answer.expectation.found
    if not isinstance(token := found.get("access_token"), str) or not TOKEN.fullmatch(token):
        raise NoToken(
            _("{} answered {}, but not with JSON that has a usable access_token.").format(host, answer.status)
        )
    if str(found.get("token_type") or "bearer").lower() not in BEARER:
        raise NoToken(_("{} gave a token whose type is not Bearer.").format(host))
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        if (lifetime := float(found["expires_in"])) > 0:
            return token, min(lifetime, LONGEST_LIFETIME_SECONDS)
    return token, UNKNOWN_LIFETIME_SECONDS


class Tokens:
    def __init__(self, client: Client, app: str, place: Place, oauth2: dict[str, Any]) -> None:
        self._client, self._app, self._place, self._oauth2 = client, app, place, oauth2
        self._token = ""
        # From the first a renewal starts, from the second calls wait for it, and from the third they need it.
        self._renew_at = self._wait_from = self._good_until = 0.0
        self._fresh_until, self._is_refused = 0.0, False
        self._rest_until = 0.0
        # After the next refusal: of a token by the receiver, and of a request by the token server.
        self._pause, self._rest = 0.0, REST_SECONDS
        self._login_in_body = False
        self._fetch: asyncio.Task[Exception | None] | None = None

    async def get(self, seconds: float) -> str:
        """Raises NoToken or Shortage. A token is renewed early, while calls go on with the old one."""
        now = time.monotonic()
        if not self._fetch or (self._fetch.done() and now >= max(self._renew_at, self._rest_until)):
            self._fetch = asyncio.create_task(self._renew())
        if now < self._wait_from:
            return self._token
        try:
            async with Allowance(seconds).limit():
                error = await asyncio.shield(self._fetch)
        except TimeoutError:
            within = timing.format_duration(round(seconds * 1000))
            error = NoToken(_("No answer from {} within {}.").format(self._place.destination, within))
        if error is None or time.monotonic() < self._good_until:
            return self._token
        if isinstance(error, Shortage):
            raise Shortage(str(error))
        was_told = isinstance(error, NoToken) and error.retry_after
        raise NoToken(str(error), round((self._rest_until - now) * 1000) if was_told else None)

    def refused(self, token: str, status: int) -> None:
        """Until the token is replaced calls go on with it, since the refusal may be of some calls only."""
        if token != self._token or self._is_refused:
            return
        now, self._is_refused = time.monotonic(), True
        pause = self._pause if now < self._fresh_until else 0
        self._pause = min(max(2 * pause, 1), LONGEST_PAUSE_SECONDS)
        self._renew_at, self._wait_from = min(self._renew_at, now + pause), min(self._wait_from, now + pause)
        if status == 401:  # after a 403 it is still better than none
            self._good_until = self._wait_from

    async def _renew(self) -> Exception | None:
        began, answer = time.monotonic(), None
        try:
            answer = await self._ask()
            self._token, lifetime = _read(answer, self._place.destination)
        except (NoAnswer, NoToken, Shortage) as error:
            rest = REST_SECONDS
            if isinstance(error, NoToken) and error.retry_after:
                rest = min(error.retry_after / 1000, LONGEST_LIFETIME_SECONDS)
            elif answer and answer.status < 500:  # unlike an outage, a refusal seldom ends by itself
                rest, self._rest = self._rest, min(2 * self._rest, LONGEST_REST_SECONDS)
            self._rest_until = time.monotonic() + rest
            self._wait_from = self._good_until  # or a hung token server would delay every call
            return error
        early = min(RENEWED_SECONDS_EARLY, lifetime / 2)
        self._renew_at = began + lifetime - early
        self._wait_from = self._good_until = began + lifetime - early / 4  # so that it is good on arrival
        self._fresh_until, self._is_refused = time.monotonic() + FRESH_SECONDS, False
        self._rest = REST_SECONDS
        return None

    async def _ask(self) -> Answer:
        """The standard asks for Basic authentication, but some servers take the login only in the body."""
        allowance, refusals = Allowance(TIMEOUT_SECONDS), []
        ways = (self._login_in_body, not self._login_in_body) if self._oauth2["client_secret"] else (True,)
        for in_body in ways:
            data = _request(self._place, self._oauth2, in_body)
            answer = await self._client.request(self._app, self._place, data, {"json": {}}, allowance)
            if answer.status not in (400, 401, 403) or answer.header(b"retry-after"):
                self._login_in_body = in_body
                return answer
            refusals.append(answer)
        # Where only one way was understood, its answer names the real cause.
        return min(refusals, key=lambda each: "invalid_client" in each.text())
