"""A ticket is one reading of an execution, with all that is needed to judge and send it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

from timers.models import Fence, Origin
from timers.models.execution import CHANGE_BITS, UNKNOWN_REVISION, due_of, run_of
from timers.models.fields import spell_out
from timers.store import sql
from timers.store.firing import shared_events
from timers.store.firing.both_tables import OPEN, PAST


class RetryPolicy(NamedTuple):
    max_attempts: int
    backoff: int
    max_backoff: int
    stop_on: frozenset[int]


@lru_cache(maxsize=1000)
def _policy(stored: str) -> RetryPolicy:
    retry = json.loads(spell_out(stored))
    backoff, max_backoff = round(retry["backoff"] * 1000), round(retry["max_backoff"] * 1000)
    return RetryPolicy(retry["max_attempts"], backoff, max_backoff, frozenset(retry["stop_on"]))


@dataclass(slots=True)
class Ticket:
    scheduled_for: int
    id: str
    app_id: int
    timer_id: int
    origin: str
    resent: int
    turn: int
    part_index: int
    part_count: int | None
    part: str | None
    lane: str
    depends_on_others: bool
    paused: bool
    released: bool | None
    state: str
    version: int
    due_at: int
    ready_at: int
    wake_at: int
    attempt_count: int
    failures: int
    lost: bool
    losses: int
    stop_reason: str
    claim: int
    worker: str
    started_at: int
    claimed_revision: int | None
    followed: int | None
    left_out: bool | None
    missed_deadline: bool | None
    has_extras: bool
    # From its app and its timer:
    app_name: str
    name: str
    host: str
    retry: str
    expires_after: int | None
    catch_up: str
    overlap: str
    on_success: str | None
    on_failure: str | None
    awaited_due: int | None
    series: int
    weight: int
    # Its timer has changed or its app was removed, and the row has yet to follow.
    outdated: bool
    fence: int | None
    app_has_holds: bool
    target: str | None
    secrets: str | None
    sealed_signing_secrets: str | None
    extras: str | None
    traceparent: str | None
    tracestate: str | None
    # Filled in by `claims`:
    signing_secrets: tuple[str, ...] = ()
    rescued: bool = False
    # Milliseconds to wait after the claim, so that a throttle's calls start evenly.
    delay: float = 0
    # From then on a hold may concern it, so it cannot be claimed as it was read.
    held_from: float = math.inf
    # Those of its several destinations that are held.
    passed_over: tuple[str, ...] = ()
    # Its call counts against a throttle's `max_in_flight`.
    holds_a_place: bool = False

    @property
    def run(self) -> str:
        return run_of(self.id)

    @property
    def is_on_schedule(self) -> bool:
        """As `ON_SCHEDULE`."""
        return self.origin == Origin.SCHEDULE and not self.resent

    @property
    def is_followed(self) -> bool:
        """By a follow-up, or by its timer's next fixed delay."""
        return bool(self.on_success or self.on_failure or self.awaited_due)

    @property
    def is_awaited(self) -> bool:
        """Another execution may be waiting for it to end."""
        return self.holds_a_place or self.overlap != "allow" or self.is_followed

    @property
    def sent_revision(self) -> int | None:
        """The timer's revision when the latest attempt was claimed."""
        if self.claimed_revision is None:
            return self.version >> CHANGE_BITS
        return None if self.claimed_revision == UNKNOWN_REVISION else self.claimed_revision

    @property
    def policy(self) -> RetryPolicy:
        return _policy(self.retry)

    @property
    def is_moving(self) -> bool:
        """Its app is leaving this database, or has yet to arrive in it."""
        return self.fence is not None and self.fence >= Fence.CLOSED

    def is_expired(self, now: int) -> bool:
        return self.expires_after is not None and now > self.due_at + self.expires_after


# The schedule gave it, and nobody has sent it again.
ON_SCHEDULE = "(origin = 'schedule' AND resent IS NULL)"

