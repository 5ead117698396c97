"""Bringing over the executions that 1.0 and 1.1 kept in one table. Nothing else reads that table.

The migration sets it aside, and converts what firing depends on. The history follows in steps, the latest
first, while xtimer runs. A marker says how far that has come, and each step moves it in its own transaction.
"""

import json
import logging
import time
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate

from timers import timing
from timers.background.stage import Found
from timers.background.step import BATCH, ROWS, Item, Step
from timers.models import Marker
from timers.models.execution import (
    BY_HAND_NUMBERS,
    FOLLOW_UP_NUMBERS,
    TURNS,
    UNKNOWN_REVISION,
    due_of,
    first_id_at,
)
from timers.store import clock, sql
from timers.store.firing import both_tables
from timers.store.housekeeping import live_history
from timers.store.ownership import UNCONVERTED
from timers.store.queries.pages import then_join

log = logging.getLogger(__name__)

EXECUTIONS, ATTEMPTS = "timers_old_execution", "timers_old_attempt"
AFTER_ALL = "g"
SAY_EVERY_SECONDS = 2
# Earlier releases said these things only in words.
RESOLVED, REPLAY_CANCELLED = "Resolved by hand", "Its replay was cancelled by hand."
NOT_SENT = (
    *("Not called: ", "Not tried: ", "Could not connect to "),
    *("The name of ", "The certificate of ", "The TLS handshake "),
)


def _starts(column: str, words: str) -> str:
    return f"SUBSTR({column}, 1, {len(words)}) = '{words}'"


def _same(row: str, names: str) -> dict[str, str]:
    return {name: f"{row}.{name}" for name in names.split()}


def _null_if(blank: str, names: str) -> dict[str, str]:
    return {name: f"NULLIF(e.{name}, {blank})" for name in names.split()}


# Of the execution `e`, its attempt `a` and its timer `t`.
_COMMON = {
    **_same("e", "id app_id timer_id part_count part extras state version due_at attempt_count"),
    **_null_if("0", "part_index followed"),
    **_null_if("''", "reason"),
    # Sending one again overwrote its origin, which the number in its id still tells.
    "origin": "CASE WHEN e.origin IN ('schedule', 'run', 'backfill') THEN e.origin "
    f"WHEN e.origin = 'follow' OR SUBSTR(e.id, 22, 8) >= '{FOLLOW_UP_NUMBERS[0]:08x}' THEN 'follow_up' "
    f"WHEN SUBSTR(e.id, 22, 8) >= '{BY_HAND_NUMBERS[0]:08x}' THEN 'run' ELSE 'schedule' END",
    "resent": "CASE WHEN e.origin = 'retry' THEN 1 + e.replayed END",
    "turn": f"e.turn & {TURNS - 1}",
}
_OPEN = {
    **_COMMON,
    **_same("e", "shard lane paused ready_at wake_at held claim worker started_at"),
    **_null_if("0", "failures lost losses"),
    **_null_if("''", "stop_reason"),
    "depends_on_others": "e.ruled",
    # So that nothing depends on old messages in Redis, and what 1.0 planned gets the wakeups that it lacks.
    "announce_at": "CASE WHEN e.state = 'waiting' THEN e.wake_at WHEN e.state = 'pending' AND NOT e.held "
    "AND NOT e.paused THEN COALESCE(e.announce_at, e.wake_at) ELSE e.announce_at END",
    # When a long job was last heard of is not known, so it gets the most time that it can have had.
    "heard_at": "CASE WHEN e.state = 'waiting' THEN e.started_at END",
    "report_within": "CASE WHEN e.state = 'waiting' THEN e.wake_at - e.started_at END",
    "claimed_revision": f"CASE WHEN e.state = 'running' AND t.updated_at > e.started_at "
    f"THEN {UNKNOWN_REVISION} END",
}
_IS_CARRIED = (
    "e.state = 'succeeded' AND a.number = e.attempt_count AND a.error = '' AND a.tried IS NULL "
    "AND a.reported_ok IS NULL AND a.wait_ended_at IS NULL"
)
_ANY_ATTEMPT = {
    **_same("a", "worker lateness_ms duration_ms status_code response"),
    # What it sent is known only if its timer has not been edited since.
    "revision": "CASE WHEN t.updated_at <= a.started_at THEN t.revision END",
}
_PAST = {
    **_COMMON,
    **_same("e", "host finished_at"),
    **_ANY_ATTEMPT,
    "started_at": "COALESCE(a.started_at, e.started_at)",
    "dismissal": f"CASE WHEN e.state = 'cancelled' AND {_starts('e.reason', RESOLVED)} THEN 1 "
    f"WHEN e.state = 'failed' AND e.replayed AND {_starts('e.reason', REPLAY_CANCELLED)} THEN 2 END",
}
_ATTEMPT = {
    **_same("a", "execution_id number started_at error reported_ok wait_ended_at tried"),
    **_ANY_ATTEMPT,
    "may_have_acted": "CASE WHEN a.tried IS NULL AND (a.status_code >= 300 "
    "AND a.status_code NOT IN (502, 504) "
    f"OR {' OR '.join(_starts('a.error', words) for words in NOT_SENT)}) THEN 0 ELSE 1 END",
}


