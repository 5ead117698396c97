"""A follow-up's event is stored once for its run, with the first part. The other parts point to that."""

from collections.abc import Collection, Sequence
from typing import Any

from timers.models.execution import end_of, execution_id, run_of
from timers.store import sql
from timers.store.firing import both_tables

# In `extras`.
WITH_FIRST_PART = "{}"


def _first_part(pk: str) -> str:
    return execution_id(run_of(pk), 0)


def fill_in(tickets: Sequence[Any]) -> None:
    if later_parts := [ticket for ticket in tickets if ticket.extras == WITH_FIRST_PART]:
        firsts = sql.ids({_first_part(ticket.id) for ticket in later_parts})
        events = dict(both_tables.fetch(f"SELECT id, extras FROM {{table}} WHERE id IN {firsts}"))
        for ticket in later_parts:
            ticket.extras = events.get(_first_part(ticket.id))


def kept_for_others(ids: Collection[str]) -> set[str]:
    """The first parts among these follow-ups whose runs have other parts, which can still be sent again."""
    spans = [(pk, end_of(run_of(pk))) for pk in ids if pk == _first_part(pk)]
    others = both_tables.fetch("SELECT id FROM {table} WHERE id > %s AND id < %s LIMIT 1", spans)
    return {_first_part(pk) for (pk,) in others}
