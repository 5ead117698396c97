"""MySQL commits each change of a table by itself, so a migration that was cut short is partly applied.

Django runs it again from its start, and this passes over the statements that have had their effect.
"""

import logging
import re
from collections.abc import Callable
from typing import Any

from django.db import DatabaseError

from timers.errors import Conflict
from timers.store import sql

log = logging.getLogger(__name__)

# Only xtimer's own migrations are tested for this, and another table may be somebody else's.
OWN_TABLE = re.compile(r"(CREATE|ALTER|DROP) (TABLE|INDEX \S+ ON) `(timers|monitoring)_")
# The codes for a table, a column, an index, a foreign key and a check that exist already.
EXISTS = {1050, 1060, 1061, 1826, 3822}
# For a table, a column or key, and a check that are gone already.
GONE = {1051, 1091, 3821}
NO_COLUMN, CANNOT_CREATE = 1054, 1005


def _is_done(statement: str, error: DatabaseError) -> bool:
    code = sql.code_of(error)
    if code == NO_COLUMN:
        return " RENAME COLUMN " in statement
    if code == CANNOT_CREATE:  # MariaDB's way to say that the foreign key exists
        return "errno: 121" in str(error)
    return code in EXISTS | GONE


def skip_what_is_done(execute: Callable[..., Any], statement: str, *args: Any) -> Any:
    """For a connection's `execute_wrapper`."""
    try:
        return execute(statement, *args)
    except DatabaseError as error:
        if not _is_done(statement, error):
            raise
        if not OWN_TABLE.match(statement):
            raise Conflict(
                f"The database has tables that no finished migration made ({error.args[-1]}). If its first "
                "'migrate' was cut short, make it anew. Otherwise restore its backup. Then migrate again."
            ) from error
        log.info("An earlier 'migrate' has done this already: %.100s", statement)
        return None
