"""Answering 503 quickly while the database is away."""

import logging
import threading
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from timers.api.errors import plain_error
from timers.sealing import WrongSecretKey
from timers.store import clock, sql

log = logging.getLogger(__name__)

AWAY = "The database is not available, so nothing is confirmed. It is safe to send the request again."


def _unavailable(detail: str) -> HttpResponse:
    response = plain_error(503, "unavailable", detail)
    response["Retry-After"] = "1"
    return response


class OutageMiddleware:
    """After a failure one request at a time tries the database, so a hung one cannot tie up every thread."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response
        self._away = False
        self._probing = threading.Lock()

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.path.startswith(("/api/v1/", "/admin/")):
            if not self._away and sql.is_hung():
                self._away = True
                return _unavailable(AWAY)
            if self._away and not self._is_back():
                return _unavailable(AWAY)
        return self.get_response(request)

    def _is_back(self) -> bool:
        if self._probing.acquire(timeout=0.05):
            try:
                sql.disconnect()  # a connection from before the outage would add its own timeout
                clock.now()
                self._away = False
            except sql.DatabaseAway:
                sql.disconnect()
            finally:
                self._probing.release()
        return not self._away

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, WrongSecretKey):
            return _unavailable(str(error))
        if not isinstance(error, sql.DatabaseAway):
            return None
        log.error("The database failed a request: %s", error)
        self._away = True
        sql.disconnect()
        return _unavailable(AWAY)
