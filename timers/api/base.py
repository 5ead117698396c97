"""What every route shares: the key, the request allowance, and JSON in and out."""

import threading
from contextlib import ExitStack
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import JSONParser
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from timers.api import reading
from timers.api.sizes import LARGE_REQUEST_BYTES, SMALL_REQUEST_BYTES
from timers.definition.fields import printable
from timers.errors import Moving
from timers.models.fields import to_json
from timers.store import ownership, pool
from timers.store.accounts import callers
from timers.store.accounts.jobs import PresumedWrongly
from timers.store.accounts.keys import Caller
from timers.store.audit import Actor
from timers.store.editing import shared_commits

_one_large_request = threading.Lock()


def _key_of(request: HttpRequest | Request) -> str:
    scheme, _, key = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    if scheme.lower() != "bearer":
        raise exceptions.NotAuthenticated("Send the app's key as 'Authorization: Bearer KEY'.")
    return key.strip()


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Caller]:
        if caller := callers.find(_key_of(request)):
            return None, caller
        raise exceptions.AuthenticationFailed("This key is unknown or was revoked.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class Reply(HttpResponse):
    """For data that is plain JSON already. With DRF's Response, orders go a tenth slower."""

    def __init__(self, data: Any, status: int = 200, headers: dict[str, str] | None = None) -> None:
        super().__init__(to_json(data).encode(), "application/json", status, None, "utf-8", headers)


class AlwaysJson(BaseContentNegotiation):
    """`curl -d` labels its body a form, and browsers ask for HTML; both mean JSON here."""

    def select_parser(self, request: Request, parsers: Any) -> Any:
        return parsers[0]

    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class Route(APIView):
    authentication_classes = [KeyAuthentication]
    permission_classes = []
    parser_classes = [JSONParser]  # for the description only: see `body`
    renderer_classes = [JSONRenderer]
    content_negotiation_class = AlwaysJson
    metadata_class = None

    # The methods that take each. Anywhere else it is refused: a `dry_run` must never be ignored.
    takes_query: tuple[str, ...] = ()
    takes_body: tuple[str, ...] = ("POST", "PUT", "PATCH")
    # Generated Java writes a missing body as `null`. Most routes refuse that: an empty replay means all.
    takes_null = False
    # The methods whose work is a job for a group, which confirms the key and has a connection of its own.
    grouped: tuple[str, ...] = ()
    # The methods that a read-only key may use.
    changes_nothing: tuple[str, ...] = ("GET",)

    # Django's own request, which DRF's wraps.
    sent: HttpRequest
    caller: Caller
    body: dict[str, Any]
    query: dict[str, Any]

    @property
    def actor(self) -> Actor:
        """In a `grouped` method it may be only presumed, which is enough for a job and nothing else."""
        return self.caller.actor

    def _authenticate(self) -> None:
        _, self.caller = KeyAuthentication().authenticate(self.request)
        ownership.enter(self.actor.app)
        shared_commits.admit(self.actor)

    def leave_the_group(self) -> None:
        """For work that is no job."""
        if self.actor.unconfirmed:
            self._authenticate()
        self._until_answered.enter_context(pool.long(self.actor.app.pk))

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        self.sent = request
        with ExitStack() as self._until_answered:
            return super().dispatch(request, *args, **kwargs)

    def perform_authentication(self, request: Request) -> None:
        presumed = callers.presume(_key_of(self.sent)) if self._is_grouped else None
        # A group of reads cannot spend an allowance.
        if presumed and (self._method != "GET" or presumed.actor.app.max_requests_per_second is None):
            self.caller = presumed
            ownership.enter(presumed.actor.app)
        else:
            self._authenticate()

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        sent = self.sent
        self._method = method = "GET" if sent.method == "HEAD" else sent.method or ""
        self._is_grouped = method in self.grouped and reading.size_of(sent) <= SMALL_REQUEST_BYTES
        super().initial(request, *args, **kwargs)
        if method.lower() not in self.http_method_names or not hasattr(self, method.lower()):
            return
        if self.caller.read_only and method not in self.changes_nothing:
            raise exceptions.PermissionDenied("This key is read-only.", "read_only")
        if not self._is_grouped:
            self.leave_the_group()
        raw = reading.read_body(sent)
        # Granian hands on a chunked body that broke off as an empty one, and an empty replay means all.
        if not raw and method in self.takes_body and "HTTP_TRANSFER_ENCODING" in sent.META:
            raise exceptions.ParseError("The chunked body is empty or was cut off. For no fields, send {}.")
        if len(raw) > LARGE_REQUEST_BYTES:
            self._until_answered.enter_context(_one_large_request)
        self.body = {} if self.takes_null and raw == b"null" else reading.parse_body(raw)
        self.query = reading.read_query(sent)
        if len(raw) > SMALL_REQUEST_BYTES:  # the view itself waits for the garbage collector
            self._until_answered.callback(self.body.clear)
        if method not in self.takes_query:
            _refuse(self.query, "This route takes no query parameters.")
        if method not in self.takes_body:
            _refuse(self.body, "This route takes no body.")

    def handle_exception(self, error: Exception) -> Response:
        """A key that was only presumed is looked up before it is told what else is wrong."""
        is_presumed = hasattr(self, "caller") and self.caller.actor.unconfirmed
        may_be_outdated = isinstance(error, PresumedWrongly | Moving)
        if is_presumed and (may_be_outdated or isinstance(error, exceptions.APIException)):
            try:
                self._authenticate()
                if may_be_outdated:
                    return getattr(self, str(self.request.method).lower())(self.request, **self.kwargs)
            except Exception as later:
                error = later
        return super().handle_exception(error)


def _refuse(given: dict[str, Any], reason: str) -> None:
    for key in given:
        raise exceptions.ValidationError({printable(key): [reason]}, "unknown_field")
