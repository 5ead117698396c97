"""Whether timers can fire right now: whether work passes through every stage."""

from collections import Counter
from dataclasses import dataclass

from timers.messages import Message as _
from timers.models import SHARDS, Node
from timers.store import availability, clock, databases, heartbeats, leases, sql
from timers.store.housekeeping import chores
from timers.store.moving import owners

# What has not started this many milliseconds after its time is counted as overdue.
OVERDUE = 1000
# Each stage with its role, how many of those must be stuck in it, and what that means. Others take over a
# process's other work, but nobody else has its results.
STAGES = [
    ("planning", "dispatcher", all, _("Planning is stuck: due times do not become executions.")),
    ("claiming", "worker", all, _("Claiming is stuck: executions that are due do not start.")),
    ("recording", "worker", any, _("Recording is stuck: the results of calls are not written.")),
    ("delays", "dispatcher", all, _("Fixed delays are stuck: some timers get no next due time.")),
    ("follow-ups", "dispatcher", all, _("Follow-ups are stuck: some do not start.")),
    ("edits", "dispatcher", all, _("Edits are stuck: some waiting executions do not follow their timers.")),
    ("replays", "dispatcher", all, _("Replays are stuck: some release nothing.")),
    ("holds", "dispatcher", all, _("Holds are stuck: some that have ended still slow calls down.")),
    ("deadlines", "dispatcher", all, _("Deadlines are stuck: some that are missed are not reported.")),
]
HOUSEKEEPING_IS_STUCK = _("Housekeeping is stuck: some old rows or removed apps are not deleted.")


@dataclass
class Status:
    now: int
    nodes: list[Node]
    # How many shards each live dispatcher holds.
    shards: Counter[str]
    # Why timers cannot fire; empty if they can.
    problems: list[str]


def first_stuck_stage(alive: list[Node]) -> list[str]:
    """The later stages' probes need the writes of the earlier ones, so they would only echo it."""
    for stage, role, enough, problem in STAGES:
        stuck = [stage in node.stuck.split() for node in alive if node.role == role]
        if stuck and enough(stuck):
            return [problem]
    return [HOUSEKEEPING_IS_STUCK] if chores.are_stuck() else []


def status() -> Status:
    """Of the database in use."""
    now = clock.now()
    alive = list(heartbeats.alive(now))
    names = {node.name for node in alive}
    shards = Counter(holder for holder in leases.shard_holders(now).values() if holder in names)
    problems = [_("The database is read-only.")] if sql.is_read_only() else []
    if shards.total() < SHARDS:
        problems.append(_("{} of {} shards have no dispatcher.").format(SHARDS - shards.total(), SHARDS))
    if not any(node.role == "worker" for node in alive):
        problems.append(_("No worker is alive."))
    return Status(now, alive, shards, problems + first_stuck_stage(alive) + owners.problems())


def naming(database: str, problems: list[str]) -> list[str]:
    return [f"{database}: {problem}" for problem in problems] if databases.SEVERAL else problems


def problems_of(found: availability.Answers[Status]) -> list[str]:
    return [
        *map(sql.describe, found.errors.values()),
        *(problem for name, each in found.given.items() for problem in naming(name, each.problems)),
    ]
