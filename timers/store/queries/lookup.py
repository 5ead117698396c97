"""Finding things by the names that users know them by, always within one app."""

from collections.abc import Collection

from timers.errors import NotFound
from timers.messages import Message as _
from timers.models import App, AuditEntry, Execution, Timer
from timers.store import ownership, sql
from timers.store.queries import executions

RECENT_CHANGES = 200


def no_timer(name: str) -> NotFound:
    return NotFound(_("There is no timer named '{}'.").format(name[:200]))


def timer(app: App, name: str) -> Timer:
    for found in Timer.objects.filter(app=app, name=name, tombstone=0):
        return found
    raise no_timer(name)


def by_name() -> str:
    """The table of timers, pinned to the index of their names."""
    # SQLite has no name for this index, and picks it by itself.
    return f"timers_timer {sql.using('timer_name')}" if sql.is_mysql() else "timers_timer"


def timer_ids(app: App, names: Collection[str]) -> dict[str, int]:
    if not names:
        return {}
    query = (
        f"SELECT name, id FROM {by_name()} WHERE app_id = %s AND name IN {sql.marks(names)} AND tombstone = 0"
    )
    return dict(sql.fetch(query, [app.pk, *names]))


def last_logged(timer: Timer, action: str) -> int | None:
    """When this was last done to the timer, if that is among its recent changes."""
    own = AuditEntry.objects.using(timer._state.db).filter(subject=timer.name, app=timer.app_id)
    entries = sql.pinned(own, "audit_of_subject")
    recent = entries.order_by("-pk").values_list("action", "at")[:RECENT_CHANGES]
    return next((at for logged, at in recent if logged == action), None)


def execution(app: App, execution_id: str) -> Execution:
    for found in executions.load([execution_id], [app.pk]):
        return found
    ownership.require_history(app.pk)
    raise NotFound(_("There is no execution with the id '{}'.").format(execution_id[:50]))
