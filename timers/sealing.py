"""Encryption of what must not be readable in a database dump."""

import base64
import hashlib
from functools import cache

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings

from timers.messages import Message as _


class WrongSecretKey(Exception):
    def __init__(self) -> None:
        super().__init__(
            _(
                "XTIMER_SECRET_KEY cannot decrypt the stored secrets: set it to the key that this database "
                "was used with, or list that key in XTIMER_SECRET_KEY_FALLBACKS."
            )
        )


@cache
def _cipher(*keys: str) -> MultiFernet:
    digests = (hashlib.sha256(b"xtimer sealing:" + key.encode()).digest() for key in keys)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(digest)) for digest in digests])


def seal(text: str) -> str:
    return _cipher(settings.SECRET_KEY).encrypt(text.encode()).decode() if text else ""


def unseal(sealed: str) -> str:
    if not sealed:
        return ""
    try:
        return _cipher(settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS).decrypt(sealed).decode()
    except InvalidToken:
        raise WrongSecretKey from None
