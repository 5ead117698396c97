"""What every route shares: the key, the request allowance, and JSON in and out."""

import json
import math
from typing import IO, Any

from django.conf import settings
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import JSONParser
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from timers.definition.fields import MAX_DEPTH, printable
from timers.store import apps
from timers.store.audit import Actor


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Actor]:
        scheme, _, key = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
        if scheme.lower() != "bearer":
            raise exceptions.NotAuthenticated("Send the app's key as 'Authorization: Bearer KEY'.")
        if actor := apps.find_actor(key.strip()):
            return None, actor
        raise exceptions.AuthenticationFailed("This key is unknown or was revoked.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class TooLarge(exceptions.APIException):
    status_code = 413
    default_code = "too_large"


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key '{printable(key)}' is given twice")
        found[key] = value
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:30]} is not a finite number")
    return number


class BoundedJsonParser(JSONParser):
    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> Any:
        limit = settings.MAX_REQUEST_BYTES
        if int(parser_context["request"].META["CONTENT_LENGTH"]) > limit:
            raise TooLarge(f"A request may have at most {limit >> 20} MiB.")
        try:
            return json.loads(
                stream.read(), object_pairs_hook=_unique_keys, parse_float=_finite, parse_constant=_finite
            )
        except RecursionError:
            raise exceptions.ParseError(f"JSON may be nested at most {MAX_DEPTH} deep.") from None
        except ValueError as error:
            raise exceptions.ParseError(f"The body is not valid JSON: {error}.") from None


class AlwaysJson(BaseContentNegotiation):
    """`curl -d` labels its body a form, and browsers ask for HTML; both mean JSON here."""

    def select_parser(self, request: Request, parsers: Any) -> Any:
        return parsers[0]

    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class Route(APIView):
    authentication_classes = [KeyAuthentication]
    permission_classes = []
    parser_classes = [BoundedJsonParser]
    renderer_classes = [JSONRenderer]
    content_negotiation_class = AlwaysJson
    metadata_class = None

    actor: Actor

    def check_throttles(self, request: Request) -> None:
        assert isinstance(request.auth, Actor)
        self.actor = request.auth
        if not apps.admit_request(self.actor.app):
            cap = self.actor.app.max_requests_per_second
            raise exceptions.Throttled(1, f"This app may make at most {cap} requests a second.")

    def body(self) -> Any:
        """A request without a body counts as an empty object."""
        return self.request.data if self.request.stream else {}
