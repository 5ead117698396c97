"""How many calls a throttle lets start, and when. A hold is a throttle for its own line."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from timers.store import sql
from timers.store.firing import lanes

# A fast throttle makes up for being asked this late. It bounds how far a second can exceed the rate.
CREDIT = 60
# No throttle is asked more often than this.
STEP = 10
# More than any worker's lead.
FURTHEST_AHEAD = 1000


@dataclass
class Allowance:
    # Calls that may start before one has ended; none while the throttle is paused.
    places: float = math.inf
    # The milliseconds from one start to the next, if there is a rate.
    interval: float = 0
    next_start_at: float = 0
    now: int = 0
    spent: bool = False

    def count(self, lead: int) -> float:
        """How many may start within `lead`."""
        if not self.interval:
            return self.places
        return min(
            self.places, max(0, math.floor((self.now + lead - self.next_start_at) / self.interval) + 1)
        )

    def spend(self) -> float:
        """Returns how long from now this call must wait."""
        delay = max(0, self.next_start_at - self.now) if self.interval else 0
        self.places, self.next_start_at, self.spent = (
            self.places - 1,
            self.next_start_at + self.interval,
            True,
        )
        return delay

    def renewed_at(self, lead: int) -> int | None:
        """None if only a finishing call or the operator can allow more."""
        return max(math.ceil(self.next_start_at) - lead, self.now + STEP) if self.places > 0 else None


class _Kind(NamedTuple):
    table: str
    id_of: Callable[[str], int | None]
    # Its `max_in_flight`, and whether it is paused.
    limits: str


_KINDS = (
    _Kind("timers_throttle", lanes.throttle_of, "max_in_flight, paused"),
    _Kind("timers_hold", lanes.hold_of, "NULL, NOT was_ended AND (ends_at IS NULL OR ends_at > {now})"),
)


def _rows(lane_names: Collection[str], lock: str) -> Iterator[tuple[Any, ...]]:
    for table, id_of, limits in _KINDS:
        if names := {pk: lane for lane in lane_names if (pk := id_of(lane))}:
            for pk, *rest in sql.fetch(
                f"SELECT id, per_second, {limits.format(now=sql.now_sql())}, next_start_at, {sql.now_sql()} "
                f"FROM {table} {sql.using()} WHERE id IN {sql.numbers(names)} {lock}"
            ):
                yield names[pk], *rest


def _read(lane_names: Collection[str], lock: str = "") -> dict[str, Allowance]:
    found, capped = {}, []
    for lane, per_second, max_in_flight, paused, next_start_at, now in _rows(lane_names, lock):
        allowance = found[lane] = Allowance(now=now)
        if paused:
            allowance.places = 0
        elif max_in_flight is not None:
            allowance.places = max_in_flight
            capped.append(lane)
        if per_second is not None:
            allowance.interval = 1000 / per_second
            if next_start_at > now + allowance.interval + FURTHEST_AHEAD:  # the clock has stepped back
                next_start_at = now
            allowance.next_start_at = max(next_start_at, now - (CREDIT if allowance.interval < CREDIT else 0))
    if capped:
        # Claims are counted where they are, so a crash leaks no place.
        for lane, in_flight in sql.fetch(
            f"SELECT lane, COUNT(*) FROM timers_execution {sql.using('execution_by_state')} "
            f"WHERE state IN ('running', 'waiting') AND lane IN {sql.marks(capped)} GROUP BY lane",
            capped,
        ):
            found[lane].places = max(0, found[lane].places - in_flight)
    return found


def next_openings(lane_names: Collection[str], now: int) -> dict[str, int | None]:
    """By throttled lane, when it may next start a call; None while it is paused or full."""
    return {
        lane: None if not each.places else now if each.count(STEP) else math.ceil(each.next_start_at)
        for lane, each in _read(lane_names).items()
    }


def lock(lane_names: Collection[str]) -> tuple[dict[str, Allowance], set[str]]:
    """The allowances of the throttled lanes, and the lanes whose throttle someone else has locked.

    They stay locked, so that starts are in due order. Waiting for a lock would hold up the other lanes.
    """
    allowances = _read(lane_names, sql.for_update(skip_locked=True))
    # A throttle that is gone limits nothing.
    return allowances, set(_read(set(lane_names) - set(allowances)))


def save(allowances: Mapping[str, Allowance]) -> None:
    paced = {lane: each.next_start_at for lane, each in allowances.items() if each.spent and each.interval}
    for table, id_of, _ in _KINDS:
        if spent := {pk: at for lane, at in paced.items() if (pk := id_of(lane))}:
            sql.execute(
                f"UPDATE {table} {sql.using()} SET next_start_at = CASE id "
                f"{'WHEN %s THEN %s ' * len(spent)}END WHERE id IN {sql.numbers(spent)}",
                [value for pair in spent.items() for value in pair],
            )
