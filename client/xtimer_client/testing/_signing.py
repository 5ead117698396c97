import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from standardwebhooks import Webhook

from ._timing import format_instant, to_ms


@dataclass(frozen=True)
class Call:
    """A request that xtimer makes to a timer's target."""

    timer: str
    method: str
    url: str
    headers: dict[str, str]
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


def sign(
    body: bytes,
    secret: str,
    *,
    timer: str = "test",
    id: str | None = None,
    attempt: int = 1,
    scheduled_for: datetime | None = None,
    part: str | None = None,
    part_index: int | None = None,
    part_count: int | None = None,
) -> dict[str, str]:
    """The headers with which xtimer would send this body. They pass `verify` for five minutes."""
    now, id = datetime.now(UTC), id or uuid4().hex
    headers = {
        "webhook-id": id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(id, now, body.decode()),
        "xtimer-timer": quote(timer, safe=""),
        "xtimer-scheduled-for": format_instant(to_ms((scheduled_for or now).astimezone(UTC))),
        "xtimer-attempt": str(attempt),
    }
    if (part, part_index, part_count) != (None, None, None):
        index = part_index or 0
        headers |= {"xtimer-part-index": str(index), "xtimer-part-count": str(part_count or index + 1)}
    if part is not None:
        headers["xtimer-part"] = quote(part, safe="")
    return headers
