"""Passing on a request's W3C trace context to the calls that it asks for."""

import re

from django.http import HttpRequest

from timers.definition.timer import Definition
from timers.models.timer import TRACESTATE_LENGTH

# A later version may add fields, which a reader of version 00 leaves out.
_TRACEPARENT = re.compile(
    r"(?!ff)[0-9a-f]{2}(-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?"
)
_MEMBER = re.compile(r"[a-z0-9][a-z0-9_*/@-]*=[ -<>-~]+")


def _tracestate(header: str) -> str | None:
    """Of one that is too long, whole members are left out."""
    members = [member for each in header.split(",") if (member := each.strip())]
    if not all(map(_MEMBER.fullmatch, members)):
        return None
    kept = ""
    for member in members:
        if len(kept) + len(member) <= TRACESTATE_LENGTH:
            kept += f"{member},"
    return kept[:-1] or None


def context(request: HttpRequest) -> dict[str, str | None]:
    """A header that is not valid counts as none, as the standard asks: tracing must not fail a request."""
    header = request.META.get("HTTP_TRACEPARENT")
    if not (header and (found := _TRACEPARENT.fullmatch(header.strip().lower()))):
        return {}
    return {
        "traceparent": f"00{found[1]}",
        "tracestate": _tracestate(request.META.get("HTTP_TRACESTATE", "")),
    }


def added(request: HttpRequest, definition: Definition) -> Definition:
    return {**definition, **found} if (found := context(request)) else definition
