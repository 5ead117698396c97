"""Writing a batch of results, so that one which the database refuses holds up no other."""

import logging
from dataclasses import dataclass, field, replace

from timers.messages import Message as _
from timers.store import sql
from timers.store.firing import probes, results
from timers.store.firing.results import Result
from timers.store.firing.transitions import Transitions

log = logging.getLogger(__name__)

NOT_STORED = _("(The database refused this text.)")


@dataclass
class Written:
    transitions: list[Transitions] = field(default_factory=list)
    # Someone else has their rows locked.
    postponed: list[Result] = field(default_factory=list)
    refused: list[Result] = field(default_factory=list)


def _without_text(result: Result) -> Result:
    if not (outcome := result.outcome):
        return result
    bare = replace(outcome, error=outcome.error and NOT_STORED, response=outcome.response and NOT_STORED)
    return result._replace(outcome=bare)


def _refusal(batch: list[Result], now: int, written: Written) -> Exception | None:
    try:
        transitions, postponed = results.record(batch, now)
    except Exception as error:
        if sql.is_outage(error):
            raise
        return error
    written.transitions.append(transitions)
    written.postponed += postponed
    return None


def _write_apart(batch: list[Result], now: int, written: Written) -> None:
    if len(batch) > 1:
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            if _refusal(half, now, written):
                _write_apart(half, now, written)
        return
    result, ticket, postponed = batch[0], batch[0].ticket, len(written.postponed)
    error = _refusal([_without_text(result)], now, written)
    if len(written.postponed) > postponed:
        written.postponed[-1] = result  # the recorder knows it by its identity
    if error:
        context = {"app": ticket.app_name, "timer": ticket.name, "execution": ticket.id}
        log.error("A result cannot be written, and is kept: %r", error, extra=context)
        written.refused += batch


def write(batch: list[Result], now: int) -> Written:
    """Raises if the database takes no result at all. Safe to repeat."""
    written = Written()
    if _refusal(batch, now, written):
        probes.record()
        if _refusal(batch, now, written):
            _write_apart(batch, now, written)
    return written
