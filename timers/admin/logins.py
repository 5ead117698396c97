"""What django-axes needs to limit logins."""

import ipaddress
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render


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
