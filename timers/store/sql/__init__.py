"""Plain SQL, for the firing path: at thousands of rows a second, the ORM would cost more than the calls."""

from timers.store.sql.clauses import for_share, for_update, ids, marks, now_sql, numbers, pinned, using
from timers.store.sql.errors import (
    DEADLOCK,
    REFUSALS,
    DatabaseAway,
    code_of,
    describe,
    is_outage,
    lost_a_race,
)
from timers.store.sql.inserts import insert
from timers.store.sql.sessions import (
    connection,
    disconnect,
    in_transaction,
    is_mariadb,
    is_mysql,
    is_read_only,
    require_writer,
)
from timers.store.sql.statements import (
    chunks,
    column,
    delete,
    execute,
    execute_unless_locked,
    fetch,
    fetch_locking,
    fetch_together,
    fetch_unless_locked,
    first_of_each,
    id_batches,
)
from timers.store.sql.transactions import roll_back_at_the_end, transaction
