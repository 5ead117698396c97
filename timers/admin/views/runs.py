"""Running a timer once with another body."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from timers.admin import pages, repeated_forms, timer_fields
from timers.admin.access import Access, for_operators
from timers.admin.forms import Form
from timers.admin.stale_forms import as_a_browser_returns
from timers.errors import Invalid
from timers.models import Timer
from timers.store.editing import runs
from timers.store.queries.lookup import last_logged
from timers.targets import target_type


def body_fields(timer: Timer) -> tuple[str, ...]:
    try:
        return target_type(timer.target["type"]).body_fields
    except Invalid:  # its plugin is gone
        return ()


class RunForm(Form):
    def __init__(self, timer: Timer, data: Any) -> None:
        super().__init__(data)
        entries = timer_fields.target(timer.target["type"], [timer.app])
        self.entries = [entry for entry in entries if entry.key in body_fields(timer)]
        self.fields.update({entry.key: entry.field for entry in self.entries})

    def clean(self) -> None:
        self.body = {}
        for entry in self.entries:
            if (typed := as_a_browser_returns(self.data.get(entry.key, ""))).strip():
                try:
                    self.body[entry.key] = entry.spelling.read(typed)
                except forms.ValidationError as error:
                    self.add_error(entry.key, error)


@for_operators
def run(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    timer = access.find(Timer, pk)
    if timer.tombstone or not body_fields(timer):
        raise Http404
    if repeated_forms.overtaken(request, last_logged(timer, "timer.run")):
        pages.tell_overtaken(request, [timer])
        return redirect("admin:timer", pk)
    form = RunForm(timer, request.POST or None)
    if form.is_valid():
        with form.showing_refusals():
            started = runs.run_now(access.actor(timer.app_id), timer.name, form.body)["id"]
    if form.is_valid():
        messages.success(request, _("Timers run now: %(count)d.") % {"count": 1})
        return redirect("admin:execution", started)
    return pages.show(request, "run", _("Run %s with another body") % pages.named(timer), form=form)
