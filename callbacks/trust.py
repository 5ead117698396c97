"""Whom the clients of Kafka, RocketMQ and RabbitMQ trust."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from ssl import get_default_verify_paths
from tempfile import NamedTemporaryFile

from django.conf import settings


def trusted_certificates() -> str:
    """The system's CAs and the operator's as one PEM text, since these clients take only one."""
    files = get_default_verify_paths().cafile, settings.CALLBACK_CA_FILE
    return "\n".join(Path(each).read_text(errors="replace") for each in files if each)


@contextmanager
def trusted_file() -> Iterator[str]:
    """The same, for a client that takes only a path."""
    with NamedTemporaryFile() as file:
        file.write(trusted_certificates().encode())
        file.flush()
        yield file.name
