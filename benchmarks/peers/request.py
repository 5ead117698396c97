"""The request that xtimer would send, built when it is sent."""

import json
import time

from callbacks.signing import sign

SECRETS = ("whsec_" + "A" * 44,)


def signed(number: int, due: str) -> tuple[dict[str, str], bytes]:
    body = json.dumps({"order": number}, separators=(",", ":")).encode()
    message_id, timestamp = f"{number:032x}", int(time.time())
    headers = {
        "User-Agent": "xtimer",
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": sign(SECRETS, message_id, timestamp, body),
        "xtimer-timer": f"burst-{number}",
        "xtimer-scheduled-for": due,
        "xtimer-attempt": "1",
    }
    return headers, body
