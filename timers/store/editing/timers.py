"""Reading, setting, changing and deleting one timer. The API and the admin both come through here."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from timers import timing
from timers.definition.timer import Definition
from timers.errors import Conflict, Refusal
from timers.messages import Message as _
from timers.models import Timer
from timers.store.accounts import shared_reads
from timers.store.accounts.jobs import Job, Turn
from timers.store.audit import Actor
from timers.store.editing import (
    conditional,
    definitions,
    deletes,
    edits,
    locks,
    names,
    shared_commits,
    timer_rows,
)
from timers.store.queries import lookup
from timers.store.queries.timers import Progress, progress, progress_of


class Stored(NamedTuple):
    timer: Timer
    outcome: str  # created, updated or unchanged
    throttle: str | None
    progress: Progress


class _Change(NamedTuple):
    kind: str  # create, put, patch or delete
    name: str  # empty if one is to be made up
    definition: Definition = {}
    # If there are any, the timer must have one of these ETags.
    tags: Collection[str] = ()


def _counted_from(now: int, given: Definition) -> Definition:
    if given.get("after") is None:
        return given
    return {**given, "schedule": {**given["schedule"], "at": timing.format_instant(now + given["after"])}}


def _created_before(actor: Actor, timer: Timer, definition: Definition) -> edits.Saved | Refusal:
    try:
        differences = ", ".join(edits.differences(actor, timer, definition))
    except Refusal as refusal:
        return refusal
    if differences:
        detail = _("A timer of this name exists with another {}. Use PUT to replace it.").format(differences)
        return Conflict(detail, "name")
    return edits.Saved(timer, "unchanged", definition["throttle"])


def _hold(jobs: Mapping[int, Job[_Change]], turn: Turn) -> dict[int, int | None]:
    """The jobs that can go on, each with the id of its timer if that exists."""
    firsts: dict[Any, int] = {}  # of several for one name, only the first takes part
    for n, job in jobs.items():
        firsts.setdefault((job.actor.app.pk, job.item.name) if job.item.name else n, n)
    held, unready = locks.hold_each([name for name in firsts if isinstance(name, tuple)], turn.is_alone)
    ready = {}
    for name, n in firsts.items():
        timer = held.get(name)
        # Whether a follow-up may go is found out only by deleting it.
        is_doubtful = timer and timer.is_follow_up and jobs[n].item.kind == "delete"
        if turn.is_alone or not (name in unready or is_doubtful):
            ready[n] = timer and timer.id
    return ready


def _delete(jobs: Mapping[int, Job[_Change]], ids: Mapping[int, int]) -> dict[int, str]:
    by_actor = defaultdict[Actor, list[int]](list)
    for n in ids:
        by_actor[jobs[n].actor].append(n)
    answers: dict[int, str] = {}
    for actor, own in by_actor.items():
        outcomes = deletes.delete(actor, [ids[n] for n in own])
        answers |= {n: outcomes[jobs[n].item.name] for n in own}
    return answers


def _change(jobs: Mapping[int, Job[_Change]], turn: Turn) -> dict[int, Any]:
    ids = _hold(jobs, turn)
    needed = [pk for n, pk in ids.items() if pk and (jobs[n].item.kind != "delete" or jobs[n].item.tags)]
    loaded = {timer.pk: timer for timer in timer_rows.load(needed)}
    answers: dict[int, Any] = {}
    gone, wishes = {}, {}
    for n, pk in ids.items():
        (kind, name, given, tags), timer = jobs[n].item, loaded.get(pk or 0)
        if tags and (outdated := conditional.objection(name, timer, tags)):
            answers[n] = outdated
        elif not pk and kind in ("patch", "delete"):
            answers[n] = lookup.no_timer(name)
        elif pk and kind == "delete":
            gone[n] = pk
        elif timer and kind == "create":
            answers[n] = _created_before(jobs[n].actor, timer, _counted_from(turn.now, given))
        else:
            wishes[n] = edits.Wish(jobs[n].actor, _counted_from(turn.now, given), timer)
    answers |= _delete(jobs, gone)
    if turn.is_alone:
        answers |= {n: edits.put_alone(wish, turn.now_under_locks()) for n, wish in wishes.items()}
    else:
        answers |= edits.put_together(wishes, turn.now)
    saved = {n: each for n, each in answers.items() if isinstance(each, edits.Saved)}
    reached = progress([each.timer for each in saved.values() if each.outcome != "created"])
    for n, (timer, outcome, throttle, *_details) in saved.items():
        answers[n] = Stored(timer, outcome, throttle, reached.get(timer.pk) or progress_of(timer))
    return answers


def _ask(actor: Actor, change: _Change) -> Any:
    return shared_commits.ask(Job(_change, actor, change))


def create(actor: Actor, definition: Definition) -> Stored:
    """Create once: the same request again changes nothing, so it is safe to repeat."""
    return _ask(actor, _Change("create", definition.get("name", ""), definition))


def put(actor: Actor, definition: Definition, tags: Collection[str] = ()) -> Stored:
    return _ask(actor, _Change("put", definition["name"], definition, tags))


def patch(actor: Actor, name: str, fields: Definition, tags: Collection[str] = ()) -> Stored:
    return _ask(actor, _Change("patch", name, fields, tags))


def delete(actor: Actor, name: str, tags: Collection[str] = ()) -> str:
    """Returns `cancelled` only if no call is under way and none will start."""
    return _ask(actor, _Change("delete", name, tags=tags))


def _read(jobs: Mapping[int, Job[str]], turn: Turn) -> dict[int, Any]:
    asked = {n: (job.actor.app.pk, job.item) for n, job in jobs.items()}
    found = names.fetch("timer", f"id, {locks.IS_LARGE}", set(asked.values()))
    large = set() if turn.is_alone else {name for name, (_pk, is_large) in found.items() if is_large}
    timers = timer_rows.load([pk for name, (pk, _is_large) in found.items() if name not in large])
    throttles, reached = definitions.throttle_names(timers), progress(timers)
    stored = {
        (t.app_id, t.name): Stored(t, "unchanged", throttles.get(t.throttle_id), reached[t.pk])
        for t in timers
    }
    return {n: stored.get(name) or lookup.no_timer(name[1]) for n, name in asked.items() if name not in large}


def get(actor: Actor, name: str) -> Stored:
    return shared_reads.ask(Job(_read, actor, name))
