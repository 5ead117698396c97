"""Pausing, resuming, running and deleting the timers that were ticked, or all that match a search."""

import re
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from timers.admin import pages, repeated_forms, upcoming_runs
from timers.admin.access import Access, for_operators
from timers.admin.language import translated
from timers.admin.views import selected
from timers.admin.views.timers import TimerFilters
from timers.errors import Conflict, Moving
from timers.models import Timer
from timers.store import clock, sql
from timers.store.editing import bulk, runs
from timers.store.queries.lookup import last_logged

# What one request takes on. Running is a transaction for each timer.
MOST_AT_ONCE, MOST_TO_RUN = 5000, 500
_ID = re.compile(r"[0-9]{1,18}")


class Action(NamedTuple):
    title: Any
    warning: Any
    done: Any
    # For those that it would not change.
    needless: Any = ""
    # Of all that match, it takes only those in this state.
    state: str = ""


ACTIONS = {
    "pause": Action(
        _("Pause"),
        _("Due times inside a pause never run, but a one-shot that is overdue fires on Resume."),
        _("Timers paused: %(count)d."),
        _("Left as they were, being finished or paused already: %(count)d."),
        "active",
    ),
    "resume": Action(
        _("Resume"),
        _("A one-shot that is overdue fires at once."),
        _("Timers resumed: %(count)d."),
        _("Left as they were, not being paused: %(count)d."),
        "paused",
    ),
    "run": Action(
        _("Run now"),
        _("Each of these timers makes its call now, beside its schedule."),
        _("Timers run now: %(count)d."),
    ),
    "delete": Action(
        _("Delete timers"),
        _("Their future runs and retries are cancelled. A call that is under way is not taken back."),
        _("Timers deleted: %(count)d."),
        _("Deleted already: %(count)d."),
    ),
}


def _live(access: Access, ids: list[int]) -> list[Timer]:
    # A deleted timer's name may by now be another timer's.
    fields = ("app", "name", "schedule", "paused", "next_due", "throttle", "updated_at")
    tables = [rows.filter(tombstone=0).prefetch_related("app", "throttle") for rows in access.tables(Timer)]
    found = [
        timer
        for rows in tables
        for chunk in sql.chunks(ids)
        for timer in rows.only(*fields).filter(pk__in=chunk)
    ]
    return sorted(found, key=attrgetter("app_id", "pk"))


def _is_overtaken(request: HttpRequest, action: str, timer: Timer) -> bool:
    """An older page must not repeat a run, or lift a pause that it has not seen."""
    if action == "resume" and repeated_forms.overtaken(request, timer.updated_at):
        return repeated_forms.overtaken(request, last_logged(timer, "timer.pause"))
    return action == "run" and repeated_forms.overtaken(request, last_logged(timer, "timer.run"))


def _waits(timer: Timer) -> bool:
    return bool(timer.throttle and timer.throttle.paused)


def _described(action: str, timer: Timer, now: int) -> str:
    waits, overdue = _("waits, as its throttle is paused"), _("Overdue; fires on Resume")
    if action == "run" and _waits(timer):
        return f"{pages.named(timer)} ({waits})"
    if action == "resume" and upcoming_runs.is_overdue(timer, now):
        return f"{pages.named(timer)} ({overdue})"
    return pages.named(timer)


def _ask(request: HttpRequest, action: str, chosen: list[Timer], more: bool) -> None:
    now = clock.now()
    fires = action == "resume" and any(upcoming_runs.is_overdue(timer, now) for timer in chosen)
    if chosen and (selected.is_of_search(request) or fires or action in ("run", "delete")):
        title, warning = ACTIONS[action][:2]
        names = [_described(action, each, now) for each in chosen[: selected.NAMED]]
        selected.confirm(request, title, warning, chosen, names, more)


def _last_run(timer: Timer) -> int | None:
    timer.refresh_from_db()
    return last_logged(timer, "timer.run")


def _run(request: HttpRequest, access: Access, chosen: list[Timer]) -> None:
    def run(timer: Timer) -> object:
        runs.run_now(access.actor(timer.app_id), timer.name)
        waiting = _("Timers whose call waits until their throttle is resumed: %(count)d.")
        return waiting if _waits(timer) else ACTIONS["run"].done

    if chosen:
        pages.act_on_each(request, chosen, run, _last_run)


def _change(request: HttpRequest, access: Access, action: str, chosen: list[Timer]) -> None:
    count = refused = 0
    for app, some in groupby(chosen, attrgetter("app_id")):
        ids = [timer.pk for timer in some]
        try:
            count += bulk.apply_to(access.actor(app), action, ids)
        except (Conflict, Moving) as refusal:  # such as a follow-up that is in use
            refused += len(ids)
            messages.error(request, translated(refusal.detail))
    if count:
        messages.success(request, ACTIONS[action].done % {"count": count})
    if needless := len(chosen) - count - refused:
        messages.warning(request, ACTIONS[action].needless % {"count": needless})


@require_POST
@for_operators
def act(request: HttpRequest, access: Access) -> HttpResponse:
    if (action := request.POST.get("action", "")) not in ACTIONS:
        raise Http404
    most = MOST_TO_RUN if action == "run" else MOST_AT_ONCE
    given, more = selected.ids(request, TimerFilters(access, request.GET), ACTIONS[action].state, most)
    ids = [int(pk) for pk in given[:MOST_AT_ONCE] if _ID.fullmatch(pk)]
    live = _live(access, ids)
    overtaken = {timer for timer in live if _is_overtaken(request, action, timer)}
    chosen = [timer for timer in live if timer not in overtaken]
    _ask(request, action, chosen, more)
    if action == "run":
        _run(request, access, chosen)
    else:
        _change(request, access, action, chosen)
    pages.tell_overtaken(request, [timer for timer in live if timer in overtaken])
    if len(live) < len(ids):
        messages.warning(request, ACTIONS["delete"].needless % {"count": len(ids) - len(live)})
    elif not ids:
        messages.warning(request, _("Nothing was selected."))
    return pages.back(request, "admin:timers")
