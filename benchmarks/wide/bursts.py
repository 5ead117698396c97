"""Timers of one kind that are due at one instant.

They are stored through the API a few seconds ahead, and the rate ends with the last arrival. The database's
CPU time is counted from the instant, so it leaves out planning.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.bursts import BURST, at, daily_at
from benchmarks.meter import since
from benchmarks.receiver import Figures, faults, summary
from benchmarks.stage import Timer, instant, sleep_until
from benchmarks.wide.site import ONE, Site, microseconds_each

Schedule = Callable[[float], dict[str, Any]]
TRIES = 3


def starting(**schedule: Any) -> Schedule:
    return lambda due: {**schedule, "start": instant(due)}


def _fire(
    site: Site, timers: Sequence[Timer], schedule: Schedule, apps: Sequence[str], calls: int
) -> Figures:
    """Planning and loading follow just behind the storing. A burst that left them no time is repeated."""
    storing = site.storing_seconds
    for attempt in range(TRIES):
        began, before = time.time(), site.cpu()
        due = began + 0.7 + 1.6 * storing
        if schedule is daily_at:
            due = math.ceil(due)
        site.store([{**t, "name": f"{t['name']}-{attempt}", "schedule": schedule(due)} for t in timers], apps)
        storing = time.time() - began
        in_time = time.time() + 0.3 + storing / 4 < due
        sleep_until(due - 0.02)
        # What these two did before the instant was mostly the storing.
        before |= {
            column: cpu for column, cpu in site.cpu().items() if column not in ("dispatcher", "worker")
        }
        site.receiver.wait(calls, due + 120)
        site.await_results(apps[-1:])  # asking every app would add to the CPU that is counted
        spent, made = since(before, site.cpu()), site.collect(calls, apps)
        if in_time or any(faults(made, calls).values()):
            figures = {"rate": summary(made, calls)["rate"], "storing_seconds": storing}
            return {**figures, **microseconds_each(spent, calls), **faults(made, calls)}
    raise RuntimeError(f"The machine was too busy to store a burst before it was due, {TRIES} times.")


def burst(
    site: Site,
    schedule: Schedule = at,
    apps: Sequence[str] = ONE,
    count: int = BURST,
    calls_each: int = 1,
    **fields: Any,
) -> Figures:
    timers = site.timers(site.scaled(count) // calls_each, **fields)
    return _fire(site, timers, schedule, apps, len(timers) * calls_each)


def plain(site: Site) -> Figures:
    figures = burst(site)
    site.storing_seconds = figures["storing_seconds"]
    return figures


def to_many_hosts(site: Site) -> Figures:
    timers, hosts = site.timers(site.scaled(BURST)), site.receiver.destinations
    for number, timer in enumerate(timers):
        timer["target"]["url"] = f"{hosts[number % len(hosts)]}/fast"
    return _fire(site, timers, at, ONE, len(timers))


def to_an_endpoint(site: Site) -> Figures:
    timers = site.on_an_endpoint(site.scaled(BURST))
    return _fire(site, timers, at, ONE, len(timers))


def throttled(site: Site, **limits: int) -> Figures:
    site.ask("PUT", f"/throttles/{(name := '-'.join(limits))}", limits)
    return burst(site, throttle=name)


def followed_up(site: Site) -> Figures:
    site.store(follow_up := site.timers(1, schedule={"manual": True}))
    return burst(site, calls_each=2, on_success=follow_up[0]["name"])
