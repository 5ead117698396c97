"""Finding the lanes that have overdue work, without asking those that have none.

Whoever announces an execution writes a wakeup for its lane in the same transaction. When a wakeup's time has
passed, the lane's oldest row is looked at: if that is not overdue the wakeup has done its work, and if it
is, a later one takes its place. Rows without a wakeup, as while no dispatcher runs, are found by `Sweep`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from timers.models import State
from timers.models.execution import CLAIM
from timers.store import sql
from timers.store.firing import lanes, throttles

# Until an execution is this late, the worker that got its message is given the chance to send it.
OVERDUE = 250
# Times of one lane that are this close together share a wakeup.
SHARED_SPAN = 100
# A lane with a backlog is reported again within this time, in case the workers that know of it have died.
LONGEST_SILENCE = 5000
# The more lanes are behind, the less often each is reported.
SILENCE_A_LANE = 4
BATCH = 1000
SWEEP_ROWS = 50


class Wakeup(NamedTuple):
    state: str
    lane: str
    app_id: int
    at: int


class Workload(NamedTuple):
    """What a worker has on its hands."""

    worker: str = ""
    # By lane, the time since which its work has waited.
    lanes: Mapping[str, int] = {}
    # It has a backlog, and so no time to help with another worker's.
    is_busy: bool = False


# A worker that has nothing to do.
IDLE = Workload()


def add(wakeups: Iterable[Wakeup], now: int) -> None:
    latest: dict[tuple[str, str, int, int], int] = {}
    for state, lane, app_id, at in wakeups:
        at = max(at, now - OVERDUE)
        key = state, lane, app_id, at // SHARED_SPAN
        latest[key] = max(at, latest.get(key, at))
    sql.insert("timers_wakeup", Wakeup._fields, [(*key[:3], at) for key, at in latest.items()])


def add_for_throttle(throttle_id: int, app_id: int, now: int) -> None:
    """A throttle that can start nothing has no wakeup, so whatever changes that must give it one."""
    add([Wakeup(State.PENDING.value, lanes.throttle_lane(throttle_id), app_id, 0)], now)


def _select(columns: str, state: str) -> str:
    return f"SELECT {columns} FROM timers_execution {sql.using('execution_by_state')} WHERE state = '{state}'"


class Sweep:
    """Walks through all lanes, over and over, a few rows at a time."""

    def __init__(self) -> None:
        self._state, self._lane = State.PENDING.value, ""

    def step(self) -> list[Wakeup]:
        """The oldest row of each of the next lanes."""
        rows = sql.fetch(
            f"{_select('state, lane, app_id, wake_at', self._state)} AND lane > %s "
            f"ORDER BY lane, wake_at LIMIT {SWEEP_ROWS}",
            [self._lane],
        )
        if len(rows) == SWEEP_ROWS:
            self._lane = rows[-1][1]
        else:
            self._state = (State.WAITING if self._state == State.PENDING else State.PENDING).value
            self._lane = ""
        return [Wakeup._make(next(same)) for _, same in groupby(rows, itemgetter(1))]


def _late_heads(passed: Collection[Wakeup], before: int) -> Iterator[Wakeup]:
    for state in {each.state for each in passed}:
        apps = {each.lane: each.app_id for each in passed if each.state == state}
        query = f"{_select('lane, wake_at', state)} AND lane IN {{keys}} AND wake_at <= {before:d}"
        for ((lane, at),) in sql.first_of_each(f"{query} ORDER BY lane, wake_at", apps, 1).values():
            yield Wakeup(state, lane, apps[lane], at)


def _being_worked_off(heads: Collection[Wakeup], before: int, own: str) -> set[str]:
    """The lanes in which another worker has just claimed a call that is no newer than the head."""
    since = {each.lane: each.at for each in heads}
    running = f"{_select('lane, ready_at, started_at, worker', 'running')} AND lane IN {{keys}}"
    # The index finds renewed claims too.
    found = sql.first_of_each(f"{running} AND wake_at > {before + CLAIM:d} ORDER BY lane, wake_at", since, 1)
    return {
        lane
        for ((lane, ready_at, started_at, worker),) in found.values()
        if ready_at <= since[lane] and started_at > before and worker != own
    }


def overdue(
    now: int,
    swept: Sequence[Wakeup] = (),
    workload: Workload = IDLE,
    tell: Callable[[list[Wakeup]], None] = lambda _: None,
) -> tuple[list[Wakeup], bool]:
    """The lanes that can start overdue work, each with the time that it has waited since; and if more may.

    The caller's own lanes need no looking at. If it is busy, it is not told of a backlog that it or another
    worker is working off: pulling that would only spoil the claims of what was read ahead.
    `tell` gets the lanes before anything is written, since they are late enough.
    """
    before = now - OVERDUE
    passed = sql.fetch(
        f"SELECT id, state, lane, app_id FROM timers_wakeup {sql.using('wakeup_by_time')} "
        f"WHERE at <= %s ORDER BY at LIMIT {BATCH}",
        [before],
    )
    asked = {Wakeup(state, lane, app_id, workload.lanes.get(lane, now)) for _, state, lane, app_id in passed}
    in_hand = {each for each in asked if each.state == State.PENDING and each.at <= before}
    heads = [*in_hand, *swept, *_late_heads(asked - in_hand, before)]
    late = {head[:2]: head for head in heads if head.at <= before}
    opens_at = throttles.next_openings([lane for state, lane in late if state == State.PENDING], now)
    left_alone: set[str] = set()
    if workload.is_busy:
        unpaced = {h for h in late.values() if h.state == State.PENDING and not lanes.is_paced(h.lane)}
        left_alone = {head.lane for head in unpaced & in_hand}
        left_alone |= _being_worked_off(unpaced - in_hand, before, workload.worker)
    ready, later = [], []
    for head in late.values():
        pending = head.state == State.PENDING
        if (opening := opens_at.get(head.lane, now) if pending else now) is None:
            continue
        silence = min(now - head.at + SILENCE_A_LANE * len(late), LONGEST_SILENCE) if pending else 0
        if pending and head.lane in left_alone:
            silence = min(silence, 2 * OVERDUE)  # the other worker may die
        elif opening <= now:
            ready.append(head)
        later.append(head._replace(at=max(before + silence, opening - OVERDUE)))
    tell(ready)
    # In this order, so that a crash in between leaves a wakeup too many and not one too few.
    add(later, now)
    if ids := sorted(row[0] for row in passed):
        sql.execute(f"DELETE FROM timers_wakeup WHERE id IN {sql.numbers(ids)}")
    return ready, len(passed) == BATCH
