"""How an app passes from one database to another, with no transaction that spans the two.

    source    target    owner   what the app can do
    leaving   arriving  source  everything, until its fence closes; then it makes no calls
    paused    arriving  source  only read
    paused    ready     source  only read; the target has its live rows
    gone      ready     target  nothing, until someone activates the target
    gone      filling   target  everything but work on history that has yet to follow
    gone      here      target  everything

The one write that changes the owner is `hand_over`. If the move dies before it, a dispatcher of the source
takes the app back. If it dies after it, a dispatcher of the target activates the app.
`owners.py` covers a restore, which can bring back any earlier line of this table in one database.
A copy arrives batch by batch, so whatever works on all apps' rows leaves out those of `ownership.elsewhere`.
"""

import logging
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import NamedTuple

from django.db.models import F

from timers.errors import Conflict
from timers.models import ELSEWHERE, Fence, Home, Lease, State, Stay
from timers.store import clock, databases, ownership, sql
from timers.store.firing import wakeups
from timers.store.housekeeping import time_data

log = logging.getLogger(__name__)

ON_ITS_WAY_OUT = (Stay.LEAVING, Stay.PAUSED)
# A long job's report may have been refused during the pause, and gets this long to come again.
REPORT_AGAIN = 10_000
MEND_EVERY_SECONDS = 0.5


class Move(NamedTuple):
    app_id: int
    source: str
    target: str
    token: str

    def hold(self, *states: Stay) -> None:
        query = f"SELECT state, move FROM timers_home WHERE app_id = {self.app_id:d} {sql.for_share()}"
        if not any(state in states and move == self.token for state, move in sql.fetch(query)):
            raise overtaken()

    def in_source(self, *states: Stay) -> AbstractContextManager[None]:
        """With `states`, each transaction in it fails unless this move has left the app in one of them."""
        return databases.use(self.source, partial(self.hold, *states) if states else None)

    def in_target(self, *states: Stay) -> AbstractContextManager[None]:
        return databases.use(self.target, partial(self.hold, *states) if states else None)


def overtaken() -> Conflict:
    return Conflict("The move stood still for too long, and was given up. Run it again.")


def lease_of(app_id: int) -> str:
    """In the source, for as long as the command lives."""
    return f"move-{app_id}"


def _advance(move: Move, old: Stay, new: Stay, **more: object) -> bool:
    return bool(Home.objects.filter(pk=move.app_id, state=old, move=move.token).update(state=new, **more))


def close_fence(app_id: int) -> None:
    """This waits for the claims that are being made."""
    sql.insert("timers_fence", ("app_id", "number"), [(app_id, 0)], key=["app_id"])
    Fence.objects.filter(pk=app_id, number__lt=Fence.CLOSED).update(number=F("number") + Fence.CLOSED)


def open_fence(app_id: int) -> None:
    closed = Fence.objects.filter(pk=app_id, number__gte=Fence.CLOSED)
    if not closed.update(number=F("number") - Fence.CLOSED + 1):
        return
    now, rows = clock.now(), f"timers_execution {sql.using('execution_by_state')}"
    own = f"app_id = {app_id:d} AND state = %s"
    soon = sql.column(f"SELECT id FROM {rows} WHERE {own} AND wake_at < %s", ["waiting", now + REPORT_AGAIN])
    for ids in sql.chunks(soon):
        sql.execute(
            f"UPDATE timers_execution {sql.using()} SET wake_at = %s WHERE id IN {sql.marks(ids)} AND {own}",
            [now + REPORT_AGAIN, *ids, "waiting"],
        )
    for state in (State.PENDING.value, State.WAITING.value):
        heads = sql.fetch(f"SELECT lane, MIN(wake_at) FROM {rows} WHERE {own} GROUP BY lane", [state])
        wakeups.add([wakeups.Wakeup(state, lane, app_id, at) for lane, at in heads], now)


@sql.transaction
def begin_leaving(move: Move) -> None:
    ownership.settle_in([move.app_id])
    owned = Home.objects.filter(pk=move.app_id, state__in=[Stay.HERE, *ON_ITS_WAY_OUT])
    if not owned.update(state=Stay.LEAVING, other=move.target, move=move.token):
        raise overtaken()
    open_fence(move.app_id)  # an earlier move may have died


