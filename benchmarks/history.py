"""A database that has been in use for a while, written inside the server with INSERT ... SELECT.

A quarter of the executions belong to finished one-shots, and the rest to daily cron timers that have run
five times. The other timers are one-shots still to come. Nothing falls due in the next two hours.
"""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

import MySQLdb

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
DAYS = 5
# Past the default retention even for failed executions, which are kept four times as long.
EXPIRED_DAYS = 30
HOSTS = tuple(f"{name}.invalid:8000" for name in ("orders", "billing", "mail", "search", "reports"))
RETRY = '{"max_attempts":3,"backoff":1,"max_backoff":7200,"stop_on":[410]}'
LATENESS_BOUNDS = (5, 10, 25, 50, 100, 250, 1000, 5000, 15000, 60000)
BLOCK = 2048
SESSION = (
    "SET time_zone = '+00:00', tmp_table_size = 1 << 30, max_heap_table_size = 1 << 30, "
    "sort_buffer_size = 1 << 28",
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
)
# Without the checks, MariaDB builds an empty table's indexes by sorting.
UNCHECKED = "SET unique_checks = 0, foreign_key_checks = 0"
# A number to draw an execution's luck from.
CLAIM = "CRC32(CONCAT(timer_id, '/', due_at))"
WORKER = "CONCAT('worker@node-', 1 + e.claim % 2)"
# Of an execution `e`: its first attempt's lateness, which is mostly a few milliseconds, and its error.
LATENESS = "(2 + e.claim % 7 + (e.claim % 53 = 0) * (e.claim % 400))"
ERROR = "CONCAT(e.host, ' answered 503.')"


def _pick(values: Sequence[Any], number: str) -> str:
    return f"ELT(1 + ({number}) % {len(values)}, {', '.join(map(repr, values))})"


def _numbers(count: int) -> str:
    """A table of `n` from 0 to count - 1."""
    return (
        f"(SELECT high.n * {BLOCK} + low.n AS n FROM history_numbers high STRAIGHT_JOIN history_numbers low "
        f"WHERE high.n <= {count // BLOCK} AND high.n * {BLOCK} + low.n < {count})"
    )


def _hex(number: str, digits: int) -> str:
    return f"LPAD(LOWER(HEX({number})), {digits}, '0')"


def _insert(table: str, columns: dict[str, Any], source: str) -> str:
    names = ", ".join(f"`{name}`" for name in columns)
    return f"INSERT INTO timers_{table} ({names}) SELECT {', '.join(map(str, columns.values()))} {source}"


