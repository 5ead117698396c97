"""What a target type must offer, and the registry of them. This is the interface for plugins."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any, NamedTuple

from rest_framework.serializers import Serializer

from timers.errors import Invalid
from timers.messages import Message as _
from timers.models import App

ENTRY_POINT_GROUP = "xtimer.targets"
MASK = "********"

Target = dict[str, Any]


def is_mask(secret: object, field: str) -> bool:
    """Whether it asks to keep the stored secret. What is left of an edited mask must not replace that."""
    if secret != MASK and isinstance(secret, str) and re.search(r"\*{5}", secret):
        raise Invalid(
            _("Only {} by itself keeps the stored value. Give that, or the whole value.").format(MASK), field
        )
    return secret == MASK


@dataclass(slots=True)
class Call:
    """One attempt, as handed to a target type."""

    id: str  # the execution's: the same on every retry
    app: str
    timer: str
    scheduled_for: int  # Unix milliseconds
    started_at: int
    attempt: int  # from 1
    turn: int  # which of the timer's due times this is
    part_index: int
    part_count: int | None  # None without `parts`
    part: str | None
    target: Target  # with its secrets
    signing_secrets: tuple[str, ...]
    stop_on: frozenset[int]  # status codes after which nothing is tried again
    expires_at: int | None = None  # Unix milliseconds; None without `expires_after`
    traceparent: str | None = None  # the W3C trace context of the request that asked for this call
    tracestate: str | None = None  # what came beside that `traceparent`


class Tried(NamedTuple):
    """One of the destinations that an attempt called."""

    host: str
    url: str  # without secrets
    status_code: int | None
    error: str


@dataclass(slots=True)
class Outcome:
    """How an attempt went: it succeeded unless `error` says why not."""

    error: str = ""
    status_code: int | None = None
    response: str = ""
    retry_after: int | None = None  # milliseconds
    wait_for_report: int | None = None  # milliseconds for which the receiver may take to report
    waited: int = 0  # milliseconds by which xtimer itself held the call back, after `started_at`
    note: str = ""  # what a success leaves to be said, as the execution's `reason`
    tried: tuple[Tried, ...] = ()  # in order, if the target has several destinations
    may_have_acted: bool = False  # it failed, but the receiver got the request and may have done the work

    @property
    def last_host(self) -> str:
        return self.tried[-1].host if self.tried else ""


class Shortage(Exception):
    """For `send` to raise if the worker lacks something of its own. The call comes again, uncounted."""


class TargetType(ABC):
    # Validates the target's fields, without `type`. What it returns is stored, so it must be JSON.
    fields: type[Serializer]
    # Fields that are stored encrypted and read back masked.
    secret_fields: tuple[str, ...] = ()
    # Fields that `run` may replace for one execution. They must hold no secret.
    body_fields: tuple[str, ...] = ()
    # Seconds after which a `send` that has not returned is a failed attempt.
    time_limit: float = 30
    # Each call runs on a thread of its own, where it may block. A type that never blocks can set this
    # and be awaited on the worker's event loop, which is faster; it then keeps its own time limit.
    shares_event_loop = False

    @abstractmethod
    def send(self, call: Call) -> Outcome | Awaitable[Outcome]:
        """Make one attempt. May be `async`. An exception other than a shortage is a failed attempt."""

    def destination(self, target: Target) -> str:
        """Where calls go. Calls to one destination share a lane, and are counted and alerted together."""
        return target["type"]

    def alternatives(self, target: Target, part_index: int) -> list[str]:
        """Where this part's call may go, if the target has several destinations. A hold passes over some."""
        return []

    def without(self, target: Target, held: tuple[str, ...]) -> Target:
        """The target of an attempt that must not go to these of its `alternatives`."""
        return target

    def check(self, target: Target, app: App) -> None:  # noqa: B027 (optional)
        """Raise `Invalid` if this app may not use this target. Called when a timer is saved."""

    def with_body(self, target: Target, body: Target) -> Target:
        """The target of one execution, for which some of `body_fields` were given."""
        return {key: value for key, value in target.items() if key not in self.body_fields} | body

    def with_event(self, target: Target, event: dict[str, Any]) -> Target:
        """The target of a follow-up. One that has no body of its own sends the event."""
        lacks_body = "json" in self.body_fields and target.keys().isdisjoint(self.body_fields)
        return {**target, "json": event} if lacks_body else target

    def mask(self, target: Target) -> Target:
        return {key: MASK if key in self.secret_fields else value for key, value in target.items()}

    def unmask(self, target: Target, previous: Target | None) -> Target:
        """Put back the secrets that were sent as MASK, from the timer's previous target of this type."""
        kept = {key: (previous or {}).get(key) for key in self.secret_fields if is_mask(target.get(key), key)}
        for key, value in kept.items():
            if value is None:
                raise Invalid(
                    _("{} keeps the stored value, but none is stored. Give the value.").format(MASK), key
                )
        return {**target, **kept}

    async def open(self) -> None:  # noqa: B027 (optional)
        """Get ready when a worker starts, so that no call is late. Only with `shares_event_loop`."""

    async def close(self) -> None:  # noqa: B027 (optional)
        """Release what `open` took, when the worker stops. Only with `shares_event_loop`."""


@cache
def type_names() -> tuple[str, ...]:
    return tuple(sorted({point.name for point in entry_points(group=ENTRY_POINT_GROUP)}))


@cache
def target_type(name: str) -> TargetType:
    """The one instance of a type in this process."""
    for point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        try:
            return point.load()()
        except (Exception, SystemExit) as error:
            raise Invalid(
                _("The target type '{}' could not be loaded: {}.").format(name, f"{error!r}"), "type"
            ) from error
    raise Invalid(
        _("Unknown target type '{}'. Installed: {}.").format(name[:50], ", ".join(type_names())), "type"
    )


def with_extras(target: Target, extras: dict[str, Any]) -> Target:
    """The target of an execution that has a body or an event of its own."""
    kind = target_type(target["type"])
    if "event" in extras:
        return kind.with_event(target, extras["event"])
    # The timer may have been given another type of target since.
    body = {key: value for key, value in extras.get("body", {}).items() if key in kind.body_fields}
    return kind.with_body(target, body) if body else target
