"""The console's middleware. The API neither pays for it nor changes its language."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.messages.middleware import MessageMiddleware
from django.contrib.sessions.middleware import SessionMiddleware
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone, translation

from timers import timing

CHOSEN_ZONE, BROWSER_ZONE = "xtimer_zone", "xtimer_browser_zone"


def _in_console(request: HttpRequest) -> bool:
    return request.path_info.startswith("/admin/")


class ConsoleOnly:
    get_response: Any

    def __call__(self, request: HttpRequest) -> Any:
        if _in_console(request):
            return super().__call__(request)  # type: ignore[misc]
        return self.get_response(request)


class Sessions(ConsoleOnly, SessionMiddleware):
    pass


class Authentication(ConsoleOnly, AuthenticationMiddleware):
    pass


class Messages(ConsoleOnly, MessageMiddleware):
    pass


def _zone(request: HttpRequest) -> ZoneInfo:
    for cookie in (CHOSEN_ZONE, BROWSER_ZONE):
        if name := request.COOKIES.get(cookie):
            with suppress(timing.TimingError):
                return timing.find_zone(unquote(name))
    return timing.find_zone("UTC")


class LanguageAndZone:
    """Django's LocaleMiddleware would leave the language set for the thread's next request."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not _in_console(request):
            return self.get_response(request)
        language = translation.get_language_from_request(request)
        with translation.override(language), timezone.override(_zone(request)):
            return self.get_response(request)


class RefusalsAsPages:
    """The 429 and 503 that the console shares with the API. The page needs no database."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self.get_response(request)
        is_json = response.get("Content-Type", "").startswith("application/json")
        if _in_console(request) and response.status_code in (429, 503) and is_json:
            cause = json.loads(response.content)["errors"][0]["detail"] if response.status_code == 503 else ""
            response.content = render_to_string("console/refused.html", {"cause": cause})
            response["Content-Type"] = "text/html; charset=utf-8"
            response["Content-Length"] = len(response.content)
        return response
