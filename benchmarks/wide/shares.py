"""Measures a row, and its baseline close in time. Of several runs, the table has the median share.

The rows use only the API and the receiver, and the tables are not emptied between them. CPU time is for one
operation, and moves less than a rate on a busy machine. Embedded, `web` is the whole process.
"""

import time
from contextlib import closing
from functools import cache

from benchmarks.receiver import Figures, Receiver
from benchmarks.results import FAULTS
from benchmarks.stage import Stage, scratch
from benchmarks.wide import bursts, routes
from benchmarks.wide.rows import ROWS
from benchmarks.wide.site import FORTY, Site
from rig.cluster import Embedded

HOSTS = 200
# `xtimer up` is slower, so it gets this share of each row's size.
EMBEDDED_SCALE = 0.3
# For so long after its end a baseline serves the next rows. One with a target must follow it directly.
FRESH_SECONDS, FRESH_FOR_A_TARGET_SECONDS = 15, 1

_baselines: dict[tuple[Site, str], tuple[float, Figures]] = {}


@cache
def _site(stage: Stage, embedded: bool) -> Site:
    receiver, cluster = stage.keep(Receiver("wide", HOSTS)), stage.cluster
    if embedded:
        xtimer = stage.keep(Embedded(stage.keep(scratch())[0], stage.settings, stage.source))
        site = Site(xtimer, {"web": [xtimer.web]}, receiver, stage.scale * EMBEDDED_SCALE)
    else:
        roles = {"web": [cluster.web], "dispatcher": cluster.dispatchers, "worker": cluster.workers}
        site = Site(cluster, {**roles, "database": [stage.database]}, receiver, stage.scale)
    stage.keep(closing(site.api))
    # So that every process has met every app, and the first burst knows how long its storing takes.
    routes.create(site, FORTY)
    began, timers = time.monotonic(), site.timers(site.scaled(bursts.BURST // 4), schedule={"after": 0})
    site.store(timers, FORTY)
    site.storing_seconds = 4 * (time.monotonic() - began)
    site.collect(len(timers), FORTY)
    return site


def measure(name: str, stage: Stage) -> Figures:
    row = ROWS[name]
    site = _site(stage, row.embedded)
    site.receiver.take()  # what a row that broke may have left
    taken_at, baseline = _baselines.get((site, row.baseline), (0, {}))
    fresh_until = taken_at + (FRESH_FOR_A_TARGET_SECONDS if row.target else FRESH_SECONDS)
    if name == row.baseline or time.time() > fresh_until:
        baseline = ROWS[row.baseline].run(site)
        _baselines[site, row.baseline] = time.time(), baseline
    if name == row.baseline:
        return {**baseline, "share": 1}
    figures = row.run(site)
    faults = {fault: figures.get(fault, 0) + baseline.get(fault, 0) for fault in FAULTS}
    return {**figures, **faults, "share": figures["rate"] / baseline["rate"]}
