"""Finding what has come within a dispatcher's sight, so that no app's backlog hides another's work."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from timers.models import SHARDS
from timers.store import homes, sql

BATCH_TIMERS = 1000
# An app with more timers to plan than this has a backlog.
FEW_TIMERS = 250
# What is less overdue than this can still be on time, near enough.
RECENT = 1000


class Sight(NamedTuple):
    shards: Sequence[int]
    now: int
    horizon: int

    def covers(self, column: str) -> str:
        if len(self.shards) == SHARDS:
            return f"{column} <= {self.horizon:d}"
        # Any dispatcher takes what is overdue, so a shard whose holder died does not wait for its lease.
        mine = sql.numbers(self.shards)
        return f"{column} <= {self.horizon:d} AND (shard IN {mine} OR {column} < {self.now:d})"

    def fronts(self, column: str, limit: int) -> list[str]:
        """Three ways into a backlog: the overdue, what is due next, and what has only just come into sight.

        Work that is on time is always near one of the last two, however much is overdue or due at once.
        """
        covered, recent = self.covers(column), self.now - RECENT
        return [
            f"{covered} AND {column} < {recent:d} ORDER BY {column} LIMIT {limit}",
            f"{covered} AND {column} >= {recent:d} ORDER BY {column} LIMIT {limit}",
            f"{covered} AND {column} >= {recent:d} ORDER BY {column} DESC LIMIT {limit}",
        ]


class Glance(NamedTuple):
    timers: bool
    announcements: bool
    endings: bool


def glance(sight: Sight) -> Glance:
    """Which kinds of work there are. Most of the time there is none, and this is the only statement."""
    places = (
        f"timers_timer {sql.using('timer_to_plan')} WHERE {sight.covers('plan_at')}",
        f"timers_execution {sql.using('execution_to_announce')} WHERE {sight.covers('announce_at')}",
        "timers_ending",
    )
    (found,) = sql.fetch("SELECT " + ", ".join(f"EXISTS (SELECT 1 FROM {place})" for place in places))
    return Glance(*map(bool, found))


def timers_to_plan(sight: Sight, backlogged: Collection[int]) -> tuple[list[int], set[int]]:
    """One batch of the timers of apps without a backlog, and the apps that turn out to have one."""
    by_app: dict[int, list[int]] = defaultdict(list)
    rows = (
        []
        if backlogged
        else sql.fetch(
            f"SELECT app_id, id FROM timers_timer {sql.using('timer_to_plan')} "
            f"WHERE {sight.covers('plan_at')} ORDER BY plan_at LIMIT {BATCH_TIMERS}"
        )
    )
    if backlogged or len(rows) == BATCH_TIMERS:
        query = (
            f"SELECT app_id, id FROM timers_timer {sql.using('timer_of_app_to_plan')} "
            f"WHERE app_id IN {{keys}} AND {sight.covers('plan_at')} ORDER BY app_id, plan_at"
        )
        apps = set(sql.column("SELECT id FROM timers_app")).difference(backlogged)
        rows = [row for some in sql.first_of_each(query, apps, FEW_TIMERS + 1).values() for row in some]
    for app_id, timer_id in rows:
        by_app[app_id].append(timer_id)
    batch: list[int] = []
    behind = set()
    for app_id, timer_ids in sorted(by_app.items(), key=lambda each: len(each[1])):
        if len(timer_ids) <= min(FEW_TIMERS, BATCH_TIMERS - len(batch)):
            batch += timer_ids
        else:
            behind.add(app_id)
    return batch, homes.here(behind)


def _adjacent(of_app: str, sight: Sight, at: int, from_the_end: bool) -> list[int]:
    """Of very many timers that are due at one instant, a batch whose ids follow each other.

    The index gives them shard by shard. Planning, claiming and recording would then each touch a page for
    every row, where these share a few.
    """
    shards = range(SHARDS) if at < sight.now else sight.shards
    head = f"ORDER BY id {'DESC' * from_the_end} LIMIT {BATCH_TIMERS * 3 // 2 // len(shards)}"
    rows = sql.fetch_together([(f"{of_app} AND plan_at = %s AND shard = %s {head}", (at, n)) for n in shards])
    return sorted((pk for pk, _ in rows), reverse=from_the_end)[:BATCH_TIMERS]


def backlog_to_plan(sight: Sight, app_id: int) -> list[list[int]]:
    """A batch of an app's timers from each front, the most urgent first."""
    index = sql.using("timer_of_app_to_plan")
    of_app = f"SELECT id, plan_at FROM timers_timer {index} WHERE app_id = {app_id:d}"

    def batch_at(front: str, from_the_end: bool) -> list[int]:
        rows = sql.fetch(f"{of_app} AND {front}")
        is_one_instant = len(rows) == BATCH_TIMERS and rows[0][1] == rows[-1][1]
        adjacent = _adjacent(of_app, sight, rows[0][1], from_the_end) if is_one_instant else []
        return adjacent if len(adjacent) == BATCH_TIMERS else [pk for pk, _ in rows]

    overdue, next_due, newest = map(batch_at, sight.fronts("plan_at", BATCH_TIMERS), (False, False, True))
    return [batch for batch in (next_due, sorted(set(newest) - set(next_due)), overdue) if batch]
