"""Retrying, cancelling and resolving the executions that were ticked, or all that match a search."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from django.http import Http404, HttpRequest, HttpResponse
from django.utils.html import strip_tags
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from timers.admin import pages, repeated_forms, sent_requests
from timers.admin.access import Access, for_operators
from timers.admin.templatetags.console import STATES, instant, shown_state
from timers.admin.views import selected
from timers.admin.views.executions import ExecutionFilters, visible
from timers.models import Execution, State
from timers.store.editing import dismissals, reruns

# Each is a transaction of its own.
MOST_AT_ONCE = 500


class Action(NamedTuple):
    title: Any
    warning: Any
    # Of all that match, it takes only those in this state, unless the filters name one.
    state: str


ACTIONS = {
    "retry": Action(_("Retry"), _("Each of these makes its call again, under the same id."), State.FAILED),
    "cancel": Action(_("Cancel"), _("No further attempt is made for these."), State.PENDING),
    "resolve": Action(_("Mark as resolved"), _("No replay will send these."), State.FAILED),
}
# By the state in which cancelling leaves an execution.
AFTER_CANCELLING = {
    State.RUNNING: _("Calls that are under way, and will not be retried: %(count)d."),
    State.FAILED: _("Taken out of their replay, and failed again: %(count)d."),
}


def _warning(action: str, chosen: list[Execution]) -> str:
    states = Counter(map(shown_state, chosen))
    if action != "retry" or not (twice := states["succeeded"] + states["resolved"]):
        return str(ACTIONS[action].warning)
    done = _("Succeeded or resolved already, so their work may be done twice: %(count)d.")
    return f"{ACTIONS[action].warning} {done % {'count': twice}}"


def _described(access: Access, some: Sequence[Execution]) -> list[str]:
    return [
        f"{access.apps[each.app_id]} / {each.timer_name}, "
        f"{strip_tags(instant(each.scheduled_for))} ({STATES[shown_state(each)]})"
        for each in some
    ]


def _changes(access: Access, some: Sequence[Execution]) -> list[str]:
    """A line for each that would not send what it last sent."""
    found = dict(
        access.gather(lambda own: sent_requests.changes([e for e in some if e.app_id in own]).items())
    )
    line = _("%(timer)s has changed since its last attempt, and the new request is sent: %(changes)s")
    lines = [line % {"timer": e.timer_name, "changes": found[e.pk]} for e in some if e.pk in found]
    return list(dict.fromkeys(lines))[: selected.NAMED]


def _last_sent(execution: Execution) -> int | None:
    """If this is after the page was shown, someone else has sent it, or it was still under way."""
    return execution.finished_at or execution.started_at


def _last_sent_by_now(access: Access, execution: Execution) -> int | None:
    return next(map(_last_sent, visible(access, [execution.pk])), None)


def _carry_out(access: Access, action: str, execution: Execution) -> Any:
    """Returns what happened, in words that take a count."""
    actor = access.actor(execution.app_id)
    if action == "cancel":
        state = State(dismissals.cancel(actor, execution.pk))
        return AFTER_CANCELLING.get(state, _("Executions cancelled: %(count)d."))
    if action == "resolve":
        dismissals.resolve(actor, execution.pk)
        return _("Executions marked as resolved: %(count)d.")
    reruns.retry(actor, execution.pk, or_sooner=True)
    return _("Executions sent again: %(count)d.")


@require_POST
@for_operators
def act(request: HttpRequest, access: Access) -> HttpResponse:
    if (action := request.POST.get("action", "")) not in ACTIONS:
        raise Http404
    filters = ExecutionFilters(access, request.GET)
    given, more = selected.ids(request, filters, ACTIONS[action].state, MOST_AT_ONCE)
    rows = sorted(visible(access, sorted(set(given[:MOST_AT_ONCE]))), key=str)
    ended_at = partial(_last_sent_by_now, access) if action == "retry" else None
    chosen = [row for row in rows if not (ended_at and repeated_forms.overtaken(request, _last_sent(row)))]
    if chosen and (action == "retry" or selected.is_of_search(request)):
        names = _described(access, chosen[: selected.NAMED])
        names += _changes(access, chosen) if action == "retry" else []
        selected.confirm(request, ACTIONS[action].title, _warning(action, chosen), chosen, names, more)
    pages.act_on_each(request, rows, lambda row: _carry_out(access, action, row), ended_at)
    return pages.back(request, "admin:executions")
