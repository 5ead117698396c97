"""What stands around a login: its limits, its end, and a change of one's own password."""

import ipaddress
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.csrf import csrf_failure

from timers.admin import repeated_forms
from timers.store.accounts import people


def client_address(request: HttpRequest) -> str | None:
    """Each proxy appends the address that it saw. What stands before those, the client wrote itself."""
    forwarded = request.headers.get("X-Forwarded-For", "").split(",")
    if 0 < settings.PROXIES <= len(forwarded):
        with suppress(ValueError):
            return str(ipaddress.ip_address(forwarded[-settings.PROXIES].strip()))
    return request.META.get("REMOTE_ADDR")


def locked_out(request: HttpRequest, *_: Any) -> HttpResponse:
    context = {**admin.site.each_context(request), "minutes": settings.AXES_COOLOFF_TIME.seconds // 60}
    return render(request, "console/locked_out.html", context, status=429)


def old_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """In place of Django's page for a failed CSRF check. Each login outdates the forms from before it."""
    if not hasattr(request, "user"):  # outside the console
        return csrf_failure(request, reason)
    return render(request, "console/old_form.html", admin.site.each_context(request), status=403)


def audited(change_password: Callable[[HttpRequest], HttpResponse]) -> Callable[..., HttpResponse]:
    @repeated_forms.guarded
    def view(request: HttpRequest) -> HttpResponse:
        response = change_password(request)
        if response.status_code == 302:
            people.log_own_password_change(request.user.get_username())
        return response

    return view
