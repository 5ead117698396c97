"""What the database's errors mean."""

from django.db import DatabaseError, InterfaceError, InternalError, OperationalError

from timers.messages import Message as _
from timers.store import databases

# The driver calls some errors of a full disk internal.
DatabaseAway = (OperationalError, InterfaceError, InternalError)
# A refused login, an unknown database or a failed TLS check: waiting mends none of these.
REFUSALS = {1044, 1045, 1049, 1130, 1142, 1698, 1820, 1862, 2059, 2061, 2999, 3118, 3159, 4151}
READ_ONLY = 1290
STATES = {
    **dict.fromkeys((READ_ONLY, 1036, 1792, 1836), _("is read-only")),
    **dict.fromkeys((1040, 1203, 1226), _("has no free connection")),
    **dict.fromkeys((3, 1021, 1026, 1114), _("cannot write to its disk")),
    **dict.fromkeys(REFUSALS, _("refuses xtimer's connection")),
}
LOCK_WAIT_TIMEOUT, DEADLOCK = 1205, 1213
DUPLICATE_KEY, LOCKED_NOW, STATEMENT_TIMEOUTS = 1062, 3572, (1969, 3024)


def lost_a_race(error: Exception) -> bool:
    # Two requests that create one name meet at the unique index; the second try finds the row.
    codes = (DUPLICATE_KEY, LOCK_WAIT_TIMEOUT, DEADLOCK)
    return isinstance(error, DatabaseError) and code_of(error) in codes


def code_of(error: Exception) -> int:
    return error.args[0] if error.args and isinstance(error.args[0], int) else 0


def is_outage(error: Exception) -> bool:
    """Whether it says nothing against the statement or its data."""
    code = code_of(error)
    lost = not code or 2000 <= code < 3000  # SQLite's errors, and the client library's own
    return isinstance(error, DatabaseAway) and (lost or code in (*STATES, LOCK_WAIT_TIMEOUT, DEADLOCK))


def describe(error: Exception) -> str:
    """One of `DatabaseAway` as a sentence that anyone may see: the server's own can name users and hosts."""
    state = STATES.get(code_of(error), _("is not available"))
    if databases.SEVERAL:
        return _("The database '{}' {}.").format(databases.blamed_for(error), state)
    return _("The database {}.").format(state)
