"""Finding executions, and what is shown beside each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from timers.messages import Message as _
from timers.messages import sentences
from timers.models import UNFINISHED, Attempt, Execution, State, Throttle
from timers.models.execution import due_of, first_id_at
from timers.models.reasons import load_reason
from timers.store import clock, sql
from timers.store.firing import lanes
from timers.store.firing.both_tables import OPEN, PAST
from timers.store.queries import holds, timers
from timers.store.queries.pages import Condition, Scan, among, contains, then_join

UNDER_WAY = _("The call is under way, and will not be retried.")
HAS_LABEL = (
    "EXISTS (SELECT 1 FROM timers_label l WHERE l.timer_id = t.timer_id AND `key` = %s AND value = %s)"
)
# The fields of `Execution` in each table.
_IN_BOTH = (
    "t.id, t.app_id, t.timer_id, COALESCE(owner.name, ''), owner.tombstone > 0, t.origin, "
    "COALESCE(t.resent, 0), COALESCE(t.part_index, 0), t.part_count, t.part, t.state, "
    "COALESCE(t.reason, ''), t.due_at, t.attempt_count, t.started_at, COALESCE(t.missed_deadline, 0), "
    "t.followed"
)
_SHOWN = {
    OPEN: f"{_IN_BOTH}, COALESCE(owner.host, ''), t.worker, t.lane, t.ready_at, t.held, t.paused, "
    "COALESCE(t.failures, 0), COALESCE(t.stop_reason, ''), NULL, 0, NULL, NULL",
    PAST: f"{_IN_BOTH}, t.host, t.worker, '', 0, 0, 0, 0, '', "
    "t.finished_at, COALESCE(t.dismissal, 0), t.lateness_ms, t.duration_ms",
}


def load(ids: Sequence[str], apps: Collection[int] | None = None) -> list[Execution]:
    """In the order of `ids`, without those that are gone or of another app."""
    owner = "LEFT JOIN timers_timer owner ON owner.id = t.timer_id"
    queries = (
        f"SELECT {columns} FROM {table} t {sql.using()} {owner} WHERE t.id IN {sql.ids(ids)}"
        for table, columns in _SHOWN.items()
    )
    found = {row[0]: Execution(*row) for row in sql.fetch(" UNION ALL ".join(queries))} if ids else {}
    for each in found.values():
        each.reason, each.stop_reason = load_reason(each.reason), load_reason(each.stop_reason)
    return [found[pk] for pk in ids if pk in found and (apps is None or found[pk].app_id in apps)]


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
    scheduled = "t.origin IN ('schedule', 'backfill')"
    return f"({scheduled} AND SUBSTR(t.id, 22, 8) <> {now_is} AND INSTR(owner.schedule, '\"at\":') > 0)"


def _all_of(conditions: Iterable[Condition], text: str = "({})") -> Condition:
    parts = list(conditions)
    joined = " AND ".join(each[0] for each in parts)
    return (text.format(joined), *(value for each in parts for value in each[1:]))


@dataclass(frozen=True)
class ExecutionSelection:
    """Some executions of these apps. A filter is a field here and a clause in `_conditions`, and no more.

    Only the filters that an index can serve are in `_span` or `_scan_of` instead.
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
    # Of the timer as it is now: the start of its name, and each label's key and value.
    prefix: str = ""
    label: Sequence[Sequence[str]] = ()
    missed_deadline: bool | None = None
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

    def _conditions(self, table: str) -> Iterator[Condition]:
        yield among("t.app_id", self.apps)
        if self.retrying:
            yield ("t.state = 'pending' AND (t.failures > 0 OR t.lost)",)
        elif self.state:
            yield ("t.state = %s", str(self.state))
        if self.host is not None:
            row = "owner" if table == OPEN else "t"
            yield (f"{row}.host = %s", self.host) if self.exact else timers.at_host(self.host, row)
        if self.due is not None:
            yield (f"t.wake_at {'<=' if self.due else '>'} {sql.now_sql()}",)
        if self.timer_contains:
            yield contains("owner.name", self.timer_contains)
        if self.prefix:
            yield timers.starts_with(self.prefix, "owner")
        for label in self.label:
            yield (HAS_LABEL, *label)
        if self.missed_deadline is not None:
            yield (f"t.missed_deadline IS {'NOT ' * self.missed_deadline}NULL",)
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
            yield _all_of([*named, *other._span(), *other._conditions(table)], "NOT ({})")

    def _span(self) -> Iterator[Condition]:
        if self.ids:
            yield among("t.id", self.ids)
        if self.since is not None:
            yield ("t.id >= %s", first_id_at(self.since))
        if self.until is not None:
            yield ("t.id < %s", first_id_at(self.until + 1))

    def _scan_of(self, table: str, ascending: bool, joined: bool, timer_ids: list[int] | None) -> Scan:
        name, state = "execution" if table == OPEN else "history", "pending" if self.retrying else self.state
        # Most succeed, so that narrows nothing. Unfinished ones are in no order by state.
        by_state = state != State.SUCCEEDED if table == PAST else state != State.PENDING
        served: list[Condition]
        if timer_ids is not None:
            index, served = f"{name}_of_timer", [among("t.timer_id", timer_ids)]
        elif not self.ids and state and by_state:
            index, served = f"{name}_by_state", [("t.state = %s", str(state))]
        elif not self.ids and len(self.apps) == 1:
            index, served = f"{name}_of_app", [among("t.app_id", self.apps)]
        else:
            index, served = "PRIMARY", []
        joined |= bool(self.of_live_timers or self.timer_contains or self.prefix or self.besides)
        joined |= table == OPEN and self.host is not None
        where = list(self._conditions(table))
        return Scan(
            f"{table} t {sql.using(index)}",
            [[*served, *self._span()]] if self.apps and timer_ids != [] else [],
            where,
            ascending=ascending,
            join=then_join("timers_timer owner ON owner.id = t.timer_id") if joined else "",
            is_dense=len(where) == 1 and bool(served),
            rows=lambda ids: (load(ids), len(ids)),
        )

    def _scan(self, ascending: bool = False, joined: bool = False) -> Scan:
        tables = (
            [OPEN] if self.retrying or self.state in UNFINISHED else [PAST] if self.state else [OPEN, PAST]
        )
        if isinstance(self.timer, str):
            timer_ids: list[int] | None = timers.ids_named(self.apps, self.timer)
        else:
            timer_ids = None if self.timer is None else [self.timer]
        first, *others = (self._scan_of(table, ascending, joined, timer_ids) for table in tables)
        first.also = others
        return first

    def latest_first(self) -> Scan:
        return self._scan()

    def oldest_first(self) -> Scan:
        return self._scan(ascending=True)

    def replayable(self, as_of: int) -> "ExecutionSelection":
        """What a replay counts, and what it sends."""
        return replace(self, state=State.FAILED, of_live_timers=True, as_of=as_of)

    def among(self, ids: Sequence[str]) -> set[str]:
        if self.ids:
            ids = [pk for pk in ids if pk in self.ids]
        rows = replace(self, ids=ids, timer=None)._scan().everything("t.id") if ids else []
        return {pk for (pk,) in rows}

    def extent(self) -> Extent | None:
        """Exact, so it reads every row that the index cannot rule out. So does `kinds`."""
        found = [row for row in self._scan().everything("COUNT(*), MIN(t.id), MAX(t.id)") if row[0]]
        if not found:
            return None
        counts, firsts, lasts = zip(*found, strict=True)
        return Extent(sum(counts), due_of(min(firsts)), due_of(max(lasts)))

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
        scan = replace(self, of_live_timers=False)._scan(joined=True)
        counts = defaultdict[int, list[int]](lambda: [0] * len(Kinds._fields))
        for app_id, place, count in scan.everything(f"t.app_id, {kind} END, COUNT(*)", "GROUP BY 1, 2"):
            for each in {0, place or 0}:
                counts[app_id][each] += count
        return {app_id: Kinds(*own) for app_id, own in counts.items()}


