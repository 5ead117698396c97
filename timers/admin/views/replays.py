"""Sending many executions again, and stopping that. The dashboard shows the progress."""

from dataclasses import replace
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from timers.admin import pages
from timers.admin.access import Access, for_operators
from timers.admin.forms import Form
from timers.admin.language import translated
from timers.admin.views.executions import EXECUTION_ID, RETRYING, ExecutionFilters
from timers.errors import Conflict, Moving
from timers.models import Replay, State
from timers.store import clock
from timers.store.editing import replays
from timers.store.queries.executions import ExecutionSelection, Kinds
from timers.store.queries.replays import besides_running, running

MOST_TICKED = 100


class ReplayFilters(ExecutionFilters):
    state = forms.ChoiceField(
        label=_("State"),
        choices=[(State.FAILED.value, _("Failed")), (RETRYING, _("Being retried"))],
        required=False,
    )

    def __init__(self, access: Access, data: Any) -> None:
        data = data.copy()  # it comes from a list, which may have been of any state
        data["state"] = RETRYING if data.get("state") in (RETRYING, State.PENDING) else State.FAILED.value
        super().__init__(access, data)
        self.ticked = [pk for pk in data.getlist("id") if EXECUTION_ID.fullmatch(pk)][:MOST_TICKED]

    def selection(self) -> ExecutionSelection:
        return replace(super().selection(), ids=self.ticked) if self.ticked else super().selection()


class ReplayForm(Form):
    shows_stored_values = False

    per_second = forms.IntegerField(
        label=_("Calls a second"),
        help_text=_("For each app. Left empty, all are sent at once."),
        required=False,
        min_value=1,
        max_value=10**6,
    )
    touched_too = forms.BooleanField(
        label=_("Also send those of paused timers, and of one-shots that were set again"), required=False
    )
    counted_at = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**62)


def _start(request: HttpRequest, access: Access, chosen: ExecutionSelection, asked: dict[str, Any]) -> None:
    chosen = replace(chosen, of_untouched_timers=not (chosen.retrying or asked["touched_too"]))
    count = 0
    try:
        for app in access.gather(lambda own: replace(chosen, apps=own).kinds(), chosen.apps):
            if started := replays.start(access.actor(app), replace(chosen, apps=[app]), asked["per_second"]):
                count += started.total
    except (Conflict, Moving) as refusal:
        messages.error(request, translated(refusal.detail))
    _tell(request, count)


def _tell(request: HttpRequest, count: int) -> None:
    if count:
        messages.success(request, _("Executions being sent again: %(count)d.") % {"count": count})
    else:
        messages.warning(request, _("Nothing was left to send. Someone else may have sent these."))


def _counts(access: Access, chosen: ExecutionSelection) -> dict[str, Any]:
    by_app = dict(
        access.gather(lambda own: besides_running(replace(chosen, apps=own)).kinds().items(), chosen.apps)
    )
    return {
        "kinds": Kinds(*(sum(each[n] for each in by_app.values()) for n in range(len(Kinds._fields)))),
        "counts": [(access.apps[app], each.untouched) for app, each in by_app.items() if each.untouched],
        "others_run": any(
            each.selection["retrying"] == chosen.retrying for each in access.gather(running, chosen.apps)
        ),
    }


@for_operators
def start(request: HttpRequest, access: Access) -> HttpResponse:
    """Counts first. What fails after the count was shown is not sent with it."""
    filters, now, counts = ReplayFilters(access, request.GET), clock.now(), {}
    form = ReplayForm(request.POST or None, initial={"counted_at": now})
    retrying = filters.data["state"] == RETRYING
    if filters.is_valid():
        is_confirmed = form.is_valid()
        chosen = filters.selection().replayable(getattr(form, "cleaned_data", {}).get("counted_at", now))
        if is_confirmed:
            _start(request, access, chosen, form.cleaned_data)
            return redirect("admin:index")
        try:
            counts = _counts(access, chosen)
        except Conflict as refusal:
            messages.error(request, translated(refusal.detail))
    title = _("Send waiting retries now") if retrying else _("Replay failed executions")
    return pages.show(request, "replay", title, filters=filters, form=form, retrying=retrying, **counts)


@require_POST
@for_operators
def stop(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    try:
        replay = replays.stop(access.actor(access.find(Replay, pk).app_id), pk)
        text = _("Stopped after %(sent)d of %(total)d. The others stay as they were, and can be sent later.")
        messages.success(request, text % {"sent": replay.sent, "total": replay.total})
    except Conflict:
        messages.warning(request, _("This replay has already finished."))
    return redirect("admin:index")


@require_POST
@for_operators
def go_on(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    """A new replay of what a stopped one has left, at its rate."""
    stopped = access.find(Replay, pk)
    try:
        chosen = ExecutionSelection.load(stopped.selection)
        started = replays.start(access.actor(stopped.app_id), chosen, stopped.per_second)
        _tell(request, started.total if started else 0)
    except Conflict as refusal:
        messages.error(request, translated(refusal.detail))
    return redirect("admin:index")
