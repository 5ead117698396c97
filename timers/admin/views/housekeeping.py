"""Beat's schedules."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext_lazy as _
from django.utils.translation import gettext_noop

from timers import timing
from timers.admin import pages
from timers.admin.access import Access, for_superusers
from timers.admin.forms import Form, text
from timers.definition.fields import Duration
from timers.errors import Invalid
from timers.messages import Message
from timers.store.housekeeping import periods

PERIOD = Duration(at_least=1000, at_most=30 * 24 * 3600 * 1000)
NAMES = {
    "xtimer.retention": _("Delete what is past its retention"),
    "xtimer.time_data": _("Correct next times after new zone or holiday data"),
}


class ChoreForm(Form):
    every = text(_("Interval"), example="1m", required=True)
    enabled = forms.BooleanField(label=_("Enabled"), required=False)

    def place(self, path: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
        return "every", ()


def _described(chore: Any) -> dict[str, Any]:
    period = chore.interval and round(chore.interval.schedule.seconds * 1000)
    return {
        "chore": chore,
        "name": NAMES.get(chore.task, chore.name),
        "every": timing.format_duration(period) if period else "",
        "last_run_at": chore.last_run_at and timing.to_ms(chore.last_run_at),
    }


@for_superusers
def index(request: HttpRequest, access: Access) -> HttpResponse:
    rows = [_described(chore) for chore in periods.own().order_by("pk")]
    return pages.show(request, "housekeeping", _("Housekeeping"), rows=rows)


@for_superusers
def edit(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    row = _described(get_object_or_404(periods.own(), pk=pk))
    form = ChoreForm(request.POST or None, initial={"every": row["every"], "enabled": row["chore"].enabled})
    if form.is_valid():
        with form.showing_refusals():
            if (seconds := PERIOD.run_validation(form.cleaned_data["every"])) % 1:
                raise Invalid(Message(gettext_noop("Give whole seconds.")))
            periods.reschedule(pk, seconds, form.cleaned_data["enabled"], access.name)
    if not form.is_valid():
        return pages.show(request, "form", row["name"], form=form, editable=True)
    messages.success(request, _("Saved."))
    return redirect("admin:housekeeping")
