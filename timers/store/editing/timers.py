"""Setting, pausing and deleting one timer. The API and the admin both come through here.

An app's concurrent creates, sets and deletes share a transaction, and each gets its own answer. One that
would have to wait for a lock, or has much to do, takes the same steps in a transaction of its own.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from timers import timing
from timers.definition.timer import Definition
from timers.errors import Conflict, InvalidBatch, Refusal
from timers.messages import Message as _
from timers.models import Timer
from timers.store import clock, groups, pool, sql
from timers.store.accounts import callers
from timers.store.audit import Actor
from timers.store.editing import cursors, deletes, edits, locks, timer_rows
from timers.store.queries import lookup
from timers.store.queries.timers import Progress, progress, progress_of


class Stored(NamedTuple):
    timer: Timer
    outcome: str  # created, updated or unchanged
    progress: Progress


class _Request(NamedTuple):
    actor: Actor
    name: str  # empty if one is to be made up
    definition: Definition | None  # None to delete
    may_replace: bool = False
    arrived_at: int = 0


def _created_before(timer: Timer, definition: Definition) -> edits.Saved | Refusal:
    try:
        differences = ", ".join(edits.differences(timer, definition))
    except Refusal as refusal:
        return refusal
    if differences:
        detail = _("A timer of this name exists with another {}. Use PUT to replace it.").format(differences)
        return Conflict(detail, "name")
    return edits.Saved(timer, "unchanged")


def _put_each(
    actor: Actor, given: Mapping[int, Definition], existing: dict[str, Timer], now: int
) -> dict[int, Any]:
    """Those that are invalid get their refusal, and the others are stored."""
    if not given:
        return {}
    try:
        return dict(zip(given, edits.put(actor, list(given.values()), existing, now), strict=True))
    except InvalidBatch as error:
        refused = {key: error.problems[n] for n, key in enumerate(given) if n in error.problems}
    return refused | _put_each(actor, {key: given[key] for key in given if key not in refused}, existing, now)


def _write(
    actor: Actor, requests: Mapping[int, _Request], held: Mapping[str, int], now: int
) -> dict[int, Any]:
    """An answer or a refusal for each. Their names differ, and `held` has the ids of those that exist."""
    gone = {key: each.name for key, each in requests.items() if each.definition is None}
    outcomes = deletes.delete(actor, [held[name] for name in gone.values() if name in held])
    answers: dict[int, Any] = {key: outcomes.get(name) or lookup.no_timer(name) for key, name in gone.items()}
    existing = {t.name: t for t in timer_rows.load([pk for name, pk in held.items() if name not in outcomes])}
    puts = {}
    for key, each in requests.items():
        if each.definition and (each.may_replace or each.name not in existing):
            puts[key] = each.definition
        elif each.definition:
            answers[key] = _created_before(existing[each.name], each.definition)
    answers |= _put_each(actor, puts, existing, now)
    saved = {key: each for key, each in answers.items() if isinstance(each, edits.Saved)}
    reached = progress([each.timer for each in saved.values() if each.outcome != "created"])
    for key, done in saved.items():
        answers[key] = Stored(done.timer, done.outcome, reached.get(done.timer.pk) or progress_of(done.timer))
    return answers


def _counted_from(now: int, request: _Request) -> _Request:
    if not (given := request.definition) or given["after"] is None:
        return request
    schedule = {**given["schedule"], "at": timing.format_instant(now + given["after"])}
    return _Request(request.actor, request.name, {**given, "schedule": schedule}, request.may_replace, now)


def _confirmed(requests: Sequence[_Request]) -> tuple[Actor, Sequence[_Request], int]:
    """Their actor, the requests and the time. One statement serves all, as it starts after all have come."""
    if not (actor := requests[0].actor).unconfirmed:
        return actor, requests, max(each.arrived_at for each in requests)
    actor, now, *_ = callers.confirm(actor)
    return actor, [_counted_from(now, each) for each in requests], now


@cursors.transaction
def _write_alone(request: _Request) -> Any:
    actor, (request,), _ = _confirmed([request])
    held = locks.hold_named(actor.app, [request.name] if request.name else [])
    ids = {name: each.id for name, each in held.items()}
    answer = _write(actor, {0: request}, ids, clock.now())[0]
    if isinstance(answer, Refusal):
        raise answer
    return answer


class _Disbanded(Exception):
    """Rolls a group back, for each member to go alone and meet its own trouble."""


@sql.transaction
def _commit_together(requests: Sequence[_Request]) -> dict[int, Any]:
    began = time.monotonic()
    # Of several for one name, only the first takes part.
    firsts = {each.name or n: n for n, each in reversed(list(enumerate(requests)))}
    try:
        actor, requests, now = _confirmed(requests)
        held, unready = locks.hold_ready(actor.app, {each.name for each in requests if each.name})
        ready = {n: requests[n] for n in sorted(firsts.values()) if requests[n].name not in unready}
        return _write(actor, ready, held, now)
    except Exception as error:
        if groups.is_worth_trying_alone(error, began):
            raise _Disbanded from error
        raise


def _write_together(requests: Sequence[_Request]) -> list[Any]:
    pool.check()
    try:
        answers = _commit_together(requests)
    except _Disbanded:
        answers = {}
    return [answers.get(n, groups.ALONE) for n in range(len(requests))]


_writes = groups.Groups(_write_together, _write_alone)


def _ask(request: _Request) -> Any:
    actor, definition = request.actor, request.definition
    # A calendar or throttle that is being changed then holds up only the requests that name it.
    named = (definition["schedule"].get("calendar"), definition["throttle"]) if definition else (None, None)
    return _writes.ask((actor.app.pk, actor.name, actor.unconfirmed, named), request, actor.app.pk)


def create(actor: Actor, definition: Definition, now: int) -> Stored:
    """Create once: the same request again changes nothing, so it is safe to repeat."""
    return _ask(_Request(actor, definition.get("name", ""), definition, arrived_at=now))


def put(actor: Actor, definition: Definition, now: int) -> Stored:
    return _ask(_Request(actor, definition.get("name", ""), definition, may_replace=True, arrived_at=now))


def delete(actor: Actor, name: str) -> str:
    """Returns `cancelled` only if no call is under way and none will start."""
    return _ask(_Request(actor, name, None))


@cursors.transaction
def patch(actor: Actor, name: str, fields: Definition) -> Timer:
    existing = {name: locks.lock_timer(actor.app, name)}
    answer = _put_each(actor, {0: {**fields, "name": name}}, existing, clock.now())[0]
    if isinstance(answer, Refusal):
        raise answer
    return answer.timer


def pause(actor: Actor, name: str) -> Timer:
    return patch(actor, name, {"paused": True})


def resume(actor: Actor, name: str) -> Timer:
    return patch(actor, name, {"paused": False})
