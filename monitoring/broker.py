"""The Redis of a database, or of the one in use, as monitoring sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kombu import Connection
from kombu.exceptions import OperationalError
from redis.exceptions import AuthenticationError, NoPermissionError, OutOfMemoryError, ResponseError

from timers.store import databases

CAUSES = {
    AuthenticationError: "refuses xtimer's user name or password",
    NoPermissionError: "denies xtimer's user keys or commands, which need the rights ~* +@all",
    OutOfMemoryError: "is at its maxmemory, and takes nothing",
    ResponseError: "takes nothing",
}


class BrokerAway(Exception):
    pass


def is_external(database: str = "") -> bool:
    return not databases.broker(database)[0].startswith("memory:")


@contextmanager
def client(database: str = "") -> Iterator[Any]:
    """A Redis client that has just answered, found as Celery finds it. Raises BrokerAway."""
    url, options = databases.broker(database)
    connection: Any = Connection(url, transport_options=options)
    try:
        yield connection.default_channel.client
    except OperationalError as error:  # kombu's wrapper for a failure to connect
        raise BrokerAway from error.__cause__
    except Exception as error:  # kombu and redis share no base class
        raise BrokerAway from error
    finally:
        connection.collect()


def _may_use_channels(redis: Any) -> bool:
    """Those of Celery's commands and events. Redis 7 gives a new user none."""
    prefix = f"/{redis.get_connection_kwargs()['db']}."
    try:
        with redis.pubsub() as channels:
            channels.psubscribe(f"{prefix}xtimer.pidbox", f"{prefix}xtimer-events/*")
            channels.parse_response()
    except NoPermissionError:
        return False
    return True


def problem(database: str = "") -> str:
    """Why it carries no messages, or nothing if it does. One that is full still answers a ping."""
    try:
        if is_external(database):
            with client(database) as redis:
                redis.set("xtimer-probe", "", ex=1)
                redis.llen("_kombu.probe")  # Celery keeps lists, and not all its keys bear xtimer's name
                if not _may_use_channels(redis):
                    return "denies xtimer's user its channels, which need the rights &* +@pubsub"
    except BrokerAway as away:
        causes = (words for kind, words in CAUSES.items() if isinstance(away.__cause__, kind))
        return next(causes, "does not answer")
    return ""


def one_database_of_each() -> list[str]:
    """The first that uses a Redis speaks for all that share it."""
    first: dict[str, str] = {}
    for name in databases.NAMES:
        first.setdefault(databases.broker(name)[0], name)
    return list(first.values())
