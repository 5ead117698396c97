"""The rows that a list's button acts on: those that were ticked, or all that match its filters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.db.models import Model
from django.http import Http404, HttpRequest
from django.utils.translation import gettext as _

from timers.admin import pages
from timers.admin.views.executions import ExecutionFilters
from timers.admin.views.timers import TimerFilters
from timers.models import Execution
from timers.store.queries.pages import Cursor, quick_page

NAMED = 50


def is_of_search(request: HttpRequest) -> bool:
    return "all" in request.POST


def ids(
    request: HttpRequest, filters: TimerFilters | ExecutionFilters, state: str, most: int
) -> tuple[list[str], bool]:
    """As they were sent, and whether more may match.

    Of all that match, it takes only those in `state`, unless the filters name one.
    """
    if not is_of_search(request) or "counted" in request.POST:
        return request.POST.get("counted", "").split() or request.POST.getlist("id"), False
    if not filters.is_valid():
        raise Http404
    chosen: Any = filters.selection()
    page = quick_page(filters.scans(replace(chosen, state=chosen.state or state)), Cursor(), most)
    return [str(pk) for pk in page.ids], page.next is not None


def confirm(
    request: HttpRequest,
    title: object,
    warning: object,
    rows: Sequence[Model | Execution],
    names: list[str],
    more: bool,
) -> None:
    """`names` describes the first NAMED rows."""
    texts = [str(warning)]
    if len(rows) > 1:
        texts += [_("In all: %(count)d.") % {"count": len(rows)}]
    if len(rows) > NAMED:
        texts += [_("The first %(count)d are listed.") % {"count": NAMED}]
    if more:
        texts += [_("More may match than can be taken at once. Those stay as they are.")]
    # What was counted is what is touched, whatever matches by the time of the answer.
    counted = {"counted": " ".join(str(row.pk) for row in rows)} if is_of_search(request) else {}
    pages.confirm(request, title, " ".join(texts), names, str(warning), counted)
