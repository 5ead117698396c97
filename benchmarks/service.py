"""Everything but firing on time: listing, catching up and doing nothing."""

import statistics
import time

from benchmarks import history
from benchmarks.meter import since
from benchmarks.receiver import Figures, faults
from benchmarks.stage import Stage, instant, scratch, timer
from rig.api import wait_for
from rig.cluster import Embedded

MONTH_MS = 30 * history.DAY
CAUGHT_UP_CALLS = 1000
IDLE_SECONDS = 10


def missed_month(stage: Stage) -> Figures:
    """The timer's row is put into the state that a month's outage would leave.

    It has caught up when its newest 1,000 missed calls have arrived.
    """
    stage.put([timer("behind", {"every": 1}, stage.fast, paused=True)])
    with stage.meter() as meter:
        began = time.time()
        stage.sql(
            f"UPDATE timers_timer SET paused = FALSE, anchor = anchor - {MONTH_MS}, "
            f"plan_at = next_due - {MONTH_MS}, next_due = next_due - {MONTH_MS}"
        )
        stage.await_calls(CAUGHT_UP_CALLS, began)
        overdue = "SELECT 1 FROM timers_execution WHERE due_at <= %s LIMIT 1"
        wait_for(lambda: not stage.sql(overdue, time.time() * 1000))
    stage.send("DELETE", "/timers/behind")
    calls = stage.collect(0, began)
    if not calls or stage.count("skipped") != 1:
        raise RuntimeError("The month should leave calls, and one skipped record for the rest.")
    dues = [call.due for call in calls]
    return {
        "seconds": max(call.at for call in calls if call.due <= began) - began,
        "growth_mb": stage.largest(since(meter.samples[0][1], meter.peak_mb())),
        **faults(calls, max(CAUGHT_UP_CALLS, round(max(dues) - min(dues)) + 1)),
    }


def idle(stage: Stage) -> Figures:
    """The CPU time of the cluster's busiest role, without any timer."""
    time.sleep(1)
    meter, seconds = stage.meter(), stage.scaled(IDLE_SECONDS, least=2)
    before = meter.cpu()
    time.sleep(seconds)
    percent = {name: 100 * cpu / seconds for name, cpu in since(before, meter.cpu()).items()}
    return {"cpu_percent": stage.largest(percent), "details": {"% of a core": percent}}


def embedded(stage: Stage) -> Figures:
    """Measured after it has served a request and fired a timer, so that it has loaded what it needs."""
    seconds = stage.scaled(IDLE_SECONDS, least=2)
    with scratch() as (folder, _), Embedded(folder, stage.settings, stage.source) as xtimer:
        xtimer.create_app("idle").post("/timers", timer("one", {"after": 0}, stage.fast)).raise_for_status()
        stage.await_calls(1, time.time())
        time.sleep(2)
        before = xtimer.web.cpu_seconds
        time.sleep(seconds)
        percent = 100 * (xtimer.web.cpu_seconds - before) / seconds
        return {"cpu_percent": percent, "peak_mb": xtimer.web.rss / 1e6, **faults(stage.receiver.take(), 1)}


def store_history(stage: Stage, timers: int = 1_000_000) -> None:
    """The tables fit in the buffer pool. Scenarios on them take turns with a second, empty cluster."""
    stage.has_history = False
    stage.clear()
    for name in ("shop", "billing"):
        stage.app(name)
    history.fill(stage.database_url, stage.scaled(timers), stage.scaled(2_000_000))
    stage.has_history = True
    # A server that has run for days is not still writing out a bulk load.
    stage.sql(f"FLUSH TABLES timers_timer, timers_label, timers_{stage.history}, timers_attempt FOR EXPORT")
    stage.sql("UNLOCK TABLES")


def outgrow_memory(stage: Stage) -> None:
    """The tables no longer fit in the buffer pool. The empty cluster beside them keeps the usual pool."""
    store_history(stage, 3_000_000)
    stage.restart_database(buffer_pool="256M")


def list_pages(stage: Stage) -> Figures:
    """The slowest kind of page, each by the median of three requests."""
    some_timer = stage.send("GET", "/timers?prefix=report-&limit=1")["results"][0]
    yesterday = instant(time.time() - 86400).replace("+00:00", "Z")
    paths = [
        "/timers",
        *(f"/timers?state={state}" for state in ("active", "paused", "finished")),
        *("/timers?prefix=report-", f"/timers?label=tenant:{some_timer['labels']['tenant']}"),
        *("/executions", "/executions?state=failed", f"/executions?timer={some_timer['name']}"),
        *(f"/executions?until={yesterday}", f"/executions?state=succeeded&until={yesterday}"),
    ]

    def milliseconds(path: str) -> float:
        began = time.perf_counter()
        if not stage.send("GET", path)["results"]:
            raise RuntimeError(f"{path} is empty.")
        return (time.perf_counter() - began) * 1000

    pages = {path: statistics.median(milliseconds(path) for _ in range(3)) for path in paths}
    return {"slowest_ms": max(pages.values()), "details": {"ms": pages}}
