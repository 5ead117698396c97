"""Holds as people see them. One that has ended is listed for as long as calls wait in its line."""

from collections.abc import Collection, Sequence
from typing import Any

from timers import timing
from timers.errors import NotFound
from timers.messages import Message as _
from timers.messages import sentences
from timers.models import App, Hold
from timers.store import sql
from timers.store.firing import lanes
from timers.store.queries import counting, pages
from timers.store.queries.counting import Count, Rows
from timers.store.queries.pages import Scan

# The API's fields, and their columns.
FIELDS = {
    "host": "host",
    "from": "starts_at",
    "until": "ends_at",
    "release_per_second": "per_second",
    "reason": "reason",
}


def not_found(name: str) -> NotFound:
    return NotFound(_("There is no hold named '{}'.").format(name[:200]))


def _lines() -> str:
    return f"FROM timers_execution {sql.using('execution_by_state')} WHERE state = 'pending'"


def heads(some: Sequence[Hold]) -> dict[int, int]:
    """By hold whose line is not empty, since when its oldest call has waited."""
    ids = {lanes.hold_lane(hold.pk): hold.pk for hold in some}
    query = f"SELECT lane, wake_at {_lines()} AND lane IN {{keys}} ORDER BY lane, wake_at"
    return {ids[lane]: at for ((lane, at),) in sql.first_of_each(query, ids, 1).values()}


def _with_replaced(some: Sequence[Hold]) -> list[tuple[Hold, Hold]]:
    """Each with every row of its name. One that it has replaced may still have calls in its line."""
    named = {(hold.app_id, hold.name): hold for hold in some}
    rows = Hold.objects.filter(app__in={hold.app_id for hold in some}) if some else []
    return [(named[row.app_id, row.name], row) for row in rows if (row.app_id, row.name) in named]


def _with_lines(some: Sequence[Hold]) -> set[int]:
    pairs = _with_replaced(some)
    lined = heads([row for _hold, row in pairs])
    return {hold.pk for hold, row in pairs if row.pk in lined}


def waiting(some: Sequence[Hold]) -> dict[int, Count]:
    """By hold, the calls in its line."""
    query = f"SELECT wake_at AS at {_lines()} AND lane = %s"
    parts = [Rows(hold.pk, query, [lanes.hold_lane(row.pk)]) for hold, row in _with_replaced(some)]
    return {hold.pk: Count() for hold in some} | counting.by_app(parts, counting.MOST_COUNTED)


def is_listed(hold: Hold, now: int) -> bool:
    return hold.state(now) != "releasing" or bool(_with_lines([hold]))


def listed(apps: Collection[int], now: int) -> list[Hold]:
    found = list(Hold.objects.filter(app__in=apps, replaced=0).select_related("app").order_by("name", "app"))
    lined = _with_lines([hold for hold in found if hold.state(now) == "releasing"])
    return [hold for hold in found if hold.state(now) != "releasing" or hold.pk in lined]


def by_name(app: App, now: int) -> Scan:
    scan = pages.by_name(Hold, app)
    scan.where = [*scan.where, pages.among("t.id", [hold.pk for hold in listed([app.pk], now)])]
    return scan


def get(app: App, name: str, now: int) -> Hold:
    if (hold := Hold.objects.filter(app=app, name=name, replaced=0).first()) and is_listed(hold, now):
        return hold
    raise not_found(name)


def as_given(hold: Hold) -> dict[str, Any]:
    return {
        "host": hold.host,
        "all": hold.host is None,
        "from": None if hold.starts_at is None else timing.format_instant(hold.starts_at),
        "until": None if hold.ends_at is None else timing.format_instant(hold.ends_at),
        "release_per_second": hold.per_second,
        "reason": hold.reason or None,
    }


def reasons(lane_names: Collection[str], now: int) -> dict[str, str]:
    """By line, what its executions say."""
    found = {}
    for hold in Hold.objects.filter(pk__in=[lanes.hold_of(lane) for lane in lane_names]):
        ended = hold.state(now) == "releasing" and not (hold.replaced and not hold.per_second)
        text = _("In line for the release of the hold '{}'.") if ended else _("Held by the hold '{}'.")
        found[lanes.hold_lane(hold.pk)] = sentences(text.format(hold.name), hold.reason)
    return found
