"""Validation of a hold."""

import re
from typing import Any

from rest_framework import serializers
from yarl import URL

from timers.definition.fields import Instant, Name, Strict, Text
from timers.definition.named import Rate
from timers.definition.problems import Problem
from timers.messages import Message as _
from timers.models.app import BY_NAME, HOST_LENGTH
from timers.models.hold import REASON_LENGTH

# After the colon comes a port, or a name of a plugin's.
DESTINATION = re.compile(r"(?P<host>[\w-]+(\.[\w-]+)*\.?|\[[0-9a-f:.]+\])(?P<rest>:[\w.-]+)?")


class HoldSerializer(Strict):
    name = Name(read_only=True)
    host = Text(
        required=False,
        allow_null=True,
        max_length=HOST_LENGTH,
        help_text="A host, `endpoint:NAME` or `broker:NAME`. A host without a port has all ports.",
    )
    all = serializers.BooleanField(required=False, help_text="Hold all of the app's calls.")
    until = Instant(required=False, allow_null=True)
    release_per_second = Rate(required=False, allow_null=True, min_value=0.00001, max_value=1e6)
    reason = Text(required=False, allow_null=True, allow_blank=True, max_length=REASON_LENGTH)
    state = serializers.CharField(read_only=True, help_text="`planned`, `holding` or `releasing`.")
    waiting = serializers.IntegerField(read_only=True, help_text="Calls in its line, counted up to 20,000.")

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "from": Instant(required=False, allow_null=True)}

    def validate_host(self, host: str | None) -> str | None:
        """Spelled as a timer's destination is, or it would hold nothing."""
        if host is None or (host := host.strip()).startswith(BY_NAME):
            return host
        problem = Problem(_("Give one host, such as orders or orders:8000, and not a URL or a pattern."))
        if not (found := DESTINATION.fullmatch(host.lower())):
            raise problem
        try:
            name = URL.build(host=found["host"].strip("[]")).raw_host or ""
        except ValueError:
            raise problem from None
        return ((f"[{name}]" if ":" in name else name) + (found["rest"] or ""))[:HOST_LENGTH]


def clean_hold(raw: Any) -> dict[str, Any]:
    given = HoldSerializer().run_validation(raw)
    if given.get("host") and given.get("all"):
        raise Problem({"all": [_("Give either 'host' or 'all', and not both.")]})
    if not (given.get("host") or given.get("all")):
        raise Problem(
            {"host": [_("Say which calls to hold: give a host, or set 'all' to true.")]}, "required"
        )
    optional = {key: given.get(key) for key in ("host", "from", "until", "release_per_second")}
    return {**optional, "reason": given.get("reason") or ""}
