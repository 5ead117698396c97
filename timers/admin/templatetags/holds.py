"""The banner that shows the holds in force on every page."""

from typing import Any

from django import template

from timers.admin.access import Access
from timers.models import Hold
from timers.models.app import BY_NAME
from timers.store import clock
from timers.store.queries import holds

register = template.Library()
SHOWN = 5


def _in_force(apps: list[int]) -> list[tuple[Hold, str]]:
    found = holds.listed(apps, now := clock.now())
    return [(each, state) for each in found if (state := each.state(now)) != "planned"]


@register.inclusion_tag("console/hold_banner.html")
def hold_banner(access: Access | None) -> dict[str, Any]:
    found = access.gather(_in_force) if access else []
    return {"first": found[:SHOWN], "others": found[SHOWN:]}


@register.filter
def has_all_ports(host: str) -> bool:
    return not host.startswith(BY_NAME) and ":" not in host.rpartition("]")[2]
