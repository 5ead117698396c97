"""What one execution leaves on the disk and writes to the binary log, by the database's own counters.

    python -m benchmarks.written --beside COMMIT

It needs no quiet machine. The log has whole rows, as with the servers' defaults.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks import beside, bursts
from benchmarks.stage import BATCH, timer
from rig.api import wait_for
from rig.cluster import SOURCE, Cluster
from rig.receiver import Receiver
from rig.servers import Database, Redis
from rig.tables import markdown

NAME = "written"
LOGGING = ("--log-bin=binlog", "--server-id=1", "--binlog-format=ROW", "--binlog-row-image=FULL")
SCHEDULES: dict[str, Callable[[float], dict[str, Any]]] = {
    "one-shot": bursts.at,
    "repeating": bursts.daily_at,
}
# Seconds in which the timers are set, before any role but the API runs.
LEAD = 15


def _logged(database: Database) -> int:
    return sum(row[1] for row in database.query("SHOW BINARY LOGS"))


def _stored(database: Database) -> int:
    """By the pages that hold rows and index entries, once the server has dropped what was deleted."""
    undone = "SELECT count FROM information_schema.innodb_metrics WHERE name = 'trx_rseg_history_len'"
    wait_for(lambda: not database.query(undone)[0][0], 120, 0.2)
    # All pages stay in memory. The statistics would miss those of small indexes.
    pages = (
        "SELECT COUNT(*) * @@innodb_page_size FROM information_schema.innodb_buffer_page "
        f"WHERE page_type = 'INDEX' AND number_records > 0 AND table_name LIKE '`{NAME}`.%'"
    )
    return int(database.query(pages)[0][0])


def measure(database: Database, redis: Redis, source: Path, kind: str, count: int) -> dict[str, float]:
    cluster = Cluster(database.create(NAME), redis.url, dispatchers=0, workers=0, source=source)
    with Receiver() as receiver, cluster:
        api, due = cluster.create_app("shop"), round(time.time() + LEAD)
        marks = [(_stored(database), _logged(database))]
        timers = [timer(f"order-{n}", SCHEDULES[kind](due), receiver.url, n) for n in range(count)]
        for first in range(0, count, BATCH):
            api.post("/batch", {"put": timers[first : first + BATCH]}).raise_for_status()
        marks.append((_stored(database), _logged(database)))
        for role in ("dispatch", "work"):
            cluster.add(role).start(wait=False)
        succeeded = "SELECT COALESCE(SUM(succeeded), 0) FROM timers_tally WHERE minute = 0"
        wait_for(lambda: database.query(succeeded, NAME)[0][0] == count, 180, 0.2)
        cluster.kill()
        cluster.shell("from timers import tasks; tasks.apply_retention()")  # which once marked ended timers
        marks.append((_stored(database), _logged(database)))
    return {
        f"{kind}: {what}{scope}": (marks[-1][place] - marks[since][place]) / count
        for place, what in enumerate(("bytes left", "binary log"))
        for since, scope in [(1, ""), *[(0, ", with its timer")] * (kind == "one-shot")]
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.written", description=__doc__)
    parser.add_argument("--beside", metavar="COMMIT", required=True)
    parser.add_argument("--count", type=int, default=10_000)
    options = parser.parse_args()
    with ExitStack() as stack:
        database, redis = stack.enter_context(Database(options=LOGGING)), stack.enter_context(Redis())
        theirs, rows = stack.enter_context(beside.source_of(options.beside)), []
        for kind in SCHEDULES:
            new, old = (measure(database, redis, source, kind, options.count) for source in (SOURCE, theirs))
            rows += [[n, f"{new[n]:,.0f}", f"{old[n]:,.0f}", f"{new[n] / old[n]:.2f}"] for n in new]
    print(markdown(["for each execution", "this tree", options.beside, "ratio"], rows))


if __name__ == "__main__":
    main()
