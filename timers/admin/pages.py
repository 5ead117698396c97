"""What the console's pages share: the frame, paging, and acting on selected rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from operator import attrgetter
from pathlib import PurePosixPath
from typing import Any, TypeVar

from django.contrib import admin, messages
from django.core import signing
from django.core.exceptions import ObjectDoesNotExist
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import resolve
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _

from timers.admin import repeated_forms
from timers.admin.language import translated
from timers.errors import Refusal
from timers.models import Execution
from timers.store.queries.pages import PAGE, Cursor, Page

M = TypeVar("M", bound=Model | Execution)
REFUSALS_SHOWN = 5


def show(
    request: HttpRequest, template: str, title: object, status: int = 200, **context: Any
) -> HttpResponse:
    context = {**admin.site.each_context(request), "title": title, **context}
    return render(request, f"console/{template}.html", context, status=status)


def notice(request: HttpRequest, title: object, text: object, status: int) -> HttpResponse:
    return show(request, "notice", title, status, text=text)


def not_allowed(request: HttpRequest) -> HttpResponse:
    return notice(request, _("Not allowed"), _("Your role does not allow this."), 403)


class Question(Exception):
    """Ends a view with this page, before it has done anything."""

    def __init__(self, page: HttpResponse) -> None:
        self.page = page


def confirm(
    request: HttpRequest,
    title: object,
    text: object,
    names: Iterable[object],
    state: object = None,
    carried: Mapping[str, str] = {},
) -> None:
    """Raises a Question, whose page repeats this POST, unless it has been through that page.

    `names` is all that will be touched. It asks again if they, or `state`, have changed meanwhile.
    `carried` is added to the POST.
    """
    names = [str(name) for name in names]
    asked, again = repeated_forms.digest(names, state), "confirmed" in request.POST
    if again and request.POST.get("asked", asked) == asked:
        return
    repeated = [item for item in request.POST.lists() if item[0] not in ("asked", "confirmed", *carried)]
    posted = [(key, value) for key, values in repeated for value in values] + list(carried.items())
    page = show(request, "confirm", title, text=text, names=names, posted=posted, asked=asked, again=again)
    raise Question(page)


def named(row: Any) -> str:
    """With its app, as names are unique only within one."""
    return f"{row.app} / {row}"


def _signer(request: HttpRequest) -> signing.Signer:
    # A cursor's key has a meaning, and a type, only under the filters that it was made for.
    filters = sorted((key, value) for key, value in request.GET.items() if key != "cursor")
    return signing.Signer(salt=f"{request.path}{filters}")


def cursor(request: HttpRequest) -> Cursor:
    if not (text := request.GET.get("cursor")):
        return Cursor()
    try:
        return Cursor(*_signer(request).unsign_object(text))
    except signing.BadSignature:
        raise Http404 from None


def paging(request: HttpRequest, page: Page) -> dict[str, Any]:
    return {"next_cursor": page.next and _signer(request).sign_object(page.next), "cut_short": page.cut_short}


def oldest_first(request: HttpRequest, *tables: QuerySet[Any]) -> dict[str, Any]:
    """A page of a small table, which may have a part in each database."""
    after = cursor(request).key or 0
    parts = (rows.filter(pk__gt=after).order_by("pk")[: PAGE + 1] for rows in tables)
    found = sorted(chain.from_iterable(parts), key=attrgetter("pk"))
    following = Cursor(0, found[PAGE - 1].pk) if len(found) > PAGE else None
    return {"rows": found[:PAGE], **paging(request, Page([], following))}


def _tell(request: HttpRequest, level: int, texts: list[str], more: str) -> None:
    for text in texts[:REFUSALS_SHOWN]:
        messages.add_message(request, level, text)
    if len(texts) > REFUSALS_SHOWN:
        messages.add_message(request, level, more % {"count": len(texts) - REFUSALS_SHOWN})


def tell_overtaken(request: HttpRequest, rows: Iterable[object]) -> None:
    text = _("%s: left alone, as someone has acted on it since you opened the page.")
    _tell(request, messages.WARNING, [text % row for row in rows], _("%(count)d more were left alone."))


def _act_unless_overtaken(
    request: HttpRequest, row: M, act: Callable[[M], object], done_at: Callable[[M], int | None]
) -> object:
    with repeated_forms.alone(type(row).__name__, row.pk):
        return None if repeated_forms.overtaken(request, done_at(row)) else act(row)


def act_on_each(
    request: HttpRequest,
    rows: Iterable[M],
    act: Callable[[M], object],
    done_at: Callable[[M], int | None] | None = None,
) -> None:
    """Each is a transaction of its own, so one refusal does not hold up the rest.

    `act` returns what happened, in words that take a count.
    `done_at` reads when this was last done to a row. If that is after the page was shown, the row is left.
    """
    done, refusals, left = Counter[str](), [], []
    for row in rows:
        try:
            if outcome := _act_unless_overtaken(request, row, act, done_at) if done_at else act(row):
                done[str(outcome)] += 1
            else:
                left.append(row)
        except Refusal as refusal:
            refusals.append(f"{row}: {translated(refusal.detail)}")
        except ObjectDoesNotExist:
            refusals.append(f"{row}: {_('Not found')}")
    for text, count in done.items():
        messages.success(request, text % {"count": count})
    if not (done or refusals or left):
        messages.warning(request, _("Nothing was selected."))
    tell_overtaken(request, left)
    _tell(request, messages.ERROR, refusals, _("%(count)d more were refused."))


def above(request: HttpRequest) -> HttpResponse:
    """For a GET of an address that only takes forms, as after a login or a change of language."""
    path = PurePosixPath(request.path)
    return redirect(next(f"{each}/" for each in path.parents if resolve(f"{each}/").url_name))


def redirect_within_site(url: str, otherwise: str) -> HttpResponse:
    """`url` came with a request, so anyone may have written it."""
    return redirect(url if url.startswith("/") and url_has_allowed_host_and_scheme(url, None) else otherwise)


def back(request: HttpRequest, otherwise: str) -> HttpResponse:
    return redirect_within_site(request.POST.get("back", ""), otherwise)
