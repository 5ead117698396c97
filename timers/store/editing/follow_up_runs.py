"""Running the follow-ups of runs that have ended."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from timers.background.stage import Found
from timers.background.step import BYTES, Step
from timers.models import Origin, State, Timer
from timers.models.execution import FOLLOW_UP_NUMBERS, end_of, run_of
from timers.store import clock, ownership, sql
from timers.store.firing import announcing, both_tables, end_notes, history, planning, shared_events
from timers.store.firing.announcing import Announcement
from timers.store.firing.end_notes import Note
from timers.store.firing.planning import Planned
from timers.store.queries import events, lookup

log = logging.getLogger(__name__)

# The bits of an execution's `followed`.
FOLLOWED = {State.SUCCEEDED.value: 1, State.FAILED.value: 2}


class _Part(NamedTuple):
    id: str
    state: str
    part_count: int | None
    attempt_count: int
    followed: int


class _FollowUp(NamedTuple):
    note: Note
    state: str
    timer: Planned
    parts: list[_Part]

    @property
    def told_of(self) -> _Part:
        return next((part for part in self.parts if part.state == self.state), self.parts[0])


def find(without: Collection[int]) -> Found:
    return end_notes.find(moves_cursor=False, most=BYTES // events.MOST_CHARACTERS, without=without)


def _parts(runs: Collection[str], limit: str = "") -> dict[str, list[_Part]]:
    query = (
        "SELECT id, state, part_count, attempt_count, COALESCE(followed, 0) FROM {table} "
        f"WHERE id > %s AND id < %s AND left_out IS NULL ORDER BY id {limit}"
    )
    parts = defaultdict(list)
    for row in sorted(both_tables.fetch(query, [(run, end_of(run)) for run in runs])):
        parts[run_of(row[0])].append(_Part._make(row))
    return dict(parts)


def _names(note: Note) -> list[tuple[int, str]]:
    return [(note.app_id, name) for name in (note.on_success, note.on_failure) if name]


def _lock_followers(notes: Sequence[Note]) -> tuple[dict[tuple[int, str], Planned], set[tuple[int, str]]]:
    """By app and name, and those that someone else holds."""
    query = (
        f"SELECT app_id, name, id FROM {lookup.by_name()} WHERE app_id = %s AND name = %s AND tombstone = 0"
    )
    named = sql.fetch_together([(query, key) for key in {key for note in notes for key in _names(note)}])
    keys = {pk: (app_id, name) for app_id, name, pk in named}
    locked = planning.read(list(keys), "tombstone = 0", sql.for_update(skip_locked=True))
    followers = {keys[timer.id]: timer for timer in locked}
    return followers, set(keys.values()) - followers.keys()


def _outcome(note: Note, parts: list[_Part]) -> tuple[str, str | None]:
    """How the run has ended, and the name of its follow-up, unless it has had that."""
    # Without parts the note counts, since the execution may have been sent again meanwhile.
    states = {part.state for part in parts} if parts[0].part_count else {note.state}
    if State.FAILED in states:
        state, name = State.FAILED.value, note.on_failure
    else:
        state, name = State.SUCCEEDED.value, note.on_success if states == {State.SUCCEEDED} else None
    return state, None if any(part.followed & FOLLOWED[state] for part in parts) else name


@ownership.step_transaction
def start(step: Step) -> list[Announcement]:
    notes = end_notes.lock(step.ids)
    followers, busy = _lock_followers(notes)
    notes = [note for note in notes if busy.isdisjoint(_names(note))]
    parts = _parts({note.run for note in notes}, "LIMIT 1")
    unread = {run for run, (first, *_) in parts.items() if first.part_count}
    going, attempt_bytes = end_notes.still_going(unread), end_notes.attempt_bytes({n.timer_id for n in notes})
    chosen = []
    for note in step.in_turns(notes):
        step.spend(1)
        if note.run in parts and note.run not in going:
            chosen.append(note)
            first = parts[note.run][0]
            attempts = (
                events.MOST_ATTEMPTS if first.part_count else min(first.attempt_count, events.MOST_ATTEMPTS)
            )
            widths = [len(planning.parts(followers[key])) for key in _names(note) if key in followers]
            size = events.MOST_CHARACTERS + attempts * attempt_bytes.get(note.timer_id, 0)
            step.spend((first.part_count or 0) + max(widths, default=0), size)
    parts |= _parts(unread.intersection(note.run for note in chosen))
    due: dict[tuple[str, str], _FollowUp] = {}
    for note in chosen:
        state, name = _outcome(note, parts[note.run])
        if name and (follower := followers.get((note.app_id, name))):
            due.setdefault((note.run, state), _FollowUp(note, state, follower, parts[note.run]))
        elif name:  # it was deleted once nothing named it any more
            log.warning("The follow-up of execution %s no longer exists", parts[note.run][0].id)
    end_notes.delete(step.taken)
    return _insert(list(due.values())) if due else []


def _insert(due: Sequence[_FollowUp]) -> list[Announcement]:
    now, rows, followed = clock.now(), list[tuple[Any, ...]](), defaultdict[str, list[str]](list)
    causes = []
    for each, event in zip(due, events.texts([(e.told_of.id, e.state) for e in due]), strict=True):
        number = FOLLOW_UP_NUMBERS[each.note.id % len(FOLLOW_UP_NUMBERS)]
        first, *others = planning.rows_for(
            each.timer, now, now, each.note.id, Origin.FOLLOW_UP.value, number, False
        )
        rows.append((*first, event, each.timer.paused))
        rows += [(*row, shared_events.WITH_FIRST_PART, each.timer.paused) for row in others]
        causes.append((run_of(first[0]), each.told_of.id))
        followed[each.state] += [part.id for part in each.parts]
    planning.insert(rows, "extras", "paused")
    sql.insert("timers_followuprun", ("run", "execution_id"), causes)
    announcing.add_wakeups(announcements := planning.announcements_of(rows), now)
    for state, ids in followed.items():
        history.amend(ids, f"followed = COALESCE(followed, 0) | {FOLLOWED[state]}")
    # Edits look for a timer's executions only if it has had runs or revisions.
    Timer.objects.filter(pk__in={each.timer.id for each in due if not each.timer.revision}).update(revision=1)
    return announcements
