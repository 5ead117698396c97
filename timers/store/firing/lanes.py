"""An execution's lane is its throttle, else its app and destination. No lane waits for another.

While it waits for a hold, its lane is that hold's line.
"""

from typing import NamedTuple

from timers.models.execution import HOLD_PREFIX

THROTTLE_PREFIX = "throttle:"


class Route(NamedTuple):
    """What an execution copies from its timer, so that it can be claimed without it."""

    lane: str
    depends_on_others: bool


def throttle_lane(throttle_id: int) -> str:
    return f"{THROTTLE_PREFIX}{throttle_id}"


def hold_lane(hold_id: int) -> str:
    return f"{HOLD_PREFIX}{hold_id}"


def lane_of(app_id: int, host: str, throttle_id: int | None) -> str:
    return f"{app_id}:{host}" if throttle_id is None else throttle_lane(throttle_id)


def route_of(app_id: int, host: str, throttle_id: int | None, overlap: str, catch_up: str) -> Route:
    depends_on_others = throttle_id is not None or overlap != "allow" or catch_up != "all"
    return Route(lane_of(app_id, host, throttle_id), depends_on_others)


def throttle_of(lane: str) -> int | None:
    return int(lane.removeprefix(THROTTLE_PREFIX)) if lane.startswith(THROTTLE_PREFIX) else None


def hold_of(lane: str) -> int | None:
    return int(lane.removeprefix(HOLD_PREFIX)) if lane.startswith(HOLD_PREFIX) else None


def is_paced(lane: str) -> bool:
    """Its calls are meant to wait."""
    return lane.startswith((HOLD_PREFIX, THROTTLE_PREFIX))
