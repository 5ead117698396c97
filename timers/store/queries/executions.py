"""Finding executions, and what is shown beside each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from timers.messages import Message as _
from timers.messages import sentences
from timers.models import FINISHED, Attempt, Execution, State, Throttle, Timer
from timers.models.execution import SERIES_NUMBERS, first_id_at
from timers.store import sql
from timers.store.firing import lanes
from timers.store.queries import timers
from timers.store.queries.pages import Condition, Scan, among, contains, then_join

UNDER_WAY = _("The call is under way, and will not be retried.")


def in_state(state: str) -> str:
    # The rest is true of every finished row. Saying so lets the index on the state give them in id order.
    return f"t.state = '{State(state)}'" + " AND t.lane = '' AND t.wake_at IS NULL" * (state in FINISHED)


class Extent(NamedTuple):
    number: int
    # The first and the last due time.
    since: int
    until: int


class Kinds(NamedTuple):
    """How many executions there are, and how many of them a replay's confirmation must mention."""

    total: int
    deleted: int
    paused: int
    set_again: int

    @property
    def touched(self) -> int:
        return self.paused + self.set_again

    @property
    def untouched(self) -> int:
        return self.total - self.deleted - self.touched


def _of_one_shot_set_again() -> str:
    now_is = (
        "CAST(LPAD(LOWER(HEX(owner.series)), 8, '0') AS BINARY)"
        if sql.is_mysql()
        else "PRINTF('%%08x', owner.series)"
    )
    scheduled = f"t.origin <> 'run' AND SUBSTR(t.id, 22, 8) < '{len(SERIES_NUMBERS):08x}'"
    return f"({scheduled} AND SUBSTR(t.id, 22, 8) <> {now_is} AND INSTR(owner.schedule, '\"at\":') > 0)"


def _all_of(conditions: Iterable[Condition], text: str = "({})") -> Condition:
    parts = list(conditions)
    joined = " AND ".join(each[0] for each in parts)
    return (text.format(joined), *(value for each in parts for value in each[1:]))


