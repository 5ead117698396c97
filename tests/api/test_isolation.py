"""Every route, tried by one app against another's data. A new route fails here until it is listed."""

from django.apps import apps

from tests.api.support import TIMER, timer
from tests.local_api import ApiClient, LocalApi
from tests.stepping import ERROR
from timers.api.urls import ROUTES
from timers.targets import Outcome

EMPTY = {"results": [], "next": None}
REPORT = {"attempt": 1, "ok": True}
# What the stranger sends, and gets. Those that create something of its own come last.
WALK = [
    ("GET", "timers", None, EMPTY),
    ("GET", "timers?label=team:pay", None, EMPTY),
    ("GET", "timers?prefix=x&state=active&source=file", None, EMPTY),
    ("GET", "timers/<str:name>", None, 404),
    ("PATCH", "timers/<str:name>", {"paused": True}, 404),
    ("DELETE", "timers/<str:name>", None, 404),
    ("POST", "timers/<str:name>/pause", None, 404),
    ("POST", "timers/<str:name>/resume", None, 404),
    ("POST", "timers/<str:name>/run", None, 404),
    ("POST", "timers/<str:name>/backfill", {"start": "2027-01-01", "end": "2027-01-01"}, 404),
    ("POST", "batch", {"delete": ["x"]}, {"results": [{"name": "x", "outcome": "not_found"}]}),
    ("POST", "batch", {"patch": [{"name": "x"}]}, {"results": [{"name": "x", "outcome": "not_found"}]}),
    ("POST", "bulk", {"action": "delete", "all": True}, {"count": 0}),
    ("POST", "bulk", {"action": "pause", "label": ["team:pay"]}, {"count": 0}),
    ("GET", "upcoming", None, EMPTY),
    ("GET", "audit?subject=x&action=timer", None, EMPTY),
    ("GET", "executions?label=team:pay", None, EMPTY),
    ("GET", "executions", None, EMPTY),
    ("GET", "executions?timer=x", None, EMPTY),
    ("GET", "executions?state=failed&host=orders", None, EMPTY),
    ("POST", "executions/replay", {"timer": "x", "dry_run": True}, {"count": 0}),
    ("POST", "executions/replay", {"host": "orders"}, {"count": 0}),
    ("GET", "replays", None, {"results": []}),
    ("POST", "replays/<str:id>/stop", None, 404),
    ("GET", "executions/<str:id>", None, 404),
    ("GET", "executions/<str:id>/attempts", None, 404),
    ("POST", "executions/<str:id>/retry", None, 404),
    ("POST", "executions/<str:id>/cancel", None, 404),
    ("POST", "executions/<str:id>/complete", REPORT, 404),
    ("POST", "executions/<str:id>/heartbeat", REPORT, 404),
    ("POST", "schedules/preview", {"schedule": {"cron": "@daily", "calendar": "x"}}, 400),
    ("POST", "timers", timer(throttle="x"), 400),
    ("POST", "timers", timer(schedule={"cron": "@daily", "calendar": "x"}), 400),
    ("PUT", "timers/<str:name>", timer(target={**TIMER["target"], "headers": {"A": "********"}}), 400),
    ("GET", "calendars", None, EMPTY),
    ("GET", "throttles", None, EMPTY),
    *((m, f"{kind}/<str:name>", None, 404) for m in ("GET", "DELETE") for kind in ("calendars", "throttles")),
    ("GET", "endpoints", None, EMPTY),
    *((method, "endpoints/<str:name>", None, 404) for method in ("GET", "DELETE")),
    ("POST", "timers", timer(target={"endpoint": "x"}), 400),
    ("PUT", "endpoints/<str:name>", {"url": "http://orders/", "headers": {"A": "********"}}, 400),
    ("PUT", "endpoints/<str:name>", {"url": "http://other/"}, 201),
    ("POST", "plan", {"timers": [timer(name="x", throttle="x")]}, 400),
    ("GET", "holds", None, EMPTY),
    *((method, "holds/<str:name>", None, 404) for method in ("GET", "DELETE")),
    ("PUT", "holds/<str:name>", {"all": True}, 201),
    ("GET", "time", None, 200),
    ("GET", "app", None, 200),
    ("PUT", "calendars/<str:name>", {"country": "US"}, 201),
    ("PUT", "throttles/<str:name>", {"paused": True}, 201),
    ("POST", "timers", timer(name="x"), 201),
    ("PUT", "timers/<str:name>", timer(labels={"team": "other"}), 200),
    ("DELETE", "timers/<str:name>", None, {"outcome": "cancelled"}),
]


def every_row():
    models = apps.get_app_config("timers").get_models()
    return {(model, str(row)) for model in models for row in model.objects.values()}


def test_the_walk_covers_every_route():
    served = {
        (method, route)
        for route, view in ROUTES.items()
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE")
        if hasattr(view, method.lower())
    }
    assert {(method, route.partition("?")[0]) for method, route, *_ in WALK} == served


def test_nothing_crosses_apps_and_nothing_opens_without_a_key(api, service):
    api.put("/calendars/x", {"on": ["2027-01-01"]})
    api.put("/endpoints/x", {"url": "http://orders/", "headers": {"A": "secret"}})
    api.put("/holds/x", {"host": "elsewhere"})
    api.put("/throttles/x", {"max_in_flight": 10})
    target = {**TIMER["target"], "headers": {"A": "secret"}}
    fields = {"throttle": "x", "labels": {"team": "pay"}, "source": "file", "retry": {"max_attempts": 1}}
    api.set("x", {"every": "1h", "calendar": "x"}, target=target, **fields)
    service.fire_at("2027-01-01T01:00Z", ERROR)
    service.fire_at("2027-01-01T02:00Z", Outcome("", 202, wait_for_report=60_000))
    assert api.states() == ["failed", "waiting"]
    ids, before, stranger = [each["id"] for each in api.executions()], every_row(), LocalApi("stranger")

    for method, route, body, expected in WALK:
        for path in {route.replace("<str:name>", "x").replace("<str:id>", each) for each in ids}:
            response = stranger.request(method, f"/{path}", body)
            assert expected in (response.status_code, response.json()), (method, path, response.json())
            assert ApiClient().generic(method, f"/api/v1/{path}").status_code == 401

    assert before <= every_row()
    assert api.states() == ["failed", "waiting"]
