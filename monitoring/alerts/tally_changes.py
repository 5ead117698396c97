"""What the tallies have gained since they were last read.

The database compares them with their readings, so only what differs leaves it. An app's totals say whether
any of its tallies has changed, and the tallies of a quiet app are not looked at.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from monitoring.alerts import incidents
from timers.models.history import ALL_TIME
from timers.store import ownership, sql
from timers.store.firing.tallies import MINUTE
from timers.store.queries.tallies import Destination, conditions_for

# Far enough back for a change of leader, and few enough rows to compare at each look.
TALLIES_READ = 5 * MINUTE
# A tally has the minute in which its transaction began, and shows only when that has ended.
LONGEST_TRANSACTION = MINUTE
KEY = ("minute", "app_id", "host")

Row = tuple[int, int, str, int, int, int]


class Counts(NamedTuple):
    failed: int = 0
    failed_attempts: int = 0
    succeeded: int = 0


ROW = ", ".join(f"t.{column}" for column in (*KEY, *Counts._fields))
FAILED, FAILED_ATTEMPTS, SUCCEEDED = GAINS = [f"t.{name} - COALESCE(r.{name}, 0)" for name in Counts._fields]
HAS_GAINED = f"({' OR '.join(f'{gain} > 0' for gain in GAINS)})"


def _using(constraint: str) -> str:
    # SQLite gives the index of a constraint a name of its own.
    return sql.using(constraint) if sql.is_mysql() else ""


def _compared() -> str:
    tally, reading = _using("tally_key"), _using("reading_key")
    same = " AND ".join(f"r.{column} = t.{column}" for column in KEY)
    return f"timers_tally t {tally} LEFT JOIN monitoring_reading r {reading} ON {same}"


def _minutes(now: int) -> range:
    return range(now - now % MINUTE + MINUTE, now - TALLIES_READ - 1, -MINUTE)


def find(now: int, most: int) -> tuple[list[Destination], list[Row]]:
    """The destinations with new counts, and the totals of the apps that have no more. Apps take turns.

    Successes count only where an incident is open.
    """
    totals = sql.fetch(
        f"SELECT {ROW}, COALESCE(r.read_at, 0) FROM {_compared()} "
        f"WHERE t.minute = {ALL_TIME} AND {HAS_GAINED} AND {ownership.owned('t.app_id')}"
    )
    if not totals:
        return [], []
    unread = " OR ".join(
        f"(t.minute = {minute:d} AND t.app_id IN {sql.numbers(apps)})"
        for minute in _minutes(now)
        if (apps := [row[1] for row in totals if min(row[-1], now) - LONGEST_TRANSACTION < minute + MINUTE])
    )
    is_open = (
        f"EXISTS (SELECT 1 FROM {incidents.TABLE} i {sql.using('incident_at')} "
        "WHERE i.app_id = t.app_id AND i.host = t.host AND i.ended_at IS NULL)"
    )
    found = sql.fetch(
        "SELECT t.app_id, t.host, "
        "ROW_NUMBER() OVER (PARTITION BY t.app_id ORDER BY r.read_at, t.minute) AS turn "
        f"FROM {_compared()} WHERE ({unread}) "
        f"AND ({FAILED} > 0 OR {FAILED_ATTEMPTS} > 0 OR ({SUCCEEDED} > 0 AND {is_open})) "
        f"ORDER BY turn LIMIT {most:d}"
    )
    turns = Counter(row[0] for row in found)
    finished = [row[:-1] for row in totals if len(found) < most or turns[row[1]] < found[-1][2] - 1]
    return [row[:2] for row in found], finished


def read(destinations: Collection[Destination], now: int) -> tuple[dict[Destination, Counts], list[Row]]:
    """What each has gained, and the tallies that showed it."""
    gained, rows = defaultdict[Destination, Counts](Counts), []
    query = f"SELECT {ROW}, {', '.join(GAINS)} FROM {_compared()} WHERE {HAS_GAINED} AND "
    for where, hosts in conditions_for(destinations, "t.", f"t.minute IN {sql.numbers(_minutes(now))}"):
        for row in sql.fetch(query + where, hosts):
            gained[row[1:3]] = Counts(*(a + b for a, b in zip(gained[row[1:3]], row[6:], strict=True)))
            rows.append(row[:6])
    return gained, rows


def outdated(now: int) -> list[int]:
    return sql.column(
        f"SELECT id FROM monitoring_reading {_using('reading_key')} "
        f"WHERE minute > {ALL_TIME} AND minute < %s ORDER BY minute LIMIT {2 * incidents.MOST_AT_ONCE}",
        [now - TALLIES_READ - MINUTE],
    )


def note(rows: Collection[Row], forgotten: Collection[int], now: int) -> None:
    values = (*Counts._fields, "read_at")
    sql.insert("monitoring_reading", (*KEY, *values), [(*row, now) for row in rows], KEY, replace=values)
    if forgotten:
        sql.execute(f"DELETE FROM monitoring_reading WHERE id IN {sql.numbers(forgotten)}")
