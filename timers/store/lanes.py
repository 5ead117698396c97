"""An execution's lane is its throttle, else its app and destination. No lane waits for another."""

from typing import NamedTuple

from timers.store import sql

THROTTLE_PREFIX = "throttle:"


class LaneHead(NamedTuple):
    state: str
    lane: str
    wake_at: int


def throttle_lane(throttle_id: int) -> str:
    return f"{THROTTLE_PREFIX}{throttle_id}"


def lane_of(app_id: int, host: str, throttle_id: int | None) -> str:
    return f"{app_id}:{host}" if throttle_id is None else throttle_lane(throttle_id)


def throttle_of(lane: str) -> int | None:
    return int(lane.removeprefix(THROTTLE_PREFIX)) if lane.startswith(THROTTLE_PREFIX) else None


def heads() -> list[LaneHead]:
    """The earliest `wake_at` of each unfinished state in each lane: one index probe for each."""
    rows = sql.fetch(
        f"SELECT state, lane, MIN(wake_at) FROM timers_execution {sql.using('execution_by_state')} "
        "WHERE state IN ('pending', 'running', 'waiting') GROUP BY state, lane"
    )
    return [LaneHead._make(row) for row in rows]
