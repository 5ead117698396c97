"""Validation of an endpoint, and its secrets. Its URL and headers follow the rules of an HTTP target."""

import re
from typing import Any
from urllib.parse import urlsplit

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from timers import timing
from timers.definition import certificates
from timers.definition.fields import Name, Pairs, Strict, Text
from timers.definition.named import clean_name
from timers.definition.problems import Problem
from timers.errors import Invalid
from timers.messages import Message as _
from timers.models import App
from timers.models.app import ENDPOINT_NAME_LENGTH
from timers.targets import MASK, Target, is_mask, target_type

Settings = dict[str, Any]

TOKEN_URL = "oauth2.token_url"
NOT_KEPT = _("{} keeps the stored value, but none is stored for these servers. Give the value.").format(MASK)
ONLY_HTTPS = _("Only an https:// URL can be shown a certificate.")
OWN_PARAMS = ("grant_type", "client_id", "client_secret", "scope")
CREDENTIAL_PARAM = re.compile(r"secret|password|(assertion|token)$", re.IGNORECASE)


class Trimmed(Text):
    def to_internal_value(self, data: Any) -> str:
        if not (text := super().to_internal_value(data.strip() if isinstance(data, str) else data)):
            self.fail("blank")
        return text


@extend_schema_field({"type": "string"})
class Pem(serializers.Field):
    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            raise Problem(_("Must be text: the certificate and its key, as PEM."))
        return data


@extend_schema_field({"type": "object", "additionalProperties": {"type": "string"}})
class Headers(serializers.Field):
    def to_internal_value(self, data: Any) -> Any:
        return data


class OAuth2Serializer(Strict):
    """Client credentials, with which xtimer gets a bearer token for each call."""

    token_url = Trimmed()
    client_id = Trimmed(max_length=1000)
    client_secret = Trimmed(
        required=False, allow_null=True, max_length=4096, help_text="Optional beside a `client_certificate`."
    )
    scope = Text(required=False, allow_null=True, allow_blank=True, max_length=2000)
    params = Pairs(
        most=20,
        key=r"[\w.:\[\]-]{1,100}",
        key_rule=_("A form field's name has only letters, digits and marks such as '_'; no '=' or spaces."),
        child=Trimmed(max_length=2000),
        required=False,
        allow_null=True,
        help_text="Further form fields of the token request, such as `audience`. They are not secret.",
    )

    def validate_params(self, params: dict[str, str] | None) -> dict[str, str] | None:
        for name in params or {}:
            if name.lower() in OWN_PARAMS:
                raise Problem({name: [_("xtimer sets this form field itself.")]})
            if CREDENTIAL_PARAM.search(name):
                raise Problem({name: [_("These form fields are not secret, so they take no credentials.")]})
        return params

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if not attrs.get("params"):  # so that saying none changes no stored endpoint
            attrs.pop("params", None)
        scope = " ".join((attrs.get("scope") or "").split()) or None
        return {**attrs, "client_secret": attrs.get("client_secret"), "scope": scope}


class EndpointSerializer(Strict):
    name = Name(read_only=True)
    url = Trimmed(help_text="A target's `path` is appended to its path.")
    headers = Headers(required=False, allow_null=True)
    client_certificate = Pem(required=False, allow_null=True, help_text="PEM, with its key.")
    oauth2 = OAuth2Serializer(required=False, allow_null=True)
    certificate_expires_at = serializers.DateTimeField(read_only=True, allow_null=True)


def _as_target(url: str, headers: Any = None) -> Target:
    return {"url": url, "headers": headers or {}}


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _servers(settings: Settings) -> set[tuple[str, Any]]:
    """Where the certificate, the client secret or a token made from it is sent, and in which role."""
    token_servers = [("token", _origin(settings["oauth2"]["token_url"]))] if settings["oauth2"] else []
    return {("receiver", _origin(settings["url"])), *token_servers}


def clean_endpoint_name(name: str) -> str:
    # Its timers' destination is endpoint:NAME, which must fit and must not read as a host and a port.
    if len(clean_name(name)) > ENDPOINT_NAME_LENGTH or name.isdigit():
        rule = _("At most {} characters, and not only digits.").format(ENDPOINT_NAME_LENGTH)
        raise Problem({"name": [rule]})
    return name


