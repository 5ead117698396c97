"""Finding timers, a timer's page, and backfilling it."""

import json
from dataclasses import replace
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from django.utils.translation import gettext_noop

from timers import timing
from timers.admin import pages, repeated_forms, upcoming_runs
from timers.admin.access import Access, for_operators, for_viewers
from timers.admin.forms import Filters, Form, choice, text
from timers.admin.language import LABELS, translated
from timers.admin.templatetags.console import TIMER_STATES
from timers.admin.views import audit, executions, runs
from timers.definition.timer import clean_backfill
from timers.errors import Conflict
from timers.messages import Message
from timers.models import Calendar, Endpoint, OpenExecution, Throttle, Timer
from timers.store import clock
from timers.store.editing import backfills, definitions
from timers.store.firing import planning
from timers.store.queries import durations
from timers.store.queries.audit import AuditSelection
from timers.store.queries.executions import ExecutionSelection
from timers.store.queries.lookup import timer_ids
from timers.store.queries.pages import Cursor, Page, Scan, load, quick_page
from timers.store.queries.timers import TimerSelection, progress

HISTORY = 20
SINCE_OPENED = gettext_noop(
    "Nothing was run, as times in this span were backfilled since you opened the page."
)


class TimerFilters(Filters):
    q = text(_("Name"), max_length=200)
    label = text(_("Label"), example="team:payments", max_length=300)
    state = choice(_("State"), [("", _("All but deleted")), *TIMER_STATES.items()])
    host = text(_("Host"), max_length=260)
    endpoint = text(_("Endpoint"), max_length=200, strip=False)
    throttle = text(_("Throttle"), max_length=200, strip=False)
    calendar = text(_("Calendar"), max_length=200, strip=False)

    def _name(self, model: Any, typed: str) -> str:
        """Spaces around a name count only if it really has them."""
        is_exact = typed and any(rows.filter(name=typed).exists() for rows in self.access.tables(model))
        return typed if is_exact else typed.strip()

    def selection(self) -> TimerSelection:
        asked = self.cleaned_data
        return TimerSelection(
            self.apps(),
            asked["state"],
            search=asked["q"],
            labels=asked["label"],
            host=asked["host"],
            endpoint=self._name(Endpoint, asked["endpoint"]),
            throttle=self._name(Throttle, asked["throttle"]),
            calendar=self._name(Calendar, asked["calendar"]),
        )

    def scans(self, chosen: TimerSelection) -> list[Scan]:
        return self.access.gather(lambda own: replace(chosen, apps=own).in_quickest_order(), chosen.apps)


class BackfillForm(Form):
    start = text(_("From"), example="2027-01-01", required=True)
    end = text(_("To"), example="2027-01-31 08:00", required=True)

    def __init__(self, timer: Timer, data: Any) -> None:
        super().__init__(data)
        self.timer = timer

    def zone_of_times(self) -> str:
        return self.timer.schedule["timezone"]


def _rows(access: Access, some: list[Timer]) -> list[dict[str, Any]]:
    reached, now = progress(some), clock.now()
    calendars = planning.load_calendars(timer.calendar_id for timer in some)
    rows = []
    for timer in some:
        try:
            schedule = timing.Schedule.load(timer.schedule, timer.anchor, calendars.get(timer.calendar_id))
            words = translated(schedule.describe())
        except timing.TimingError as error:  # its zone or country is gone from the data
            schedule, words = None, translated(error)
        state, next_run_at = ("deleted", None) if timer.tombstone else reached[timer.pk]
        rows.append(
            {"timer": timer, "app": access.apps[timer.app_id], "schedule": schedule, "words": words}
            | {"labels": list(timer.labels.items()), "state": state, "next_run_at": next_run_at}
            | {"is_overdue": upcoming_runs.is_overdue(timer, now)}
        )
    return rows


