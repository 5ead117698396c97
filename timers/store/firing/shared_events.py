"""A follow-up's event is stored once for its run, with the first part. The other parts point to that."""

from collections.abc import Collection, Sequence
from typing import Any

from timers.models.execution import FOLLOW_UP_NUMBERS, end_of, execution_id, number_of, run_of
from timers.store import sql

# In `extras`.
WITH_FIRST_PART = "{}"


def _first_part(pk: str) -> str:
    return execution_id(run_of(pk), 0)


def fill_in(tickets: Sequence[Any]) -> None:
    if later_parts := [ticket for ticket in tickets if ticket.extras == WITH_FIRST_PART]:
        firsts = sql.ids({_first_part(ticket.id) for ticket in later_parts})
        events = dict(
            sql.fetch(f"SELECT id, extras FROM timers_execution {sql.using()} WHERE id IN {firsts}")
        )
        for ticket in later_parts:
            ticket.extras = events.get(_first_part(ticket.id))


def kept_for_others(ids: Collection[str]) -> set[str]:
    """The first parts among these whose runs have other parts, which can still be sent again."""
    firsts = [pk for pk in ids if number_of(pk) in FOLLOW_UP_NUMBERS and pk == _first_part(pk)]
    query = f"SELECT id FROM timers_execution {sql.using()} WHERE id > %s AND id < %s LIMIT 1"
    others = sql.fetch_together([(query, (pk, end_of(run_of(pk)))) for pk in firsts])
    return {_first_part(pk) for (pk,) in others}
