"""Timers that fall due one after another, where lateness is what counts."""

import random
import secrets
import time

from benchmarks.bursts import LARGE, at, cost
from benchmarks.meter import counters, since
from benchmarks.receiver import Figures, lateness, summary, with_faults_of
from benchmarks.stage import BURST_LEAD, Stage, instant, sleep_until, timer
from rig.api import wait_for

GAP = 1 / 20
STEADY_CALLS = 300
LEAD = 3.5


def _put_steady(stage: Stage, start: float) -> tuple[int, float]:
    """Twenty one-shots a second. Returns their count and the last due time."""
    count, prefix = stage.scaled(STEADY_CALLS, least=40), secrets.token_hex(4)
    stage.put([timer(f"{prefix}-{n}", at(start + n * GAP), stage.fast, n) for n in range(count)])
    return count, start + count * GAP


def steady(stage: Stage) -> Figures:
    """One-shots, 50 ms apart."""
    count, end = _put_steady(stage, time.time() + LEAD)
    sleep_until(end)
    return summary(stage.collect(count, end), count)


def beside_hung_calls(stage: Stage) -> Figures:
    """`steady`, just after calls fell due for a receiver that does not answer.

    Workers open as many as XTIMER_LANE_CALLS allows, and the rest wait in SQL.
    """
    hung, due = stage.scaled(5000), time.time() + LEAD + 1
    original = timer("hung", at(due), f"{stage.other.url}/hang")
    original["target"]["timeout"] = "2m"
    stage.put_copies(original, hung)
    count, end = _put_steady(stage, due + 0.5)
    sleep_until(end)
    stage.await_calls(count, end)
    open_calls = stage.other.count()
    stage.other.release()
    figures = {**summary(stage.collect(count, 0), count), "open_calls": open_calls}
    return with_faults_of(figures, stage.other.take(), hung)


def beside_a_backlog(stage: Stage) -> Figures:
    """The other timers run from just before the backlog falls due, while the workers hear of it."""
    held = stage.scaled(LARGE, least=1000)
    due = stage.burst_instant(held)
    stage.send("PUT", "/throttles/narrow", {"per_second": 10, "paused": False})
    count, end = _put_steady(stage, due - 3 * min(stage.scale, 1))
    stage.put_copies(timer("held", at(due), f"{stage.other.url}/fast", throttle="narrow"), held)
    with stage.meter() as meter:
        sleep_until(end)
        stage.await_calls(count, end)
    stage.send("PUT", "/throttles/narrow", {"per_second": 10, "paused": True})
    wait_for(lambda: not stage.count("running"))
    waiting, peaks = stage.count("pending"), meter.peak_mb()
    figures = with_faults_of(summary(stage.receiver.take(), count), stage.other.take(), held - waiting)
    return {**figures, "held": waiting, "peak_mb": max(peaks[role.name] for role in stage.cluster.workers)}


def short_notice(stage: Stage) -> Figures:
    """Each timer is due 100 ms after its request is sent."""
    count, chance = stage.scaled(150, least=20), random.Random(1)
    for n in range(count):
        time.sleep(chance.uniform(0, 0.1))  # so that they meet every phase of the polling loops
        stage.send("POST", "/timers", timer(f"soon-{n}", at(time.time() + 0.1), stage.fast, n))
    return summary(stage.collect(count, time.time()), count)


def sustained(stage: Stage) -> Figures:
    """One-second timers, spread evenly over the second.

    The growth of lateness compares the last quarter with the first, and that of memory the peak with the peak
    at half time.
    """
    rate, seconds = stage.scaled(2000), stage.scaled(120, least=8)
    start, count = time.time() + BURST_LEAD, rate * seconds
    schedules = [{"every": 1, "start": instant(start + n / rate), "max_runs": seconds} for n in range(rate)]
    stage.put([timer(f"tick-{n}", schedule, stage.fast, n) for n, schedule in enumerate(schedules)])
    counted = counters(stage.database, stage.redis)
    with stage.meter() as meter:
        before = meter.cpu()
        sleep_until(start + seconds)
        calls = sorted(stage.collect(count, start + seconds), key=lambda call: call.due)
        cpu, counted = since(before, meter.cpu()), since(counted, counters(stage.database, stage.redis))
    figures, quarter = summary(calls, count), len(calls) // 4
    return {
        **figures,
        "lateness_growth": lateness(calls[-quarter:])["p50"] - lateness(calls[:quarter])["p50"],
        "growth_mb": stage.largest(since(meter.peak_mb(start + seconds / 2), meter.peak_mb())),
        **cost(stage, count, counted, cpu),
        "details": {"CPU s": cpu, "peak MB": meter.peak_mb()},
    }
