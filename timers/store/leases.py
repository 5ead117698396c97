"""Which process does what: by a lease, or by its place among those that are alive, which costs no write.

Both only spare processes from doing the same work. Nothing is lost or doubled if two dispatchers
believe that they hold one shard, because planning locks each timer and gives executions fixed ids.
"""

from itertools import cycle

from timers.models import SHARDS, Lease
from timers.store import heartbeats, sql

LEASE = heartbeats.TERM


def hold(lease: str, holder: str, now: int) -> bool:
    """Take or renew a lease that only one process should hold."""
    take = (
        "UPDATE timers_lease SET holder = %s, expires_at = %s "
        "WHERE name = %s AND (holder = %s OR expires_at <= %s)",
        [holder, now + LEASE, lease, holder, now],
    )
    if sql.execute(*take):
        return True
    sql.insert("timers_lease", ("name", "holder", "expires_at"), [(lease, "", 0)], ["name"])
    return bool(sql.execute(*take))


def release(lease: str, holder: str) -> None:
    Lease.objects.filter(name=lease, holder=holder).update(expires_at=0)


def oldest(role: str, now: int) -> str | None:
    live = heartbeats.alive(now).filter(role=role)
    return live.order_by("started_at", "name").values_list("name", flat=True).first()


def shard_holders(now: int) -> dict[int, str]:
    """They are dealt out to the live dispatchers. Everybody computes the same."""
    live = heartbeats.alive(now).filter(role="dispatcher").values_list("name", flat=True)
    return dict(zip(range(SHARDS), cycle(live)))