@for_viewers
def index(request: HttpRequest, access: Access) -> HttpResponse:
    filters, page = TimerFilters(access, request.GET), Page([], None)
    if filters.is_valid():
        page = quick_page(filters.scans(filters.selection()), pages.cursor(request))
    light = Timer.objects.defer("target", "secrets", "parts")
    rows = access.gather(lambda own: _rows(access, load(light.filter(app__in=own), page.ids)))
    rows.sort(key=lambda row: page.ids.index(row["timer"].pk))
    return pages.show(
        request, "timers", _("Timers"), filters=filters, rows=rows, **pages.paging(request, page)
    )


def _endpoint(timer: Timer) -> Endpoint | None:
    name = timer.target["type"] == "http" and timer.target.get("endpoint")
    return Endpoint.objects.filter(app=timer.app_id, name=name).first() if name else None


def _follow_ups(timer: Timer) -> list[tuple[Any, str, int | None]]:
    named = [(LABELS["on_success"], timer.on_success), (LABELS["on_failure"], timer.on_failure)]
    ids = timer_ids(timer.app, [name for _label, name in named if name])
    return [(label, name, ids.get(name)) for label, name in named if name]


@for_viewers
def detail(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    timer, now = access.find(Timer, pk), clock.now()
    row = _rows(access, [timer])[0]
    schedule = row["schedule"] if row["state"] == "active" else None
    next_runs = upcoming_runs.next_runs(timer, schedule, now) if schedule else []
    if row["state"] == "paused" and upcoming_runs.fires_once(timer) and timer.next_due is not None:
        next_runs = [timer.next_due]
    warnings = (
        timing.likely_mistakes(timer.schedule, schedule, now) + schedule.warnings(next_runs)
        if schedule
        else []
    )
    history = ExecutionSelection([timer.app_id], timer.pk, until=now).latest_first()
    changes = AuditSelection([timer.app_id], timer.name).of_one_subject()
    definition = definitions.masked_definition(timer, timer.throttle.name if timer.throttle else None)
    return pages.show(
        request,
        "timer",
        _("Timer %s") % timer.name,
        **row,
        obstacles=upcoming_runs.obstacles(timer, row["state"], now),
        warnings=warnings,
        next_runs=next_runs,
        endpoint=_endpoint(timer),
        follow_ups=_follow_ups(timer),
        record=durations.record_of(timer.pk),
        takes_body=bool(runs.body_fields(timer)),
        is_busy=OpenExecution.objects.filter(timer=timer).exists(),
        rows=executions.rows_of(access, quick_page([history], Cursor(), HISTORY)),
        entries=audit.rows_of(access, quick_page([changes], Cursor(), 10), [timer.pk]),
        definition=json.dumps(definition, ensure_ascii=False, indent=2),
    )


@for_operators
def backfill(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    timer = access.find(Timer, pk)
    form, count = BackfillForm(timer, request.POST or None), None
    if timer.tombstone:
        raise Http404
    # Only the span whose count was shown is run.
    span = repeated_forms.digest(
        request.POST.get("start"), request.POST.get("end"), timer.schedule, timer.parts
    )
    confirmed = request.POST.get("confirmed") == span
    if form.is_valid():
        with form.showing_refusals():
            asked = clean_backfill(
                {**form.cleaned_data, "dry_run": not confirmed}, timer.schedule["timezone"]
            )
            due = ExecutionSelection([timer.app_id], pk, since=asked["start"], until=asked["end"])
            if repeated_forms.overtaken(request, due.last_backfilled_at()):
                raise Conflict(Message(SINCE_OPENED))
            count = backfills.backfill(access.actor(timer.app_id), timer.name, **asked)
    if confirmed and count is not None:
        messages.success(request, _("Due times backfilled: %(count)d.") % {"count": count})
        return redirect("admin:timer", pk)
    title = _("Backfill %s") % pages.named(timer)
    return pages.show(request, "backfill", title, timer=timer, form=form, count=count, span=span)
