"""A client certificate with its key, as PEM. No message quotes it."""

import re
import secrets
import ssl
import tempfile
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from timers import timing
from timers.messages import Message as _

MAX_LENGTH = 32 * 1024
# Checking a larger RSA key, and each handshake with it, would hold up other apps.
MAX_KEY_BITS = 4096
BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,40})-----([^-]*)-----END \1-----")


def _blocks(pem: str, kind: str) -> list[bytes]:
    """Indentation and line ends, which pasting changes, play no part."""
    return [
        "\n".join([f"-----BEGIN {label}-----", *body.split(), f"-----END {label}-----\n"]).encode()
        for label, body in BLOCK.findall(pem.replace("\\n", "\n"))
        if label.endswith(kind)
    ]


def _key(pem: str, checked: bool = False) -> Any:
    (block,) = _blocks(pem, "PRIVATE KEY")
    return serialization.load_pem_private_key(block, None, unsafe_skip_rsa_key_validation=not checked)


def _chain(pem: str) -> list[x509.Certificate]:
    return [x509.load_pem_x509_certificate(block) for block in _blocks(pem, "CERTIFICATE")]


def _pem(chain: list[x509.Certificate], key: Any, encryption: Any) -> bytes:
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption)
    return b"".join(each.public_bytes(Encoding.PEM) for each in chain) + private


def expires_at(pem: str) -> int:
    return timing.to_ms(_chain(pem)[0].not_valid_after_utc)


def present(context: ssl.SSLContext, pem: str) -> None:
    """Python reads a key only from a file, so it is written under a password that is then forgotten."""
    password = secrets.token_hex(32).encode()
    with tempfile.NamedTemporaryFile() as file:
        file.write(_pem(_chain(pem), _key(pem), serialization.BestAvailableEncryption(password)))
        file.flush()
        context.load_cert_chain(file.name, password=password)


def _parts(pem: str) -> tuple[list[x509.Certificate], Any]:
    if "ENCRYPTED" in pem:
        raise ValueError(_("The key has a password. Remove it with: openssl pkey -in key.pem"))
    if not _blocks(pem, "CERTIFICATE"):
        raise ValueError(
            _("Holds no whole PEM certificate. Give the text of the certificate and of its key.")
        )
    if (keys := len(_blocks(pem, "PRIVATE KEY"))) != 1:
        raise ValueError(_("Must hold the certificate's private key as PEM, and holds {} keys.").format(keys))
    try:
        chain, key = _chain(pem), _key(pem)
        chain.sort(key=lambda each: each.public_key() != key.public_key())
        if getattr(key, "key_size", 0) <= MAX_KEY_BITS:
            return chain, _key(pem, checked=True)
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise ValueError(_("The certificate or its key is damaged, and cannot be read.")) from None
    raise ValueError(_("The key may have at most {} bits.").format(f"{MAX_KEY_BITS:,}"))


def clean(pem: str, now: int) -> str:
    """The key's own certificate, any others, and the key. Raises ValueError with a message for people."""
    if len(pem) > MAX_LENGTH:
        raise ValueError(_("At most {} characters.").format(f"{MAX_LENGTH:,}"))
    chain, key = _parts(pem)
    if chain[0].public_key() != key.public_key():
        raise ValueError(_("The key does not belong to the certificate."))
    cleaned = _pem(chain, key, serialization.NoEncryption()).decode()
    if (end := expires_at(cleaned)) < now:
        raise ValueError(_("The certificate expired at {}.").format(timing.format_instant(end)))
    try:
        present(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), cleaned)
    except ssl.SSLError as error:
        raise ValueError(_("TLS cannot use this certificate: {}.").format(error.reason)) from None
    return cleaned
