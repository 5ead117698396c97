"""The console's pages, at the addresses that Django's admin would give them.

Before adding one that changes something, read `repeated_forms.py` and `stale_forms.py`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.urls import path, re_path

from timers.admin import repeated_forms
from timers.admin.views import (
    app_removal,
    apps,
    audit,
    brokers,
    endpoints,
    execution_actions,
    executions,
    holds,
    housekeeping,
    named,
    people,
    preferences,
    replays,
    runs,
    timer_actions,
    timer_editing,
    timers,
    upcoming,
)


def patterns(behind_login: Callable[..., Any]) -> list[Any]:
    edit_endpoint = partial(named.edit, kind=endpoints.EndpointForm)
    edit_calendar = partial(named.edit, kind=named.CalendarForm)
    edit_throttle = partial(named.edit, kind=named.ThrottleForm)
    pages: list[tuple[str, Any, str]] = [
        ("timers/timer/", timers.index, "timers"),
        ("timers/timer/act/", timer_actions.act, "timers-act"),
        ("timers/timer/add/", timer_editing.add, "timer-add"),
        ("timers/timer/preview/", timer_editing.preview, "timer-preview"),
        ("timers/timer/<int:pk>/", timers.detail, "timer"),
        ("timers/timer/<int:pk>/change/", timer_editing.change, "timer-change"),
        ("timers/timer/<int:pk>/preview/", timer_editing.preview, "timer-preview"),
        ("timers/timer/<int:pk>/backfill/", timers.backfill, "timer-backfill"),
        ("timers/timer/<int:pk>/run/", runs.run, "timer-run"),
        ("timers/upcoming/", upcoming.index, "upcoming"),
        ("timers/execution/", executions.index, "executions"),
        ("timers/execution/act/", execution_actions.act, "executions-act"),
        ("timers/execution/replay/", replays.start, "replay"),
        ("timers/replay/<int:pk>/stop/", replays.stop, "replay-stop"),
        ("timers/replay/<int:pk>/continue/", replays.go_on, "replay-continue"),
        ("timers/hold/", holds.index, "holds"),
        ("timers/hold/add/", holds.edit, "hold"),
        ("timers/hold/<int:pk>/change/", holds.edit, "hold"),
        ("timers/hold/<int:pk>/act/", holds.act, "hold-act"),
        ("timers/auditentry/", audit.index, "audit"),
        ("timers/app/", apps.index, "apps"),
        ("timers/app/add/", apps.add, "app-add"),
        ("timers/app/<int:pk>/", apps.detail, "app"),
        ("timers/app/<int:pk>/act/", apps.act, "app-act"),
        ("timers/app/<int:pk>/remove/", app_removal.remove, "app-remove"),
        ("timers/endpoint/", endpoints.index, "endpoints"),
        ("timers/endpoint/add/", edit_endpoint, "endpoint"),
        ("timers/endpoint/<int:pk>/change/", edit_endpoint, "endpoint"),
        ("timers/calendar/", named.calendars, "calendars"),
        ("timers/calendar/add/", edit_calendar, "calendar"),
        ("timers/calendar/<int:pk>/change/", edit_calendar, "calendar"),
        ("timers/throttle/", named.throttles, "throttles"),
        ("timers/throttle/add/", edit_throttle, "throttle"),
        ("timers/throttle/<int:pk>/change/", edit_throttle, "throttle"),
        ("timers/broker/", brokers.index, "brokers"),
        ("timers/broker/add/", brokers.edit, "broker"),
        ("timers/broker/<int:pk>/change/", brokers.edit, "broker"),
        ("auth/user/", people.index, "people"),
        ("auth/user/add/", people.edit, "person"),
        ("auth/user/<int:pk>/change/", people.edit, "person"),
        ("auth/user/<int:pk>/unlock/", people.unlock, "person-unlock"),
        ("django_celery_beat/periodictask/", housekeeping.index, "housekeeping"),
        ("django_celery_beat/periodictask/<int:pk>/change/", housekeeping.edit, "housekeeping-change"),
    ]
    return [
        *(path(route, behind_login(repeated_forms.guarded(view)), name=name) for route, view, name in pages),
        # These store nothing on the server.
        path("preferences/", behind_login(preferences.edit), name="preferences"),
        re_path(
            r"^timers/execution/(?P<pk>[0-9a-f]{32})/$", behind_login(executions.detail), name="execution"
        ),
    ]
