"""The probes, and the metrics."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from prometheus_client import generate_latest

from monitoring import health
from monitoring.metrics import ClusterCollector
from timers.store import availability, clock, databases, sql


def _answer(problems: list[str]) -> JsonResponse:
    return JsonResponse({"ok": not problems, "problems": problems}, status=503 if problems else 200)


def healthz(request: HttpRequest) -> JsonResponse:
    return _answer([])


def readyz(request: HttpRequest) -> JsonResponse:
    """While any database answers, this process has apps to serve."""
    problems = []
    for name in sorted(databases.NAMES, key=availability.is_doubted):
        if not (errors := availability.ask_each(clock.now, [name]).errors):
            return _answer([])
        problems.append(sql.describe(errors[name]))
    return _answer(problems)


def statusz(request: HttpRequest) -> JsonResponse:
    return _answer(health.problems_of(availability.ask_each(health.status)))


def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        return HttpResponse("Set XTIMER_METRICS_TOKEN to open the metrics.\n", "text/plain", 403)
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not constant_time_compare(token.strip(), settings.METRICS_TOKEN):
        problem = "Send XTIMER_METRICS_TOKEN as a bearer token.\n"
        return HttpResponse(problem, "text/plain", 401, headers={"WWW-Authenticate": "Bearer"})
    try:
        return HttpResponse(generate_latest(ClusterCollector()), "text/plain; version=0.0.4; charset=utf-8")
    except sql.DatabaseAway as error:
        return HttpResponse(f"{sql.describe(error)}\n", "text/plain", 503)
