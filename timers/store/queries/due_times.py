"""The due times of a coming span, in order or counted.

An index has the one-shots in order. The repeating timers are read whole, and their schedules give the rest.
"""

import heapq
import json
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, takewhile
from typing import NamedTuple

from timers import timing
from timers.errors import Invalid
from timers.messages import Message as _
from timers.models.execution import due_of, first_id_at
from timers.store import sql
from timers.store.firing import planning
from timers.store.queries.pages import SEARCH_SECONDS, WINDOW, Condition, among, select, then_join
from timers.store.queries.timers import TimerSelection
from timers.timing.durations import DAY

FARTHEST = 31 * DAY

# As in the index: a due time, and its timer's shard and id.
Key = tuple[int, ...]
_KEY = "t.plan_at, t.shard, t.id"


class Due(NamedTuple):
    at: int
    shard: int
    timer_id: int
    name: str
    app_id: int


class _Repeating(NamedTuple):
    schedule: str
    calendar_id: int | None
    anchor: int
    next_due: int
    runs: int


def span(since: int | None, until: int | None, now: int) -> tuple[int, int]:
    """What was asked for, without the part that has passed. Raises Invalid."""
    if until is not None and since is not None and until < since:
        raise Invalid(_("It is before the start of the span."), "until")
    if until is not None and since is not None and until - since > FARTHEST:
        raise Invalid(_("A span may have at most 31 days."), "until")
    for field, at in (("until", until), ("since", since)):
        if at is not None and at > now + FARTHEST:
            raise Invalid(_("It may be at most 31 days ahead."), field)
    return max(since or 0, now), now + FARTHEST if until is None else until


def _by_time(apps: Sequence[int]) -> tuple[str, list[Condition]]:
    if len(apps) == 1:
        return f"timers_timer t {sql.using('timer_of_app_to_plan')}", [among("t.app_id", apps)]
    return f"timers_timer t {sql.using('timer_to_plan')}", []


def _beyond(key: Sequence[object], column: str = "t.plan_at") -> Condition:
    at, shard, pk = key
    later = f"{column} > %s OR {column} = %s AND (t.shard > %s OR t.shard = %s AND t.id > %s)"
    return (f"{column} >= %s AND ({later})", at, at, at, shard, shard, pk)


def _one_shots(chosen: TimerSelection, after: Key, until: int, most: int) -> tuple[list[Due], Key | None]:
    """If time runs out, also the key up to which they were searched."""
    table, served = _by_time(chosen.apps)
    deadline, found = time.monotonic() + SEARCH_SECONDS, list[Due]()
    while True:
        ahead = [*served, _beyond(after), ("t.plan_at <= %s", until)]
        ends = select(_KEY, table, ahead, f"ORDER BY {_KEY} LIMIT 1 OFFSET {WINDOW - 1}")
        where = [*ahead, ("t.repeats IS NULL AND t.plan_error = ''",), *chosen.conditions()]
        for at, shard, pk in ends:
            within = "t.plan_at < %s OR t.plan_at = %s AND (t.shard < %s OR t.shard = %s AND t.id <= %s)"
            where.append((f"t.plan_at <= %s AND ({within})", at, at, at, shard, shard, pk))
        found += map(
            Due._make, select(f"{_KEY}, t.name, t.app_id", table, where, f"ORDER BY {_KEY} LIMIT {most}")
        )
        if len(found) >= most or not ends:
            return found[:most], None
        after = ends[0]
        if time.monotonic() > deadline:
            return found, after


def _planned(chosen: TimerSelection, after: Key, until: int, most: int) -> list[Due]:
    """The next few seconds have their executions already, and the cursors are past them."""
    due, index = "SUBSTR(e.id, 1, 11)", sql.using("execution_of_app")
    rows = select(
        f"DISTINCT {due}, t.shard, t.id, t.name, t.app_id",
        f"timers_execution e {index} {then_join('timers_timer t ON t.id = e.timer_id')}",
        [
            among("e.app_id", chosen.apps),
            ("e.id >= %s AND e.id < %s", first_id_at(after[0]), first_id_at(until + 1)),
            ("e.origin = 'schedule' AND NOT t.paused",),
            _beyond((first_id_at(after[0]), *after[1:]), due),
            *chosen.conditions(),
        ],
        f"ORDER BY 1, 2, 3 LIMIT {most}",
    )
    return [Due(due_of(start), *timer) for start, *timer in rows]


