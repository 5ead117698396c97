"""Talking to the OpenID Connect provider. Authlib checks the state, the nonce and the tokens."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from authlib.integrations.base_client import errors
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

log = logging.getLogger(__name__)

ISSUER, GROUPS_CLAIM = settings.OIDC["ISSUER"], settings.OIDC["GROUPS_CLAIM"]
TIMEOUT_SECONDS = 5
# A page holds one of the console's four database connections, so a provider that hangs may get only half.
AT_ONCE = 2
# Calls that are older than this are not waited for.
PROMPT_SECONDS = 1
# What a renewal's ID token is compared with.
KEPT_CLAIMS = ("iss", "sub", "aud", "nonce", "auth_time")

_client = OAuth().register(
    "provider",
    client_id=settings.OIDC["CLIENT_ID"],
    client_secret=settings.OIDC["CLIENT_SECRET"],
    server_metadata_url=f"{ISSUER}/.well-known/openid-configuration",
    client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
)
_places, _last_began = threading.Semaphore(AT_ONCE), 0.0


class Failed(Exception):
    """Its text is for the person."""


class Refused(Failed):
    """The provider has said no, so asking again is of no use."""


class Answer(NamedTuple):
    claims: dict[str, Any]
    name: str
    groups: list[str]
    refresh_token: str


def _failure(error: Exception) -> Failed:
    """An error's description may come from anyone's link, or repeat a secret, so only its code is logged."""
    code = error.error if isinstance(error, errors.OAuthError) else type(error).__name__
    log.warning("Single sign-on with %s failed: %.80r", ISSUER, code)
    if isinstance(error, errors.MismatchingIssuerError):
        return Failed(_("The provider calls itself by another address: correct XTIMER_OIDC_ISSUER."))
    if code in ("invalid_client", "unauthorized_client"):
        return Failed(_("The provider refuses xtimer: check XTIMER_OIDC_CLIENT_ID and its secret."))
    if isinstance(error, errors.OAuthError):
        kind = Refused if code == "invalid_grant" else Failed
        return kind(_("This login was refused, has expired or was used before. Start again."))
    return Failed(_("No provider answers at %s: try again, or check XTIMER_OIDC_ISSUER.") % ISSUER)


@contextmanager
def _asking() -> Iterator[None]:
    global _last_began
    if not _places.acquire(timeout=max(0, _last_began + PROMPT_SECONDS - time.monotonic())):
        raise Failed(_("The provider is slow to answer: try again, or log in with a password."))
    _last_began = time.monotonic()
    try:
        yield
    except Exception as error:  # what is no provider can answer anything
        raise _failure(error) from None
    finally:
        _places.release()


def _answer(token: dict[str, Any], said: dict[str, Any]) -> Answer:
    """`token["userinfo"]` is the login's first ID token, and `said` is the latest, if there is one."""
    claims = {name: value for name, value in token["userinfo"].items() if name in KEPT_CLAIMS}
    if not said or (GROUPS_CLAIM not in said and "userinfo_endpoint" in _client.server_metadata):
        said = {**_client.userinfo(token=token), **said}
    groups = said.get(GROUPS_CLAIM) or []
    return Answer(
        claims,
        str(said.get("preferred_username") or said.get("email") or claims["sub"]),
        list(map(str, groups if isinstance(groups, list) else [groups])),
        token.get("refresh_token") or "",
    )


def send_there(request: HttpRequest, back_to: str) -> HttpResponse:
    with _asking():
        offered = _client.load_server_metadata().get("scopes_supported", ())
        scopes = settings.OIDC["SCOPES"].split() or [
            each for each in ("profile", "groups") if each in offered
        ]
        return _client.authorize_redirect(
            request, back_to, scope=" ".join(dict.fromkeys(["openid", *scopes]))
        )


def receive(request: HttpRequest) -> Answer:
    with _asking():
        token = _client.authorize_access_token(request)
        if "id_token" not in token:
            raise errors.InvalidIDTokenError("missing_id_token")
        return _answer(token, token["userinfo"])


def ask_again(claims: dict[str, Any], refresh_token: str) -> Answer:
    with _asking():
        token = _client.fetch_access_token(grant_type="refresh_token", refresh_token=refresh_token)
        said = _client.parse_refreshed_id_token(token, claims) or {}
        return _answer({"refresh_token": refresh_token, **token, "userinfo": claims}, said)
