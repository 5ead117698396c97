"""Who changed what."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from timers.admin import pages
from timers.admin.access import Access, for_viewers
from timers.admin.forms import Bound, Filters, choice, text
from timers.models import App, AuditEntry, Timer
from timers.store import availability, ownership
from timers.store.queries import one_shots, timers
from timers.store.queries.audit import AuditSelection, has_subject
from timers.store.queries.pages import Interleaved, Page, load, quick_page

T = TypeVar("T")

# By the outcome that the API gave.
DELETED = {
    "cancelled": _("Deleted before its next call."),
    "already_fired": _("Deleted after its last call."),
    "in_flight": _("Deleted. The receiver may have acted on a call."),
}
# By the first word of an action: the list that has its subject.
LISTS = {
    "endpoint": "endpoints",
    "calendar": "calendars",
    "throttle": "throttles",
    "hold": "holds",
    "broker": "brokers",
    "person": "people",
    "housekeeping": "housekeeping",
}


class AuditFilters(Filters):
    subject = text(_("Subject"), max_length=200)
    actor = text(_("Who"), max_length=200)
    action = text(_("Action"), example="timer.delete", max_length=40)
    since = Bound(_("From"))
    until = Bound(_("Until"), end=True)
    show = choice(_("Show"), [("", _("Changes")), ("one_shots", _("One-shots set by API keys"))])

    def clean_action(self) -> str:
        # MySQL refuses to compare other text with an action.
        return self.cleaned_data["action"].encode("ascii", "replace").decode()

    def _each(self, ask: Callable[[list[int] | None], T]) -> list[T]:
        """A superuser also sees the entries of removed apps, and those that belong to no app."""
        if self.access.is_superuser and not self.cleaned_data["app"]:
            return list(availability.ask_each(lambda: ask(None)).given.values())
        return self.access.each(ask, self.apps())

    def _is_a_whole_name(self, name: str) -> bool:
        named = self.access.each(lambda own: timers.ids_named(own, name), self.apps())
        return any(named) or any(self._each(lambda apps: has_subject(apps, name)))

    def selection(self) -> AuditSelection:
        """A subject that is no whole name is a part of one."""
        asked = {name: self.cleaned_data[name] for name in ("actor", "action", "since", "until")}
        name = self.cleaned_data["subject"]
        if not name or self._is_a_whole_name(name):
            return AuditSelection(self.apps(), name, **asked)
        return AuditSelection(self.apps(), subject_part=name, **asked)

    def scan(self, chosen: AuditSelection) -> Interleaved:
        return Interleaved(self._each(lambda apps: replace(chosen, apps=apps).latest_first()))


class Row(NamedTuple):
    entry: AuditEntry
    app: App | None
    detail: Any
    subject_url: str
    detail_url: str


def _subject_url(entry: AuditEntry, timer_ids: dict[tuple[int | None, str], int]) -> str:
    kind = entry.action.partition(".")[0]
    if kind in ("timer", "execution"):
        pk = timer_ids.get((entry.app_id, entry.subject))
        return reverse("admin:timer", args=[pk]) if pk else ""
    if kind in ("app", "key", "secret") and entry.app_id:
        return reverse("admin:app", args=[entry.app_id])
    return reverse(f"admin:{LISTS[kind]}") if kind in LISTS else ""


def _detail_url(entry: AuditEntry) -> str:
    is_an_id = entry.action.startswith("execution.") and entry.detail
    return f"{reverse('admin:executions')}?{urlencode({'timer': entry.detail})}" if is_an_id else ""


def rows_of(access: Access, page: Page, timer_ids: Sequence[int] = ()) -> list[Row]:
    """Of the database in use: the entries of a page, and those that these timers hold themselves."""
    copies, logged = ownership.elsewhere(), load(AuditEntry.objects.all(), page.ids)
    entries = one_shots.merged(
        [e for e in logged + one_shots.entries_of(timer_ids) if e.app_id not in copies]
    )
    apps = {each.app_id for each in entries} & access.apps.keys()
    live = Timer.objects.filter(app__in=apps, name__in={each.subject for each in entries}, tombstone=0)
    by_name: Any = {(app, name): pk for app, name, pk in live.values_list("app", "name", "pk")}
    return [
        Row(
            each,
            access.apps.get(each.app_id or 0),
            DELETED.get(each.detail, each.detail) if each.action == "timer.delete" else each.detail,
            _subject_url(each, by_name),
            _detail_url(each),
        )
        for each in entries
    ]


@for_viewers
def index(request: HttpRequest, access: Access) -> HttpResponse:
    filters, page, rows = AuditFilters(access, request.GET), Page([], None), []
    if filters.is_valid():
        chosen, cursor = filters.selection(), pages.cursor(request)
        set_by_keys = access.each(lambda own: one_shots.latest_first(own, chosen), filters.apps())
        if filters.cleaned_data["show"]:
            page = quick_page(set_by_keys, cursor)
            logged, named = Page([], None), page.ids
        else:
            # A search by name goes on among the one-shots, which have no entries of their own.
            page = quick_page(
                [filters.scan(chosen), *set_by_keys * bool(filters.cleaned_data["subject"])], cursor
            )
            count = sum(each.scan == 0 for each in page.cursors)
            logged, named = Page(page.ids[:count], None), page.ids[count:]
        found = availability.ask_each(lambda: rows_of(access, logged, named)).require_one().values()
        rows = sorted(chain.from_iterable(found), key=lambda row: row.entry.at, reverse=True)
        rows = [row for row in rows if row.entry.pk or chosen.admits(row.entry)]
    return pages.show(
        request, "audit", _("Audit log"), filters=filters, entries=rows, **pages.paging(request, page)
    )
