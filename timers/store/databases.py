"""Which database the code that is running works on. Each app lives whole in one of them.

The store's functions take no database. A worker or dispatcher serves one for its whole life, and a request
enters the database of its app. With one database, nothing here is ever set.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from django.conf import settings

from timers.errors import NotFound
from timers.messages import Message as _

DEFAULT = "default"
NAMES: tuple[str, ...] = tuple(settings.DATABASES)
SEVERAL = len(NAMES) > 1


class Scope(NamedTuple):
    name: str
    # Runs first in each transaction, and may refuse it.
    gate: Callable[[], None] | None = None


_entered: ContextVar[Scope] = ContextVar("database")
_served = Scope(DEFAULT)


def scope() -> Scope:
    return _entered.get(_served)


def current() -> str:
    return _entered.get(_served).name


def serve(name: str) -> None:
    """For every thread of this process."""
    global _served
    _served = Scope(name)


def enter(name: str, gate: Callable[[], None] | None = None) -> None:
    """Until the `use` around it ends."""
    _entered.set(Scope(name, gate))


@contextmanager
def use(name: str, gate: Callable[[], None] | None = None) -> Iterator[None]:
    before = _entered.set(Scope(name, gate))
    try:
        yield
    except Exception as error:
        error.database = blamed_for(error)  # type: ignore[attr-defined]
        raise
    finally:
        _entered.reset(before)


def blamed_for(error: Exception) -> str:
    """The database that was in use where this was raised."""
    return getattr(error, "database", current())


def named(typed: str) -> str:
    if (name := typed.strip().lower()) not in NAMES:
        raise NotFound(
            _("There is no database named '{}': the names are {}.").format(typed[:40], ", ".join(NAMES))
        )
    return name


def in_words(name: str = "") -> str:
    """To follow 'the'."""
    return f"database '{name or current()}'" if SEVERAL else "database"


def broker(name: str = "") -> tuple[str, dict[str, Any]]:
    """The URL and the options of the Redis that carries a database's announcements."""
    return settings.BROKERS.get(name or current()) or (settings.BROKER_URL, settings.BROKER_TRANSPORT_OPTIONS)


class Router:
    """Every database has every table. Those of people, logins and beat are used only in the default one."""

    def db_for_read(self, model: Any, instance: Any = None, **hints: Any) -> str:
        if instance is not None and instance._state.db:
            return instance._state.db
        return current() if model._meta.app_label in ("timers", "monitoring") else DEFAULT

    db_for_write = db_for_read
