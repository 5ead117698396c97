"""Signatures as in the Standard Webhooks specification."""

import base64
import hmac
from functools import lru_cache


@lru_cache(maxsize=1000)
def _keyed(secret: str) -> hmac.HMAC:
    return hmac.new(base64.b64decode(secret.removeprefix("whsec_")), digestmod="sha256")


def sign(secrets: tuple[str, ...], message_id: str, timestamp: int, body: bytes) -> str:
    content, signatures = f"{message_id}.{timestamp}.".encode() + body, []
    for secret in secrets:
        (signer := _keyed(secret).copy()).update(content)
        signatures.append("v1," + base64.b64encode(signer.digest()).decode())
    return " ".join(signatures)
