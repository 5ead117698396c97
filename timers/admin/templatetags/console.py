"""How the console writes times, durations, numbers and states, and what guards its forms."""

from datetime import tzinfo
from decimal import Decimal
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import gettext_lazy as _

from timers import timing
from timers.admin import repeated_forms, stale_forms, zones
from timers.admin.language import translated
from timers.models import Dismissal, Execution

register = template.Library()

TIMER_STATES = {
    "active": _("Active"),
    "paused": _("Paused"),
    "finished": _("Finished"),
    "deleted": _("Deleted"),
}
EXECUTION_STATES = {
    "pending": _("Pending"),
    "running": _("Running"),
    "waiting": _("Awaiting report"),
    "succeeded": _("Succeeded"),
    "failed": _("Failed"),
    "skipped": _("Skipped"),
    "cancelled": _("Cancelled"),
}
STATES = {**TIMER_STATES, **EXECUTION_STATES, "resolved": _("Resolved")}
NOTHING = "–"


@register.simple_tag(takes_context=True)
def guard(context: Any, form: Any = None) -> SafeString:
    "Every form that posts has this in place of `csrf_token`: see `repeated_forms.py` and `stale_forms.py`."
    hidden = {
        repeated_forms.CSRF: context["csrf_token"],
        repeated_forms.STAMP: repeated_forms.stamp(context["request"]),
    }
    if isinstance(form := form or context.get("form"), stale_forms.MergingForm):
        hidden[stale_forms.SEEN] = form.seen()
        hidden[stale_forms.TOUCHED] = form.data.get(stale_forms.TOUCHED, "")
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', hidden.items())


@register.filter
def instant(ms: int | None) -> str:
    """In the viewer's zone, with its offset: a form that the console's fields also read."""
    if ms is None:
        return NOTHING
    local = timezone.localtime(timing.to_datetime(ms)).isoformat(" ", "seconds")
    offset = local[19:].replace("+00:00", "UTC")
    exact = timing.format_instant(ms)
    return format_html(
        '<time datetime="{0}" title="{0}">{1} <small>{2}</small></time>', exact, local[:19], offset
    )


@register.filter
def also_in(ms: int, zone: tzinfo) -> str:
    """The same instant on a timer's own clocks, if those differ from the viewer's."""
    theirs = timing.to_datetime(ms).astimezone(zone)
    if theirs.utcoffset() == timezone.localtime(theirs).utcoffset():
        return ""
    return format_html('<div class="x-help">{} {}</div>', f"{theirs:%Y-%m-%d %H:%M:%S}", zone)


register.simple_tag(zones.of_viewer, name="viewers_zone")
register.filter(translated)


@register.filter
def duration(ms: int | None) -> str:
    if ms is None:
        return NOTHING
    if ms < 1000:
        return f"{ms}ms"
    return f"{round(ms / 1000, 1):g}s" if ms < 60_000 else timing.format_duration(ms - ms % 1000)


@register.filter
def number(value: float | None) -> str:
    return NOTHING if value is None else f"{Decimal(f'{value:.15g}'):,f}"


@register.filter
def shown_state(execution: Execution) -> str:
    """The API has no state for a resolved execution, and calls it cancelled."""
    return "resolved" if execution.dismissal == Dismissal.RESOLVED else execution.state


@register.filter
def badge(state: str) -> SafeString:
    return format_html('<span class="x-badge {}">{}</span>', state, STATES[state])
