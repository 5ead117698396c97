"""Endpoints. Their secrets show as ********, which keeps them, as in the API."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from timers import timing
from timers.admin import pages
from timers.admin.access import Access, for_viewers
from timers.admin.forms import area, secret, text
from timers.admin.spellings import PAIRS
from timers.admin.views import named
from timers.definition.endpoints import clean_endpoint, clean_endpoint_name
from timers.models import Endpoint
from timers.store import clock
from timers.store.audit import Actor
from timers.store.editing import endpoints

SECRETS = ("headers", "client_certificate", "client_secret")
OAUTH2 = ("token_url", "client_id", "client_secret", "scope", "params")


def _as_fields(settings: dict[str, Any]) -> dict[str, Any]:
    fields = {**settings, **(settings["oauth2"] or {})}
    return fields | {key: PAIRS.write(fields.get(key, {})) for key in ("headers", "params")}


class EndpointForm(named.NamedForm):
    model, list_page, titles = Endpoint, "admin:endpoints", (_("New endpoint"), _("Endpoint %s"))

    url = text(
        _("URL"),
        _("Another scheme, host or port needs every secret typed again."),
        "https://orders.internal/api",
        required=True,
    )
    headers = area(
        _("Headers"),
        _("One on each line. Values are stored encrypted; ******** keeps the stored one."),
        "Authorization: Bearer …",
    )
    client_certificate = area(
        _("Client certificate"), _("The certificate and its key, as PEM. ******** keeps the stored one.")
    )
    token_url = text(_("OAuth2 token URL"), _("Left empty, OAuth2 is not used."))
    client_id = text(_("OAuth2 client id"))
    client_secret = text(
        _("OAuth2 client secret"), _("Stored encrypted. Left empty, the client certificate is the login.")
    )
    scope = text(_("OAuth2 scope"))
    params = area(
        _("OAuth2 parameters"),
        _("Further form fields of the token request, one on each line. They are not secret."),
        "audience: https://orders.internal",
        rows=2,
    )

    def __init__(self, access: Access, row: Endpoint | None, data: Any) -> None:
        super().__init__(access, row, data)
        for name in SECRETS:
            secret(self.fields[name])
        if row:
            stored = _as_fields(endpoints.settings_of(row))
            for name in ("url", *SECRETS):
                # With the row, or a digest could be compared with that of a guess in another app.
                self.unshown[name] = (row.pk, stored.get(name))

    def written(self, row: Endpoint) -> dict[str, Any]:
        return _as_fields(row.masked)

    def clean_headers(self) -> dict[str, str]:
        return PAIRS.read(self.cleaned_data["headers"])

    def clean_params(self) -> dict[str, str]:
        return PAIRS.read(self.cleaned_data["params"])

    def place(self, path: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
        if path[:1] == ("oauth2",):
            path = path[1:] or ("token_url",)
        return super().place(path)

    def put(self, actor: Actor, name: str) -> None:
        given = self.cleaned_data
        raw = {key: given[key] or None for key in ("url", "headers", "client_certificate")}
        raw["oauth2"] = {key: given[key] for key in OAUTH2 if given[key]} or None
        endpoints.put(actor, clean_endpoint_name(name), clean_endpoint(raw, clock.now()))

    def remove(self, actor: Actor, name: str) -> None:
        endpoints.delete(actor, name)


@for_viewers
def index(request: HttpRequest, access: Access) -> HttpResponse:
    page = pages.oldest_first(
        request, *(rows.select_related("app").defer("settings") for rows in access.tables(Endpoint))
    )
    for row in page["rows"]:
        end = row.masked["certificate_expires_at"]
        row.certificate_expires_at = end and timing.parse_instant(end)
    return pages.show(request, "endpoints", _("Endpoints"), now=clock.now(), **page)
