from typing import Any

from django.urls import path, re_path
from django.views.decorators.csrf import csrf_exempt

from timers.api import (
    app,
    audit,
    bulk,
    errors,
    executions,
    holds,
    named,
    plans,
    replays,
    schedules,
    timers,
    upcoming,
)

ROUTES: dict[str, Any] = {
    "timers": timers.TimerList,
    "timers/<str:name>": timers.TimerDetail,
    "timers/<str:name>/pause": timers.Pause,
    "timers/<str:name>/resume": timers.Resume,
    "timers/<str:name>/run": timers.Run,
    "timers/<str:name>/backfill": timers.Backfill,
    "upcoming": upcoming.Upcoming,
    "batch": timers.Batch,
    "bulk": bulk.Bulk,
    "plan": plans.Plan,
    "executions": executions.ExecutionList,
    "executions/replay": replays.Start,
    "executions/<str:id>": executions.ExecutionDetail,
    "executions/<str:id>/attempts": executions.AttemptList,
    "executions/<str:id>/retry": executions.Retry,
    "executions/<str:id>/cancel": executions.Cancel,
    "executions/<str:id>/complete": executions.Complete,
    "executions/<str:id>/heartbeat": executions.Heartbeat,
    "replays": replays.ReplayList,
    "replays/<str:id>/stop": replays.Stop,
    "schedules/preview": schedules.Preview,
    "calendars": named.CalendarList,
    "calendars/<str:name>": named.CalendarDetail,
    "throttles": named.ThrottleList,
    "throttles/<str:name>": named.ThrottleDetail,
    "endpoints": named.EndpointList,
    "endpoints/<str:name>": named.EndpointDetail,
    "audit": audit.AuditList,
    "holds": holds.HoldList,
    "holds/<str:name>": holds.HoldDetail,
    "time": schedules.Time,
    "app": app.AppDetail,
}

urlpatterns = [
    *(path(route, view.as_view()) for route, view in ROUTES.items()),
    # A trailing slash makes no difference, and the description lists each route once.
    *(path(f"{route}/", view.as_view(schema=None)) for route, view in ROUTES.items()),
    re_path("", csrf_exempt(errors.no_such_route)),
]
