"""One run: a cluster under load, faults injected into it, and the ledger that it leaves."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random

from faults import judge
from faults.client import Client
from faults.injections import FAULTS, Fault
from faults.ledger import Ledger, Outage
from faults.stage import Stage, set_stage
from faults.workload import Workload
from rig.api import wait_for
from rig.cluster import SOURCE
from rig.receiver import Receiver

UNFINISHED = [
    *(f"/executions?state={state}" for state in ("pending", "running", "waiting", "failed")),
    *(f"/timers?state={state}" for state in ("active", "paused")),
]


class Trial:
    def __init__(self, stage: Stage, workload: Workload, patience: float) -> None:
        self.stage = stage
        self.workload = workload
        self.ledger = workload.ledger
        self.patience = patience
        self.random = Random(workload.seed)

    def inject(self, fault: Fault, seconds: float | None = None, random: Random | None = None) -> Outage:
        began = time.time()
        print(f"{began:.3f} {fault.name}", file=sys.stderr)
        fault.inject(self.stage, random or self.random, seconds or fault.seconds)
        outage = Outage(fault.name, began, time.time(), fault.cuts_calls, fault.freezes, fault.from_recovery)
        self.ledger.outages.append(outage)
        return outage

    def inject_at_random(self, faults: list[Fault]) -> None:
        """One fault, or two that break different things and overlap."""
        first, second = self.random.choices(faults, k=2)
        with ThreadPoolExecutor() as pool:
            injections = []
            for fault in [first] if first.breaks & second.breaks else [first, second]:
                seconds = fault.seconds * self.random.uniform(0.2, 1.2)
                injections.append(pool.submit(self.inject, fault, seconds, Random(self.random.random())))
                time.sleep(self.random.uniform(0, 2))
        for injection in injections:
            injection.result()
        self._take_roll()
        time.sleep(self.random.uniform(1, 5))

    def settle(self) -> None:
        """Wait until the cluster has made up for all that is due by now."""
        self._take_roll()
        now = time.time()
        self.workload.promise_up_to(now)
        self._wait(lambda: all(run.due / 1000 > now for run in self.ledger.owed()))

    def finish(self) -> None:
        self._take_roll()
        self._wait(lambda: not any(judge.skip_resumes(self.ledger)))
        self.workload.finish()
        self._wait(lambda: not self.ledger.owed() and not self._unfinished())
        self.ledger.unfinished = self._unfinished()
        self._take_roll()

    def _wait(self, done: Callable[[], bool]) -> None:
        with suppress(TimeoutError):  # the judge will say what is missing
            wait_for(done, self.patience, interval=0.5)

    def _take_roll(self) -> None:
        for role in self.stage.cluster.processes:
            if not role.alive:
                self.ledger.deaths.append(f"{role.name} exited with {role.exit_code}: {role.log[-1000:]}")
        self.stage.cluster.start()

    def _unfinished(self) -> list[str]:
        ask = self.workload.client.ask
        return [f"{path}: {item}" for path in UNFINISHED for item in ask("GET", path).body["results"]]


@contextmanager
def run_trial(
    faults: list[Fault],
    seed: int,
    rate: int,
    patience: float = 60,
    source: Path = SOURCE,
    logs: Path | None = None,
) -> Iterator[Trial]:
    """A cluster under load that is ready for `faults`. Leaving the block completes the ledger."""
    with set_stage({fault.needs for fault in faults}, source) as stage, Receiver() as receiver:
        client = Client(stage.cluster.create_app("faults"), Ledger(receiver.calls))
        try:
            with closing(Workload(client, receiver, seed, rate)) as workload:
                trial = Trial(stage, workload, patience)
                workload.start()
                time.sleep(5)
                yield trial
                trial.finish()
        finally:
            if logs:
                shutil.copytree(stage.cluster.directory, logs / stage.cluster.directory.name)


def random_faults(seed: int) -> list[Fault]:
    """Even seeds run on Sentinel and odd ones on a single Redis."""
    return [fault for fault in FAULTS.values() if seed % 2 == 0 or fault.needs != "sentinel"]
