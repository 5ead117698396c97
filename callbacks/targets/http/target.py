"""The `http` target: a signed request, sent exactly as given."""

import ssl
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from callbacks.guard import Refused, guard
from callbacks.networks import real_address
from callbacks.targets.allowance import Allowance
from callbacks.targets.http import request, urls, verdict
from callbacks.targets.http.answer import Answer
from callbacks.targets.http.client import Client, NoAnswer
from callbacks.targets.http.endpoints import Endpoints
from callbacks.targets.http.fields import HttpTargetSerializer, as_saved, check_compression
from callbacks.targets.http.request import Hop
from callbacks.targets.http.tokens import NoToken
from timers.errors import Invalid
from timers.messages import Message as _
from timers.messages import cleaned, sentences, shortened
from timers.models import App
from timers.models.app import ENDPOINT_HOST
from timers.targets import MASK, Call, Outcome, Target, TargetType, Tried

MOST_REDIRECTS = 5
LONGEST_ERROR = 500
# Values of other headers are hidden if a receiver echoes them. Shorter ones would match by chance.
HARMLESS_HEADERS = {"accept", "content-type", "user-agent"}
SHORTEST_SECRET = 6


def _urls(target: Target) -> list[str]:
    return [target["url"]] if "url" in target else target.get("urls", [])


def _with_urls(target: Target, new: list[str]) -> Target:
    return {**target, "urls": new} if "urls" in target else {**target, "url": new[0]}


def _follow(
    target: Target, first: urls.Place, hop: Hop, answer: Answer, redirects: int, allowance: Allowance
) -> Hop | str:
    """The next request, or why there is none."""
    if not (location := verdict.location(answer)):
        return ""
    if not target.get("follow_redirects"):
        return _("redirects are not followed without follow_redirects")
    if redirects == MOST_REDIRECTS:
        return _("at most {} redirects are followed").format(MOST_REDIRECTS)
    if allowance.left() <= 0:
        return _("no time was left to follow it")
    try:
        return hop.redirected(answer.status, location, first)
    except ValueError:
        return _("it does not lead to a valid http or https URL")


def _without_secrets(text: str, target: Target, place: urls.Place) -> str:
    values = [value for name, value in target["headers"].items() if name.lower() not in HARMLESS_HEADERS]
    password = place.password or ""
    for value in filter(None, [*values, place.authorization, password, unquote(password)]):
        for secret in (value, value.rpartition(" ")[2]):  # also a token without its scheme
            if len(secret) >= SHORTEST_SECRET and secret[:SHORTEST_SECRET] in text:
                text = _without_cut_off(text.replace(secret, MASK), secret)
    return text


def _without_cut_off(text: str, secret: str) -> str:
    """Only the start of an answer is kept, and that may end in the middle of a secret."""
    start = text.find(secret[:SHORTEST_SECRET])
    while start >= 0 and not secret.startswith(text[start:].rstrip("\ufffd")):
        start = text.find(secret[:SHORTEST_SECRET], start + 1)
    return text if start < 0 else text[:start] + MASK


def _kept_password(place: urls.Place, old: list[urls.Place]) -> str | None:
    """Several URLs of one user and origin may differ in their passwords."""
    alike = [each for each in old if (each.origin, each.user) == (place.origin, place.user)]
    same_path = [each for each in alike if each.path == place.path]
    return next((each.password for each in same_path + alike if each.password is not None), None)


def _unmasked(target: Target, previous: Target | None) -> Target:
    """A secret is never sent to another origin than the one that it was given for."""
    old = [urls.parse(url) for url in _urls(previous)] if previous else []
    values = {name.lower(): value for name, value in previous["headers"].items()} if previous else {}
    same_origins = {urls.parse(url).origin for url in _urls(target)} <= {each.origin for each in old}
    problem = _("{} keeps the stored value, but none is stored for this origin. Give the value.").format(MASK)
    new_urls, headers = [], dict(target["headers"])
    field = "urls" if "urls" in target else "url"
    stored = {urls.with_password(url, "") for url in _urls(previous)} if previous else set()
    for position, url in enumerate(_urls(target)):
        if urls.with_password(url, "") not in stored:  # one that is stored goes on being sent as it was
            url = as_saved(url, field)
        if (place := urls.parse(url)).password == MASK:
            if (password := _kept_password(place, old[position:] + old[:position])) is None:
                raise Invalid(problem, field)
            url = urls.with_password(url, password)
        new_urls.append(url)
    for name in [name for name, value in headers.items() if value == MASK]:
        if not same_origins or name.lower() not in values:
            raise Invalid(problem, f"headers.{name}")
        headers[name] = values[name.lower()]
    return {**_with_urls(target, new_urls), "headers": headers}