@dataclass(frozen=True)
class ExecutionSelection:
    """Some executions of these apps. A filter is a field here and a clause in `_conditions`, and no more.

    Only the filters that an index can serve are in `latest_first` instead.
    """

    apps: Sequence[int]
    # A name, which also finds the history of deleted timers; or else one timer's id.
    timer: str | int | None = None
    timer_contains: str | None = None
    ids: Sequence[str] = ()
    state: str | None = None
    # Due times, both inclusive.
    since: int | None = None
    until: int | None = None
    # With any port, if it has none.
    host: str | None = None
    # Only the destination that is spelled so, as on a row of the dashboard.
    exact: bool = False
    # Of pending ones: those that could have started by now, or else the others.
    due: bool | None = None
    # Those that wait for a retry, whatever `state` says.
    retrying: bool = False
    # They have been failed, or waiting for a later retry, since this instant.
    as_of: int | None = None
    of_live_timers: bool = False
    # Not of a paused timer, nor of a one-shot that was set again.
    of_untouched_timers: bool = False
    besides: Sequence["ExecutionSelection"] = ()
    # Among `besides`: the replay whose selection this is.
    replay_id: int | None = None

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "ExecutionSelection":
        return cls(**{**stored, "besides": [cls.load(each) for each in stored["besides"]]})

    def _conditions(self) -> Iterator[Condition]:
        yield among("t.app_id", self.apps)
        if self.retrying:
            yield ("t.state = 'pending' AND (t.failures > 0 OR t.lost)",)
        elif self.state:
            yield ("t.state = %s", str(self.state))
        if self.host is not None:
            yield ("t.host = %s", self.host) if self.exact else timers.at_host(self.host)
        if self.due is not None:
            yield (f"t.wake_at {'<=' if self.due else '>'} {sql.now_sql()}",)
        if self.timer_contains:
            yield contains("owner.name", self.timer_contains)
        if self.as_of is not None and self.retrying:
            yield ("t.started_at <= %s AND (t.ready_at > %s OR t.paused)", self.as_of, self.as_of)
        elif self.as_of is not None:
            yield ("t.finished_at <= %s", self.as_of)
        if self.of_live_timers:
            yield ("owner.tombstone = 0" + " AND NOT t.paused" * self.retrying,)
        if self.of_untouched_timers:
            yield (f"NOT owner.paused AND NOT {_of_one_shot_set_again()}",)
        for other in self.besides:
            named = [("owner.name = %s", other.timer)] if other.timer else []
            yield _all_of([*named, *other._span(), *other._conditions()], "NOT ({})")

    def _span(self) -> Iterator[Condition]:
        if self.ids:
            yield among("t.id", self.ids)
        if self.since is not None:
            yield ("t.id >= %s", first_id_at(self.since))
        if self.until is not None:
            yield ("t.id < %s", first_id_at(self.until + 1))

    def _scan(self, index: str, ranges: Sequence[Sequence[Condition]], joined: bool = False) -> Scan:
        joined = joined or self.of_live_timers or bool(self.timer_contains or self.besides)
        return Scan(
            f"timers_execution t {sql.using(index)}",
            [[*each, *self._span()] for each in ranges if self.apps],
            list(self._conditions()),
            join=then_join("timers_timer owner ON owner.id = t.timer_id") if joined else "",
        )

    def _index(self) -> tuple[str, list[list[Condition]]]:
        if self.timer is not None:
            ids = timers.ids_named(self.apps, self.timer) if isinstance(self.timer, str) else [self.timer]
            return "execution_of_timer", [[among("t.timer_id", ids)]] if ids else []
        state = State.PENDING if self.retrying else self.state
        if not self.ids and state and state != State.SUCCEEDED:  # most succeed, so that narrows nothing
            return "execution_by_state", [[(in_state(state),)]]
        if not self.ids and len(self.apps) == 1:
            return "execution_of_app", [[among("t.app_id", self.apps)]]
        return "PRIMARY", [[]]

    def latest_first(self) -> Scan:
        return self._scan(*self._index())

    def oldest_first(self) -> Scan:
        """For a replay, whose span is that of its executions. Pending ones are in no order by state."""
        unordered = replace(self, retrying=False, state=None) if self.retrying else self
        return replace(self._scan(*unordered._index()), ascending=True)

    def replayable(self, as_of: int) -> "ExecutionSelection":
        """What a replay counts, and what it sends."""
        return replace(self, state=State.FAILED, of_live_timers=True, as_of=as_of)

    def among(self, ids: Sequence[str]) -> set[str]:
        return {row[0] for row in self._scan("PRIMARY", [[among("t.id", ids)]]).everything("t.id")}

    def extent(self) -> Extent | None:
        """Exact, so it reads every row that the index cannot rule out. So does `kinds`."""
        for count, *ids in self.latest_first().everything("COUNT(*), MIN(t.id), MAX(t.id)"):
            return Extent(count, *(int(each[:11], 16) for each in ids)) if count else None
        return None

    def last_backfilled_at(self) -> int | None:
        found = self.latest_first().everything("MAX(CASE WHEN t.origin = 'backfill' THEN t.due_at END)")
        return max((at for (at,) in found if at is not None), default=None)

    def kinds(self) -> dict[int, Kinds]:
        """By app, also those that `of_live_timers` leaves out. None is counted as two kinds."""
        kind = (
            "CASE WHEN owner.tombstone THEN 1 "
            + ("WHEN t.paused THEN 2" if self.retrying else "WHEN owner.paused THEN 2")
            + f" WHEN {_of_one_shot_set_again()} THEN 3" * (not self.retrying)
        )
        scan = replace(self, of_live_timers=False)._scan(*self._index(), joined=True)
        counts = defaultdict[int, list[int]](lambda: [0] * len(Kinds._fields))
        for app_id, place, count in scan.everything(f"t.app_id, {kind} END, COUNT(*)", "GROUP BY 1, 2"):
            for each in {0, place or 0}:
                counts[app_id][each] += count
        return {app_id: Kinds(*own) for app_id, own in counts.items()}


def timer_names(some: Sequence[Execution]) -> dict[int, str]:
    return dict(Timer.objects.filter(pk__in={each.timer_id for each in some}).values_list("pk", "name"))


def lateness(some: Sequence[Execution]) -> dict[str, int]:
    """How late each one's first attempt started, if it has had one."""
    under_way = {e.pk: e.started_at - e.due_at for e in some if e.attempt_count == 1 and e.started_at}
    tried = [execution.pk for execution in some if execution.attempt_count]
    recorded = Attempt.objects.filter(execution__in=tried, number=1).values_list("execution", "lateness_ms")
    return {**under_way, **dict(recorded)}


def reasons(some: Sequence[Execution], now: int) -> dict[str, str]:
    """Why each is where it is. A throttle's backlog is too large to write that into every row."""
    overdue = [e for e in some if e.state == State.PENDING and not e.held and e.ready_at < now]
    throttle_ids = {execution.pk: lanes.throttle_of(execution.lane) for execution in overdue}
    throttles = Throttle.objects.in_bulk({pk for pk in throttle_ids.values() if pk})
    found = {execution.pk: execution.reason for execution in some}
    for each in some:
        if each.stop_reason and each.state not in FINISHED:
            found[each.pk] = sentences(each.stop_reason, UNDER_WAY)
    for execution_id, throttle_id in throttle_ids.items():
        if throttle := throttles.get(throttle_id):
            paused, busy = _("Held by the throttle '{}', which is paused."), _("Held by the throttle '{}'.")
            found[execution_id] = (paused if throttle.paused else busy).format(throttle.name)
    return found
