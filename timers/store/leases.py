"""The leases that share out work among the processes.

Leases only spare processes from doing the same work. Nothing is lost or doubled if two dispatchers
believe that they hold one shard, because planning locks each timer and gives executions fixed ids.
"""

from collections import defaultdict
from collections.abc import Sequence

from timers.models import SHARDS, Lease
from timers.store import sql

# Milliseconds that a lease or a heartbeat lasts. They are renewed every second.
LEASE = 5000
SHARD_LEASES = [f"shard-{shard:02}" for shard in range(SHARDS)]


def _create_leases(names: Sequence[str]) -> None:
    sql.insert("timers_lease", ("name", "holder", "expires_at"), [(name, "", 0) for name in names], ["name"])


def hold(lease: str, holder: str, now: int) -> bool:
    """Take or renew a lease that only one process should hold."""
    take = (
        "UPDATE timers_lease SET holder = %s, expires_at = %s "
        "WHERE name = %s AND (holder = %s OR expires_at <= %s)",
        [holder, now + LEASE, lease, holder, now],
    )
    if sql.execute(*take):
        return True
    _create_leases([lease])
    return bool(sql.execute(*take))


def release(lease: str, holder: str) -> None:
    Lease.objects.filter(name=lease, holder=holder).update(expires_at=0)


def shard_holders(now: int) -> dict[int, str]:
    held = sql.fetch("SELECT name, holder FROM timers_lease WHERE expires_at > %s", [now])
    return {int(name[-2:]): holder for name, holder in held if name.startswith("shard-")}


def share_shards(dispatcher: str, now: int) -> list[int]:
    """Renew this dispatcher's shards, and hand those that it holds or finds free to whose share they are."""
    holders = shard_holders(now)
    if len(holders) < SHARDS:
        _create_leases(SHARD_LEASES)
    live = sql.column(
        "SELECT name FROM timers_node WHERE role = 'dispatcher' AND alive_until > %s ORDER BY name", [now]
    )
    shares: dict[str, list[int]] = defaultdict(list)
    for shard in range(SHARDS):
        if holders.get(shard, dispatcher) == dispatcher:
            shares[live[shard % len(live)] if live else ""].append(shard)
    for holder, shards in shares.items():
        sql.execute(
            f"UPDATE timers_lease SET holder = %s, expires_at = %s WHERE name IN {sql.marks(shards)} "
            "AND (holder = %s OR expires_at <= %s)",
            [holder, now + LEASE if holder else 0, *(SHARD_LEASES[s] for s in shards), dispatcher, now],
        )
    return shares[dispatcher]
