"""Executions with their attempts."""

import re
from dataclasses import replace
from typing import Any

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from timers.admin import pages, sent_requests
from timers.admin.access import Access, for_viewers
from timers.admin.forms import Bound, Filters, choice, text
from timers.admin.templatetags.console import EXECUTION_STATES
from timers.models import Execution, Origin, State
from timers.store.queries import attempts, chains, durations, executions, timers
from timers.store.queries.executions import ExecutionSelection
from timers.store.queries.pages import Interleaved, Page, quick_page

EXECUTION_ID = re.compile(r"[0-9a-f]{32}")
# To the filter, these are states. Each is what a figure of the dashboard counts.
RETRYING = "retrying"
OF_PENDING: dict[str, tuple[Any, dict[str, Any]]] = {
    RETRYING: (_("Being retried"), {"state": None, "retrying": True}),
    "due": (_("Due, not started"), {"state": State.PENDING, "due": True}),
    "later": (_("To be retried, held, or about to be due"), {"state": State.PENDING, "due": False}),
}
ORIGINS = {
    Origin.RUN: _("Run by hand"),
    Origin.BACKFILL: _("Backfilled"),
    Origin.FOLLOW_UP: _("Follow-up"),
}


class ExecutionFilters(Filters):
    state = choice(
        _("State"),
        [("", _("All")), *((key, each[0]) for key, each in OF_PENDING.items()), *EXECUTION_STATES.items()],
    )
    timer = text(_("Timer or execution id"), max_length=200, strip=False)
    host = text(_("Host"), max_length=260)
    exact = forms.BooleanField(label=_("Exactly this host"), required=False)
    label = text(_("Label"), example="team:payments", max_length=300)
    missed_deadline = choice(_("Deadline"), [("", _("All")), ("yes", _("Missed"))])
    since = Bound(_("Due from"))
    until = Bound(_("Due until"), end=True)
    # What the page says about how it read them.
    note: Any = ""

    def clean_missed_deadline(self) -> bool | None:
        return bool(self.cleaned_data["missed_deadline"]) or None

    def clean_timer(self) -> str:
        """Spaces around a name count only if a timer really has them."""
        name = self.cleaned_data["timer"]
        return name if name == name.strip() or self._is_known(name, list(self.access.apps)) else name.strip()

    def _is_known(self, name: str, apps: list[int]) -> bool:
        return any(self.access.each(lambda own: timers.ids_named(own, name), apps))

    def selection(self) -> ExecutionSelection:
        given = {name: value for name, value in self.cleaned_data.items() if value not in ("", None)}
        given.pop("app", None)
        if given.get("state") in OF_PENDING:
            given |= OF_PENDING[given["state"]][1]
        if (name := given.get("timer")) and not self._is_known(name, self.apps()):
            if EXECUTION_ID.fullmatch(name.lower()):
                given |= {"timer": None, "ids": [name.lower()]}
            else:
                given |= {"timer": None, "timer_contains": name}
                self.note = _("No timer has exactly this name, so all whose names contain it are taken.")
        return ExecutionSelection(self.apps(), **given)

    def scans(self, chosen: ExecutionSelection) -> list[Interleaved]:
        in_each = self.access.each(lambda own: replace(chosen, apps=own).latest_first(), chosen.apps)
        return [Interleaved(in_each)]


def _rows(access: Access, some: list[Execution]) -> list[dict[str, Any]]:
    lateness, reasons, lasted = executions.lateness(some), executions.reasons(some), durations.of(some)
    return [
        {
            "execution": each,
            "app": access.apps[each.app_id],
            "timer": each.timer_name,
            "origin": _("Sent again") if each.resent else ORIGINS.get(Origin(each.origin)),
            "reason": reasons[each.pk],
            "lateness": lateness.get(each.pk),
            "duration": lasted.get(each.pk),
            "next_attempt_at": each.ready_at if each.state == State.PENDING and not each.is_held else None,
        }
        for each in some
    ]


def visible(access: Access, ids: list[str]) -> list[Execution]:
    ids = [pk for pk in ids if EXECUTION_ID.fullmatch(pk)]
    return access.gather(lambda own: executions.load(ids, own))


def rows_of(access: Access, page: Page) -> list[dict[str, Any]]:
    rows = access.gather(lambda own: _rows(access, executions.load(page.ids, own)))
    return sorted(rows, key=lambda row: row["execution"].pk, reverse=True)


@for_viewers
def index(request: HttpRequest, access: Access) -> HttpResponse:
    filters, page = ExecutionFilters(access, request.GET), Page([], None)
    if filters.is_valid():
        name = filters.cleaned_data["timer"]
        if visible(access, [name]):
            return redirect("admin:execution", name)
        page = quick_page(filters.scans(filters.selection()), pages.cursor(request))
    rows = rows_of(access, page)
    return pages.show(
        request, "executions", _("Executions"), filters=filters, rows=rows, **pages.paging(request, page)
    )


@for_viewers
def detail(request: HttpRequest, access: Access, pk: str) -> HttpResponse:
    if not (found := visible(access, [pk])):
        raise Http404
    execution = found[0]
    access.app(execution.app_id)  # which enters its database
    latest = attempts.latest(execution)
    cause, followers = chains.caused_by(found).get(pk), chains.followed_by(found)[pk]
    return pages.show(
        request,
        "execution",
        _("Execution %s") % pk,
        attempts=latest,
        sent=sent_requests.of(execution, latest),
        cause_id=cause,
        causes=executions.load([cause] if cause else []),
        followers=executions.load(followers),
        **_rows(access, [execution])[0],
    )
