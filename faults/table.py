"""Each fault by itself, with the worst lateness that it caused. The cluster catches up before the next.

The figures are those of the well-behaved apps, and of two databases only those of the one that is spared.
Lateness runs from the due time to the first call that was not cut off. Timers that wait their turn behind a
throttle or an overlap rule are held to the invariants, but not timed.
"""

import math
import os
import re
import sys
import time
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Self

from faults import judge
from faults.databases import CLOCK_STEP
from faults.injections import Fault
from faults.ledger import Ledger, Outage
from faults.trial import Trial, run_trial
from faults.watch import HEALTH_BOUND, Watch
from rig.servers import database_program

LEAD_SECONDS = 2  # calls that are in flight when a fault strikes fell due this long before it
REFUSAL_BOUND = 5  # a hung database costs a read timeout of 4 s


@dataclass
class Row:
    fault: Fault
    setting: str = ""  # the machine, the server and the load
    injections: int = 0
    worst: float = 0
    executions: int = 0  # due from just before the fault until the cluster had caught up
    repeats: int = 0
    slowest_refusal: float = 0
    silence: float = 0  # the longest time without any call
    red_after: float | None = None  # from the start of that time until /statusz failed, and went on failing
    broken: list[str] = field(default_factory=list)  # invariants, in the trial that it was part of

    def add(self, trial: Trial, outage: Outage, until: float) -> Self:
        self.injections += 1
        self._add_health(trial.stage.watch, outage, until)
        for ledger in trial.well_behaved:
            if ledger.database != self.fault.strikes:
                self._add_calls(ledger, outage, until)
        return self

    def _add_calls(self, ledger: Ledger, outage: Outage, until: float) -> None:
        since = outage.began - LEAD_SECONDS
        runs = {run for run in ledger.runs() if since <= run.due / 1000 < until}
        lateness = judge.lateness(ledger, outage.ended if self.fault.from_recovery else 0)
        waits = [reply.answered - reply.sent for reply in ledger.refusals if since <= reply.sent < until]
        for run in runs:
            if (late := lateness.get(run, 0)) > self.fault.bound:
                print(f"{self.fault.name}: {run} of {ledger.app} was {late:.2f} s late", file=sys.stderr)
            self.worst = max(self.worst, late)
        self.executions += len(runs)
        self.repeats += sum(run in runs for run, _, _ in judge.repeats(ledger))
        self.slowest_refusal = max([self.slowest_refusal, *waits])

    def _add_health(self, watch: Watch, outage: Outage, until: float) -> None:
        silence = watch.longest_silence(outage.began - LEAD_SECONDS, until)
        lasted, red_after = silence.ended - silence.began, watch.red_after(silence)
        self.silence = max(self.silence, lasted)
        if red_after is not None and lasted > LEAD_SECONDS:
            self.red_after = max(self.red_after or 0, red_after)
        elif lasted > HEALTH_BOUND or (self.fault.stops_firing and not watch.was_red(outage.began, until)):
            self.red_after = math.inf

    @property
    def misses(self) -> list[str]:
        missed = {
            "nothing ran": not self.executions,
            "lateness": self.worst > self.fault.bound,
            "503": self.slowest_refusal > (0 if self.fault.strikes else REFUSAL_BOUND),
            "health": (self.red_after or 0) > HEALTH_BOUND,
        }
        return [name for name, is_missed in missed.items() if is_missed]

    def __str__(self) -> str:
        return (
            f"{self.fault.name}: {self.executions:,} executions, at worst {self.worst:.2f} s late, "
            f"{self.repeats} repeated, {f'MISSED {self.misses}' if self.misses else 'holds'}"
        )


def server() -> str:
    return "MariaDB" if "MariaDB" in database_program()[1] else "MySQL"


def _setting(rate: int) -> str:
    version = "".join(re.findall(r"Ver( \d+\.\d+)", database_program()[1]))
    return f"{server()}{version} ({os.cpu_count()} cores, `--rate {rate}`)"


def _stage_of(fault: Fault) -> str:
    """Setting a stage takes as long as a fault, so those with special needs share one if they can."""
    return fault.needs if fault.needs in ("", "replica", "galera", "databases") else "special"


def measure(
    faults: list[Fault], repeats: int, seed: int, rate: int, logs: Path | None
) -> tuple[list[Row], list[Trial]]:
    rows = {fault.name: Row(fault, _setting(rate)) for fault in faults}
    trials = []
    for stage, members in groupby(sorted(faults, key=_stage_of), key=_stage_of):
        group = list(members)
        spans: list[tuple[Outage, float]] = []
        # A role has a process for each database, so this makes four firing processes on every stage.
        with run_trial(group, seed, rate, logs=logs, each=1 if stage == "databases" else 2) as trial:
            for fault in group * repeats:
                if fault.needs == "database clock" and spans:
                    # Follow-ups bear the database's time, which must not lie in the span of the last fault.
                    time.sleep(CLOCK_STEP)
                outage = trial.inject(fault)
                time.sleep(1)
                trial.settle()
                spans.append((outage, time.time()))
                print(f"So far: {Row(fault).add(trial, *spans[-1])}", file=sys.stderr)
                time.sleep(LEAD_SECONDS)
        for outage, until in spans:
            rows[outage.fault].add(trial, outage, until)
        broken = sorted({violation.invariant for violation in trial.violations()})
        for fault in group:
            rows[fault.name].broken = broken
        trials.append(trial)
    return list(rows.values()), trials
