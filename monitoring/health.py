"""Whether timers can fire right now."""

from collections import Counter
from dataclasses import dataclass

from timers.models import SHARDS, Node
from timers.store import clock, nodes

# What has not started this many milliseconds after its time is counted as overdue.
OVERDUE = 1000


@dataclass
class Status:
    now: int
    nodes: list[Node]
    # How many shards each live dispatcher holds.
    shards: Counter[str]
    # Why timers cannot fire; empty if they can.
    problems: list[str]


def status() -> Status:
    now = clock.now()
    alive = list(nodes.alive(now))
    names = {node.name for node in alive}
    shards = Counter(holder for holder in nodes.shard_holders(now).values() if holder in names)
    problems = []
    if shards.total() < SHARDS:
        problems.append(f"{SHARDS - shards.total()} of {SHARDS} shards have no dispatcher.")
    if not any(node.role == "worker" for node in alive):
        problems.append("No worker is alive.")
    return Status(now, alive, shards, problems)
