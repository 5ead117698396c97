"""The timer that a handler has for one key."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Literal, ParamSpec

from ..definitions import Duration, Instant, Schedule
from ..errors import NotFound
from ..records import DeleteOutcome, Timer

if TYPE_CHECKING:
    from ._handler import Handler

P = ParamSpec("P")
CancelOutcome = DeleteOutcome | Literal["not_found"]


@dataclass(frozen=True)
class Alarm(Generic[P]):
    """Setting it again replaces it. After the time come the handler's own arguments."""

    handler: "Handler[P]"
    name: str

    def after(self, delay: Duration, /, *args: P.args, **named: P.kwargs) -> Timer:
        return self.set({"after": delay}, *args, **named)

    def at(self, instant: Instant, /, *args: P.args, **named: P.kwargs) -> Timer:
        return self.set({"at": instant}, *args, **named)

    def set(self, schedule: Schedule, /, *args: P.args, **named: P.kwargs) -> Timer:
        fields = self.handler.fields(*args, **named)
        return self.handler.owner.client.set(self.name, schedule=schedule, **fields)

    def cancel(self) -> CancelOutcome:
        """Only "cancelled" says that the handler has not run or has raised, and will not run again."""
        try:
            return self.handler.owner.client.delete(self.name)
        except NotFound:
            return "not_found"

    @property
    def aio(self) -> "AsyncAlarm[P]":
        """The same methods, to be awaited."""
        return AsyncAlarm(self.handler, self.name)


@dataclass(frozen=True)
class AsyncAlarm(Generic[P]):
    handler: "Handler[P]"
    name: str

    async def after(self, delay: Duration, /, *args: P.args, **named: P.kwargs) -> Timer:
        return await self.set({"after": delay}, *args, **named)

    async def at(self, instant: Instant, /, *args: P.args, **named: P.kwargs) -> Timer:
        return await self.set({"at": instant}, *args, **named)

    async def set(self, schedule: Schedule, /, *args: P.args, **named: P.kwargs) -> Timer:
        fields = self.handler.fields(*args, **named)
        return await self.handler.owner.async_client.set(self.name, schedule=schedule, **fields)

    async def cancel(self) -> CancelOutcome:
        try:
            return await self.handler.owner.async_client.delete(self.name)
        except NotFound:
            return "not_found"