class _Schedules:
    """The repeating timers that are due by some time."""

    def __init__(self, chosen: TimerSelection, until: int) -> None:
        rows = select(
            f"t.shard, t.id, t.name, t.app_id, {', '.join(_Repeating._fields)}",
            f"timers_timer t {sql.using('timer_unplannable')}",
            [("t.plan_error = '' AND t.repeats = 1 AND t.plan_at <= %s", until), *chosen.conditions()],
        )
        self.timers = [(row[:4], _Repeating._make(row[4:])) for row in rows]
        self._until = until
        self._calendars = planning.load_calendars(timer.calendar_id for _, timer in self.timers)
        self._loaded: dict[tuple[str, int | None], timing.Schedule] = {}

    def _load(self, timer: _Repeating) -> timing.Schedule | None:
        """None unless its cursor can be followed by a due time that is known now."""
        schedule = self._loaded.get(key := (timer.schedule, timer.calendar_id))
        if schedule is None or schedule.interval:  # which has an anchor of its own
            try:
                calendar = self._calendars.get(timer.calendar_id)
                schedule = timing.Schedule.load(json.loads(timer.schedule), timer.anchor, calendar)
            except timing.TimingError:
                return None
            self._loaded[key] = schedule
        return None if schedule.one_shot or schedule.fixed_delay else schedule

    def times(self, timer: _Repeating, since: int) -> Iterator[int]:
        if timer.next_due >= since:
            yield timer.next_due
        if not (schedule := self._load(timer)):
            return
        left, at = None, max(timer.next_due, since - 1)
        if schedule.max_runs:
            left = schedule.max_runs - timer.runs - 1 - schedule.count_between(timer.next_due + 1, at)
        while (left is None or left > 0) and (due := schedule.next_after(at)) and due <= self._until:
            yield due
            left, at = left and left - 1, due

    def batches_after_cursor(self, timer: _Repeating) -> Iterator[tuple[Sequence[int], int]]:
        """Each with how many of its times count."""
        if schedule := self._load(timer):
            left = schedule.max_runs and schedule.max_runs - timer.runs - 1
            for batch in schedule.batches(timer.next_due + 1, self._until):
                yield batch, (own := len(batch) if left is None else min(left, len(batch)))
                left = left and left - own


def page(
    chosen: TimerSelection, since: int, until: int, after: Key, size: int
) -> tuple[list[Due], Key | None]:
    """The first that come after a key, if one is given, and the key to go on after if more may follow."""
    after = max(after, (since, -1, 0))
    one_shots, searched_to = _one_shots(chosen, after, until, size + 1)
    if len(one_shots) > size:
        until = one_shots[-1].at
    schedules = _Schedules(chosen, until)

    def own(who: tuple[int, int, str, int], timer: _Repeating) -> Iterator[Due]:
        since = after[0] + (who[:2] <= after[1:])
        return (Due(at, *who) for at in schedules.times(timer, since))

    # The executions are read last, so one that is planned meanwhile is seen, perhaps twice.
    planned = _planned(chosen, after, until, size + 1)
    merged = heapq.merge(one_shots, planned, *(own(*each) for each in schedules.timers))
    known = takewhile(lambda due: not searched_to or due[:3] <= searched_to, merged)
    found = [due for due, _same in islice(groupby(known), size + 1)]
    return found[:size], found[size - 1][:3] if len(found) > size else searched_to


def counts(apps: Sequence[int], starts: range, now: int) -> list[int]:
    """How many are still to be planned in each of these equal spans."""
    place = f"(t.plan_at - {starts.start:d}) {'DIV' if sql.is_mysql() else '/'} {starts.step:d}"
    cursors = [among("t.app_id", apps), ("t.plan_at >= %s AND t.plan_at < %s", now, starts.stop)]
    # From the index alone, which has the cursors of both kinds.
    table = f"timers_timer t {sql.using('timer_of_app_to_plan')}"
    found = Counter[int](dict(select(f"{place}, COUNT(*)", table, cursors, "GROUP BY 1")))
    schedules = _Schedules(TimerSelection(apps), starts.stop - 1)
    # An interval's times follow from its cursor, so timers that agree in these have the same.
    alike: dict[object, list[_Repeating]] = {}
    for _who, timer in schedules.timers:
        runs = timer.runs if '"max_runs"' in timer.schedule else 0
        alike.setdefault(timer._replace(anchor=0, runs=runs), []).append(timer)
    for timers in alike.values():
        for batch, length in schedules.batches_after_cursor(timers[0]):
            first = bisect_left(batch, now)
            while first < length:
                number = (batch[first] - starts.start) // starts.step
                end = bisect_left(batch, starts[number] + starts.step, first, length)
                found[number] += (end - first) * len(timers)
                first = end
    return [found[number] for number in range(len(starts))]
