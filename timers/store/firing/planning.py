"""Turning due times into executions.

One transaction holds the timers' locks, inserts their executions and moves their cursors, so a due time
is planned exactly once, whoever crashes.
"""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from timers import timing
from timers.background.stage import LONGEST_REST_SECONDS
from timers.background.step import ROW_BYTES, Step
from timers.messages import Message as _
from timers.models import Calendar, Origin, Phase, State, Timer
from timers.models.execution import CHANGE_BITS, TURNS, due_of, execution_id, run_id, run_of
from timers.store import ownership, sql
from timers.store.firing import announcing, both_tables, deadline_notes, lanes, tickets
from timers.store.firing.announcing import Announcement
from timers.store.firing.horizon import RECENT
from timers.store.firing.transitions import Transitions

log = logging.getLogger(__name__)

# Of the due times that were missed and never planned, only the newest get executions.
CATCH_UP_LIMIT = 1000
RETRY_UNPLANNABLE = LONGEST_REST_SECONDS * 1000

COLUMNS = (
    *("id", "app_id", "timer_id", "shard", "origin", "turn"),
    *("part_index", "part_count", "part", "lane", "depends_on_others"),
    *("state", "version", "due_at", "ready_at", "wake_at", "announce_at"),
)
SCHEDULED = Origin.SCHEDULE.value  # looking it up for each row would show in a burst
_announced = itemgetter(*map(COLUMNS.index, ("ready_at", "id", "lane", "app_id")))


class Planned(NamedTuple):
    """What planning reads of a timer."""

    id: int
    app_id: int
    shard: int
    schedule: str
    anchor: int
    calendar_id: int | None
    revision: int
    series: int
    next_due: int
    runs: int
    parts: str | None
    host: str
    throttle_id: int | None
    overlap: str
    catch_up: str
    paused: bool
    succeed_within: int | None

    @property
    def route(self) -> lanes.Route:
        return lanes.route_of(self.app_id, self.host, self.throttle_id, self.overlap, self.catch_up)


def load_calendars(ids: Iterable[int | None]) -> dict[int | None, timing.Calendar]:
    wanted = {calendar_id for calendar_id in ids if calendar_id is not None}
    rows = Calendar.objects.filter(pk__in=wanted).values_list("pk", "days") if wanted else []
    return {pk: timing.Calendar.load(days) for pk, days in rows}


def read(timer_ids: Sequence[int], condition: str = "1 = 1", lock: str = "") -> list[Planned]:
    # A long list of parts is read only when its timer's turn has come.
    short_parts = f"CASE WHEN LENGTH(parts) > {ROW_BYTES} THEN '' ELSE parts END"
    rows = sql.fetch(
        f"SELECT {', '.join(Planned._fields).replace('parts', short_parts)} FROM timers_timer {sql.using()} "
        f"WHERE id IN {sql.numbers(timer_ids)} AND {condition} {lock}"
    )
    return list(map(Planned._make, rows))


def parts_of(parts: int | list[str] | None) -> Sequence[str | None]:
    return [str(index) for index in range(parts)] if isinstance(parts, int) else parts or [None]


def parts(timer: Planned) -> Sequence[str | None]:
    if (stored := timer.parts) == "":
        (stored,) = sql.column("SELECT parts FROM timers_timer WHERE id = %s", [timer.id])
    return parts_of(json.loads(stored)) if stored else [None]


def rows_for(
    timer: Planned, due: int, due_at: int, turn: int, origin: str, number: int, announce: bool
) -> list[tuple[Any, ...]]:
    """The executions of one run, as values for COLUMNS."""
    names = parts(timer)
    count, route = None if timer.parts is None else len(names), timer.route
    # A rewind deletes rows that come back under the same ids. They must not match a reading of the old ones.
    version, run = timer.revision << CHANGE_BITS, run_id(due, timer.id, number)
    return [
        (
            *(execution_id(run, index), timer.app_id, timer.id, timer.shard, origin),
            *(turn % TURNS, index or None, count, part, *route),
            *("pending", version, due_at, due_at, due_at, due_at if announce else None),
        )
        for index, part in enumerate(names)
    ]


