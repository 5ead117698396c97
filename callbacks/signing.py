"""Signatures as in the Standard Webhooks specification."""

import base64
import hmac
from functools import lru_cache


@lru_cache(maxsize=1000)
def _key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix("whsec_"))


def sign(secrets: tuple[str, ...], message_id: str, timestamp: int, body: bytes) -> str:
    content = f"{message_id}.{timestamp}.".encode() + body
    return " ".join(
        [
            "v1," + base64.b64encode(hmac.digest(_key(secret), content, "sha256")).decode()
            for secret in secrets
        ]
    )
