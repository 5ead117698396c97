"""A shop's orders as they come: four in five are paid, and so deleted, and the fifth fires."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks import load, orders
from benchmarks.meter import since
from benchmarks.receiver import Figures, summary
from benchmarks.stage import APP, NAME, Stage

FIRES_ONE_IN = 5
REQUESTS_AN_ORDER = 2 - 1 / FIRES_ONE_IN
OPEN_SECONDS, RETENTION_SECONDS = 720, 120
PAID_AFTER, DUE_AFTER = 5, 20
ROWS_COUNTED_EVERY = 5
STORED_ORDERS = 20_000
# By default, and at the rate for which the sizing guide gives its example.
DAYS_KEPT, AUDIT_DAYS_KEPT, ORDERS_A_DAY = 7, 90, 100 * 86400


def _requests(till: orders.Till, count: int, paid_after: int) -> Iterator[bytes]:
    """`paid_after` counts orders."""
    for number in range(count + paid_after):
        if number < count:
            yield till.create(number, DUE_AFTER)
        if (paid := number - paid_after) >= 0 and paid % FIRES_ONE_IN:
            yield till.delete(paid)


def _rows(stage: Stage) -> int:
    tables = [name for (name,) in stage.sql("SHOW TABLES") if name != "timers_tally"]
    return int(stage.sql("SELECT " + " + ".join(f"(SELECT COUNT(*) FROM {name})" for name in tables))[0][0])


def _growth(samples: list[tuple[float, float]], half: float, end: float) -> float:
    """Retention runs every minute, so this compares the peaks of the last two quarters."""
    middle = (half + end) / 2
    return max(n for at, n in samples if middle <= at <= end) / max(
        n for at, n in samples if half <= at < middle
    )


def shop(stage: Stage) -> Figures:
    """Orders at half the rate that `orders` has just measured, with beat running retention.

    The growth of rows leaves out the counts by minute. That of memory compares the peak with the peak at half
    time.
    """
    rate, seconds = orders.orders(stage)["rate"] / 2, stage.scaled(OPEN_SECONDS, least=240)
    stage.clear()
    stage.cluster.run("app", "retention", APP, f"{stage.scaled(RETENTION_SECONDS, least=60)}s")
    count, till, beat = round(rate * seconds), orders.own_till(stage), stage.cluster.add("beat")
    beat.start()
    try:
        with stage.meter() as meter, ThreadPoolExecutor(1) as thread:
            requests, began, rows = _requests(till, count, round(rate * PAID_AFTER)), time.time(), []
            sending = thread.submit(
                load.send,
                till.port,
                requests,
                orders.CONNECTIONS,
                None,
                rate * REQUESTS_AN_ORDER,
                2 * seconds,
            )
            while not sending.done():
                rows.append((time.time(), float(_rows(stage))))
                time.sleep(ROWS_COUNTED_EVERY)
            sent = sending.result()
            calls = stage.collect(fired := -(-count // FIRES_ONE_IN), time.time() + DUE_AFTER)
    finally:
        stage.cluster.processes.remove(beat)
        beat.stop()
        stage.cluster.run("app", "retention", APP)
    half, end = began + seconds / 2, began + seconds
    return {
        **summary(calls, fired),
        "order_rate": count / sent.seconds,
        "request_p99": sent.latency(99),
        "rows_growth": _growth(rows, half, end),
        "growth_mb": stage.largest(since(meter.peak_mb(half), meter.peak_mb(end))),
    }


def storage(stage: Stage) -> Figures:
    """By the pages that hold rows and index entries, without each index's first."""
    count, till = stage.scaled(STORED_ORDERS, 1000), orders.own_till(stage)
    load.send(till.port, _requests(till, count, 500), orders.CONNECTIONS, None)
    calls = stage.collect(fired := -(-count // FIRES_ONE_IN), time.time() + DUE_AFTER)
    stage.cluster.run("shell", "-c", "from timers import tasks; tasks.apply_retention()")
    time.sleep(5)  # for the server to drop what was deleted from the indexes
    # All pages are still in memory. MariaDB's statistics miss those of small indexes.
    found = stage.sql(
        "SELECT table_name, (COUNT(*) - COUNT(DISTINCT index_name)) * @@innodb_page_size "
        "FROM information_schema.innodb_buffer_page "
        f"WHERE page_type = 'INDEX' AND number_records > 0 AND table_name LIKE '`{NAME}`.%' GROUP BY 1"
    )
    sizes = {name.split("`")[3].removeprefix("timers_"): float(size) / count for name, size in found if size}
    audit = sizes.get("auditentry", 0)
    rest = sum(sizes.values()) - audit
    return {
        **{name: value for name, value in summary(calls, fired).items() if name in ("missing", "repeated")},
        "order_bytes": rest,
        "audit_bytes": audit,
        "steady_gb": ORDERS_A_DAY * (rest * DAYS_KEPT + audit * AUDIT_DAYS_KEPT) / 1e9,
        "details": {"bytes an order": sizes},
    }