def announcements_of(rows: Iterable[tuple[Any, ...]]) -> list[Announcement]:
    return list(map(Announcement._make, map(_announced, rows)))


def insert(rows: Sequence[tuple[Any, ...]], *more_columns: str) -> None:
    """One may exist already, in either table: what was cancelled by hand survives a rewind."""
    # The insert waits for one that is just ending, so the history is asked second.
    sql.insert(both_tables.OPEN, (*COLUMNS, *more_columns), rows, key=["id"], alike=True)
    for chunk in sql.chunks([row[0] for row in rows]):
        ended = sql.column(f"SELECT id FROM {both_tables.PAST} {sql.using()} WHERE id IN {sql.ids(chunk)}")
        sql.delete(both_tables.OPEN, ended)


@dataclass
class _Plan:
    """The writes of one transaction."""

    step: Step
    now: int
    horizon: int
    # Whether the caller publishes `announcements`. If not, a dispatcher announces the new rows later.
    publishing: bool
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    announcements: list[Announcement] = field(default_factory=list)
    deadlines: list[deadline_notes.Note] = field(default_factory=list)
    # The executions that stand for missed due times which do not run, and what they say.
    dropped: dict[str, str] = field(default_factory=dict)
    # Timers by how far their cursor moves and how many runs that takes, so that most share a statement.
    moves: dict[tuple[int | None, int], list[int]] = field(default_factory=lambda: defaultdict(list))
    # By their next phase, the `fixed_delay` timers that will wait for the run that is planned here.
    awaiting: dict[Phase, list[int]] = field(default_factory=lambda: defaultdict(list))

    schedules: dict[tuple[str, int | None], timing.Schedule] = field(default_factory=dict)

    def _schedule(self, timer: Planned, calendar: timing.Calendar | None) -> timing.Schedule:
        """Timers that are due together mostly share one. An interval is its own, as it has an anchor."""
        schedule = self.schedules.get(key := (timer.schedule, timer.calendar_id))
        if schedule is None or schedule.interval:
            schedule = timing.Schedule.load(json.loads(timer.schedule), timer.anchor, calendar)
            self.schedules[key] = schedule
        return schedule

    def add(self, timer: Planned, calendar: timing.Calendar | None) -> None:
        schedule = self._schedule(timer, calendar)
        delay = timing.jitter_delay(timer.id, schedule.jitter) if schedule.jitter else 0
        runs_left = None if schedule.max_runs is None else schedule.max_runs - timer.runs
        due: int | None = timer.next_due
        rows: list[tuple[Any, ...]] = []
        runs, announcements, missed = 0, [], None
        # Due times are a second apart or more, so a shorter delay cannot hold too many.
        just_one = schedule.one_shot or schedule.fixed_delay
        if not just_one and self.now - timer.next_due >= CATCH_UP_LIMIT * 1000:
            missed = schedule.missed(timer.next_due, self.now, CATCH_UP_LIMIT, runs_left)
            due, runs = missed.resume_at, missed.dropped
        while due is not None and due <= self.horizon and not (rows and self.step.is_full()):
            publish = self.publishing and due + delay <= self.horizon
            turn = timer.runs + runs
            new = rows_for(timer, due, due + delay, turn, SCHEDULED, timer.series, not publish)
            rows += new
            self.step.spend(len(new))
            if publish:
                announcements += announcements_of(new)
            runs += 1
            due = None if just_one or runs == runs_left else schedule.next_after(due)
        # Only now that nothing can raise does this timer join the plan.
        if missed and missed.last_dropped is not None:
            span = _("{} to {}").format(
                timing.format_instant(timer.next_due), timing.format_instant(missed.last_dropped)
            )
            reason = _("{} due times from {} were missed; only the newest {} run.").format(
                missed.dropped, span, CATCH_UP_LIMIT
            )
            first = timer.next_due
            rows += rows_for(timer, first, first, 0, SCHEDULED, timer.series, False)[:1]
            self.dropped[rows[-1][0]] = reason
        if timer.succeed_within:
            self.deadlines += [
                deadline_notes.Note(run, timer.app_id, due_of(run) + timer.succeed_within, count)
                for run, count in Counter(run_of(row[0]) for row in rows).items()
            ]
        self.rows += rows
        self.announcements += announcements
        if due is not None and due <= self.horizon:
            self.step.left.add(timer.id)
        if schedule.fixed_delay and runs:
            self.awaiting[Phase.FINISHED if runs == runs_left else Phase.SCHEDULED].append(timer.id)
        else:
            self.moves[None if due is None else due - timer.next_due, runs].append(timer.id)

    def _move(self, ids: list[int], phase: Phase, cursor: str, *params: int | None) -> None:
        sql.execute(
            f"UPDATE timers_timer {sql.using()} SET {cursor}, phase = %s, ended_at = %s, plan_error = '' "
            f"WHERE id IN {sql.numbers(ids)}",
            [*params, phase.value, self.now if phase is Phase.FINISHED else None],
        )

    def write(self) -> None:
        insert(self.rows)
        deadline_notes.add(self.deadlines)
        announcing.add_wakeups(self.announcements, self.now)
        for (distance, runs), ids in self.moves.items():
            # plan_at comes first: MySQL would let it see the new next_due, and SQLite would not.
            cursor = "plan_at = next_due + %s, next_due = next_due + %s, runs = runs + %s"
            phase = Phase.FINISHED if distance is None else Phase.SCHEDULED
            self._move(ids, phase, cursor, distance, distance, runs)
        for phase, ids in self.awaiting.items():
            self._move(ids, phase, "awaited_due = next_due, next_due = NULL, plan_at = NULL, runs = runs + 1")
        transitions = Transitions(self.now)
        for ticket in tickets.load(list(tickets.lock(list(self.dropped)))):
            transitions.finish(ticket, State.SKIPPED, self.dropped[ticket.id])
        transitions.write()


