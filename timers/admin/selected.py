"""The rows that a list's button acts on: those that were ticked, or all that match its filters."""

from collections.abc import Callable, Sequence

from django.db.models import Model
from django.http import HttpRequest
from django.utils.translation import gettext as _

from timers.admin import pages
from timers.store.queries.pages import Page

NAMED = 50


def is_of_search(request: HttpRequest) -> bool:
    return "all" in request.POST


def ids(request: HttpRequest, matches: Callable[[], Page]) -> tuple[list[str], bool]:
    """As they were sent, and whether more may match."""
    if is_of_search(request) and "counted" not in request.POST:
        page = matches()
        return [str(pk) for pk in page.ids], page.next is not None
    return request.POST.get("counted", "").split() or request.POST.getlist("id"), False


def confirm(
    request: HttpRequest, title: object, warning: object, rows: Sequence[Model], names: list[str], more: bool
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
