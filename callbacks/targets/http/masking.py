"""An HTTP target's secrets: hidden where they would be shown, and kept when the mask is sent back."""

from urllib.parse import unquote

from callbacks.targets.http import urls
from callbacks.targets.http.fields import as_saved
from timers.errors import Invalid
from timers.messages import Message as _
from timers.targets import MASK, Target, is_mask

# Values of other headers are hidden if a receiver echoes them. Shorter ones would match by chance.
HARMLESS_HEADERS = {"accept", "content-type", "user-agent"}
SHORTEST_SECRET = 6


def without_secrets(text: str, target: Target, place: urls.Place) -> str:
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


def _with_urls(target: Target, new: list[str]) -> Target:
    return {**target, "urls": new} if "urls" in target else {**target, "url": new[0]}


def _kept_password(place: urls.Place, old: list[urls.Place]) -> str | None:
    """Several URLs of one user and origin may differ in their passwords."""
    alike = [each for each in old if (each.origin, each.user) == (place.origin, place.user)]
    same_path = [each for each in alike if each.path == place.path]
    return next((each.password for each in same_path + alike if each.password is not None), None)


def masked(target: Target) -> Target:
    shown = _with_urls(target, [urls.with_password(url, MASK) for url in urls.of(target)])
    return {**shown, "headers": dict.fromkeys(target["headers"], MASK)}


def unmasked(target: Target, previous: Target | None) -> Target:
    """A secret is never sent to another origin than the one that it was given for."""
    old = [urls.parse(url) for url in urls.of(previous)] if previous else []
    values = {name.lower(): value for name, value in previous["headers"].items()} if previous else {}
    same_origins = {urls.parse(url).origin for url in urls.of(target)} <= {each.origin for each in old}
    problem = _("{} keeps the stored value, but none is stored for this origin. Give the value.").format(MASK)
    new_urls, headers = [], dict(target["headers"])
    field = "urls" if "urls" in target else "url"
    stored = {urls.with_password(url, "") for url in urls.of(previous)} if previous else set()
    for position, url in enumerate(urls.of(target)):
        if urls.with_password(url, "") not in stored:  # one that is stored goes on being sent as it was
            url = as_saved(url, field)
        if is_mask((place := urls.parse(url)).password, field):
            if (password := _kept_password(place, old[position:] + old[:position])) is None:
                raise Invalid(problem, field)
            url = urls.with_password(url, password)
        new_urls.append(url)
    for name in [name for name, value in headers.items() if is_mask(value, f"headers.{name}")]:
        if not same_origins or name.lower() not in values:
            raise Invalid(problem, f"headers.{name}")
        headers[name] = values[name.lower()]
    return {**_with_urls(target, new_urls), "headers": headers}
