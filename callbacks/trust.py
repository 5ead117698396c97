"""Whom the clients of Kafka and RocketMQ trust."""

from pathlib import Path
from ssl import get_default_verify_paths

from django.conf import settings


def trusted_certificates() -> str:
    """The system's CAs and the operator's as one PEM text, since these clients take only one."""
    files = get_default_verify_paths().cafile, settings.CALLBACK_CA_FILE
    return "\n".join(Path(each).read_text(errors="replace") for each in files if each)