def _check_oauth2(token_url: str, url: str, headers: dict[str, str]) -> None:
    try:
        target_type("http").fields().run_validation({"url": token_url})
    except ValidationError as error:
        raise Problem({"oauth2": {"token_url": error.detail["url"]}}) from None  # type: ignore[call-overload,index]
    if urlsplit(token_url).username is not None:
        raise Problem({"oauth2": {"token_url": [_("Give the login as 'client_id' and 'client_secret'.")]}})
    if urlsplit(url).username is not None or "authorization" in map(str.lower, headers):
        both = _("Sets the Authorization header, so give neither that header nor a user in the URL.")
        raise Problem({"oauth2": [both]})


def _check_login_by_certificate(token_url: str, pem: str | None) -> None:
    if pem is None:
        raise Problem({"oauth2": {"client_secret": [_("Is required without a client certificate.")]}})
    if _origin(token_url)[0] != "https":
        raise Problem({"oauth2": {"token_url": [ONLY_HTTPS]}})


def clean_endpoint(raw: Any, now: int) -> Settings:
    """Secrets that were sent as MASK are still masked. Raises DRF's ValidationError."""
    given = EndpointSerializer().run_validation(raw)
    target = (
        target_type("http").fields().run_validation({"url": given["url"], "headers": given.get("headers")})
    )
    url, headers = target["url"], target["headers"]
    pem, oauth2 = given.get("client_certificate"), given.get("oauth2")
    if oauth2:
        _check_oauth2(oauth2["token_url"], url, headers)
    if is_the_login := oauth2 and not oauth2["client_secret"]:
        _check_login_by_certificate(oauth2["token_url"], pem)
    if pem is not None:
        try:
            if _origin(url)[0] != "https" and not is_the_login:
                raise ValueError(ONLY_HTTPS)
            pem = MASK if pem.strip() == MASK else certificates.clean(pem, now)
        except ValueError as error:
            raise Problem({"client_certificate": [str(error)]}) from None
    return {"url": url, "headers": headers, "client_certificate": pem, "oauth2": oauth2}


def _saved_url(url: str, headers: Any, previous: Target | None, app: App) -> Target:
    http = target_type("http")
    target = http.unmask(_as_target(url, headers), previous)
    http.check(target, app)
    return target


def unmask(given: Settings, stored: Settings | None, app: App) -> Settings:
    """A kept secret never goes to another server than those that it was given for. Raises Invalid."""
    previous = _as_target(stored["url"], stored["headers"]) if stored else None
    wanted = {**given, **_saved_url(given["url"], given["headers"], previous, app)}
    kept = stored if stored and _servers(given) <= _servers(stored) else {}
    if given["client_certificate"] == MASK:
        if not kept.get("client_certificate"):
            raise Invalid(NOT_KEPT, "client_certificate")
        wanted["client_certificate"] = kept["client_certificate"]
    if oauth2 := given["oauth2"]:
        try:
            wanted["oauth2"] = {**oauth2, "token_url": _saved_url(oauth2["token_url"], {}, None, app)["url"]}
        except Invalid as error:
            raise Invalid(error.detail, TOKEN_URL) from None
        if is_mask(oauth2["client_secret"], "oauth2.client_secret"):
            if not (kept and kept["oauth2"]["client_secret"]):
                raise Invalid(NOT_KEPT, "oauth2.client_secret")
            wanted["oauth2"]["client_secret"] = kept["oauth2"]["client_secret"]
    return wanted


def mask(settings: Settings) -> Settings:
    pem, oauth2 = settings["client_certificate"], settings["oauth2"]
    return {
        **target_type("http").mask(_as_target(settings["url"], settings["headers"])),
        "client_certificate": pem and MASK,
        "oauth2": oauth2 and {**oauth2, "client_secret": oauth2["client_secret"] and MASK},
        "certificate_expires_at": pem and timing.format_instant(certificates.expires_at(pem)),
    }


def host_of(settings: Settings) -> str:
    return target_type("http").destination(_as_target(settings["url"]))


def _joined(url: str, path: str) -> str:
    """`path` starts with '/' or '?', and is put after the host, so it cannot change the origin."""
    own, (more, _, query) = urlsplit(url), path.partition("?")
    query = "&".join(filter(None, [own.query, query]))
    whole = own.path.removesuffix("/") + more if more else own.path
    return f"{own.scheme}://{own.netloc}{whole}{query and f'?{query}'}"


def filled_in(settings: Settings, target: Target, token: str) -> Target:
    """The target as if it had the endpoint's URL and headers itself."""
    own = {name.lower() for name in target["headers"]}
    headers = {name: value for name, value in settings["headers"].items() if name.lower() not in own}
    headers |= target["headers"]
    if token:
        headers["Authorization"] = f"Bearer {token}"
    return {**target, "url": _joined(settings["url"], target.get("path", "")), "headers": headers}