@sql.transaction
def expect(move: Move, state: Stay = Stay.ARRIVING) -> None:
    """In a database that does not own the app."""
    home = Home.objects.select_for_update().filter(pk=move.app_id).first()
    if home and home.state not in ELSEWHERE:
        raise overtaken()
    Home(move.app_id, state, move.source, move.token).save()
    close_fence(move.app_id)


@sql.transaction
def wait_for_writes(move: Move) -> None:
    """Returns once all the app's transactions that had begun have ended."""
    if not Home.objects.select_for_update().filter(pk=move.app_id, state=Stay.LEAVING, move=move.token):
        raise overtaken()


@sql.transaction
def stop_calls(move: Move) -> None:
    wait_for_writes(move)
    close_fence(move.app_id)


def calls_under_way(app_id: int) -> int:
    """One whose worker is dead is copied as it is, and made again."""
    now = clock.now()
    is_alive = f"EXISTS (SELECT 1 FROM timers_node WHERE name = e.worker AND alive_until > {now:d})"
    return sql.column(
        f"SELECT COUNT(*) FROM timers_execution e {sql.using('execution_by_state')} "
        f"WHERE state = 'running' AND app_id = {app_id:d} AND (wake_at > {now:d} OR {is_alive})"
    )[0]


@sql.transaction
def pause(move: Move) -> None:
    if not _advance(move, Stay.LEAVING, Stay.PAUSED):
        raise overtaken()


@sql.transaction
def mark_ready(move: Move, copied_at: int, time_data_version: str) -> None:
    if not _advance(move, Stay.ARRIVING, Stay.READY, copied_at=copied_at):
        raise overtaken()
    time_data.note_arrival(move.app_id, time_data_version)


@sql.transaction
def hand_over(move: Move, copied_at: int) -> None:
    if Home.objects.filter(pk=move.app_id, state=Stay.PAUSED, copied_at__gte=copied_at).exists():
        raise Conflict(f"By the clock of '{move.source}', the app has yet to arrive there: set it, or wait.")
    if not _advance(move, Stay.PAUSED, Stay.GONE, copied_at=copied_at):
        raise overtaken()


@sql.transaction
def confirm_gone(move: Move, copied_at: int) -> None:
    """In a source that was restored or replaced after the handover. What history it has can still follow."""
    home = Home.objects.select_for_update().filter(pk=move.app_id).first()
    if home and (home.state not in ELSEWHERE or home.copied_at > copied_at):
        raise overtaken()
    Home(move.app_id, Stay.GONE, move.target, move.token, copied_at).save()


@sql.transaction
def take_back(app_id: int, token: str) -> bool:
    """Does nothing once the app was handed over."""
    leaving = Home.objects.filter(pk=app_id, state__in=ON_ITS_WAY_OUT, move=token)
    if taken := bool(leaving.update(state=Stay.HERE)):
        open_fence(app_id)
    return taken


def activate(move: Move) -> bool:
    """Does nothing unless this very move has handed the app over."""
    with move.in_source():
        is_gone = Home.objects.filter(pk=move.app_id, state=Stay.GONE, move=move.token).exists()
    with move.in_target():
        return is_gone and _activate(move)


@sql.transaction
def _activate(move: Move) -> bool:
    if activated := _advance(move, Stay.READY, Stay.FILLING):
        open_fence(move.app_id)
    return activated


@sql.transaction
def finish(move: Move) -> None:
    _advance(move, Stay.FILLING, Stay.HERE)


def arrival_of(home: Home, database: str) -> Move:
    return Move(home.app_id, home.other, database, home.move)


def is_being_moved(app_id: int) -> bool:
    """Asked of the source."""
    return Lease.objects.filter(name=lease_of(app_id), expires_at__gt=clock.now()).exists()


def mend() -> float:
    """A dispatcher's tick: no app of its database stays paused because its move has died."""
    stranded = Home.objects.filter(state__in=[*ON_ITS_WAY_OUT, Stay.READY])
    for home in sorted(stranded, key=lambda home: home.state == Stay.READY):  # which needs another database
        if home.state != Stay.READY:
            if not is_being_moved(home.app_id) and take_back(home.app_id, home.move):
                log.warning("The move of app %d has died, so it goes on in this database", home.app_id)
        elif home.other in databases.NAMES:
            with suppress(*sql.DatabaseAway):  # which must not hold up the apps that come from elsewhere
                activate(arrival_of(home, databases.current()))
            with databases.use(home.other):
                sql.disconnect()
    return MEND_EVERY_SECONDS
