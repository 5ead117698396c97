"""How long to wait: before a retry, and for a timer's jitter."""

from hashlib import blake2b


def retry_delay(failures: int, backoff: int, max_backoff: int, retry_after: int | None, chance: float) -> int:
    """Doubles from `backoff`; `chance`, in [0, 1), adds up to a quarter. Retry-After is a floor."""
    doubled = backoff << min(max(failures - 1, 0), 64)
    return min(max(doubled + int(doubled * chance / 4), retry_after or 0), max_backoff)


def jitter_delay(timer_id: int, jitter: int) -> int:
    """From 0 to `jitter`: the same for a timer on every node and run, and unlike its neighbours'."""
    if not jitter:
        return 0
    return int.from_bytes(blake2b(str(timer_id).encode(), digest_size=8).digest()) % (jitter + 1)