def _plan(step: Step, timers: list[Planned], now: int, horizon: int, publishing: bool) -> list[Announcement]:
    def lane(timer: Planned) -> object:
        """So that an app's backlog holds up neither its other destinations nor what can still be on time."""
        return timer.throttle_id or timer.host, timer.next_due < now - RECENT

    plan = _Plan(step, now, horizon, publishing)
    calendars = load_calendars(timer.calendar_id for timer in timers)
    for timer in step.in_turns(sorted(timers, key=attrgetter("next_due")), lane):
        try:
            plan.add(timer, calendars.get(timer.calendar_id))
        except sql.DatabaseAway:
            raise
        except Exception as error:  # it is set aside in its own row, where its app can see why
            log.exception("Timer %s cannot be planned", timer.id)
            step.spend(1)
            Timer.objects.filter(pk=timer.id).update(
                plan_at=horizon + RETRY_UNPLANNABLE, plan_error=(str(error) or repr(error))[:300]
            )
    plan.write()
    return plan.announcements


@ownership.step_transaction
def plan(step: Step, now: int, horizon: int) -> list[Announcement]:
    """Plan the step's timers up to `horizon`, passing over those that someone else has locked."""
    timers = read(step.ids, f"plan_at <= {horizon:d}", sql.for_update(skip_locked=True))
    return _plan(step, timers, now, horizon, publishing=True)


def plan_some_overdue(timer_ids: Sequence[int], now: int) -> bool:
    """One step of `plan_overdue`. Returns whether that was all."""
    step = Step()
    if timers := read(timer_ids, f"plan_at <= {now:d}"):
        _plan(step, timers, now, now, publishing=False)
    return not step.left


def plan_overdue(timer_ids: Sequence[int], now: int) -> None:
    """Plan all that these locked timers already owe, so that changing them loses none of it."""
    while not plan_some_overdue(timer_ids, now):
        pass
