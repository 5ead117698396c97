"""Answering 503 quickly while a database is away, and 429 when only other requests are in the way."""

import logging
from collections.abc import Callable
from contextlib import ExitStack

from django.http import HttpRequest, HttpResponse

from timers.api.errors import plain_error
from timers.errors import Busy, Moving
from timers.sealing import WrongSecretKey
from timers.store import availability, databases, pool, sql

log = logging.getLogger(__name__)

AWAY = "The {} is not available, so nothing is confirmed. It is safe to send the request again."
LOCKED = "Others are changing the same things, and this request did not get its turn. Send it again."
IN_A_MOMENT = {"Retry-After": "1"}


def busy(detail: str) -> HttpResponse:
    # Not 409, which tells a program that creates a timer that it exists.
    return plain_error(429, "busy", detail, IN_A_MOMENT)


def _unavailable(detail: str) -> HttpResponse:
    return plain_error(503, "unavailable", detail, IN_A_MOMENT)


def _away(error: Exception) -> HttpResponse:
    return _unavailable(AWAY.format(databases.in_words(databases.blamed_for(error))))


class OutageMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not databases.SEVERAL:
            return self._answer(request)
        with databases.use(databases.DEFAULT):  # the request may enter another
            return self._answer(request)

    def _answer(self, request: HttpRequest) -> HttpResponse:
        """A route borrows a connection once it knows the app. The probes say for themselves what is wrong."""
        try:
            if request.path.startswith("/admin/"):
                return self._in_console(request)
            if request.path.startswith("/api/v1/") and not databases.SEVERAL:
                availability.require()
            return self.get_response(request)
        except (Busy, *sql.DatabaseAway) as error:
            return self.process_exception(request, error) or _away(error)

    def _in_console(self, request: HttpRequest) -> HttpResponse:
        """It needs the default database, and shows what it can of the others."""
        availability.require()
        with pool.long("console"), ExitStack() as borrowed:
            for name in databases.NAMES[1:]:
                try:
                    with databases.use(name):
                        availability.require(patiently=False)
                        borrowed.enter_context(pool.long("console"))
                except sql.DatabaseAway as error:
                    availability.failed(error)
            return self.get_response(request)

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, WrongSecretKey | Moving):
            return _unavailable(str(error))
        if isinstance(error, Busy):
            return busy(error.detail)
        if sql.lost_a_race(error) or error.args == ("database is locked",):  # as SQLite says it
            return busy(LOCKED)
        if not isinstance(error, sql.DatabaseAway):
            return None
        if not isinstance(error, availability.StillAway):
            log.error("The %s failed a request: %s", databases.in_words(databases.blamed_for(error)), error)
        availability.failed(error)
        return _away(error)
