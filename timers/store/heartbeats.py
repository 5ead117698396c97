"""Which processes are alive."""

import os
import secrets
import socket
import zlib
from collections.abc import Sequence

from django.db.models import QuerySet

from timers.models import Node
from timers.models.fields import to_json
from timers.store import databases, sql

# Milliseconds that a heartbeat or a lease lasts, and between two renewals. So one may be missed.
# Each renewal is a commit, and they are nearly all that an idle cluster writes.
TERM, RENEWAL = 5000, 2000
DATABASES = f"{zlib.crc32(repr(sorted(databases.NAMES)).encode()):08x}"


def on_this_host(role: str) -> str:
    # Its end, because that is where generated host names differ.
    host = socket.gethostname().partition(".")[0].encode("ascii", "replace").decode()[-30:]
    return f"{role}@{host}:"


def new_name(role: str) -> str:
    return f"{on_this_host(role)}{os.getpid()}:{secrets.token_hex(2)}"


def heartbeat(
    name: str,
    now: int,
    endpoints: Sequence[tuple[str, int]] = (),
    stuck: Sequence[str] = (),
    renewed_at: int | None = None,
) -> None:
    news = {"alive_until": now + TERM, "stuck": " ".join(stuck), "renewed_at": renewed_at}
    # The short statement first, because MariaDB copies its text into the binary log.
    renew = "UPDATE timers_node SET alive_until = %s, stuck = %s, renewed_at = %s WHERE name = %s"
    if not sql.execute(renew, [*news.values(), name]):
        row = (name, name.partition("@")[0], to_json(endpoints), now, DATABASES, *news.values())
        columns = ("name", "role", "endpoints", "started_at", "databases", *news)
        sql.insert("timers_node", columns, [row], key=["name"], replace=list(news))


def leave(name: str) -> None:
    Node.objects.filter(name=name).delete()


def alive(now: int) -> QuerySet[Node]:
    # A heartbeat from the future is from before the clock stepped back.
    return Node.objects.filter(alive_until__gt=now, alive_until__lte=now + 2 * TERM).order_by("name")


def own_endpoints() -> set[tuple[str, int]]:
    """Where xtimer's own servers listen, or lately did."""
    return {
        (address, port)
        for endpoints in Node.objects.exclude(endpoints=[]).values_list("endpoints", flat=True)
        for address, port in endpoints
    }
