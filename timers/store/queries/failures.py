"""What has failed, and an example of why. Each search gives up after a fixed number of rows."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from timers.models import UNFINISHED, State
from timers.models.reasons import load_reason
from timers.store import ownership, sql
from timers.store.firing import lanes
from timers.store.queries import backlog
from timers.store.queries.counting import MOST_COUNTED, Count
from timers.store.queries.tallies import Destination

SEARCHED_FOR_A_REASON = 2000
ROWS_AT_A_GLANCE, LANES_AT_A_GLANCE = 500, 250
# Of an unfinished execution. Only for a retry is it worth asking its timer.
HOST_OF_RETRY = (
    "CASE WHEN failures > 0 OR lost THEN (SELECT host FROM timers_timer t WHERE t.id = timer_id) END AS host"
)


def _latest(columns: str, most: int) -> str:
    return (
        f"(SELECT {columns} FROM timers_history {sql.using('history_by_state')} "
        f"WHERE state = 'failed' ORDER BY id DESC LIMIT {most:d}) latest"
    )


def counts_at(destinations: Collection[Destination]) -> dict[Destination, Count]:
    if not destinations:
        return {}
    # The other apps' rows form one group, and show only whether the search was cut short.
    wanted = f"app_id IN {sql.numbers({app_id for app_id, _ in destinations})}"
    rows = sql.fetch(
        f"SELECT CASE WHEN {wanted} THEN app_id END, CASE WHEN {wanted} THEN host END, COUNT(*) "
        f"FROM {_latest('app_id, host', MOST_COUNTED)} GROUP BY 1, 2"
    )
    numbers = {row[:2]: row[2] for row in rows}
    at_least = sum(numbers.values()) == MOST_COUNTED
    lacking = ownership.lacking_history({app_id for app_id, _ in destinations})
    return {each: Count(numbers.get(each, 0), at_least or each[0] in lacking) for each in destinations}


def failure_reasons(destinations: Collection[Destination]) -> dict[Destination, str]:
    """Why one of the latest failed executions for each destination failed. May find none."""
    if not destinations:
        return {}
    apps = sql.numbers({app_id for app_id, _ in destinations})
    rows = _latest("id, app_id, host, reason", SEARCHED_FOR_A_REASON)
    found = sql.fetch(f"SELECT app_id, host, reason FROM {rows} WHERE app_id IN {apps} ORDER BY id")
    return {row[:2]: load_reason(row[2] or "") for row in found if row[:2] in destinations}


def _lanes_of(destinations: Collection[Destination]) -> dict[str, set[Destination]]:
    """The lanes in which their executions may be, each with the destinations that it may have."""
    of_app = defaultdict[int, set[Destination]](set)
    for destination in destinations:
        of_app[destination[0]].add(destination)
    paced = {lane: of_app[app_id] for lane, app_id in backlog.paced_lanes(of_app).items()} if of_app else {}
    return {lanes.lane_of(*each, None): {each} for each in destinations} | paced


def _retries(state: State, names: Sequence[str], order: str, most: int) -> tuple[dict[Destination, str], str]:
    """Those among the first rows of these lanes; and if there may be more rows, the least lane read."""
    rows = sql.fetch(
        "SELECT app_id, host, MAX(CASE WHEN failures > 0 THEN COALESCE(reason, '') END), MIN(lane), COUNT(*) "
        f"FROM (SELECT lane, app_id, {HOST_OF_RETRY}, failures, reason "
        f"FROM timers_execution {sql.using('execution_by_state')} "
        f"WHERE state = %s AND lane IN {sql.marks(names)} "
        f"ORDER BY lane {order}, wake_at {order} LIMIT {most:d}) part GROUP BY app_id, host",
        [state.value, *names],
    )
    stopped_in = min(row[3] for row in rows) if sum(row[4] for row in rows) == most else ""
    return {row[:2]: load_reason(row[2]) for row in rows if row[2] is not None}, stopped_in


def retry_reasons(destinations: Collection[Destination]) -> dict[Destination, str]:
    """Why an execution for each destination is being retried. Leaves out those where none is found."""
    in_lane, found = _lanes_of(destinations), dict[Destination, str]()
    for state in UNFINISHED:
        left = sorted((lane for lane, own in in_lane.items() if not own <= found.keys()), reverse=True)
        while asked := left[:LANES_AT_A_GLANCE]:
            reasons, stopped_in = _retries(state, asked, "DESC", ROWS_AT_A_GLANCE)
            found |= reasons
            # In a long lane, retries are at either end: overdue, or after what is planned.
            for order in ("DESC", "ASC"):
                if stopped_in and not in_lane[stopped_in] <= found.keys():
                    found |= _retries(state, [stopped_in], order, SEARCHED_FOR_A_REASON)[0]
            left = left[asked.index(stopped_in or asked[-1]) + 1 :]
    return {each: found[each] for each in destinations if each in found}
