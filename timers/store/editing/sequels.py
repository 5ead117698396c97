"""Acting on the notes of ended executions: moving a `fixed_delay` on, and running follow-ups.

One transaction locks some notes and their timers, does what they ask and deletes them, so each is acted on
once, whoever crashes. It waits for no timer: the notes of one that is locked stay for the next step.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from timers.models import App, Execution, Origin, Phase, State, Timer
from timers.models.execution import FOLLOW_UP_NUMBERS, due_of, end_of, run_of
from timers.models.fields import to_json
from timers.store import clock, homes, sql
from timers.store.editing import cursors, timer_rows
from timers.store.firing import announcing, endings, planning, tickets
from timers.store.firing.announcing import Publish
from timers.store.queries import execution_json, lookup

log = logging.getLogger(__name__)

STEP_ENDINGS = 100
STEP_EXECUTIONS = 2000
# An event leaves out the oldest attempts if it would be longer than this.
EVENT_CHARACTERS, EVENT_ATTEMPTS = 16 * 1024, 30
# The bits of `Execution.followed`.
FOLLOWED = {State.SUCCEEDED.value: 1, State.FAILED.value: 2}


class Line(NamedTuple):
    """Lines take turns, so a flood of follow-ups holds up no other app, and no `fixed_delay`."""

    app_id: int
    moves_cursor: bool


class _Ending(NamedTuple):
    id: int
    timer_id: int
    run: str
    state: str
    at: int
    on_success: str | None
    on_failure: str | None


class _Part(NamedTuple):
    id: str
    state: str
    part_count: int | None
    followed: int


class _Event(NamedTuple):
    ending: _Ending
    state: str
    follow_up: str
    parts: list[_Part]

    @property
    def told_of(self) -> str:
        return next((part for part in self.parts if part.state == self.state), self.parts[0]).id


def lines() -> list[Line]:
    found = sql.fetch(
        f"SELECT DISTINCT app_id, moves_cursor FROM timers_ending {sql.using('ending_in_line')}"
    )
    own = homes.here([app_id for app_id, _ in found])
    return [Line(app_id, bool(moves_cursor)) for app_id, moves_cursor in found if app_id in own]


@sql.transaction
def step(line: Line, publish: Publish) -> int:
    """Returns how many notes it has dealt with."""
    rows = sql.fetch(
        f"SELECT {', '.join(_Ending._fields)} FROM timers_ending {sql.using('ending_in_line')} "
        f"WHERE app_id = %s AND moves_cursor = %s ORDER BY id LIMIT {STEP_ENDINGS} "
        + sql.for_update(skip_locked=True),
        line,
    )
    noted = list(map(_Ending._make, rows))
    busy = _lock({each.timer_id for each in noted})
    noted = [each for each in noted if each.timer_id not in busy]
    left = _move_cursors(noted) if line.moves_cursor else _follow(line.app_id, noted, publish)
    if done := [each.id for each in noted if each not in left]:
        sql.execute(f"DELETE FROM timers_ending WHERE id IN {sql.numbers(done)}")
    return len(done)


def _lock(timer_ids: set[int]) -> set[int]:
    """Returns those that someone else holds."""
    missed = timer_ids - tickets.lock_timers(timer_ids, skip_locked=True)
    return set(Timer.objects.filter(pk__in=missed).values_list("pk", flat=True))


def _move_cursors(noted: Sequence[_Ending]) -> list[_Ending]:
    timers = {t.pk: t for t in timer_rows.load_without_content({each.timer_id for each in noted})[0]}
    awaited = {
        e.run: e for e in noted if e.timer_id in timers and timers[e.timer_id].awaited_due == due_of(e.run)
    }
    # A part that was sent again by hand has ended once already.
    ended = awaited.keys() - endings.still_going(awaited, "origin = 'schedule'")
    # Other parts may have ended later, with notes that are not among these.
    query = "SELECT MAX(at), MIN(run) FROM timers_ending WHERE run = %s AND moves_cursor"
    moved = []
    for at, run in sql.fetch_together([(query, [run]) for run in ended]):
        moved.append(timer := timers[awaited[run].timer_id])
        cursors.run_has_ended(timer, at)
    timer_rows.save(moved, cursors.CURSOR_COLUMNS)
    return []


def _events(noted: Sequence[_Ending]) -> list[_Event]:
    """Of the runs that have ended with all their parts, and whose outcome has not been followed up before."""
    runs = {each.run for each in noted}
    query = f"SELECT {', '.join(_Part._fields)} FROM timers_execution {sql.using()} WHERE id > %s AND id < %s"
    first_parts = sql.fetch_together([(f"{query} ORDER BY id LIMIT 1", (run, end_of(run))) for run in runs])
    parts = {run_of(part.id): [part] for part in map(_Part._make, first_parts) if not part.part_count}
    if in_parts := runs - parts.keys():
        ended = in_parts - endings.still_going(in_parts)
        for row in sorted(sql.fetch_together([(query, (run, end_of(run))) for run in ended])):
            parts.setdefault(run_of(row[0]), []).append(_Part._make(row))
    events: dict[tuple[str, str], _Event] = {}
    for each in noted:
        if not (its := parts.get(each.run)):
            continue
        # Without parts the note counts, since the execution may have been sent again meanwhile.
        states = {part.state for part in its} if its[0].part_count else {each.state}
        if State.FAILED in states:
            state, name = State.FAILED.value, each.on_failure
        else:
            state, name = State.SUCCEEDED.value, each.on_success if states == {State.SUCCEEDED} else None
        if name and not any(part.followed & FOLLOWED[state] for part in its):
            events.setdefault((each.run, state), _Event(each, state, name, its))
    return list(events.values())


def _follow(app_id: int, noted: Sequence[_Ending], publish: Publish) -> list[_Ending]:
    """Returns the notes that must stay."""
    if not (events := _events(noted)):
        return []
    ids = lookup.timer_ids(App(pk=app_id), {event.follow_up for event in events})
    busy = _lock(set(ids.values()))
    followers = {t.name: t for t in timer_rows.load(set(ids.values()) - busy)}
    starting, left, size = [], set(), 0
    for event in events:
        if ids.get(event.follow_up) in busy or size >= STEP_EXECUTIONS:
            left.add(event.ending.run)
        elif follower := followers.get(event.follow_up):
            starting.append(event)
            size += len(event.parts) + len(planning.parts_of(follower.parts))
        else:  # it was deleted once nothing named it any more
            log.warning("The follow-up of execution %s no longer exists", event.told_of)
    if starting:
        _start(starting, followers, publish)
    return [each for each in noted if each.run in left]


def _start(events: Sequence[_Event], followers: dict[str, Timer], publish: Publish) -> None:
    now, used = clock.now(), {followers[event.follow_up].pk for event in events}
    planned = {each.id: each for each in planning.read(list(used))}
    rows, followed = [], defaultdict[str, list[str]](list)
    for event, extras in zip(events, _extras(events), strict=True):
        follower, number = followers[event.follow_up], event.ending.id
        in_id = FOLLOW_UP_NUMBERS[number % len(FOLLOW_UP_NUMBERS)]
        parts = planning.rows_for(
            planned[follower.pk], now, now, number, Origin.FOLLOW_UP.value, in_id, False
        )
        rows += [(*row, extras, follower.paused) for row in parts]
        followed[event.state] += [part.id for part in event.parts]
    planning.insert(rows, "extras", "paused")
    announcing.add_wakeups(announcements := planning.announcements_of(rows), now)
    sql.connection().on_commit(lambda: publish(announcements, now))
    for state, ids in followed.items():
        sql.execute(
            f"UPDATE timers_execution {sql.using()} SET followed = followed | {FOLLOWED[state]} "
            f"WHERE id IN {sql.marks(ids)}",
            ids,
        )
    # Edits look for a timer's executions only if it has had runs or revisions.
    Timer.objects.filter(pk__in=used, revision=0).update(revision=1)
    Timer.objects.filter(pk__in=used, phase=Phase.FINISHED).update(phase=Phase.ENDING, ended_at=None)


def _extras(events: Sequence[_Event]) -> list[str]:
    ended = Execution.objects.defer("extras").in_bulk([event.told_of for event in events])
    details = {
        each["id"]: each for each in execution_json.with_attempts(list(ended.values()), EVENT_ATTEMPTS)
    }
    timers = Timer.objects.filter(pk__in={event.ending.timer_id for event in events})
    labels = dict(timers.values_list("pk", "labels"))
    return [_event_text(each.state, details[each.told_of], labels[each.ending.timer_id]) for each in events]


def _event_text(state: str, execution: dict[str, Any], labels: dict[str, str]) -> str:
    event = {"event": {"event": state, "execution": execution, "labels": labels}}
    while len(text := to_json(event)) > EVENT_CHARACTERS and execution["attempts"]:
        del execution["attempts"][0]
    return text
