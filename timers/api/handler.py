"""The API's own way through Django: the same views, without what only pages in a browser need."""

from typing import Any

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest, HttpResponse
from django.middleware.clickjacking import XFrameOptionsMiddleware
from django.middleware.security import SecurityMiddleware

from timers.api.outage import OutageMiddleware
from timers.api.urls import urlpatterns

PREFIX = "/api/v1/"


class ApiHandler:
    """A WSGI application. Through Django's own, with signals and middleware, orders go a fifth slower."""

    def __init__(self) -> None:
        call_view: Any = convert_exception_to_response(self._call_view)
        self._outage = OutageMiddleware(call_view)
        self._headers_by_scheme: dict[bool, list[tuple[str, str]]] = {}

    def _security_headers(self, request: HttpRequest) -> list[tuple[str, str]]:
        if (is_secure := request.is_secure()) not in self._headers_by_scheme:
            del (blank := HttpResponse())["Content-Type"]
            for middleware in (SecurityMiddleware, XFrameOptionsMiddleware):
                middleware(self._outage).process_response(request, blank)
            self._headers_by_scheme[is_secure] = list(blank.items())
        return self._headers_by_scheme[is_secure]

    def _call_view(self, request: HttpRequest) -> Any:
        path = request.path_info.removeprefix(PREFIX)
        # The last one takes any path.
        route, match = next((each, found) for each in urlpatterns if (found := each.pattern.match(path)))
        try:
            response = route.callback(request, **match[2])
        except Exception as error:
            if (response := self._outage.process_exception(request, error)) is None:
                raise
        return response.render() if hasattr(response, "render") else response

    def __call__(self, environ: Any, start_response: Any) -> list[bytes]:
        response = self._outage(request := WSGIRequest(environ))
        content = response.content
        headers = [*response.items(), *self._security_headers(request), ("Content-Length", str(len(content)))]
        start_response(f"{response.status_code} {response.reason_phrase}", headers)
        return [content]  # Granian sends a list in one step, and streams anything else