class HttpTarget(TargetType):
    fields = HttpTargetSerializer
    body_fields = ("json", "body")
    shares_event_loop = True

    client: Client

    async def open(self) -> None:
        self.client = Client()
        self._endpoints = Endpoints(self.client)

    def send(self, call: Call) -> Coroutine[Any, Any, Outcome]:
        if "urls" in call.target:
            return self._call_several(call)
        if "endpoint" in call.target:
            return self._call_endpoint(call)
        return self._call(call, call.target["url"], time.monotonic(), True)

    async def _call_endpoint(self, call: Call) -> Outcome:
        name, began = call.target["endpoint"], time.monotonic()
        if not (endpoint := await self._endpoints.get(call.app, name)):
            return Outcome(_("There is no endpoint named '{}'.").format(name))
        try:
            token = await endpoint.tokens.get(call.target["timeout"]) if endpoint.tokens else ""
        except NoToken as error:
            return Outcome(
                _("The token server gave no token. {}").format(error), retry_after=error.retry_after
            )
        waited, target = int((time.monotonic() - began) * 1000), endpoint.filled_in(call.target, token)
        call = replace(call, target=target, started_at=call.started_at + waited)
        outcome = await self._call(call, target["url"], time.monotonic(), True, endpoint.identity)
        if endpoint.tokens and outcome.status_code in (401, 403):
            endpoint.tokens.refused(token, outcome.status_code)
        outcome.waited += waited
        return outcome

    async def _call_several(self, call: Call) -> Outcome:
        target, began = call.target, time.monotonic()
        choices = target["urls"]
        round_robin = target.get("route") == "round_robin"
        if round_robin:
            first = (call.turn * (call.part_count or 1) + call.part_index + call.attempt - 1) % len(choices)
            choices = choices[first:] + choices[:first]
        tried: list[Tried] = []
        may_have_acted = False
        for url in choices:
            outcome = await self._call(call, url, began, is_first=not tried)
            if not tried:
                waited = outcome.waited
            may_have_acted |= outcome.may_have_acted
            shown = urls.with_password(url, MASK)
            tried.append(Tried(urls.parse(url).destination, shown, outcome.status_code, outcome.error))
            # In round robin a server that answers is up: its part is retried later, on the next one.
            if not outcome.error or (
                outcome.status_code and (round_robin or outcome.status_code in call.stop_on)
            ):
                break
        outcome.error = outcome.error and sentences(*(each.error for each in tried))
        outcome.tried, outcome.waited = tuple(tried), waited
        outcome.may_have_acted = may_have_acted and bool(outcome.error)
        return outcome

    async def _call(
        self, call: Call, url: str, began: float, is_first: bool, identity: ssl.SSLContext | None = None
    ) -> Outcome:
        """One URL, and the redirects that it leads to. They share one `timeout`."""
        target, first = call.target, urls.parse(url)
        if identity:
            first = first.presenting(identity)
        hop, allowance = Hop(url, first, target["method"], True), Allowance(target["timeout"])
        expect, redirects, waited, may_have_acted = target.get("expect", {}), 0, None, False
        while True:
            # Signed for each request, since receivers refuse a timestamp that is minutes old.
            now = call.started_at + (0 if is_first else int((time.monotonic() - began) * 1000))
            data = request.encode(call, hop, first, now)
            try:
                answer = await self.client.request(call.app, hop.place, data, expect, allowance, not is_first)
            except NoAnswer as error:
                may_have_acted |= error.was_sent
                outcome = Outcome(
                    _("{} redirected the call. {}").format(first.destination, error)
                    if redirects
                    else str(error)
                )
                break
            may_have_acted |= verdict.may_have_acted(answer)
            if is_first:
                waited = allowance.waited
            following = (
                "" if answer.status < 300 else _follow(target, first, hop, answer, redirects, allowance)
            )
            if isinstance(following, str):
                outcome = verdict.judge(answer, hop.place.destination, target, now, following)
                break
            hop, redirects, is_first = following, redirects + 1, False
        outcome.waited = int((allowance.waited if waited is None else waited) * 1000)
        if outcome.response:
            outcome.response = _without_secrets(outcome.response, target, first)
        if outcome.error and (outcome.status_code or redirects):  # it may quote the receiver
            masked = cleaned(outcome.error, lambda text: _without_secrets(text, target, first))
            outcome.error = shortened(masked, LONGEST_ERROR)
        outcome.may_have_acted = may_have_acted and bool(outcome.error)
        return outcome

    def destination(self, target: Target) -> str:
        if "endpoint" in target:  # by name, so that moving it need not touch its timers
            return ENDPOINT_HOST + target["endpoint"]
        return urls.parse(_urls(target)[0]).destination

    def check(self, target: Target, app: App) -> None:
        # Only to tell the user early. What counts is the check on the address that is connected to.
        for place in map(urls.parse, _urls(target)):
            try:
                with suppress(ValueError):  # a name, not an address
                    guard.check(str(real_address(place.host)), place.port)
            except Refused as error:
                raise Invalid(str(error), "urls" if "urls" in target else "url") from None

    def with_event(self, target: Target, event: dict[str, Any]) -> Target:
        return target if target["method"] in ("GET", "HEAD") else super().with_event(target, event)

    def mask(self, target: Target) -> Target:
        if "endpoint" in target:
            return target
        masked = _with_urls(target, [urls.with_password(url, MASK) for url in _urls(target)])
        return {**masked, "headers": dict.fromkeys(target["headers"], MASK)}

    def unmask(self, target: Target, previous: Target | None) -> Target:
        unmasked = target if "endpoint" in target else _unmasked(target, previous)
        check_compression(unmasked, previous)
        return unmasked

    async def close(self) -> None:
        self.client.pool.close()