def lateness(some: Sequence[Execution]) -> dict[str, int]:
    """How late each one's first attempt started, if it has had one."""
    known = {
        each.pk: each.started_at - each.due_at if each.lateness_ms is None else each.lateness_ms
        for each in some
        if each.attempt_count == 1 and each.started_at
    }
    tried = [e.pk for e in some if e.attempt_count > 1 or (e.attempt_count and e.lateness_ms is None)]
    if tried:
        firsts = Attempt.objects.filter(execution_id__in=tried, number=1)
        known.update(firsts.values_list("execution_id", "lateness_ms"))
    return known


def reasons(some: Sequence[Execution]) -> dict[str, str]:
    """Why each is where it is. The backlog of a throttle or hold is too large to write that in each row."""
    throttled = [e for e in some if e.state == State.PENDING and not e.held and lanes.throttle_of(e.lane)]
    now = clock.now() if throttled else 0
    overdue = [each for each in throttled if each.ready_at < now]
    throttle_ids = {execution.pk: lanes.throttle_of(execution.lane) for execution in overdue}
    throttles = Throttle.objects.in_bulk({pk for pk in throttle_ids.values() if pk})
    found = {execution.pk: execution.reason for execution in some}
    for each in some:
        if each.stop_reason:
            found[each.pk] = sentences(each.stop_reason, UNDER_WAY)
    if lined := {each.pk: each.lane for each in some if lanes.hold_of(each.lane)}:
        by_line = holds.reasons(set(lined.values()), clock.now())
        found |= {pk: by_line[lane] for pk, lane in lined.items() if lane in by_line}
    for execution_id, throttle_id in throttle_ids.items():
        if throttle := throttles.get(throttle_id):
            paused, busy = _("Held by the throttle '{}', which is paused."), _("Held by the throttle '{}'.")
            found[execution_id] = (paused if throttle.paused else busy).format(throttle.name)
    return found
