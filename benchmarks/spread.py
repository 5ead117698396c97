"""The same burst of two apps, in one database and then in one each."""

import secrets
import time
from collections.abc import Sequence

from benchmarks.bursts import LARGE, UNRECORDED, at
from benchmarks.meter import Meter, counters, since
from benchmarks.receiver import Figures, summary
from benchmarks.stage import APP, BATCH, BUFFER_POOL, NAME, SERVER_OPTIONS, Stage, sleep_until, timer
from rig.api import wait_for
from rig.servers import Database

SECOND_APP = "second"


def _fire(halves: Sequence[Stage]) -> Figures:
    """Each half is one app's. The work is that of the busier server, for each execution of the whole."""
    stage, count = halves[0], halves[0].scaled(LARGE) // 2
    due = stage.burst_instant(2 * count)
    for half, app in zip(halves, (APP, SECOND_APP), strict=True):
        half.put_copies(timer(secrets.token_hex(4), at(due), stage.fast), count, app)

    def work() -> list[dict[str, float]]:
        cpu = [Meter([half.database]).cpu()["database"] for half in halves]
        return [
            counters(half.database, stage.redis) | {"cpu": spent}
            for half, spent in zip(halves, cpu, strict=True)
        ]

    before = work()
    sleep_until(due + 0.2)
    stage.await_calls(2 * count, due)
    wait_for(lambda: not any(half.sql(UNRECORDED) for half in halves), 60, 0.01)
    seconds, done = time.time() - due, list(map(since, before, work()))
    wait_for(lambda: not halves[1].count("pending", "running"), 60, 0.2)
    return {
        **summary(stage.collect(2 * count, 0), 2 * count),
        "rate": 2 * count / seconds,
        "database_us": max(each["cpu"] for each in done) * 1e6 / (2 * count),
        "rows_written": max(each["rows_written"] for each in done) / (2 * count),
    }


def one_database(stage: Stage) -> Figures:
    return _fire([stage, stage])


def two_databases(usual: Stage) -> Figures:
    """On a stage of its own, where each database has one dispatcher and one worker."""
    with Database(BUFFER_POOL, SERVER_OPTIONS) as server:
        settings = {**usual.settings, "XTIMER_DATABASES": f"east={server.create(NAME)}"}
        with Stage(usual.scale, settings, usual.source) as stage, stage.seen_from(server) as east:
            stage.resize(dispatchers=1, workers=1)
            stage.app(SECOND_APP, "--database", "east")
            stage.put([timer(f"warm-{n}", {"after": 1}, stage.fast) for n in range(BATCH)], SECOND_APP)
            east.collect(BATCH, time.time())
            for offset, half in enumerate((stage, east), 1):
                # As xtimer's own connections do, or the copies in the two would have the same ids.
                half.sql(f"SET auto_increment_increment = 2, auto_increment_offset = {offset}")
            return _fire([stage, east])
