"""Changing a timer only if it is still as its editor last saw it."""

import hashlib
from collections.abc import Collection

from timers.errors import Outdated
from timers.messages import Message as _
from timers.models import Timer
from timers.models.fields import to_json
from timers.store.editing import definitions
from timers.store.queries import lookup

ANY = "*"


def tag_of(timer: Timer) -> str:
    """Changes with the definition, and not as the timer fires. Ciphertext tells nothing of a secret."""
    definition = definitions.masked_definition(timer, str(timer.throttle_id))
    return hashlib.sha256(to_json([definition, timer.secrets, timer.created_at]).encode()).hexdigest()[:32]


def objection(name: str, timer: Timer | None, tags: Collection[str]) -> Outdated | None:
    if timer is None:
        return Outdated(lookup.no_timer(name).detail)
    if ANY not in tags and tag_of(timer) not in tags:
        return Outdated(_("This timer has changed since that ETag. Read it again."))
    return None
