"""The probes."""

from django.http import HttpRequest, JsonResponse

from monitoring import health
from timers.store import clock, sql

DATABASE_AWAY = "The database is not available."


def _answer(problems: list[str]) -> JsonResponse:
    return JsonResponse({"ok": not problems, "problems": problems}, status=503 if problems else 200)


def healthz(request: HttpRequest) -> JsonResponse:
    return _answer([])


def readyz(request: HttpRequest) -> JsonResponse:
    try:
        clock.now()
    except sql.DatabaseAway:
        return _answer([DATABASE_AWAY])
    return _answer([])


def statusz(request: HttpRequest) -> JsonResponse:
    try:
        return _answer(health.status().problems)
    except sql.DatabaseAway:
        return _answer([DATABASE_AWAY])
