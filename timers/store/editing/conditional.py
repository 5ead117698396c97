"""Changing a timer only if it is still as its editor last saw it."""

import hashlib
from collections.abc import Collection

from timers.definition.timer import Definition
from timers.errors import InvalidBatch, NotFound, Outdated
from timers.messages import Message as _
from timers.models import Timer
from timers.models.fields import to_json
from timers.store import clock
from timers.store.audit import Actor
from timers.store.editing import cursors, definitions, deletes, edits, locks

ANY = "*"


def tag_of(timer: Timer) -> str:
    """Changes with the definition, and not as the timer fires. Ciphertext tells nothing of a secret."""
    definition = definitions.masked_definition(timer, str(timer.throttle_id))
    return hashlib.sha256(to_json([definition, timer.secrets, timer.created_at]).encode()).hexdigest()[:32]


def _lock(actor: Actor, name: str, tags: Collection[str]) -> Timer:
    try:
        timer = locks.lock_timer(actor.app, name)
    except NotFound as error:
        raise Outdated(error.detail) from None
    if ANY not in tags and tag_of(timer) not in tags:
        raise Outdated(_("This timer has changed since that ETag. Read it again."))
    return timer


@cursors.transaction
def change(actor: Actor, name: str, fields: Definition, tags: Collection[str]) -> Timer:
    existing = {name: _lock(actor, name, tags)}
    try:
        return edits.put(actor, [{**fields, "name": name}], existing, clock.now())[0].timer
    except InvalidBatch as error:
        raise error.problems[0] from None


@cursors.transaction
def delete(actor: Actor, name: str, tags: Collection[str]) -> str:
    return deletes.delete(actor, [_lock(actor, name, tags).pk])[name]
