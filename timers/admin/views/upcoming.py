"""What is due next: a chart of the coming day, and a list for any span."""

from dataclasses import replace
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from timers import timing
from timers.admin import pages
from timers.admin.access import Access, for_viewers
from timers.admin.forms import Bound
from timers.admin.views.timers import TimerFilters
from timers.store import clock
from timers.store.queries import due_times
from timers.store.queries.pages import PAGE, Cursor, Page
from timers.timing.durations import DAY, MINUTE

BAR = 20 * MINUTE


class UpcomingFilters(TimerFilters):
    since = Bound(_("Due from"))
    until = Bound(_("Due until"), end=True)

    def __init__(self, access: Access, data: Any) -> None:
        super().__init__(access, data)
        del self.fields["state"]

    def clean(self) -> dict[str, Any]:
        return {**(super().clean() or self.cleaned_data), "state": ""}


def _chart(access: Access, apps: list[int], now: int) -> dict[str, Any]:
    starts = range(now - now % BAR, now - now % BAR + DAY + BAR, BAR)
    in_each = access.each(lambda own: due_times.counts(own, starts, now), apps)
    counts = [sum(each) for each in zip(*in_each, strict=True)]
    labels = [f"{timezone.localtime(timing.to_datetime(start)):%H:%M}" for start in starts]
    return {
        "charts": {"labels": labels, "upcoming": [[_("Due times"), "blue", counts]]},
        "peak": max(counts),
        "peak_time": labels[counts.index(max(counts))],
    }


def _list(request: HttpRequest, access: Access, filters: UpcomingFilters, now: int) -> dict[str, Any]:
    since, until = due_times.span(filters.cleaned_data["since"], filters.cleaned_data["until"], now)
    chosen, after = filters.selection(), tuple(pages.cursor(request).key or ())
    in_each = access.each(
        lambda own: due_times.page(replace(chosen, apps=own), since, until, after, PAGE), chosen.apps
    )
    # Beyond where the page of one database ends, some would be missing.
    last = min((key for _some, key in in_each if key), default=None)
    found = sorted(due for some, _key in in_each for due in some if not last or due[:3] <= last)
    if len(found) > PAGE:
        last = found[PAGE - 1][:3]
    page = Page([], Cursor(0, last) if last else None, cut_short=bool(last) and len(found) < PAGE)
    return {"rows": [(due, access.apps[due.app_id]) for due in found[:PAGE]], **pages.paging(request, page)}


@for_viewers
def index(request: HttpRequest, access: Access) -> HttpResponse:
    filters, now, shown = UpcomingFilters(access, request.GET), clock.now(), {}
    if filters.is_valid():
        shown = {} if "cursor" in request.GET else _chart(access, filters.apps(), now)
        with filters.showing_refusals():
            shown |= _list(request, access, filters, now)
    return pages.show(request, "upcoming", _("Upcoming"), filters=filters, **shown)
