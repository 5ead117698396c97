"""Check that a request really is a callback from xtimer."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol
from urllib.parse import unquote

from standardwebhooks import Webhook, WebhookVerificationError

from .errors import InvalidCallback


class Headers(Protocol):
    """The request headers of any web framework."""

    def items(self) -> Iterable[tuple[str, Any]]: ...


@dataclass(frozen=True)
class Callback:
    id: str  # the same on every retry and repeat of one execution
    timer: str
    scheduled_for: datetime
    attempt: int
    body: bytes
    part: str | None = None
    part_index: int | None = None
    part_count: int | None = None

    def json(self) -> Any:
        return json.loads(self.body)


def verify(body: bytes, headers: Headers, secret: str) -> Callback:
    """The callback in a request, given its raw body and the app's signing secret."""
    found = {name.lower(): value for name, value in headers.items()}
    try:
        Webhook(secret).verify(body, found, json_parse=False)
    except WebhookVerificationError as error:
        raise InvalidCallback(str(error)) from None
    try:
        has_parts = "xtimer-part-index" in found
        return Callback(
            id=found["webhook-id"],
            timer=unquote(found["xtimer-timer"]),
            scheduled_for=datetime.fromisoformat(found["xtimer-scheduled-for"]),
            attempt=int(found["xtimer-attempt"]),
            body=body,
            part=unquote(found.get("xtimer-part", "")) or None,
            part_index=int(found["xtimer-part-index"]) if has_parts else None,
            part_count=int(found["xtimer-part-count"]) if has_parts else None,
        )
    except (KeyError, ValueError) as error:
        raise InvalidCallback(f"An xtimer-* header is missing or malformed: {error}") from None
