"""Validation of an HTTP target."""

import re
from typing import Any
from urllib.parse import unquote

from drf_spectacular.utils import extend_schema_field
from rest_framework.serializers import BooleanField

from callbacks.targets.http import urls
from callbacks.targets.http.expectation import reads_body
from timers.definition.fields import Body, BoundedList, Duration, Json, Name, Pairs, Strict, Text, Word
from timers.definition.problems import Problem
from timers.errors import Invalid
from timers.messages import Message as _
from timers.targets import MASK, Target

MAX_URL_LENGTH = 4096
MAX_EXPECTED_TEXT = 1000
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
FRAMING_HEADERS = {
    *("connection", "content-length", "expect", "host", "keep-alive", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade"),
}
CREDENTIAL_HEADER = re.compile(
    r"authoriz|authentic|\bauth\b|cookie|credential|token|secret|password|(api|access)[-_]?key", re.IGNORECASE
)
# One entry of Accept-Encoding that allows no compression.
UNCOMPRESSED = re.compile(r"(identity\s*(;.*)?|.*;\s*q=0(\.0*)?)?", re.IGNORECASE)


def _is_too_long(url: str) -> bool:
    return (
        len(url.replace(f":{MASK}@", ":@", 1)) > MAX_URL_LENGTH
    )  # one that was read back has grown by its mask


class Url(Text):
    def to_internal_value(self, data: Any) -> str:
        text = super().to_internal_value(data.strip() if isinstance(data, str) else data)
        if _is_too_long(text):
            raise Problem(_("At most {} characters.").format(f"{MAX_URL_LENGTH:,}"), code="max_length")
        try:
            urls.parse(text)
        except ValueError as error:
            raise Problem(urls.pasted_by_mistake(text) or str(error)) from None
        return text


class Path(Text):
    """Cleaned to start with '/' or '?'."""

    def to_internal_value(self, data: Any) -> str:
        text = super().to_internal_value(data.strip() if isinstance(data, str) else data)
        path = unquote(text.partition("?")[0]).replace("\\", "/")
        if path.startswith("//") or re.match(r"[A-Za-z][\w+.-]*://", path):
            raise Problem(_("Must be a path, such as /cancel. The endpoint names the server."))
        if ".." in [segment.partition(";")[0] for segment in path.split("/")]:
            raise Problem(_("May not contain '..', which would leave the endpoint's own path."))
        if "#" in text:
            raise Problem(_("What follows '#' is never sent. If it is meant, write %23."))
        if problem := urls.pasted_by_mistake(text):
            raise Problem(problem)
        start = "http://host"
        return urls.escaped(start + (text if text[:1] in "/?" else f"/{text}")).removeprefix(start)


def _check_beside_endpoint(headers: dict[str, str]) -> None:
    # They go wherever the endpoint is moved, so they cannot be secret.
    for name, value in headers.items():
        if value == MASK or CREDENTIAL_HEADER.search(name):
            problem = _(
                "Beside 'endpoint', headers are not secret. Put credentials in the endpoint's headers."
            )
            raise Problem({"headers": {name: [problem]}})


def _spoils_expect(target: Target) -> str | None:
    """The header that allows a compressed answer, if `expect` must read that answer."""
    for name, value in target["headers"].items() if reads_body(target.get("expect", {})) else ():
        codings = value.split(",") if name.lower() == "accept-encoding" else []
        if not all(UNCOMPRESSED.fullmatch(each.strip()) for each in codings):
            return name
    return None


def check_compression(target: Target, previous: Target | None) -> None:
    """Both are unmasked. A timer that is stored so can still be edited. Raises Invalid."""
    if (name := _spoils_expect(target)) and not (previous and _spoils_expect(previous)):
        raise Invalid(
            _("'expect' cannot read a compressed answer. Leave this header out."), f"headers.{name}"
        )


def as_saved(url: str, field: str) -> str:
    """For a URL that is new to its timer. Raises Invalid."""
    if problem := urls.pasted_by_mistake(url):
        raise Invalid(problem, field)
    if _is_too_long(url := urls.escaped(url)):
        raise Invalid(
            _("At most {} characters, once it is percent-encoded.").format(f"{MAX_URL_LENGTH:,}"), field
        )
    return url


@extend_schema_field({"type": "object", "additionalProperties": {}})
class JsonObject(Json):
    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, dict):
            raise Problem(_('Must be an object, such as {"code": 200}.'))
        return super().to_internal_value(data)


