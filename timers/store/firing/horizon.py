"""Finding what has come within a dispatcher's sight, so that no app's backlog hides another's work."""

import math
from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from timers.background.stage import Found
from timers.background.step import BATCH, FEW, Item
from timers.models import SHARDS
from timers.store import ownership, sql

# What is fewer milliseconds overdue than this can still be on time.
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
    edits: bool
    replays: bool
    holds: bool
    old_history: bool
    deadlines: bool


def glance(sight: Sight) -> Glance:
    """Which kinds of work there are. Most of the time there is none, and this is the only statement."""
    places = (
        f"timers_timer {sql.using('timer_to_plan')} WHERE {sight.covers('plan_at')}",
        f"timers_execution {sql.using('execution_to_announce')} WHERE {sight.covers('announce_at')}",
        "timers_ending",
        "timers_deferrededit",
        f"timers_replay {sql.using('replay_to_step')} WHERE step_at <= {sight.now:d}",
        f"timers_hold WHERE step_at <= {sight.now:d}",
        f"timers_marker WHERE name = '{ownership.UNCONVERTED}'",
        f"timers_deadline {sql.using('deadline_by_time')} WHERE at <= {sight.now:d}",
    )
    (found,) = sql.fetch("SELECT " + ", ".join(f"EXISTS (SELECT 1 FROM {place})" for place in places))
    return Glance(*map(bool, found))


def _timers(index: str, without: Collection[int]) -> str:
    others = f"id NOT IN {sql.numbers(without)}" if without else "TRUE"
    return f"timers_timer {sql.using(index)} WHERE {others}"


class DueTimers:
    """Finds the timers to plan."""

    def __init__(self, look: Callable[[], Sight]) -> None:
        self._look = look
        # The apps that had more than their share at the last search.
        self.crowded: list[int] = []
        self._small_went_last = False

    def nearest(self, without: Collection[int]) -> Found:
        """All of them, or else in turn: all of the small apps, and what is next and overdue of the others.

        A timer's calls may wait for its lock, so a small app shares no long transaction with a backlog.
        """
        sight, by_app = self._look(), _timers("timer_of_app_to_plan", without)
        covered = sight.covers("plan_at")
        if not self.crowded:
            by_time = _timers("timer_to_plan", without)
            rows = sql.fetch(f"SELECT app_id, id FROM {by_time} AND {covered} ORDER BY plan_at LIMIT {BATCH}")
            if len(rows) < BATCH:
                return Found([Item(*row) for row in rows])
        query = (
            f"SELECT app_id, id FROM {by_app} AND app_id IN {{keys}} AND {covered} ORDER BY app_id, plan_at"
        )
        others = set(sql.column("SELECT id FROM timers_app")).difference(self.crowded)
        heads = sql.first_of_each(query, others, FEW + 1)
        small = [Item(*row) for rows in heads.values() if len(rows) <= FEW for row in rows]
        large = self.crowded + [app_id for app_id, rows in heads.items() if len(rows) > FEW]
        self._small_went_last = bool(small) and not (large and self._small_went_last)
        if self._small_went_last:
            self.crowded = large
            return Found(small, bool(large))
        items, self.crowded = _from_fronts(by_app, sight, large, from_the_end=False)
        return Found(items, bool(small or self.crowded))

    def farthest(self, without: Collection[int]) -> Found:
        """Of the crowded apps, what has just come into sight."""
        by_app = _timers("timer_of_app_to_plan", without)
        items, crowded = _from_fronts(by_app, self._look(), self.crowded, from_the_end=True)
        return Found(items, bool(crowded))


def _from_fronts(
    timers: str, sight: Sight, apps: list[int], from_the_end: bool
) -> tuple[list[Item], list[int]]:
    """An equal share of each app's timers, and the apps that have more."""
    share = math.ceil(BATCH / max(len(apps), 1))
    overdue, next_due, newest = sight.fronts("plan_at", share)
    items, crowded = [], set()
    for front in [newest] if from_the_end else [next_due, overdue]:
        query = f"SELECT app_id, id, plan_at FROM {timers} AND app_id = %s AND {front}"
        for app_id, found in groupby(sql.fetch_together([(query, [app]) for app in apps]), itemgetter(0)):
            _, ids, times = zip(*found, strict=True)
            adjacent = []
            if len(ids) == share:
                crowded.add(app_id)
                if times[0] == times[-1] and len(apps) <= FEW:
                    adjacent = _adjacent(
                        f"{timers} AND app_id = {app_id:d}", sight, times[0], share, from_the_end
                    )
            items += [Item(app_id, pk) for pk in (adjacent if len(adjacent) == share else ids)]
    return items, sorted(crowded)


def _adjacent(timers: str, sight: Sight, at: int, most: int, from_the_end: bool) -> list[int]:
    """Of very many timers that are due at one instant, a batch whose ids follow each other.

    The index gives them shard by shard. Planning, claiming and recording would then each touch a page for
    every row, where these share a few.
    """
    shards = range(SHARDS) if at < sight.now else sight.shards
    head = f"ORDER BY id {'DESC' * from_the_end} LIMIT {most // len(shards) + FEW}"
    query = f"SELECT id FROM {timers} AND plan_at = {at:d} AND shard = %s {head}"
    rows = sql.fetch_together([(query, [shard]) for shard in shards])
    return sorted((pk for (pk,) in rows), reverse=from_the_end)[:most]
