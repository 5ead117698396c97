"""Which apps a database owns. With one database it owns all, and none of this makes a query."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from functools import partial

from django.db.models import QuerySet

from timers.errors import Moving
from timers.models import ELSEWHERE, App, Home, Stay
from timers.store import databases, sql

MOVING = "This app is moving to another database, so nothing was changed. Send the request again."
FILLING = "This app has just moved, and its history is still following. Send the request again later."


def _lock(app_id: int) -> str:
    """No move changes the answer until the transaction ends."""
    stays = sql.column(f"SELECT state FROM timers_home WHERE app_id = {app_id:d} {sql.for_share()}")
    return stays[0] if stays else Stay.HERE


def _hold(app_id: int) -> None:
    if _lock(app_id) in (Stay.PAUSED, *ELSEWHERE):
        raise Moving(MOVING)


def hold_if_settled(app_id: int) -> bool:
    return not databases.SEVERAL or _lock(app_id) == Stay.HERE


def enter(app: App) -> None:
    """For the rest of the request or command. `app` was read from the database that owns it."""
    if databases.SEVERAL:
        databases.enter(app.database, partial(_hold, app.pk))


def at(app: App) -> AbstractContextManager[None]:
    return databases.use(app.database, partial(_hold, app.pk) if databases.SEVERAL else None)


def _in(states: Collection[Stay]) -> list[int]:
    if not databases.SEVERAL:
        return []
    return sql.column(
        f"SELECT app_id FROM timers_home WHERE state IN {sql.marks(states)}", [*map(str, states)]
    )


def elsewhere() -> list[int]:
    return _in(ELSEWHERE)


def here(app_ids: Collection[int]) -> set[int]:
    """Without those whose rows are only a copy."""
    return set(app_ids).difference(elsewhere()) if app_ids else set()


def owned(column: str = "app_id") -> str:
    """A condition that leaves out the rows which are only a copy."""
    return f"{column} NOT IN {sql.numbers(copies)}" if (copies := elsewhere()) else "TRUE"


def unsettled() -> list[int]:
    """Those that are not simply here."""
    return _in([state for state in Stay if state != Stay.HERE])


def own_apps() -> QuerySet[App]:
    return App.objects.exclude(pk__in=elsewhere())


def awaits_history(app_id: int) -> bool:
    return app_id in _in([Stay.FILLING])


def require_history(app_id: int) -> None:
    """For what would be wrong if some of the app's ended executions were missing."""
    if awaits_history(app_id):
        raise Moving(FILLING)


def settle_in(app_ids: Collection[int]) -> None:
    """Gives these apps the row that their transactions lock, unless they have one."""
    rows = [(pk, Stay.HERE.value, "", "", 0) for pk in app_ids]
    sql.insert(Home._meta.db_table, ("app_id", "state", "other", "move", "copied_at"), rows, key=["app_id"])
