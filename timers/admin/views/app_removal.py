"""Removing an app."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from timers.admin import pages
from timers.admin.access import Access, for_superusers
from timers.admin.forms import Form, text
from timers.store.editing import removals

COUNTED = 10_000
SECONDS_IN_THE_REQUEST = 0.3


class RemovalForm(Form):
    name = text(_("Name"), _("Type the app's name, to be sure."), required=True)


@for_superusers
def remove(request: HttpRequest, access: Access, pk: int) -> HttpResponse:
    app, form = access.app(pk), RemovalForm(request.POST or None)
    if form.is_valid() and form.cleaned_data["name"] != app.name.strip():
        form.add_error("name", _("This is not the app's name."))
    if not form.is_valid():
        timers = len(removals.live_timers(app).values_list("pk")[: COUNTED + 1])
        counts = (
            (_("Timers"), f"{COUNTED:,}+" if timers > COUNTED else f"{timers:,}"),
            (_("API keys"), app.keys.filter(revoked_at=None).count()),
            (_("Endpoints"), app.endpoint_set.count()),
            (_("Calendars"), app.calendar_set.count()),
            (_("Throttles"), app.throttle_set.count()),
        )
        return pages.show(request, "app_removal", _("Remove the app %s") % app.name, form=form, counts=counts)
    removals.begin(access.actor(pk))
    removals.go_on(app, SECONDS_IN_THE_REQUEST)
    messages.success(request, _("Deleted."))
    return redirect("admin:apps")
