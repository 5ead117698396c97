"""The `http` target: a signed request, sent exactly as given."""

import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from callbacks.guard import Refused, guard
from callbacks.networks import real_address
from callbacks.targets.http import calling, masking, urls
from callbacks.targets.http.client import Client
from callbacks.targets.http.endpoints import Endpoints
from callbacks.targets.http.fields import HttpTargetSerializer, check_compression
from timers.errors import Invalid
from timers.models import App
from timers.models.app import ENDPOINT_HOST
from timers.targets import Call, Outcome, Target, TargetType


class HttpTarget(TargetType):
    fields = HttpTargetSerializer
    body_fields = ("json", "body")
    shares_event_loop = True

    client: Client

    async def open(self) -> None:
        self.client = Client()
        self._endpoints = Endpoints(self.client)

    def send(self, call: Call) -> Coroutine[Any, Any, Outcome]:
        if "urls" in call.target:
            return calling.call_several(self.client, call)
        if "endpoint" in call.target:
            return calling.call_endpoint(self.client, self._endpoints, call)
        return calling.call_url(self.client, call, call.target["url"], time.monotonic(), True)

    def destination(self, target: Target) -> str:
        if "endpoint" in target:  # by name, so that moving it need not touch its timers
            return ENDPOINT_HOST + target["endpoint"]
        return urls.parse(urls.of(target)[0]).destination

    def alternatives(self, target: Target, part_index: int) -> list[str]:
        return [urls.parse(url).destination for url in target.get("urls", ())]

    def without(self, target: Target, held: tuple[str, ...]) -> Target:
        return {**target, "urls": [url for url in target["urls"] if urls.parse(url).destination not in held]}

    def check(self, target: Target, app: App) -> None:
        # Only to tell the user early. What counts is the check on the address that is connected to.
        for place in map(urls.parse, urls.of(target)):
            try:
                with suppress(ValueError):  # a name, not an address
                    guard.check(str(real_address(place.host)), place.port)
            except Refused as error:
                raise Invalid(str(error), "urls" if "urls" in target else "url") from None

    def with_event(self, target: Target, event: dict[str, Any]) -> Target:
        return target if target["method"] in ("GET", "HEAD") else super().with_event(target, event)

    def mask(self, target: Target) -> Target:
        return target if "endpoint" in target else masking.masked(target)

    def unmask(self, target: Target, previous: Target | None) -> Target:
        unmasked = target if "endpoint" in target else masking.unmasked(target, previous)
        check_compression(unmasked, previous)
        return unmasked

    async def close(self) -> None:
        self.client.pool.close()