class ExpectSerializer(Strict):
    """What a 2xx answer must meet, or the attempt fails. Without this, it must end properly."""

    json = JsonObject(
        required=False, allow_null=True, help_text="It is a JSON object with these top-level values."
    )
    text = Body(required=False, allow_null=True, help_text="Its first 1 MiB contains this text.")
    complete = BooleanField(
        required=False,
        allow_null=True,
        help_text="It ends properly, within `timeout`. False asks only for the status.",
    )

    def validate_text(self, text: str | None) -> str | None:
        if text is not None and not 0 < len(text) <= MAX_EXPECTED_TEXT:
            raise Problem(_("From 1 to {} characters.").format(f"{MAX_EXPECTED_TEXT:,}"))
        return text

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        expect = {key: value for key, value in attrs.items() if value is not None}
        if reads_body(expect) and expect.get("complete") is False:
            raise Problem({"complete": [_("Cannot be false: 'json' and 'text' imply it.")]})
        return expect


class HttpTargetSerializer(Strict):
    url = Url(required=False, allow_null=True)
    urls = BoundedList(child=Url(), required=False, allow_null=True, allow_empty=False, max_length=100)
    endpoint = Name(required=False, allow_null=True, help_text="An endpoint's name, in place of `url`.")
    path = Path(
        required=False,
        allow_null=True,
        allow_blank=True,
        max_length=MAX_URL_LENGTH,
        help_text="Appended to the endpoint's own path.",
    )
    route = Word(["failover", "round_robin"], required=False, allow_null=True)
    method = Word(METHODS, default="POST")
    headers = Pairs(
        most=50,
        key=r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}",
        key_rule=_("A header's name has only ASCII letters, digits and marks such as '-'; no ':' or spaces."),
        child=Text(max_length=8192, allow_blank=True),
        required=False,
        allow_null=True,
    )
    json = Json(required=False, allow_null=True)
    body = Body(required=False, allow_null=True)
    timeout = Duration(default=10, at_most=300_000)
    complete_within = Duration(required=False, allow_null=True, at_most=30 * 24 * 3600 * 1000)
    expect = ExpectSerializer(required=False, allow_null=True)
    follow_redirects = BooleanField(required=False, allow_null=True, help_text="Up to 5. False by default.")

    def validate_headers(self, headers: dict[str, str] | None) -> dict[str, str]:
        seen = set()
        for name in headers or {}:
            lower = name.lower()
            if lower in FRAMING_HEADERS or lower.startswith(("webhook-", "xtimer-")):
                raise Problem({name: [_("xtimer sets this header itself.")]})
            if lower in seen:
                raise Problem({name: [_("Given twice, in different letter case.")]})
            seen.add(lower)
        return {name: value.strip() for name, value in (headers or {}).items()}

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        target = {key: value for key, value in attrs.items() if value is not None or key == "json"}
        target.setdefault("headers", {})
        for key in ("expect", "follow_redirects"):  # so that saying the default changes no stored timer
            if not target.get(key):
                target.pop(key, None)
        if target["method"] == "HEAD" and reads_body(target.get("expect", {})):
            raise Problem({"expect": [_("The answer to HEAD has no body to look at.")]})
        if not target.get("path"):
            target.pop("path", None)
        if "endpoint" in target:
            if "url" in target or "urls" in target:
                raise Problem({"endpoint": [_("Give either 'endpoint' or a URL, not both.")]})
            _check_beside_endpoint(target["headers"])
        elif "path" in target:
            raise Problem({"path": [_("Is appended to an 'endpoint', but none is given.")]})
        elif "url" not in target and "urls" not in target:
            raise Problem({"url": [_("This field is required.")]}, code="required")
        if "url" in target and "urls" in target:
            raise Problem({"urls": [_("Give either 'url' or 'urls', not both.")]})
        if "json" in target and "body" in target:
            raise Problem({"body": [_("Give either 'json' or 'body', not both.")]})
        if "urls" in target:
            target.setdefault("route", "failover")
        elif "route" in target:
            raise Problem({"route": [_("Chooses among 'urls', but there is only 'url'.")]})
        if any(name.lower() == "authorization" for name in target["headers"]) and any(
            urls.parse(url).authorization for url in urls.of(target)
        ):
            raise Problem({"headers": [_("Give either an Authorization header or a user in the URL.")]})
        return target
