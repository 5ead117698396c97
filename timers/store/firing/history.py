"""Moving locked executions into the history when they end, and out of it when they are sent again."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from timers.store import sql
from timers.store.firing.both_tables import OPEN, PAST
from timers.store.firing.tickets import Ticket

# What an execution takes along either way, but for its `extras`.
_KEPT = (
    *("id", "app_id", "timer_id", "origin", "turn", "part_count", "part", "attempt_count", "started_at"),
    *("followed", "left_out", "missed_deadline"),
)
_kept = attrgetter(*_KEPT)
ENDING = ("state", "reason", "dismissal", "finished_at")
CARRIED = ("worker", "lateness_ms", "duration_ms", "status_code", "response", "revision")
NO_ATTEMPT = (None,) * len(CARRIED)


def _move(
    source: str, target: str, columns: Sequence[str], rows: Sequence[tuple[Ticket, Sequence[Any]]]
) -> None:
    for chunk in sql.chunks(rows):
        values = [(*_kept(ticket), ticket.part_index or None, *more) for ticket, more in chunk]
        sql.insert(target, (*_KEPT, "part_index", *columns), values, alike=True)
        if with_extras := [ticket.id for ticket, _ in chunk if ticket.has_extras]:  # which may be large
            sql.execute(
                f"UPDATE {target} {sql.using()} SET extras = (SELECT extras FROM {source} "
                f"WHERE {source}.id = {target}.id) WHERE id IN {sql.ids(with_extras)}"
            )
        sql.delete(source, [ticket.id for ticket, _ in chunk])


def enter(ended: Sequence[tuple[Ticket, Sequence[Any], Sequence[Any]]]) -> None:
    """Each with its values for ENDING and for CARRIED."""
    rows = [(t, (t.host, t.resent or None, t.version + 1, t.due_at, *how, *last)) for t, how, last in ended]
    _move(OPEN, PAST, ("host", "resent", "version", "due_at", *ENDING, *CARRIED), rows)


def leave(restarted: Sequence[tuple[Ticket, dict[str, Any]]]) -> None:
    """Each with its new values. The attempt that one carried gets a row of its own."""
    carried = ", ".join(("started_at", *CARRIED))
    for chunk in sql.chunks(restarted):
        sql.execute(
            f"INSERT INTO timers_attempt (execution_id, number, error, {carried}) "
            f"SELECT id, attempt_count, '', {carried} FROM {PAST} {sql.using()} "
            f"WHERE id IN {sql.ids([ticket.id for ticket, _ in chunk])} AND worker IS NOT NULL"
        )
        _move(PAST, OPEN, list(chunk[0][1]), [(ticket, list(values.values())) for ticket, values in chunk])


def amend(ids: Sequence[str], assignments: str, params: Sequence[Any] = ()) -> None:
    """Change executions of locked timers. In this order, one that ends meanwhile is changed too."""
    for chunk in sql.chunks(ids):
        for table in (OPEN, PAST):
            sql.execute(
                f"UPDATE {table} {sql.using()} SET version = version + 1, {assignments} "
                f"WHERE id IN {sql.ids(chunk)}",
                params,
            )
