"""xtimer's own Redis, as monitoring sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from kombu import Connection


class BrokerAway(Exception):
    pass


def is_external() -> bool:
    return not settings.BROKER_URL.startswith("memory:")


@contextmanager
def client() -> Iterator[Any]:
    """A Redis client that has just answered, found as Celery finds it. Raises BrokerAway."""
    connection: Any = Connection(settings.BROKER_URL, transport_options=settings.BROKER_TRANSPORT_OPTIONS)
    try:
        yield connection.default_channel.client
    except Exception as error:  # kombu and redis share no base class
        raise BrokerAway from error
    finally:
        connection.collect()


def is_reachable() -> bool:
    try:
        if is_external():
            with client() as redis:
                redis.ping()
    except BrokerAway:
        return False
    return True