@sql.transaction
def _convert(ids: Sequence[str]) -> None:
    """Passes over those that are there already."""
    new = sql.ids(set(ids) - both_tables.stored(ids))
    own = f"{ATTEMPTS} a ON a.execution_id = e.id"
    for table, columns, attempt, condition in (
        (both_tables.OPEN, _OPEN, "", "e.finished_at IS NULL"),
        (both_tables.PAST, _PAST, f"LEFT JOIN {own} AND {_IS_CARRIED}", "e.finished_at IS NOT NULL"),
        ("timers_attempt", _ATTEMPT, then_join(own), f"NOT ({_IS_CARRIED})"),
    ):
        sql.execute(
            f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(columns.values())} "
            f"FROM {EXECUTIONS} e {sql.using()} {attempt} LEFT JOIN timers_timer t ON t.id = e.timer_id "
            f"WHERE e.id IN {new} AND {condition}"
        )


def _has_column(table: str, column: str) -> bool:
    database = sql.connection()
    with database.cursor() as cursor:
        exists = table in database.introspection.table_names(cursor)
        return exists and column in [
            c.name for c in database.introspection.get_table_description(cursor, table)
        ]


def old_table() -> str | None:
    """Before the migration, or after one that was cut short."""
    return next((table for table in (EXECUTIONS, both_tables.OPEN) if _has_column(table, "ruled")), None)


def set_aside() -> None:
    if old_table() == both_tables.OPEN:
        if not _has_column(ATTEMPTS, "id"):
            sql.execute(f"ALTER TABLE `timers_attempt` RENAME TO {ATTEMPTS}")
        sql.execute(f"ALTER TABLE `{both_tables.OPEN}` RENAME TO {EXECUTIONS}")


def _needed_for_firing() -> list[str]:
    """Those that have not ended, and the ended ones that planning, the rules or a follow-up will look at."""
    unfinished = sql.fetch(
        f"SELECT id, timer_id, part_count, ruled FROM {EXECUTIONS} {sql.using('execution_by_state')} "
        "WHERE state IN ('pending', 'running', 'waiting')"
    )
    source, now = live_history.Source(EXECUTIONS, "execution_of_timer", "origin = 'schedule'"), clock.now()
    ended = live_history.ids(source, sql.column("SELECT id FROM timers_app"), unfinished, now)
    ahead = sql.column(f"SELECT id FROM {EXECUTIONS} WHERE id >= %s", [first_id_at(now)])
    return sorted({*(row[0] for row in unfinished), *ended, *ahead})