class _History:
    """Timers are numbered from 0: first the cron timers, then finished one-shots, then future ones."""

    def __init__(
        self,
        timers: int,
        executions: int,
        expired: int,
        first_id: int,
        apps: list[int],
        hosts: Sequence[str],
        is_1_1: bool,
    ) -> None:
        self.timers, self.first_id, self.apps, self.hosts = timers, first_id, apps, hosts
        self.now = int(time.time() * 1000) // MINUTE * MINUTE
        self.finished, self.expired_one_shots = executions // 4, expired // 4
        self.cron_runs, self.expired_runs = executions - self.finished, expired - self.expired_one_shots
        self.crons = max(1, math.ceil(self.cron_runs / DAYS))
        if self.crons + self.finished > timers or expired > executions:
            raise ValueError("Ask for at most 2.5 executions a timer, and no more expired ones than that.")
        # Release 1.1 has one table of executions, and a row for every attempt.
        self.is_1_1, self.table = is_1_1, "execution" if is_1_1 else "history"
        self.executions = (
            f"(SELECT app_id, id, host, state, due_at, attempt_count, finished_at, {CLAIM} AS claim "
            f"FROM timers_{self.table} FORCE INDEX (PRIMARY) WHERE timer_id >= {first_id}) e"
        )

    def _cron_next(self, n: str) -> str:
        return f"({self.now + 2 * HOUR} + ({n}) * {22 * 60} DIV {self.crons} * {MINUTE})"

    def _one_shot_past(self, n: str) -> str:
        expired = f"(({n}) < {self.expired_one_shots}) * {EXPIRED_DAYS * DAY}"
        spread = f"({n}) * {DAYS * DAY - 5000} DIV {max(self.finished, 1)}"
        return f"({self.now - DAYS * DAY} + {spread} - {expired})"

    def _owner(self, n: str) -> dict[str, str]:
        app = _pick(self.apps, f"CRC32({n})")
        name = f"CONCAT(IF({n} < {self.crons}, 'report-', 'order-'), {self.first_id} + {n})"
        shard = f"CRC32(CONCAT({app}, '/', {name})) % 64"
        return {"app_id": app, "name": name, "shard": shard, "host": _pick(self.hosts, n)}

    def timer_rows(self) -> str:
        cron, future = f"n < {self.crons}", f"n >= {self.crons + self.finished}"
        due = (
            f"CASE WHEN {cron} THEN {self._cron_next('n')} "
            f"WHEN {future} THEN {self.now + DAY} + CRC32(n) % {30 * DAY} "
            f"ELSE {self._one_shot_past(f'n - {self.crons}')} END"
        )
        instant = "CONCAT(LEFT(DATE_FORMAT(FROM_UNIXTIME(due / 1000), '%Y-%m-%dT%H:%i:%s.%f'), 23), 'Z')"
        expression = f"CONCAT(due DIV {MINUTE} % 60, ' ', due DIV {HOUR} % 24, ' * * *')"
        owner, done = self._owner("n"), f"NOT ({cron} OR {future})"
        created = f"IF({cron}, {self.now - 2 * EXPIRED_DAYS * DAY}, LEAST(due, {self.now}) - {15 * MINUTE})"
        columns = {
            "id": f"{self.first_id} + n",
            **owner,
            "schedule": f"""CONCAT(IF({cron}, CONCAT('{{"cron":"', {expression}, '","dialect":"unix"'),
                CONCAT('{{"at":"', {instant}, '"')), ',"timezone":"UTC"}}')""",
            "target": f"""CONCAT('{{"type":"http","url":"http://', {owner["host"]},
                '/hooks/timer","method":"POST","json":{{"order":', n, '}},"timeout":10,"headers":{{}}}}')""",
            "labels": """CONCAT('{"tenant":"t', n % 1000, '"}')""",
            "retry": repr(RETRY),
            "paused": f"{future} AND n % 50 = 0",
            "phase": f"IF({done}, 'finished', 'scheduled')",
            "next_due": f"IF({done}, NULL, due)",
            "plan_at": f"IF({done} OR ({future} AND n % 50 = 0), NULL, due)",
            "runs": f"IF({cron}, {DAYS}, {done})",
            "ended_at": f"IF({done}, due + 5000, NULL)",
            "catch_up": "'all'",
            "overlap": "'allow'",
            "weight": 1,
            **dict.fromkeys(("anchor", "created_at", "updated_at"), created),
            **dict.fromkeys(("tombstone", "revision", "schedule_revision" if self.is_1_1 else "series"), 0),
            **dict.fromkeys(("secrets", "plan_error"), "''"),
        }
        if not self.is_1_1:
            columns |= {"repeats": f"IF({cron}, TRUE, NULL)", "zone_given": "FALSE"}
        return _insert("timer", columns, f"FROM (SELECT n, {due} AS due FROM {_numbers(self.timers)} s) t")

    def label_rows(self) -> str:
        columns = {"timer_id": f"{self.first_id} + n", "key": "'tenant'", "value": "CONCAT('t', n % 1000)"}
        return _insert("label", columns, f"FROM {_numbers(self.timers)} s")

    def execution_rows(self) -> str:
        """Of a hundred, two fail for good after three attempts, and three succeed at the second."""
        timer, turn = f"n % {self.crons}", f"n DIV {self.crons}"
        days_ago = f"({DAYS} - {turn} + (n < {self.expired_runs}) * {EXPIRED_DAYS})"
        dues = (
            f"SELECT {timer} AS t, {turn} AS turn, {self._cron_next(timer)} - {days_ago} * {DAY} AS due "
            f"FROM {_numbers(self.cron_runs)} s UNION ALL "
            f"SELECT {self.crons} + n, 0, {self._one_shot_past('n')} FROM {_numbers(self.finished)} s"
        )
        owner = self._owner("t")
        claim = f"CRC32(CONCAT({self.first_id} + t, '/', due))"
        rows = f"SELECT d.*, {claim} AS claim, {owner['host']} AS host FROM ({dues}) d"
        failed, retries = "(claim % 100 < 2)", "((claim % 100 < 2) + (claim % 100 < 5))"
        columns = {
            "id": f"CONCAT({_hex('due', 11)}, {_hex(f'{self.first_id} + t', 10)}, '00000000000')",
            "timer_id": f"{self.first_id} + t",
            "app_id": owner["app_id"],
            "origin": "'schedule'",
            "due_at": "due",
            "turn": "turn",
            "host": "host",
            "state": f"IF({failed}, 'failed', 'succeeded')",
            "reason": f"IF({failed}, CONCAT('Gave up after attempt 3. ', {ERROR}), '')",
            "version": f"2 + 2 * {retries}",
            "attempt_count": f"1 + {retries}",
            "started_at": f"due + 1000 * {retries} + {LATENESS}",
            "finished_at": f"due + 1000 * {retries} + {LATENESS} + 100",
        }
        if self.is_1_1:
            columns |= {"shard": owner["shard"], "lane": "''", "scheduled_for": "due", "claim": "claim"}
            columns |= {"failures": retries, "worker": WORKER, "ready_at": f"due + 1000 * {retries}"}
        else:
            carried = {"worker": WORKER, "lateness_ms": LATENESS, "duration_ms": "3 + claim % 61"}
            carried |= {"status_code": "200", "response": "'ok'", "revision": "0"}
            columns |= {name: f"IF({failed}, NULL, {value})" for name, value in carried.items()}
        return _insert(self.table, columns, f"FROM ({rows}) e ORDER BY due, t")

    def attempt_rows(self) -> str:
        ok = "(e.state = 'succeeded' AND a.number = e.attempt_count)"
        columns = {
            "execution_id": "e.id",
            "number": "a.number",
            "worker": WORKER,
            "lateness_ms": LATENESS,
            "started_at": f"e.due_at + 1000 * (a.number - 1) + {LATENESS}",
            "duration_ms": "3 + e.claim % 61",
            "status_code": f"IF({ok}, 200, 503)",
            "error": f"IF({ok}, '', {ERROR})",
            "response": f"IF({ok}, 'ok', 'Service Unavailable')",
        }
        if not self.is_1_1:
            columns |= {"revision": "0", "may_have_acted": "FALSE"}
        source = (
            f"FROM {self.executions} STRAIGHT_JOIN "
            "(SELECT 1 AS number UNION ALL SELECT 2 UNION ALL SELECT 3) a "
            f"WHERE a.number <= e.attempt_count AND ({self.is_1_1} OR NOT {ok})"
        )
        return _insert("attempt", columns, source)

    def tally_rows(self) -> list[str]:
        lower = (-1, *LATENESS_BOUNDS)
        counts = {
            "succeeded": "state = 'succeeded'",
            "failed": "state = 'failed'",
            "attempts": "attempt_count",
            "failed_attempts": "attempt_count - (state = 'succeeded')",
            "lateness_sum": LATENESS,
            **{
                f"late_{high}": f"{LATENESS} BETWEEN {low + 1} AND {high}"
                for low, high in zip(lower, LATENESS_BOUNDS, strict=False)
            },
            **dict.fromkeys(("skipped", "cancelled", "lost_attempts", "rescued", "late_more"), "0"),
        }
        sums = ", ".join(f"SUM({value}) AS {name}" for name, value in counts.items())
        add = "ON DUPLICATE KEY UPDATE " + ", ".join(
            f"{name} = timers_tally.{name} + VALUES({name})" for name in counts
        )
        by_minute = {name: f"h.{name}" for name in ("minute", "app_id", "host", *counts)}
        all_time = {**by_minute, "minute": 0, "host": "''"}
        totals = ", ".join(f"SUM({name}) AS {name}" for name in counts)
        return [
            f"CREATE TEMPORARY TABLE history_tally AS SELECT finished_at DIV {MINUTE} * {MINUTE} AS minute, "
            f"app_id, host, {sums} FROM {self.executions} "
            "GROUP BY 1, 2, 3",
            _insert("tally", by_minute, f"FROM history_tally h {add}"),
            _insert(
                "tally", all_time, f"FROM (SELECT app_id, {totals} FROM history_tally GROUP BY 1) h {add}"
            ),
        ]


