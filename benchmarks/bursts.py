"""Many timers due at one instant.

They are copies of a row that the API stored, in place about 12 s before the instant. So they are planned and
loaded ahead, as in production. The rate ends with the last recorded result.
"""

import json
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from benchmarks.meter import counters, since
from benchmarks.receiver import Figures, fullest_second, summary, with_faults_of
from benchmarks.rules import stored_rule
from benchmarks.stage import PLAN_AHEAD, Stage, instant, sleep_until, timer
from rig.api import wait_for

BURST = 10_000
LARGE = 100_000
UNRECORDED = "SELECT 1 FROM timers_execution FORCE INDEX (execution_by_state) WHERE state = 'running' LIMIT 1"


def at(due: float) -> dict[str, Any]:
    return {"at": instant(due)}


def daily_at(due: float) -> dict[str, Any]:
    moment = datetime.fromtimestamp(due, UTC)
    return {"cron": f"{moment.second} {moment.minute} {moment.hour} * * *", "dialect": "seconds"}


def cost(stage: Stage, count: int, counted: dict[str, float], cpu: dict[str, float]) -> Figures:
    """For one execution, from planning to its recorded result. Polling meanwhile is included."""
    totals = {
        **{name: value for name, value in counted.items() if "lock" not in name},
        "database_us": cpu["database"] * 1e6,
        "redis_us": cpu["redis"] * 1e6,
        "dispatcher_us": sum(cpu[role.name] for role in stage.cluster.dispatchers) * 1e6,
        "worker_us": sum(cpu[role.name] for role in stage.cluster.workers) * 1e6,
        "stored_bytes": stage.bytes_stored(stage.history, "attempt"),
    }
    return {name: total / count for name, total in totals.items()}


def _time_planning(stage: Stage, due: int) -> float:
    """From when the instant comes within the dispatcher's sight until no timer is left to plan."""
    began = max(due - PLAN_AHEAD, time.time())
    sleep_until(began - 0.1)
    if time.time() < due - PLAN_AHEAD - 0.05 and stage.count("pending"):
        raise RuntimeError(f"The dispatcher plans further ahead than PLAN_AHEAD, {PLAN_AHEAD} s.")
    unplanned = "SELECT 1 FROM timers_timer WHERE plan_at = %s LIMIT 1"
    wait_for(lambda: not stage.sql(unplanned, due * 1000), 120, 0.025)
    return time.time() - began


def _fire(
    stage: Stage,
    count: int,
    schedule: Callable[[float], dict[str, Any]] = at,
    url: str = "",
    with_cost: bool = False,
) -> Figures:
    due = stage.burst_instant(count)
    stage.put_copies(timer(secrets.token_hex(4), schedule(due), url or stage.fast), count)
    print(f"{count:,} timers are due at {instant(due)}", flush=True)  # for whoever attaches a profiler
    lead, counted = due - time.time(), counters(stage.database, stage.redis)
    with stage.meter() as meter:
        stored = meter.cpu()
        planning = {"planning_seconds": _time_planning(stage, due)} if schedule is daily_at else {}
        sleep_until(due - 0.05)
        began = meter.cpu()
        sleep_until(due + 0.2)
        stage.await_calls(count, due)
        wait_for(lambda: not stage.sql(UNRECORDED), 60, 0.01)
        seconds, ended = time.time() - due, meter.cpu()
        calls = stage.collect(count, 0)
        cpu, counted = since(stored, meter.cpu()), since(counted, counters(stage.database, stage.redis))
    peaks = meter.peak_mb()
    figures = {**summary(calls, count), **planning, "lead_seconds": lead, "peak_mb": stage.largest(peaks)}
    figures |= {"arrival_rate": figures["rate"], "rate": count / seconds, "seconds": seconds}
    if with_cost:
        figures |= cost(stage, count, counted, cpu) | {"timer_bytes": stage.bytes_stored("timer") / count}
    details = {"CPU s before": since(stored, began), "CPU s during": since(began, ended), "peak MB": peaks}
    return {**figures, "details": details}


def one_shots(stage: Stage) -> Figures:
    return _fire(stage, stage.scaled(BURST))


def cron(stage: Stage) -> Figures:
    return _fire(stage, stage.scaled(BURST), daily_at)


def rrule(stage: Stage) -> Figures:
    """Each timer has a rule of its own, so planning can share no answer among them. A fifth have a COUNT."""
    count = stage.scaled(BURST)
    due = stage.burst_instant(count) + 2
    rules = json.dumps([json.dumps(stored_rule(due, number)) for number in range(count)])
    stage.sql(
        "CREATE TEMPORARY TABLE rules (PRIMARY KEY (number)) SELECT * FROM "
        "JSON_TABLE(%s, '$[*]' COLUMNS (number FOR ORDINALITY, rule VARCHAR(200) PATH '$')) listed",
        rules,
    )
    original = timer(secrets.token_hex(4), daily_at(due), stage.fast)
    stage.put_copies(original, count, differing={"schedule": "(SELECT rule FROM rules WHERE number = n)"})
    stage.sql("DROP TEMPORARY TABLE rules")
    with stage.meter() as meter:
        sleep_until(due - PLAN_AHEAD - 0.2)
        before = meter.cpu()
        seconds = _time_planning(stage, due)
        cpu = since(before, meter.cpu())
    figures = {**summary(stage.collect(count, due), count), "planning_seconds": seconds}
    return {**figures, "details": {"CPU s while planning": cpu}}


def large(stage: Stage) -> Figures:
    return _fire(stage, stage.scaled(LARGE), with_cost=True)


def over_https(stage: Stage) -> Figures:
    """`large`, to one destination over TLS."""
    return _fire(stage, stage.scaled(LARGE), url=f"{stage.receiver.destinations[0]}/fast")


def slow_receiver(stage: Stage) -> Figures:
    """A burst to a receiver that answers after 100 ms."""
    return _fire(stage, stage.scaled(BURST), url=f"{stage.receiver.url}/slow")


def throttled(stage: Stage) -> Figures:
    count, due = stage.scaled(1000, least=100), time.time() + 3
    stage.send("PUT", "/throttles/fifty", {"per_second": 50})
    stage.put_copies(timer("throttled", at(due), stage.fast, throttle="fifty"), count)
    calls = stage.collect(count, due + count / 50)
    return {**summary(calls, count), "fullest_second": fullest_second(calls)}


def crowd(stage: Stage) -> Figures:
    """A burst amid timers that are claimed under locks: in strict order, and behind one throttle."""
    ordered, runs = stage.scaled(200), 6
    stage.send("PUT", "/throttles/shared", {"max_in_flight": 50})
    before = counters(stage.database, stage.redis)
    start = stage.burst_instant(stage.scaled(BURST)) - 2
    schedule = {"every": 1, "start": instant(start), "max_runs": runs}
    url = f"{stage.other.url}/fast"
    stage.put(
        [timer(f"ordered-{n}", schedule, url, overlap="queue", throttle="shared") for n in range(ordered)]
    )
    figures = with_faults_of(one_shots(stage), stage.other.take(), ordered * runs)
    counted = since(before, counters(stage.database, stage.redis))
    connections = int(stage.sql("SHOW GLOBAL STATUS LIKE 'Threads_connected'")[0][1])
    return {
        **figures,
        **{name: n for name, n in counted.items() if "lock" in name},
        "connections": connections,
    }