def _saying(what: str, items: Sequence[object]) -> Iterator[slice]:
    said_at = 0.0
    for start in range(0, len(items), BATCH):
        if time.monotonic() - said_at > SAY_EVERY_SECONDS:
            said_at = time.monotonic()
            log.info("Converting %s: %d of %d", what, start, len(items))
        yield slice(start, start + BATCH)


def _bound_long_jobs() -> None:
    waiting = "SELECT DISTINCT timer_id FROM timers_execution WHERE state = 'waiting'"
    for pk, target in sql.fetch(f"SELECT id, target FROM timers_timer WHERE id IN ({waiting})"):
        if isinstance(seconds := json.loads(target).get("complete_within"), int | float):
            longer = (
                "UPDATE timers_execution SET report_within = %s WHERE timer_id = %s AND report_within > %s"
            )
            sql.execute(longer, [within := round(seconds * 1000), pk, within])
    sql.execute("DELETE FROM timers_wakeup WHERE state = 'waiting'")


def begin() -> None:
    """For the migration, once the new tables exist. It may be run again."""
    if old_table() != EXECUTIONS:
        return
    ending = sql.column(f"SELECT id FROM timers_timer {sql.using('timer_by_phase')} WHERE phase = 'ending'")
    for part in _saying("timers that have just ended", ending):
        ended = f"phase = 'finished', ended_at = {sql.now_sql()}"
        sql.execute(f"UPDATE timers_timer {sql.using()} SET {ended} WHERE id IN {sql.numbers(ending[part])}")
    for part in _saying("current executions", ids := _needed_for_firing()):
        _convert(ids[part])
    _bound_long_jobs()
    if not sql.fetch(f"SELECT 1 FROM {EXECUTIONS} LIMIT 1"):
        _drop()
        return
    sql.insert("timers_marker", ("name", "value"), [(UNCONVERTED, AFTER_ALL)], key=["name"])
    if not sql.is_mysql():  # SQLite's tables share the names of their indexes
        for index in ("by_state", "unfinished", "of_timer", "of_app", "to_announce"):
            sql.execute(f"DROP INDEX execution_{index}")


def _drop() -> None:
    for table in (ATTEMPTS, EXECUTIONS):
        sql.execute(f"DROP TABLE IF EXISTS {table}")


@sql.transaction
def _convert_next() -> int | None:
    """How many it has converted. None once there are no more."""
    marker = Marker.objects.select_for_update(skip_locked=True).filter(name=UNCONVERTED).first()
    if not (marker and marker.value):
        return None if marker else 0
    query = f"SELECT id, attempt_count, finished_at FROM {EXECUTIONS} {sql.using()} WHERE id < %s"
    rows = sql.fetch(f"{query} ORDER BY id DESC LIMIT {BATCH}", [marker.value])
    rows = rows[: 1 + sum(total < ROWS for total in accumulate(row[1] for row in rows))]
    # The unfinished ones came first, and an edit may have removed one since.
    _convert([pk for pk, _, finished_at in rows if finished_at is not None])
    Marker.objects.filter(name=UNCONVERTED).update(value=rows[-1][0] if rows else "")
    return len(rows) or None


def find(without: Collection[int]) -> Found:
    return Found([] if without else [Item(0, 0)])


def go_on(step: Step) -> None:
    if (count := _convert_next()) is None:
        _drop()
        Marker.objects.filter(name=UNCONVERTED).delete()
    step.spend(count or 0)


def go_on_for(seconds: float) -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until and Marker.objects.filter(name=UNCONVERTED).exists():
        go_on(Step())


def unfinished() -> list[str]:
    """A sentence, while history is missing."""
    reached = Marker.objects.filter(name=UNCONVERTED).exclude(value="").values_list("value", flat=True)
    dues = [clock.now() if pk == AFTER_ALL else due_of(pk) for pk in reached]
    text = "Executions that were due before {} are still being converted by the dispatchers."
    return [text.format(timing.format_instant(due)) for due in dues]