def _run(database_url: str, *statements: str) -> list[Any]:
    """Returns the first column of the last statement's result."""
    url = urlsplit(database_url)
    login = {"user": unquote(url.username or ""), "password": unquote(url.password or "")}
    with closing(
        MySQLdb.connect(host=url.hostname, port=url.port, database=url.path[1:], autocommit=True, **login)
    ) as connection:
        cursor = connection.cursor()
        for statement in (*SESSION, *statements):
            cursor.execute(statement)
        return [row[0] for row in cursor.fetchall()]


def fill(
    database_url: str,
    timers: int = 1_000_000,
    executions: int = 2_000_000,
    expired: int = 0,
    hosts: Sequence[str] = HOSTS,
) -> None:
    """Share the rows among the apps of a migrated database, in which nobody creates timers meanwhile.

    `expired` of the executions, and the one-shots among their timers, are past the default retention.
    It is quickest on empty tables, with a buffer pool of 2 GB.
    """
    run = partial(_run, database_url)
    if not (apps := run("SELECT id FROM timers_app ORDER BY id")):
        raise ValueError("The database has no app: create one or a few first.")
    first_id = run("SELECT COALESCE(MAX(id), 0) + 1 FROM timers_timer")[0]
    history = _History(
        timers,
        executions,
        expired,
        first_id,
        apps,
        hosts,
        is_1_1=not run("SHOW TABLES LIKE 'timers_history'"),
    )
    run(
        "CREATE TABLE history_numbers (n BIGINT PRIMARY KEY)",
        "INSERT INTO history_numbers VALUES " + ", ".join(f"({n})" for n in range(BLOCK)),
    )
    with ThreadPoolExecutor(2) as pool:
        for one, other in (
            ([UNCHECKED, history.timer_rows(), history.label_rows()], [UNCHECKED, history.execution_rows()]),
            ([UNCHECKED, history.attempt_rows()], history.tally_rows()),
        ):
            list(pool.map(lambda statements: run(*statements), (one, other)))
    run(
        "DROP TABLE history_numbers",
        f"ANALYZE TABLE timers_timer, timers_label, timers_{history.table}, timers_attempt, timers_tally",
    )
