"""One run: a cluster under the load of several apps, faults injected into it, and each app's ledger."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from faults import judge
from faults.client import Client
from faults.injections import FAULTS, Fault
from faults.ledger import Ledger, Outage
from faults.neighbour import Neighbour
from faults.stage import Stage, set_stage
from faults.workload import Workload, ready_for_a_wrong_time
from rig.api import wait_for
from rig.cluster import SOURCE
from rig.databases import Behind
from rig.receiver import Receiver

# They give their timers and throttles the same names.
WELL_BEHAVED = ("shop", "billing")
UNFINISHED = [
    *(f"/executions?state={state}" for state in ("pending", "running", "waiting", "failed")),
    *(f"/timers?state={state}" for state in ("active", "paused")),
]


class Trial:
    def __init__(
        self, stage: Stage, workloads: list[Workload], neighbours: list[Neighbour], seed: int, patience: float
    ) -> None:
        self.stage = stage
        self.workloads = workloads
        self.apps: list[Workload | Neighbour] = [*workloads, *neighbours]
        self.ledgers = [app.ledger for app in self.apps]
        # Only these are promised to be on time.
        self.well_behaved = [workload.ledger for workload in workloads]
        self.patience = patience
        self.random = Random(seed)

    @property
    def executions(self) -> int:
        return sum(len(ledger.runs()) for ledger in self.ledgers)

    def violations(self) -> list[judge.Violation]:
        return [
            judge.Violation(invariant, f"{ledger.app}: {detail}")
            for ledger in self.ledgers
            for invariant, detail in judge.judge(ledger)
        ]

    def start(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda app: app.start(), self.apps))
        self._wait(lambda: all(workload.is_under_way() for workload in self.workloads))
        self.stage.watch.start(self.well_behaved)

    def inject(self, fault: Fault, seconds: float | None = None, random: Random | None = None) -> Outage:
        if isinstance(self.stage.store, Behind):
            self.stage.store.mend()
        with ExitStack() as meanwhile:
            if fault.needs == "database clock":
                meanwhile.enter_context(ready_for_a_wrong_time(self.workloads))
            if fault.amid_orders:
                meanwhile.enter_context(self.workloads[0].rush_of_orders())
            began = time.time()
            print(f"{began:.3f} {fault.name}", file=sys.stderr)
            ended = fault.inject(self.stage, random or self.random, seconds or fault.seconds) or time.time()
        stops_database = fault.from_recovery or bool(fault.strikes)
        outage = Outage(fault.name, began, ended, fault.cuts_calls, fault.freezes, stops_database)
        for ledger in self.ledgers:
            if fault.strikes in ("", ledger.database):
                ledger.outages.append(outage)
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
        """Wait until the cluster has made up for all that is due to the well-behaved apps by now."""
        self._take_roll()
        now = time.time()
        for workload in self.workloads:
            workload.promise_up_to(now)
        self._wait(lambda: all(run.due / 1000 > now for ledger in self.well_behaved for run in ledger.owed()))

    def finish(self) -> None:
        def finish(app: Workload | Neighbour) -> None:
            self._wait(lambda: not any(judge.skip_resumes(app.ledger)))
            self._wait(lambda: not any(judge.a_chain_never_breaks(app.ledger)))
            app.finish()
            self._wait(lambda: not app.ledger.owed() and not _unfinished(app.client))
            self._wait(lambda: not any(judge.each_ending_is_followed_under_one_id(app.ledger)))
            self._wait(lambda: not _unfinished(app.client))
            app.ledger.unfinished = _unfinished(app.client)
            self._wait(lambda: _read_missed_deadlines(app.client))

        self._take_roll()
        with ThreadPoolExecutor() as pool:
            list(pool.map(finish, self.apps))
        self._take_roll()

    def _wait(self, done: Callable[[], bool]) -> None:
        with suppress(TimeoutError):  # the judge will say what is missing
            wait_for(done, self.patience, interval=0.5)

    def _take_roll(self) -> None:
        for role in self.stage.cluster.processes:
            if not role.alive:
                self.ledgers[0].deaths.append(f"{role.name} exited with {role.exit_code}: {role.log[-1000:]}")
        self.stage.cluster.start()


def _listed(client: Client, listing: str) -> Iterator[dict[str, Any]]:
    path = f"{listing}&limit=1000"
    while path:
        page = client.ask("GET", path).body
        yield from page["results"]
        path = (page["next"] or "").partition("/api/v1")[2]


def _read_missed_deadlines(client: Client) -> bool:
    """Returns whether they are as expected."""
    client.ledger.missed = {each["timer"] for each in _listed(client, "/executions?missed_deadline=true")}
    return not any(judge.missed_deadlines_are_noted(client.ledger))


def _unfinished(client: Client) -> list[str]:
    """But for manual timers, and executions that were meant to fail."""
    promises = list(client.ledger.promises.values())
    expected = {(each.timer, "active") for each in promises if each.manual}
    expected |= {(each.timer, "failed") for each in promises if each.answer != 200}
    left = (
        f"{listing}: {each}"
        for listing in UNFINISHED
        for each in _listed(client, listing)
        if (each.get("timer") or each["name"], each["state"]) not in expected
    )
    return list(islice(left, 100))


@contextmanager
def run_trial(
    faults: list[Fault],
    seed: int,
    rate: int,
    patience: float = 60,
    source: Path = SOURCE,
    logs: Path | None = None,
    bad_neighbour: bool = True,
    each: int = 2,
) -> Iterator[Trial]:
    """A cluster under load that is ready for `faults`. Leaving the block completes the ledgers."""
    with set_stage({fault.needs for fault in faults}, source, each) as stage, ExitStack() as stack:
        if logs:
            stack.callback(shutil.copytree, stage.cluster.directory, logs / stage.cluster.directory.name)
            stack.callback(lambda: shutil.copy(stage.database.log_path, stage.cluster.directory))
        names = [*WELL_BEHAVED, *(["neighbour"] if bad_neighbour else [])]
        homes = ["east" if stage.east and name == WELL_BEHAVED[0] else "default" for name in names]
        options = [("--database", home) * (home != "default") for home in homes]
        with ThreadPoolExecutor() as pool:
            apis = list(pool.map(lambda name, more: stage.cluster.create_app(name, *more), names, options))
        workloads, neighbours = [], []
        for number, (name, api) in enumerate(zip(names, apis, strict=True)):
            receiver = stack.enter_context(Receiver())
            client = Client(api, Ledger(receiver.calls, app=name, database=homes[number]))
            if name in WELL_BEHAVED:
                workload = Workload(client, receiver, seed * len(names) + number, rate // len(WELL_BEHAVED))
                workloads.append(stack.enter_context(closing(workload)))
            else:
                neighbours.append(stack.enter_context(closing(Neighbour(client, receiver))))
        trial = Trial(stage, workloads, neighbours, seed, patience)
        trial.start()
        yield trial
        trial.finish()


def random_faults(seed: int) -> list[Fault]:
    """Even seeds run on Sentinel and odd ones on a single Redis."""
    at_hand = ("", "clock") if seed % 2 else ("", "clock", "sentinel")
    return [fault for fault in FAULTS.values() if fault.needs in at_hand]
