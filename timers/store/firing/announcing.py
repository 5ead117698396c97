"""What the workers are told of: first attempts as they are planned, and times that were set later."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from timers.background.step import BATCH
from timers.models import State
from timers.store import sql
from timers.store.firing import tickets, wakeups
from timers.store.firing.horizon import Sight


class Announcement(NamedTuple):
    """Tells the workers when to look at an execution."""

    at: int
    id: str
    lane: str
    app_id: int


# Sends them to the workers. It is also given the time.
Publish = Callable[[list[Announcement], int], None]


def add_wakeups(announcements: Iterable[Announcement], now: int) -> None:
    """In the transaction that makes them, so that the safety net covers a message that is lost."""
    times = {(lane, app_id, at) for at, _, lane, app_id in announcements}
    wakeups.add([wakeups.Wakeup(State.PENDING.value, *each) for each in times], now)


def take(sight: Sight) -> list[Announcement]:
    """Retries, and other times that were set after planning. A long job's deadline only gets its wakeup."""
    query = f"SELECT id FROM timers_execution {sql.using('execution_to_announce')} WHERE "
    ids = sql.column(f"{query}{sight.covers('announce_at')} LIMIT {BATCH}")
    if len(ids) == BATCH:
        fronts = [(query + front, ()) for front in sight.fronts("announce_at", BATCH)]
        ids = sorted({row[0] for row in sql.fetch_together(fronts)})
    return _take(ids, sight) if ids else []


@sql.transaction
def _take(ids: list[str], sight: Sight) -> list[Announcement]:
    rows = sql.fetch(
        f"SELECT state, announce_at, id, lane, app_id FROM timers_execution {sql.using()} "
        f"WHERE id IN {sql.marks(ids)} AND announce_at <= {sight.horizon:d} "
        + sql.for_update(skip_locked=True),
        ids,
    )
    sql.execute(
        f"UPDATE timers_execution {sql.using()} SET announce_at = NULL WHERE id IN {sql.marks(rows)}",
        [pk for _, _, pk, _, _ in rows],
    )
    wakeups.add({wakeups.Wakeup(state, lane, app_id, at) for state, at, _, lane, app_id in rows}, sight.now)
    return [Announcement(*rest) for state, *rest in rows if state == State.PENDING]


@sql.transaction
def again(ids: Sequence[str]) -> None:
    """Have those announced once more that still wait for their time."""
    sql.execute(
        f"UPDATE timers_execution {sql.using()} SET announce_at = ready_at "
        f"WHERE id IN {sql.ids(tickets.lock(ids, skip_locked=True))} AND state = 'pending' AND NOT held"
    )