_NAMES = Ticket.__slots__[1 : Ticket.__slots__.index("app_name")]
_READ = {
    **{name: f"e.{name}" for name in _NAMES},
    **{name: f"COALESCE(e.{name}, 0)" for name in ("resent", "part_index", "failures", "lost", "losses")},
    "stop_reason": "COALESCE(e.stop_reason, '')",
    "has_extras": "e.extras IS NOT NULL",
}
_ONCE_ENDED = {
    **dict.fromkeys(
        ("depends_on_others", "paused", "ready_at", "wake_at", "failures", "lost", "losses"), "0"
    ),
    "lane": "''",
    "stop_reason": "''",
    "claim": "0",
    "worker": "''",
    "claimed_revision": "NULL",
    "released": "NULL",
}
_EXECUTION = {OPEN: ", ".join(_READ.values()), PAST: ", ".join((_READ | _ONCE_ENDED).values())}
# What an execution sends beside its timer's target weighs like a body.
EXTRAS_BYTES = "COALESCE(LENGTH(e.extras), 0)"
WEIGHT = f"t.weight + ({EXTRAS_BYTES} >> 15)"
_TIMER = (
    "a.name, t.name, COALESCE(t.host, ''), t.retry, t.expires_after, t.catch_up, t.overlap, "
    f"t.on_success, t.on_failure, t.awaited_due, t.series, {WEIGHT}, "
    f"d.changed > e.version >> {CHANGE_BITS} OR a.removed_at IS NOT NULL, f.number, "
    "e.app_id IN (SELECT app_id FROM timers_hold)"
)
_TO_SEND = ("t.target", "t.secrets", "a.signing_secrets", "e.extras", "t.traceparent", "t.tracestate")


def load(ids: Sequence[str], targets_where: str = "1 = 0", table: str = OPEN) -> list[Ticket]:
    """In id order, which is due order. Targets can be large, so each caller says which ones it needs."""
    to_send = ", ".join(f"CASE WHEN {targets_where} THEN {column} END" for column in _TO_SEND)
    found: list[tuple[Any, ...]] = []
    for chunk in sql.chunks(sorted(ids)):
        found += sql.fetch(
            f"SELECT {_EXECUTION[table]}, {_TIMER}, {to_send} "
            f"FROM {table} e {sql.using()} LEFT JOIN timers_timer t ON t.id = e.timer_id "
            "LEFT JOIN timers_app a ON a.id = e.app_id LEFT JOIN timers_fence f ON f.app_id = e.app_id "
            "LEFT JOIN timers_deferrededit d ON d.timer_id = e.timer_id "
            f"WHERE e.id IN {sql.ids(chunk)} ORDER BY e.id"
        )
    # Most columns hold one value. Sharing it keeps the tickets small, and in the processor's cache.
    columns = (repeat(c[0], len(c)) if c.count(c[0]) == len(c) else c for c in zip(*found, strict=True))
    tickets = list(map(Ticket, [due_of(row[0]) for row in found], *columns)) if found else []
    for ticket in tickets:
        ticket.target = ticket.target and spell_out(ticket.target)
    shared_events.fill_in(tickets)
    return tickets


def lock(ids: Sequence[str], skip_locked: bool = False, table: str = OPEN) -> dict[str, int]:
    """Lock executions, and return their versions."""
    versions: dict[str, int] = {}
    for chunk in sql.chunks(sorted(ids)):
        query = f"SELECT id, version FROM {table} {sql.using()} WHERE id IN {sql.ids(chunk)}"
        versions.update(sql.fetch(f"{query} {sql.for_update(skip_locked)}"))
    return versions


def lock_and_load(ids: Sequence[str], skip_locked: bool = False) -> list[Ticket]:
    """Also those that have ended. Under its timer's lock none is missed, as none can be sent again."""
    # Two statements, because MariaDB cannot lock just one side of a join.
    found = load(list(locked := lock(ids, skip_locked)))
    if ended := lock([pk for pk in ids if pk not in locked], skip_locked, PAST):
        return sorted([*found, *load(list(ended), table=PAST)], key=attrgetter("id"))
    return found


def lock_timers(timer_ids: set[int], skip_locked: bool = False) -> set[int]:
    if not timer_ids:
        return set()
    query = f"SELECT id FROM timers_timer {sql.using()} WHERE id IN {sql.marks(timer_ids)}"
    return set(sql.column(f"{query} {sql.for_update(skip_locked)}", sorted(timer_ids)))
