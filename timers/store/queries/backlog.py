"""The executions that have not ended, by app: for alerts, metrics, the dashboard and `xtimer status`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from timers.models import UNFINISHED, State
from timers.store import databases, ownership, sql
from timers.store.firing import lanes
from timers.store.queries import counting, upcoming
from timers.store.queries.counting import Count, Rows

MOST_OVERDUE = 100_000
# MariaDB turns a list of 1,000 into a join, which would read each lane whole.
LANES_IN_A_LIST = 500
STRIDE = 2000
LANDMARKS_KEPT = 60_000
# Lanes of destinations begin with a digit. Then come those of holds and of throttles, and then this.
AFTER_ALL = "~"

# By app, and then by lane: the earliest `wake_at`.
Heads = Mapping[int, Mapping[str, int]]


class Backlog(NamedTuple):
    # Could have started, or has yet to be planned although its time has come.
    due: Count = Count()
    # Those of them that wait for a throttle.
    throttled: Count = Count()
    later: Count = Count()
    running: Count = Count()
    waiting: Count = Count()
    # In a hold's line, and so not counted as due.
    held: Count = Count()


class Totals(NamedTuple):
    unfinished: dict[str, int]  # by state
    throttled: int


def _rows_in(state: State) -> str:
    return f"FROM timers_execution {sql.using('execution_by_state')} WHERE state = '{state}'"


@lru_cache(maxsize=8 * len(databases.NAMES))
def _landmarks(database: str, state: State, minute: int) -> list[str]:
    """Lanes a stride apart in the index, so every long lane is among them. Old ones cost only time."""
    query = f"SELECT lane {_rows_in(state)} AND lane > %s ORDER BY lane LIMIT 1 OFFSET {STRIDE}"
    found = [""]
    while following := sql.column(query, found[-1:]):
        found += following
    return found[1:]


def paced_lanes(apps: Collection[int]) -> dict[str, int]:
    """By lane of a throttle or a hold, its app."""
    own = f"WHERE app_id IN {sql.numbers(apps)}"
    rows = sql.fetch(
        f"SELECT 0, id, app_id FROM timers_throttle {own} "
        f"UNION ALL SELECT 1, id, app_id FROM timers_hold {own}"
    )
    return {(lanes.hold_lane if is_hold else lanes.throttle_lane)(pk): app for is_hold, pk, app in rows}


def _heads(state: State, now: int, owners: Mapping[str, int], until: int = 1 << 62) -> Heads:
    """Reads through the short lanes, and only the first row of each long one.

    GROUP BY alone would do, but MySQL skips through the index only when its statistics say so.
    `owners` has the app of each such lane that matters.
    """
    rows, end = f"{_rows_in(state)} AND wake_at <= {until:d}", AFTER_ALL if owners else lanes.HOLD_PREFIX
    landmarks = [lane for lane in _landmarks(databases.current(), state, now // LANDMARKS_KEPT) if lane < end]
    first = f"SELECT * FROM (SELECT lane, wake_at {rows} AND lane = %s ORDER BY wake_at LIMIT 1) head"
    between = f"SELECT lane, MIN(wake_at) {rows} AND lane > %s AND lane < %s GROUP BY lane"
    queries = [(first, (lane,)) for lane in landmarks]
    heads: dict[int, dict[str, int]] = defaultdict(dict)
    for lane, at in counting.fetch_all(
        [*queries, *((between, gap) for gap in pairwise(["", *landmarks, end]))]
    ):
        if app := owners.get(lane) if lanes.is_paced(lane) else int(lane.partition(":")[0]):
            heads[app][lane] = at
    return heads


def pending_lanes(apps: Collection[int], now: int) -> Iterator[tuple[int, Sequence[str]]]:
    """Each app that has pending executions, with their lanes, in lists that fit a query."""
    wanted, owners = set(apps), paced_lanes(apps)
    for app, own in _heads(State.PENDING, now, owners).items():
        if app in wanted:
            yield from ((app, names) for names in sql.chunks(list(own), LANES_IN_A_LIST))


def _count(state: State, heads: Heads, condition: str, most: int) -> dict[int, Count]:
    parts = [
        Rows(
            app,
            f"SELECT wake_at AS at {_rows_in(state)} AND lane IN {sql.marks(names)} AND {condition}",
            names,
        )
        for app, own in heads.items()
        for names in sql.chunks(list(own), LANES_IN_A_LIST)
    ]
    # Where counting stopped, the oldest may be in a lane that it did not reach.
    return {
        app: replace(count, since=min(heads[app].values())) if count.at_least else count
        for app, count in counting.by_app(parts, most).items()
    }


def _added(*counts: Mapping[int, Count]) -> dict[int, Count]:
    apps = {app for each in counts for app in each}
    return {app: sum((each[app] for each in counts if app in each), Count()) for app in apps}


def overdue(before: int, most: int = MOST_OVERDUE) -> dict[int, Count]:
    """By app: what was due before then and has not started, though nothing holds or throttles it."""
    late = _heads(State.PENDING, before, {}, before - 1)
    waiting = _count(State.PENDING, late, f"wake_at < {before:d} AND NOT held AND NOT paused", most)
    found, copies = _added(waiting, upcoming.unplanned(before - 1, most)), ownership.elsewhere()
    return {app: count for app, count in found.items() if app not in copies}


def by_app(apps: Collection[int], now: int) -> dict[int, Backlog]:
    """Leaves out the apps that have none."""
    wanted, most = set(apps), counting.MOST_COUNTED
    owners = paced_lanes(wanted)
    pending, running, waiting = (
        {app: own for app, own in _heads(state, now, owners).items() if app in wanted} for state in UNFINISHED
    )

    def due(is_wanted: Callable[[str], object]) -> dict[int, Count]:
        heads = {
            app: {n: at for n, at in own.items() if at <= now and is_wanted(n)}
            for app, own in pending.items()
        }
        return _count(State.PENDING, heads, f"wake_at <= {now:d}", most)

    throttled = due(lanes.throttle_of)
    columns = (
        _added(due(lambda lane: not lanes.is_paced(lane)), throttled, upcoming.unplanned(now, most, wanted)),
        throttled,
        _count(State.PENDING, pending, f"wake_at > {now:d}", most),
        _count(State.RUNNING, running, "TRUE", most),
        _count(State.WAITING, waiting, "TRUE", most),
        due(lanes.hold_of),
    )
    return {app: Backlog(*(each.get(app, Count()) for each in columns)) for app in set().union(*columns)}


def together(backlogs: Collection[Backlog]) -> Backlog:
    return Backlog(*(sum(column, Count()) for column in zip(*backlogs, strict=True)))


def totals(now: int) -> Totals:
    """Of all apps. Exact, so it reads an index entry for each."""
    unfinished = {state.value: sql.column(f"SELECT COUNT(*) {_rows_in(state)}")[0] for state in UNFINISHED}
    throttled = f"SELECT COUNT(*) {_rows_in(State.PENDING)} AND lane > %s AND wake_at <= %s"
    return Totals(unfinished, sql.column(throttled, [lanes.THROTTLE_PREFIX, now])[0])
