"""An app that moves back and forth under load, with the move killed at each of its steps.

Each of two servers has a dispatcher and a worker. The app and one other bring the fault table's load, and one
more client creates and deletes timers. Calls are paused for as long as the app's worst lateness, and writes
for the longest time in which none was accepted.
"""

import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from faults import judge
from faults.client import Client
from faults.injections import FAULTS
from faults.ledger import Ledger, Outage
from faults.stories import instant, ms
from faults.trial import Trial, run_trial

PAUSE_BOUND, BYSTANDER_BOUND = 30, 1
BATCH = 1000
MOVE_SECONDS = 1800
# For the cluster to show that it recovers by itself, before the move is run again.
LEFT_ALONE_SECONDS = 8


class Step(NamedTuple):
    description: str
    # The move is killed this long after it has said that.
    says: str = ""
    seconds: float = 0


STEPS = {
    "whole": Step("not killed"),
    "preparing": Step("as it prepares the target", "Making room"),
    "ended-timers": Step("as it copies the timers that have ended", "Copying the timers"),
    "calls-paused": Step("with the app's calls paused", "Its calls are paused"),
    "live-rows": Step("amid the live rows, with its writes paused", "Its writes are paused", 0.2),
    "copied": Step("just before the handover", "Handing it over"),
    "handed-over": Step("just after the handover", "It belongs to"),
    "running": Step("with the app running in the target", "It runs again"),
    "leftovers": Step("as it deletes the source's live rows", "Deleting the live rows", 0.05),
    "history": Step("as it copies the history", "Copying the history", 0.05),
    "cleaning": Step("as it deletes the source's history", "Deleting the history"),
}
HEAD = (
    "| the move killed | calls paused for | writes paused for | another app's worst lateness "
    "| its refused requests | holds |\n|---|--:|--:|--:|--:|---|"
)


@dataclass
class Row:
    step: Step
    calls_paused: float
    writes_paused: float
    bystander_late: float
    bystander_refused: int

    @property
    def holds(self) -> bool:
        return (
            max(self.calls_paused, self.writes_paused) <= PAUSE_BOUND
            and self.bystander_late <= BYSTANDER_BOUND
            and not self.bystander_refused
        )

    def __str__(self) -> str:
        return (
            f"| {self.step.description} | {self.calls_paused:.1f} s | {self.writes_paused:.1f} s "
            f"| {self.bystander_late:.2f} s | {self.bystander_refused} "
            f"| {'yes' if self.holds else '**no**'} |"
        )


def _set_waiting_timers(client: Client, url: str, count: int) -> None:
    timer = {"schedule": {"at": instant(ms(time.time() + 86_400))}, "target": {"url": url}}
    for start in range(0, count, BATCH):
        names = (f"waiting-{n}" for n in range(start, min(start + BATCH, count)))
        client.ask("POST", "/batch", {"put": [{"name": name, **timer} for name in names]})


def _waiting(client: Client) -> list[str]:
    return [timer["name"] for timer in client.api.all("/timers", prefix="waiting-", state="active")]


@contextmanager
def _steady_writes(client: Client, url: str) -> Iterator[list[float]]:
    """Creates and deletes. Gives the times at which they were accepted."""
    own, accepted, over = Client(client.api, client.ledger), [time.time()], threading.Event()

    def write() -> None:
        while not over.wait(0.05):
            timer = {"name": f"write-{time.time_ns()}", "schedule": {"after": "1d"}, "target": {"url": url}}
            accepted.append(own.ask("POST", "/timers", timer).answered)
            accepted.append((deleted := own.ask("DELETE", f"/timers/{timer['name']}")).answered)
            if deleted.status == 200 and deleted.body["outcome"] != "cancelled":
                own.ledger.surprises.append(deleted)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            yield accepted
        finally:
            over.set()
    writing.result()


def _worst(ledger: Ledger, since: float, until: float, bound: float) -> float:
    lateness = {
        run: late for run, late in judge.lateness(ledger).items() if since - 2 <= run.due / 1000 < until
    }
    for run, late in lateness.items():
        if late > bound:
            print(f"{run} of {ledger.app} was {late:.2f} s late", file=sys.stderr)
    return max(lateness.values())


def _move(trial: Trial, step: Step) -> Row:
    mover, bystander = trial.workloads
    cluster, ledger, began = trial.stage.cluster, mover.ledger, time.time()
    ledger.database = "east" if ledger.database == "default" else "default"
    command = ("app", "move", ledger.app, ledger.database)
    with _steady_writes(mover.client, mover.url) as accepted:
        if step.says:
            cluster.run_until(step.says, *command, and_seconds=step.seconds)
            time.sleep(LEFT_ALONE_SECONDS)
        print(cluster.run(*command, timeout=MOVE_SECONDS).stderr, file=sys.stderr)
    ledger.outages.append(Outage("move", began, time.time(), stops_database=True))
    trial.settle()
    return Row(
        step,
        _worst(ledger, began, ended := time.time(), PAUSE_BOUND),
        max(later - earlier for earlier, later in pairwise(accepted)),
        _worst(bystander.ledger, began, ended, BYSTANDER_BOUND),
        sum(reply.sent >= began for reply in bystander.ledger.refusals + bystander.ledger.turned_away),
    )


def measure(
    steps: list[str], timers: int, seed: int, rate: int, logs: Path | None
) -> tuple[list[Row], int, Trial]:
    """The other app stays in the default database. The number is that of the timers that came through."""
    rows = []
    with run_trial([FAULTS["second-hung"]], seed, rate, logs=logs, bad_neighbour=False, each=1) as trial:
        mover = trial.workloads[0]
        _set_waiting_timers(mover.client, mover.url, timers)
        for name in steps:
            rows.append(_move(trial, STEPS[name]))
            print(f"So far: {rows[-1]}", file=sys.stderr)
        names = _waiting(mover.client)
        for start in range(0, len(names), BATCH):
            mover.client.ask("POST", "/batch", {"delete": names[start : start + BATCH]})
    return rows, len(names), trial
