"""Calendars and throttles, and the form for anything that timers use by name."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from timers import timing
from timers.admin import pages
from timers.admin.access import Access, for_viewers
from timers.admin.forms import Form, app_field, area, text
from timers.admin.language import translated
from timers.admin.spellings import WORDS, words
from timers.admin.templatetags.console import number
from timers.definition.named import clean_calendar, clean_name, clean_throttle
from timers.models import Calendar, Throttle
from timers.store import clock
from timers.store.audit import Actor
from timers.store.editing import named
from timers.store.editing.calendars import put_calendar
from timers.store.editing.throttles import put_throttle

NO_WEEKEND = "-"


class NamedForm(Form):
    model: Any
    list_page: str
    titles: tuple[Any, Any]

    def __init__(self, access: Access, row: Any, data: Any) -> None:
        super().__init__(data, initial=self.written(row) if row else {})
        self.access, self.row = access, row
        self.warnings: list[str] = []
        if not row:
            self.fields = {"app": app_field(access), "name": text(_("Name"), required=True), **self.fields}

    def written(self, row: Any) -> dict[str, Any]:
        raise NotImplementedError

    def put(self, actor: Actor, name: str) -> None:
        raise NotImplementedError

    def remove(self, actor: Actor, name: str) -> None:
        named.delete(self.model, actor, name)

    def clean(self) -> None:
        given = self.cleaned_data
        app = None if self.row or "app" not in given else self.access.app(given["app"])
        if app and self.model.objects.filter(app=app, name=given.get("name")).exists():
            self.add_error("name", _("This name is taken in this app."))

    def save(self) -> None:
        if self.row:
            self.put(self.access.actor(self.row.app_id), self.row.name)
        else:
            self.put(self.access.actor(self.cleaned_data["app"]), clean_name(self.cleaned_data["name"]))


class CalendarForm(NamedForm):
    model, list_page, titles = Calendar, "admin:calendars", (_("New calendar"), _("Calendar %s"))

    country = text(
        _("Country"), _("Its official holidays apply. Left empty, Monday to Friday are working days."), "CN"
    )
    subdivision = text(_("State or region"), _("Its code or its name, such as BY or Bavaria."))
    categories = text(_("Kinds of holiday"), _("Left empty, the public ones."), "public, optional")
    weekend = text(_("Weekend"), _("Left empty, the country's. A - alone means no weekend."), "SAT, SUN")
    off = area(_("Extra days off"), _("One on each line."), "2027-06-18", rows=5)
    on = area(_("Extra working days"), _("One on each line."), rows=5)

    def written(self, row: Calendar) -> dict[str, Any]:
        dates = {key: "\n".join(row.days[key]) for key in ("off", "on")}
        weekend = (WORDS.write(row.days["weekend"]) or NO_WEEKEND) if "weekend" in row.days else ""
        categories = WORDS.write(row.days.get("categories", ()))
        return {**row.days, **dates, "categories": categories, "weekend": weekend}

    def put(self, actor: Actor, name: str) -> None:
        given = self.cleaned_data
        lists = {key: words(given[key]) for key in ("categories", "off", "on")}
        if given["weekend"]:
            lists["weekend"] = [] if given["weekend"] == NO_WEEKEND else words(given["weekend"])
        days = clean_calendar({"country": given["country"], "subdivision": given["subdivision"], **lists})
        put_calendar(actor, name, days)
        self.warnings = timing.Calendar.load(days).likely_mistakes(timing.to_datetime(clock.now()).year)


class ThrottleForm(NamedForm):
    model, list_page, titles = Throttle, "admin:throttles", (_("New throttle"), _("Throttle %s"))

    per_second = text(_("Calls a second"), _("Left empty, there is no limit."))
    max_in_flight = text(_("Calls at a time"), _("Left empty, there is no limit."))
    paused = forms.BooleanField(
        label=_("Paused"), help_text=_("Calls wait until it is resumed."), required=False
    )

    def written(self, row: Throttle) -> dict[str, Any]:
        rate = row.per_second and number(row.per_second).replace(",", "")
        return {**{name: getattr(row, name) for name in self.base_fields}, "per_second": rate}

    def put(self, actor: Actor, name: str) -> None:
        limits = {key: self.cleaned_data[key] for key in self.base_fields if self.cleaned_data[key] != ""}
        put_throttle(actor, name, clean_throttle(limits))


@for_viewers
def edit(request: HttpRequest, access: Access, kind: type[NamedForm], pk: int | None = None) -> HttpResponse:
    if not access.may_change and (request.method == "POST" or pk is None):
        return pages.not_allowed(request)
    row = access.find(kind.model, pk) if pk else None
    form = kind(access, row, request.POST or None)
    title, deleting = kind.titles[1] % row.name if row else kind.titles[0], row and "delete" in request.POST
    if row and deleting and form.is_valid():
        pages.confirm(request, title, _("Delete it?"), [pages.named(row)])
    if form.is_valid():
        with form.showing_refusals():
            if row and deleting:
                form.remove(access.actor(row.app_id), row.name)
            else:
                form.save()
    if form.is_valid():
        messages.success(request, _("Deleted.") if deleting else _("Saved."))
        for warning in form.warnings:
            messages.warning(request, translated(warning))
        return redirect(kind.list_page)
    return pages.show(request, "form", title, form=form, editable=access.may_change, deletable=bool(row))


@for_viewers
def calendars(request: HttpRequest, access: Access) -> HttpResponse:
    page = pages.oldest_first(request, *(rows.select_related("app") for rows in access.tables(Calendar)))
    return pages.show(request, "calendars", _("Calendars"), **page)


@for_viewers
def throttles(request: HttpRequest, access: Access) -> HttpResponse:
    page = pages.oldest_first(request, *(rows.select_related("app") for rows in access.tables(Throttle)))
    return pages.show(request, "throttles", _("Throttles"), **page)
