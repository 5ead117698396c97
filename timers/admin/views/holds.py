"""Holds: the list, the form, and releasing."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from timers import timing
from timers.admin import pages
from timers.admin.access import Access, for_operators, for_viewers
from timers.admin.forms import Bound, Form, operated_apps, text
from timers.definition.holds import clean_hold
from timers.definition.named import clean_name
from timers.models import Hold
from timers.store import clock
from timers.store.editing import holds as editing
from timers.store.queries import holds

# Each with its question.
ACTIONS = {
    "release": _("End this hold? What has gathered starts, oldest first."),
    "at-once": _("Let all that has gathered start at once?"),
}


def _written(at: int | None) -> str:
    return "" if at is None else timezone.localtime(timing.to_datetime(at)).isoformat(" ")


class HoldForm(Form):
    host = text(
        _("Host"),
        _("Without a port, all of its ports are held. It may also be endpoint:NAME or broker:NAME."),
        "orders:8000",
    )
    all = forms.BooleanField(label=_("All calls"), help_text=_("In place of one host."), required=False)
    until = Bound(_("Until"))
    release_per_second = text(
        _("Release, in calls a second"), _("Left empty, all that has gathered starts at once.")
    )
    reason = text(_("Reason"), _("It is shown wherever a held execution is."))

    def __init__(self, access: Access, row: Hold | None, request: HttpRequest) -> None:
        if row:
            initial = {**holds.as_given(row), "from": _written(row.starts_at), "until": _written(row.ends_at)}
        else:
            initial = {"apps": request.GET.getlist("app"), "host": request.GET.get("host", "")}
        super().__init__(request.POST or None, initial=initial)
        self.access, self.row, self.shows_stored_values = access, row, bool(row)
        self.fields["from"] = Bound(_("From"))
        self.fields["from"].help_text = _("Left empty, it begins now.")
        self.fields["until"].help_text = _("Left empty, it lasts until someone releases it.")
        if not row:
            choices = operated_apps(access)
            self.fields["apps"] = forms.TypedMultipleChoiceField(
                label=_("Apps"), choices=choices, coerce=int, widget=forms.CheckboxSelectMultiple
            )
            self.fields["name"] = text(_("Name"), _("Left empty, it is named after what it holds."))
            if len(choices) == 1 and not self.initial["apps"]:
                self.initial["apps"] = [choices[0][0]]
        self.order_fields(["apps", "host", "all", "from", "until", "release_per_second", "reason", "name"])

    def _given(self) -> dict[str, Any]:
        typed = {key: self.cleaned_data[key] for key in ("all", *holds.FIELDS)}
        typed |= {key: timing.format_instant(typed[key]) for key in ("from", "until") if typed[key]}
        return clean_hold({key: value for key, value in typed.items() if value})

    def save(self) -> None:
        given = self._given()
        if self.row:
            editing.put(self.access.actor(self.row.app_id), self.row.name, given)
            return
        name = clean_name(self.cleaned_data["name"] or given["host"] or "all")
        for pk in self.cleaned_data["apps"]:  # all of them first, so that a refusal leaves none held
            editing.check_new(self.access.actor(pk).app, name, given)
        for pk in self.cleaned_data["apps"]:
            editing.put(self.access.actor(pk), name, given)


def _current(access: Access, pk: int) -> Hold:
    """The row may have been replaced by another of its name."""
    row = access.find(Hold, pk)
    return holds.get(access.app(row.app_id), row.name, clock.now())


def _listed(apps: list[int]) -> list[dict[str, Any]]:
    found = holds.listed(apps, now := clock.now())
    waiting = holds.waiting(found)
    return [{"hold": each, "state": each.state(now), "waiting": waiting[each.pk]} for each in found]


@for_viewers
def index(request: HttpRequest, access: Access) -> HttpResponse:
    return pages.show(request, "holds", _("Holds"), rows=access.gather(_listed))


@for_operators
def edit(request: HttpRequest, access: Access, pk: int | None = None) -> HttpResponse:
    form = HoldForm(access, row := _current(access, pk) if pk else None, request)
    if form.is_valid():
        with form.showing_refusals():
            form.save()
    if form.is_valid():
        messages.success(request, _("Saved."))
        return redirect("admin:holds")
    title = _("Hold %s") % row.name if row else _("New hold")
    return pages.show(request, "form", title, form=form, editable=True)


@require_POST
@for_operators
def act(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    if (action := request.POST.get("action")) not in ACTIONS:
        raise Http404
    hold = _current(access, pk)
    pages.confirm(
        request, _("Hold %s") % hold.name, ACTIONS[action], [pages.named(hold)], holds.as_given(hold)
    )
    editing.release(access.actor(hold.app_id), hold.name, at_once=action == "at-once")
    messages.success(request, _("The hold has ended."))
    return redirect("admin:holds")
