"""What a worker knows of endpoints."""

import asyncio
import json
import ssl
from functools import lru_cache
from typing import Any

from callbacks.targets.http import urls
from callbacks.targets.http.client import Client
from callbacks.targets.http.tls import tls_context
from callbacks.targets.http.tokens import Tokens
from callbacks.targets.readings import MOST_REMEMBERED, Readings
from timers.definition import certificates, endpoints
from timers.models import Endpoint
from timers.sealing import unseal
from timers.targets import Target

# Each holds the system's CAs, which take about a megabyte.
MOST_CERTIFICATES = 128


@lru_cache(MOST_CERTIFICATES)
def _context(app: str, pem: str) -> ssl.SSLContext:
    context = tls_context()
    certificates.present(context, pem)
    return context


def _read(app: str, names: list[str]) -> dict[str, str]:
    rows = Endpoint.objects.filter(app__name=app, name__in=names).values_list("name", "settings")
    return {name: unseal(sealed) for name, sealed in rows}


class Known:
    """One version of an endpoint, with what was costly to get for it."""

    def __init__(self, client: Client, app: str, text: str) -> None:
        self.text, self._client, self._app = text, client, app
        self._settings: dict[str, Any] = json.loads(text)
        self._preparing: asyncio.Task[None] | None = None
        self.identity: ssl.SSLContext | None = None
        self.tokens: Tokens | None = None

    async def prepare(self, builders: dict[str, asyncio.Lock]) -> None:
        if not self._preparing or (self._preparing.done() and self._preparing.exception()):
            self._preparing = asyncio.create_task(self._prepare(builders))
        await self._preparing

    async def _prepare(self, builders: dict[str, asyncio.Lock]) -> None:
        if pem := self._settings["client_certificate"]:
            async with builders.setdefault(self._app, asyncio.Lock()):  # so that apps take turns
                self.identity = await asyncio.to_thread(_context, self._app, pem)
        if oauth2 := self._settings["oauth2"]:
            place = urls.parse(oauth2["token_url"]).presenting(self.identity)
            self.tokens = Tokens(self._client, self._app, place, oauth2)

    def filled_in(self, target: Target, token: str) -> Target:
        return endpoints.filled_in(self._settings, target, token)


class Endpoints:
    def __init__(self, client: Client) -> None:
        self._client, self._readings = client, Readings("endpoints", _read)
        self._known: dict[tuple[str, str], Known] = {}  # the longest unused first
        self._builders: dict[str, asyncio.Lock] = {}

    async def get(self, app: str, name: str) -> Known | None:
        """Raises Shortage."""
        if (text := await self._readings.get(app, name)) is None:
            return None
        if not (known := self._known.pop((app, name), None)) or known.text != text:
            known = Known(self._client, app, text)
        self._known[app, name] = known
        if len(self._known) > MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
        await known.prepare(self._builders)
        return known
