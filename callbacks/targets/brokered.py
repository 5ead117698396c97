"""What the `celery` and `queue` targets share: the grant, the queue's name and the message's headers."""

import asyncio
import re
from abc import abstractmethod
from concurrent.futures import Future
from functools import partial
from typing import Any

from callbacks.targets.allowance import Allowance
from callbacks.targets.broker_connections import BrokerClient, Connections, Undelivered
from callbacks.targets.readings import Readings
from callbacks.targets.topics import Topics
from timers import timing
from timers.definition.brokers import BrokerAddress
from timers.definition.fields import Text
from timers.definition.problems import Problem
from timers.errors import Invalid
from timers.messages import Message as _
from timers.models import App
from timers.store.accounts import brokers
from timers.targets import Call, Outcome, Target, TargetType

# A granted Redis may be xtimer's own under another address, so these keys are refused on every broker.
RESERVED = re.compile(
    r"xtimer|unacked(_index|_mutex)?|(_kombu|celeryev|xtimer-(events|alerts|database)|amq)\..*|.*\.pidbox"
)


class QueueName(Text):
    reserved = RESERVED

    def to_internal_value(self, data: Any) -> str:
        name = super().to_internal_value(data.strip() if isinstance(data, str) else data)
        if len(name.encode()) > 255:
            raise Problem(_("At most 255 bytes."), code="max_length")
        if self.reserved.fullmatch(name):
            raise Problem(_("'{}' is kept for xtimer, Celery or the broker itself.").format(name))
        return name


def headers_of(call: Call) -> dict[str, str]:
    headers = {
        "xtimer-id": call.id,
        "xtimer-timer": call.timer,
        "xtimer-scheduled-for": timing.format_instant(call.scheduled_for),
        "xtimer-attempt": str(call.attempt),
    }
    if call.part_count:
        headers["xtimer-part-index"] = str(call.part_index)
        headers["xtimer-part-count"] = str(call.part_count)
        headers["xtimer-part"] = call.part or ""
    if call.traceparent:
        headers["traceparent"] = call.traceparent
        if call.tracestate:
            headers["tracestate"] = call.tracestate
    return headers


def _not_granted(broker: str) -> str:
    return _(
        "No broker named '{}' is granted to this app. The operator does that: xtimer broker set."
    ).format(broker)


class BrokeredTarget(TargetType):
    shares_event_loop = True
    time_limit = 15

    def __init__(self) -> None:
        self._grants = Readings("brokers", lambda app, names: brokers.granted(app))
        self._connections: dict[str, Connections | Topics] = {}

    @abstractmethod
    def deliver(self, call: Call, client: BrokerClient) -> None:
        """Runs on the thread that owns `client`."""

    @abstractmethod
    def check_fit(self, target: Target, address: BrokerAddress) -> None:
        """Raise `Invalid` if this kind of broker cannot take the target."""

    def destination(self, target: Target) -> str:
        return f"broker:{target['broker']}"

    def check(self, target: Target, app: App) -> None:
        if not (broker := app.brokers.filter(name=target["broker"]).first()):
            raise Invalid(_not_granted(target["broker"]), "broker")
        self.check_fit(target, brokers.address_of(broker))

    async def send(self, call: Call) -> Outcome:
        name = call.target["broker"]
        if (address := await self._grants.get(call.app, name)) is None:
            return Outcome(_not_granted(name))
        try:
            self.check_fit(call.target, address)  # its URL may have changed since the timer was saved
            sending = self.submit(call, address)
            async with Allowance(self.time_limit).limit():
                await asyncio.wrap_future(sending)
        except Invalid as error:
            return Outcome(error.detail)
        except Undelivered as error:
            return Outcome(_("The broker '{}' {}.").format(name, error), may_have_acted=error.is_unconfirmed)
        except TimeoutError:
            late = _("The broker '{}' did not answer within {} s.").format(name, f"{self.time_limit:g}")
            return Outcome(late, may_have_acted=not sending.cancel())  # once begun, its thread goes on
        return Outcome()

    def submit(self, call: Call, address: BrokerAddress) -> Future[None]:
        connections = self.connections_to(call.target["broker"], address, Connections)
        return connections.submit(partial(self.deliver, call))

    def connections_to(self, name: str, address: BrokerAddress, kind: type[Connections | Topics]) -> Any:
        if (known := self._connections.get(name)) is None or known.address != address:
            self._connections[name] = kind(address)
            if known:
                known.close()
        return self._connections[name]

    async def close(self) -> None:
        for connections in self._connections.values():
            connections.close()
