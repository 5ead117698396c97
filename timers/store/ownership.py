"""Which apps a database owns. With one database it owns all, and none of this makes a query."""

from collections.abc import Callable, Collection
from functools import partial, wraps
from typing import Concatenate, ParamSpec, TypeVar

from django.db.models import QuerySet

from timers.background.step import Step
from timers.errors import Moving
from timers.messages import Message as _
from timers.models import ELSEWHERE, App, Home, Marker, Stay
from timers.store import databases, sql

P = ParamSpec("P")
T = TypeVar("T")

MOVING = _("This app is moving to another database, so nothing was changed. Send the request again.")
FILLING = _("This app has just moved, and its history is still following. Send the request again later.")
CONVERTING = _(
    "xtimer has just been upgraded, and its history is still following. Send the request again later."
)
# The marker that exists until then.
UNCONVERTED = "unconverted"
_REFUSED = (Stay.PAUSED, *ELSEWHERE)


def _hold(app_id: int) -> None:
    """No move changes the answer until the transaction ends."""
    stays = sql.column(f"SELECT state FROM timers_home WHERE app_id = {app_id:d} {sql.for_share()}")
    if stays and stays[0] in _REFUSED:
        raise Moving(MOVING)


def hold_those_at_home(app_ids: Collection[int]) -> Collection[int]:
    """`_hold` for many apps, without waiting. Returns those that may certainly be changed here."""
    if not databases.SEVERAL:
        return app_ids
    homes = f"timers_home {sql.using()} WHERE app_id IN {sql.numbers(app_ids)}"
    stays = sql.fetch(f"SELECT app_id, state FROM {homes} {sql.for_share(skip_locked=True)}")
    return {app_id for app_id, state in stays if state not in _REFUSED}


def step_transaction(
    work: Callable[Concatenate[Step, P], T], settled: bool = False
) -> Callable[Concatenate[Step, P], T]:
    """Makes background work one transaction, which never sees the items of an app that is only a copy.

    Work that needs `settled` apps sees none that is moving either, and no move begins until it has ended.
    """

    @wraps(work)
    @sql.transaction
    def run(step: Step, /, *args: P.args, **kwargs: P.kwargs) -> T:
        barred = _hold_settled({item.app_id for item in step.items}) if settled else elsewhere()
        step.begin([item for item in step.items if item.app_id not in barred])
        return work(step, *args, **kwargs)

    return run


settled_step_transaction = partial(step_transaction, settled=True)


def _hold_settled(app_ids: Collection[int]) -> list[int]:
    """Returns the others."""
    if is_converting():
        return list(app_ids)
    query = f"SELECT app_id, state FROM timers_home WHERE app_id IN {sql.numbers(app_ids)} {sql.for_share()}"
    return [app_id for app_id, state in sql.fetch(query) if state != Stay.HERE] if databases.SEVERAL else []


def enter(app: App) -> None:
    """For the rest of the request or command. `app` was read from the database that owns it."""
    if databases.SEVERAL:
        databases.enter(app.database, partial(_hold, app.pk))


def _in(states: Collection[Stay]) -> list[int]:
    if not databases.SEVERAL:
        return []
    return sql.column(
        f"SELECT app_id FROM timers_home WHERE state IN {sql.marks(states)}", [*map(str, states)]
    )


def elsewhere() -> list[int]:
    return _in(ELSEWHERE)


def owned(column: str = "app_id") -> str:
    """A condition that leaves out the rows which are only a copy."""
    return f"{column} NOT IN {sql.numbers(copies)}" if (copies := elsewhere()) else "TRUE"


def own_apps() -> QuerySet[App]:
    return App.objects.exclude(pk__in=elsewhere())


def is_converting() -> bool:
    """Whether executions that an earlier release stored have yet to reach the history."""
    return Marker.objects.filter(name=UNCONVERTED).exclude(value="").exists()


def lacking_history(app_ids: Collection[int]) -> set[int]:
    """Those of these apps whose ended executions are not all here yet."""
    return set(app_ids) if is_converting() else set(app_ids).intersection(_in([Stay.FILLING]))


def require_history(app_id: int) -> None:
    """For what would be wrong if some of the app's ended executions were missing."""
    if app_id in _in([Stay.FILLING]):
        raise Moving(FILLING)
    if is_converting():
        raise Moving(CONVERTING)


def settle_in(app_ids: Collection[int]) -> None:
    """Gives these apps the row that their transactions lock, unless they have one."""
    rows = [(pk, Stay.HERE.value, "", "", 0) for pk in app_ids]
    sql.insert(Home._meta.db_table, ("app_id", "state", "other", "move", "copied_at"), rows, key=["app_id"])
