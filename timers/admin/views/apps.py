"""Apps, with their keys, signing secrets, caps and alert addresses."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from timers.admin import pages, repeated_forms
from timers.admin.access import Access, for_operators, for_superusers, for_viewers
from timers.admin.forms import Form, secret, text
from timers.admin.language import translated
from timers.definition.named import clean_name
from timers.errors import Conflict, Refusal
from timers.models import App
from timers.store import availability, databases
from timers.store.accounts import apps
from timers.store.audit import Actor
from timers.store.editing import removals


class AppForm(Form):
    name = text(_("Name"), _("The calling service, such as shop."), required=True)


class KeyForm(Form):
    label = text(_("Label"), example="production", max_length=100)
    read_only = forms.BooleanField(label=_("Read-only"), required=False)


def _cap(label: Any) -> forms.IntegerField:
    return forms.IntegerField(label=label, required=False, min_value=1, max_value=2**31 - 1)


class CapsForm(Form):
    max_timers = _cap(_("Most unfinished timers"))
    max_requests_per_second = _cap(_("Most requests a second"))

    def __init__(self, app: App, data: Any = None) -> None:
        super().__init__(data, initial={name: getattr(app, name) for name in self.base_fields})


class AlertForm(Form):
    alert_urls = secret(text(_("Address"), example="slack://A/B/C", required=True, max_length=4096))
    name = text(_("Label"), example="on-call", max_length=100)


def _addresses() -> Any:
    return import_module(settings.ALERT_ADDRESSES)


def _shown_once(request: HttpRequest, app: App, if_missed: Any, *secrets: tuple[Any, str]) -> HttpResponse:
    page = pages.show(request, "secrets", _("App %s") % app.name, app=app, secrets=secrets)
    return repeated_forms.done(page, reverse("admin:app", args=[app.pk]), if_missed)


@for_viewers
def index(request: HttpRequest, access: Access) -> HttpResponse:
    tables = access.each(lambda own: App.objects.using(databases.current()).filter(pk__in=own))
    page = pages.oldest_first(request, *tables)
    if access.is_superuser:
        in_each = availability.ask_each(lambda: list(removals.unfinished())).given.values()
        page["going"] = [app for some in in_each for app in some]
    return pages.show(request, "apps", _("Apps and keys"), several_databases=databases.SEVERAL, **page)


@for_superusers
def add(request: HttpRequest, access: Access) -> HttpResponse:
    form = AppForm(request.POST or None)
    if form.is_valid():
        with form.showing_refusals():
            new = apps.create_app(clean_name(form.cleaned_data["name"]), access.name)
    if not form.is_valid():
        return pages.show(request, "form", _("New app"), form=form, editable=True)
    if_missed = _("If you did not copy its key and secret, replace the key and rotate the secret.")
    return _shown_once(
        request, new.app, if_missed, (_("API key"), new.api_key), (_("Signing secret"), new.signing_secret)
    )


def _page(request: HttpRequest, app: App, **bound: Form) -> HttpResponse:
    return pages.show(
        request,
        "app",
        _("App %s") % app.name,
        app=app,
        read_only_start=apps.READ_ONLY,
        keys=app.keys.order_by("-pk"),
        secrets=repeated_forms.digest(apps.signing_secrets(app)),
        rotating=len(apps.signing_secrets(app)) > 1,
        alerts=_addresses().listed(app),
        forms={"key": KeyForm(), "caps": CapsForm(app), "alert": AlertForm(), **bound},
    )


@for_viewers
def detail(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    return _page(request, access.app(pk))


def _add_key(request: HttpRequest, actor: Actor) -> HttpResponse | None:
    if not (form := KeyForm(request.POST)).is_valid():
        return _page(request, actor.app, key=form)
    alike = actor.app.keys.filter(label=form.cleaned_data["label"], revoked_at=None).last()
    if alike and repeated_forms.overtaken(request, alike.created_at):
        raise Conflict(_("Nothing was done, as the key %s was added since you opened the page.") % alike)
    key = apps.add_key(actor, form.cleaned_data["label"], form.cleaned_data["read_only"])
    if_missed = _("If you did not copy the key %s…, revoke it and add another.") % key[: apps.PREFIX_LENGTH]
    return _shown_once(request, actor.app, if_missed, (_("API key"), key))


def _revoke_key(request: HttpRequest, actor: Actor) -> None:
    prefix = request.POST.get("prefix", "")
    key = get_object_or_404(actor.app.keys.all(), prefix=prefix.encode("ascii", "replace").decode())
    if key.revoked_at:
        raise Conflict(gettext("This key is revoked already."))
    warning = _("Requests with it are refused at once.")
    pages.confirm(request, _("Revoke a key"), warning, [pages.named(key)])
    apps.revoke_key(actor, prefix)


def _require_secrets_as_shown(request: HttpRequest, app: App) -> None:
    stored = repeated_forms.digest(apps.signing_secrets(app))
    if request.POST.get("secrets", stored) != stored:
        raise Conflict(
            gettext("Nothing was done, as the signing secret has changed since you opened the page.")
        )


def _rotate(request: HttpRequest, actor: Actor) -> HttpResponse | None:
    _require_secrets_as_shown(request, actor.app)
    if_missed = _("If you did not copy the new secret, cancel the rotation and rotate again.")
    return _shown_once(request, actor.app, if_missed, (_("Signing secret"), apps.start_rotation(actor)))


def _retire(request: HttpRequest, actor: Actor) -> None:
    _require_secrets_as_shown(request, actor.app)
    warning = _("Receivers that do not have the new secret yet will refuse every call.")
    pages.confirm(request, _("Retire the old secret"), warning, [actor.app])
    apps.finish_rotation(actor)


def _cancel_rotation(request: HttpRequest, actor: Actor) -> None:
    _require_secrets_as_shown(request, actor.app)
    warning = _("The old secret stays. Receivers that have only the new one will refuse every call.")
    pages.confirm(request, _("Cancel the rotation"), warning, [actor.app])
    apps.cancel_rotation(actor)


def _set_caps(request: HttpRequest, actor: Actor) -> HttpResponse | None:
    if not (form := CapsForm(actor.app, request.POST)).is_valid():
        return _page(request, actor.app, caps=form)
    apps.set_caps(actor, **form.cleaned_data)
    return None


def _add_alert(request: HttpRequest, actor: Actor) -> HttpResponse | None:
    if (form := AlertForm(request.POST)).is_valid():
        with form.showing_refusals():
            _addresses().add(actor, form.cleaned_data["alert_urls"], form.cleaned_data["name"])
    return _page(request, actor.app, alert=form) if form.errors else None


def _listed_address(request: HttpRequest, app: App) -> Any:
    for address in _addresses().listed(app):
        if address.digest == request.POST.get("digest"):
            return address
    raise Conflict(gettext("This address has been removed."))


def _remove_alert(request: HttpRequest, actor: Actor) -> None:
    address = _listed_address(request, actor.app)
    name = f"{actor.app} / {address.label} {address.hint}"
    warning = _("It gets no more alerts, and cannot be read back.")
    pages.confirm(request, _("Remove an address"), warning, [name])
    _addresses().remove(actor, address.digest)


def _test_alert(request: HttpRequest, actor: Actor) -> HttpResponse | None:
    address = _listed_address(request, actor.app)
    if repeated_forms.overtaken(request, address.tried_at):
        raise Conflict(gettext("Nothing was sent, as this address has been tried since you opened the page."))
    if why_not := _addresses().test(actor, address.digest):
        not_taken = _("%s did not take the test message.") % address.hint
        messages.warning(request, f"{not_taken} {translated(why_not)}")
    else:
        messages.success(request, _("%s took the test message.") % address.hint)
    return redirect("admin:app", actor.app.pk)


# Each answers with a page, or with None when it is done.
ACTIONS: dict[str, Callable[[HttpRequest, Actor], HttpResponse | None]] = {
    "add-key": _add_key,
    "revoke-key": _revoke_key,
    "rotate": _rotate,
    "retire": _retire,
    "cancel-rotation": _cancel_rotation,
    "caps": _set_caps,
    "add-alert": _add_alert,
    "remove-alert": _remove_alert,
    "test-alert": _test_alert,
}


@require_POST
@for_operators
def act(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    if (action := request.POST.get("action", "")) not in ACTIONS:
        raise Http404
    try:
        if page := ACTIONS[action](request, access.actor(pk)):
            return page
        messages.success(request, _("Saved."))
    except Refusal as refusal:
        messages.error(request, translated(refusal.detail))
    return redirect("admin:app", pk)
