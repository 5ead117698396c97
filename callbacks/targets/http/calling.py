"""The requests of one attempt: to a URL and its redirects, to one of several URLs, or to an endpoint."""

import ssl
import time
from dataclasses import replace

from callbacks.targets.allowance import Allowance
from callbacks.targets.http import request, urls, verdict
from callbacks.targets.http.answer import Answer
from callbacks.targets.http.client import Client, NoAnswer
from callbacks.targets.http.endpoints import Endpoints
from callbacks.targets.http.masking import without_secrets
from callbacks.targets.http.request import Hop
from callbacks.targets.http.tokens import NoToken
from timers.messages import Message as _
from timers.messages import cleaned, sentences, shortened
from timers.targets import MASK, Call, Outcome, Target, Tried

MOST_REDIRECTS = 5
LONGEST_ERROR = 500


async def call_endpoint(client: Client, endpoints: Endpoints, call: Call) -> Outcome:
    name, began = call.target["endpoint"], time.monotonic()
    if not (endpoint := await endpoints.get(call.app, name)):
        return Outcome(_("There is no endpoint named '{}'.").format(name))
    try:
        token = await endpoint.tokens.get(call.target["timeout"]) if endpoint.tokens else ""
    except NoToken as error:
        return Outcome(_("The token server gave no token. {}").format(error), retry_after=error.retry_after)
    waited, target = int((time.monotonic() - began) * 1000), endpoint.filled_in(call.target, token)
    call = replace(call, target=target, started_at=call.started_at + waited)
    outcome = await call_url(client, call, target["url"], time.monotonic(), True, endpoint.identity)
    if endpoint.tokens and outcome.status_code in (401, 403):
        endpoint.tokens.refused(token, outcome.status_code)
    outcome.waited += waited
    return outcome


async def call_several(client: Client, call: Call) -> Outcome:
    target, began = call.target, time.monotonic()
    choices = target["urls"]
    round_robin = target.get("route") == "round_robin"
    if round_robin:
        first = (call.turn * (call.part_count or 1) + call.part_index + call.attempt - 1) % len(choices)
        choices = choices[first:] + choices[:first]
    tried: list[Tried] = []
    may_have_acted = False
    for url in choices:
        outcome = await call_url(client, call, url, began, is_first=not tried)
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


async def call_url(
    client: Client, call: Call, url: str, began: float, is_first: bool, identity: ssl.SSLContext | None = None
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
            answer = await client.request(call.app, hop.place, data, expect, allowance, not is_first)
        except NoAnswer as error:
            may_have_acted |= error.was_sent
            outcome = Outcome(
                _("{} redirected the call. {}").format(first.destination, error) if redirects else str(error)
            )
            break
        may_have_acted |= verdict.may_have_acted(answer)
        if is_first:
            waited = allowance.waited
        following = "" if answer.status < 300 else _follow(target, first, hop, answer, redirects, allowance)
        if isinstance(following, str):
            outcome = verdict.judge(answer, hop.place.destination, target, now, following)
            break
        hop, redirects, is_first = following, redirects + 1, False
    outcome.waited = int((allowance.waited if waited is None else waited) * 1000)
    if outcome.response:
        outcome.response = without_secrets(outcome.response, target, first)
    if outcome.error and (outcome.status_code or redirects):  # it may quote the receiver
        masked = cleaned(outcome.error, lambda text: without_secrets(text, target, first))
        outcome.error = shortened(masked, LONGEST_ERROR)
    outcome.may_have_acted = may_have_acted and bool(outcome.error)
    return outcome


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
