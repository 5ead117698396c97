"""Brokers, and the apps that may use each."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext_lazy as _

from timers.admin import pages
from timers.admin.access import Access, for_superusers
from timers.admin.forms import Form, apps_field, secret, text
from timers.definition.named import clean_name
from timers.models import Broker
from timers.store.accounts import brokers, directory


class BrokerForm(Form):
    name = text(_("Name"), _("What a target gives as its broker."), required=True)
    url = text(
        _("URL"), _("Stored encrypted."), "redis://:password@host:6379/0", required=True, max_length=4096
    )

    def __init__(self, broker: Broker | None, data: Any) -> None:
        super().__init__(data, initial={"apps": list(broker.apps.all())} if broker else {})
        self.fields["apps"] = apps_field(_("Apps that may use it"))
        if broker:
            del self.fields["name"]
            self.unshown["url"] = broker.url
            self.fields["url"] = text(_("URL"), _("Left empty, it stays."), str(brokers.address_of(broker)))
        secret(self.fields["url"])

    def clean_name(self) -> str:
        if Broker.objects.filter(name=self.cleaned_data["name"]).exists():
            self.add_error("name", _("This name is taken."))
        return self.data["name"].strip()


@for_superusers
def index(request: HttpRequest, access: Access) -> HttpResponse:
    page = pages.oldest_first(request, Broker.objects.prefetch_related("apps"))
    page["rows"] = [(broker, brokers.address_of(broker)) for broker in page["rows"]]
    return pages.show(request, "brokers", _("Brokers"), **page)


def _shared(request: HttpRequest, done: Any) -> HttpResponse:
    messages.success(request, done)
    for name in directory.share_brokers():
        messages.warning(
            request, _("The database '%s' is away, and gets this with its next housekeeping.") % name
        )
    return redirect("admin:brokers")


@for_superusers
def edit(request: HttpRequest, access: Access, pk: int | None = None) -> HttpResponse:
    broker = get_object_or_404(Broker, pk=pk) if pk else None
    form = BrokerForm(broker, request.POST or None)
    title = _("Broker %s") % broker.name if broker else _("New broker")
    if broker and "delete" in request.POST:
        granted = f"{broker} ({', '.join(app.name for app in broker.apps.order_by('name')) or '–'})"
        pages.confirm(request, title, _("Delete it? Timers that use it will fail."), [granted])
        brokers.delete_broker(broker.name, access.name)
        return _shared(request, _("Deleted."))
    if form.is_valid():
        given = form.cleaned_data
        with form.showing_refusals():
            name = broker.name if broker else clean_name(given["name"])
            brokers.set_broker(name, given["url"] or None, given["apps"], access.name)
    if not form.is_valid():
        return pages.show(request, "form", title, form=form, editable=True, deletable=bool(broker))
    return _shared(request, _("Saved."))
