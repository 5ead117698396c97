"""Creating and changing a timer, with a preview of its schedule."""

import re
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from timers import timing
from timers.admin import pages, upcoming_runs
from timers.admin.access import Access, for_operators
from timers.admin.spellings import DURATION
from timers.admin.timer_fields import KINDS, PLAIN_KINDS
from timers.admin.timer_form import TimerForm
from timers.definition.timer import clean_timer, read_schedule
from timers.models import Timer
from timers.store import clock
from timers.store.editing import calendars, definitions, rearming, timers
from timers.store.queries import lookup
from timers.store.queries.timers import progress


@for_operators
def add(request: HttpRequest, access: Access) -> HttpResponse:
    form = TimerForm(access, None, request.POST or None)
    if form.is_valid():
        actor, name = access.actor(form.cleaned_data["app"]), form.cleaned_data["name"]
        if lookup.timer_ids(actor.app, [name]):
            form.add_error("name", _("This app already has a timer of this name."))
        else:
            with form.showing_refusals():
                stored = timers.create(actor, clean_timer(form.raw, clock.now()))
                timer = lookup.timer(actor.app, stored.timer.name)
        if not form.errors:
            messages.success(request, _("The timer is set."))
            return redirect("admin:timer", timer.pk)
    return pages.show(request, "timer_form", _("New timer"), form=form)


@for_operators
def change(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    timer = access.find(Timer, pk)
    if timer.tombstone:
        raise Http404
    form = TimerForm(access, timer, request.POST or None)
    if form.is_valid() and form.raw:
        with form.showing_refusals():
            timers.patch(access.actor(timer.app_id), timer.name, clean_timer(form.raw, clock.now(), True))
    if form.is_valid():
        messages.success(request, _("Saved.") if form.raw else _("Nothing was changed."))
        return redirect("admin:timer", pk)
    return pages.show(request, "timer_form", _("Edit %s") % timer.name, form=form, timer=timer)


def _is_midnight_by_default(raw: dict[str, Any]) -> bool:
    says_when = re.search("BYHOUR|DTSTART|HOURLY|MINUTELY|SECONDLY", raw["rrule"].upper())
    return not says_when and ":" not in raw.get("start", ":")


def _made(stored: dict[str, Any]) -> str:
    if "every" in stored:
        return f"every: {DURATION.write(stored['every'])}"
    return f"cron: {stored['cron']}" if "cron" in stored else f"rrule: {stored['rrule']}"


def _previewed(form: TimerForm, raw: dict[str, Any], app: Any) -> dict[str, Any]:
    now, timer = clock.now(), form.timer
    reading = read_schedule(raw, now)
    stored = reading.stored
    schedule = calendars.load_schedule(app, stored, rearming.anchor(timer, stored, now))
    definitions.require_unambiguous(reading, schedule, now, timer)
    kept = [str(objection)] if (objection := timing.objection(reading, schedule, now)) else []
    paused = [_("This timer is paused, and stays so when you save.")] if timer and timer.paused else []
    if timer and not rearming.starts_afresh(timer, stored) and (not paused or timer.next_due is None):
        times, past = upcoming_runs.next_runs(timer, schedule, now), False
        ended = progress([timer])[timer.pk].state == "finished"
        why_none = [_("This timer has finished. It runs again only if you change its schedule.")] * ended
    elif timer and schedule.fixed_delay and (timer.awaited_due or timer.last_run_ended):
        times, past, why_none = upcoming_runs.after_a_new_delay(timer, schedule, now), False, []
    else:
        first = schedule.first_due(now)
        times = [] if first is None else [first]
        if times and not schedule.one_shot:
            times = schedule.upcoming(now, upcoming_runs.RUNS)
        past = first is not None and first < now and not paused
        why_none = [] if times or schedule.manual else [schedule.why_never(now)]
    mistakes = timing.likely_mistakes(raw, schedule, now)
    if "rrule" in raw and _is_midnight_by_default(raw):
        mistakes.append(_("Start has no time of day, so this fires at midnight. Add one, such as 09:00."))
    return {
        "made": _made(stored) if form.cleaned_data["kind"] in PLAIN_KINDS else "",
        "words": schedule.describe(),
        "zone": schedule.zone,
        "times": times[: schedule.max_runs],
        "past": past,
        "warnings": paused + why_none + kept + mistakes + schedule.warnings(times),
    }


@for_operators
def preview(request: HttpRequest, access: Access, pk: int | None = None) -> HttpResponse:
    timer = access.find(Timer, pk) if pk else None
    form, shown = TimerForm(access, timer, request.GET), {}
    form.full_clean()
    raw, app = form.schedule(), access.apps.get(timer.app_id if timer else form.cleaned_data.get("app", 0))
    if app:
        access.app(app.pk)
    mistyped: Any = form.errors.get("plain-times", []) if request.GET.get("plain-times", "").strip() else []
    form.errors.clear()  # the rest of the form is not this page's concern
    if "calendar" in raw and not app:
        form.add_error(None, _("Choose the app first."))
    elif raw.keys() & KINDS:
        with form.showing_refusals():
            shown = _previewed(form, raw, app)
    problems = [message for errors in (mistyped, *form.errors.values()) for message in errors]
    return render(request, "console/preview.html", {**shown, "problems": problems})
