"""The admin site. It has no model pages: those count and offset whole tables, and save past the store."""

from functools import partial, wraps
from typing import Any

from django.contrib import messages
from django.http import HttpRequest
from django.urls import reverse
from django.utils.translation import gettext_lazy as _
from unfold.sites import UnfoldAdminSite

API_DOCS = "api-docs"
# Each group has a title, whether it is for superusers only, and pages with their titles and icons.
SIDEBAR = (
    (
        None,
        False,
        (
            ("index", _("Dashboard"), "monitoring"),
            ("timers", _("Timers"), "alarm"),
            ("upcoming", _("Upcoming"), "event_upcoming"),
            ("executions", _("Executions"), "send"),
            ("holds", _("Holds"), "front_hand"),
            ("audit", _("Audit log"), "history"),
        ),
    ),
    (
        _("Setup"),
        False,
        (
            ("apps", _("Apps and keys"), "key"),
            ("endpoints", _("Endpoints"), "dns"),
            ("calendars", _("Calendars"), "calendar_month"),
            ("throttles", _("Throttles"), "speed"),
            (API_DOCS, _("API reference"), "menu_book"),
        ),
    ),
    (
        _("Installation"),
        True,
        (
            ("people", _("People"), "group"),
            ("brokers", _("Brokers"), "lan"),
            ("housekeeping", _("Housekeeping"), "mop"),
        ),
    ),
)
# Unfold brings no translations, so the console's catalogue has those of its words that show.
UNFOLDS_WORDS = (_("Welcome back to"), _("Light"), _("Dark"), _("System"))


def navigation(request: HttpRequest) -> list[dict[str, Any]]:
    return [
        {
            "title": group,
            "separator": bool(group),
            "items": [
                {"title": title, "icon": icon, "link": reverse(page if page == API_DOCS else f"admin:{page}")}
                for page, title, icon in pages
            ],
        }
        for group, restricted, pages in SIDEBAR
        if not restricted or getattr(request.user, "is_superuser", False)
    ]


class Console(UnfoldAdminSite):
    index_title = _("Dashboard")
    index_template = "monitoring/dashboard.html"

    def extra_urls(self) -> list[Any]:
        from timers.admin.urls import patterns  # this module is imported before the models are

        return patterns(self.admin_view)

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        from timers.admin import pages, repeated_forms

        behind_login = super().admin_view(view, cacheable)

        @wraps(behind_login)
        def answer(request: HttpRequest, *arguments: Any, **named: Any) -> Any:
            response = behind_login(request, *arguments, **named)
            if request.method == "POST" and response.get("Location", "").startswith(reverse("admin:login")):
                if repeated_forms.was_done(request):
                    messages.info(request, _("This is done already. Your login has ended since."))
                else:
                    messages.warning(request, _("Nothing was done, as your login had ended. Do it again."))
            if request.method == "GET" and response.status_code == 405:
                return pages.above(request)
            return response

        return answer

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        if request.method == "POST":
            request.session.clear_expired()  # nothing else would
            request.session.set_expiry(None)  # a sign-on that was only begun has shortened it
        return super().login(request, extra_context)

    def password_change(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        from timers.admin import logins

        return logins.audited(partial(super().password_change, extra_context=extra_context))(request)
