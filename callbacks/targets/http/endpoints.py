"""What a worker knows of endpoints. Calls share a reading, which is never older than half a second."""

import asyncio
import json
import ssl
import time
from collections import OrderedDict
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from callbacks.targets.http import urls
from callbacks.targets.http.client import Client
from callbacks.targets.http.tls import tls_context
from callbacks.targets.http.tokens import Tokens
from callbacks.worker.database import DatabaseThread
from timers.definition import certificates
from timers.models import Endpoint
from timers.sealing import unseal
from timers.targets import Shortage, Target

# Short enough that a change wins over what starts a second later.
KEPT_SECONDS = 0.5
READ_AT_ONCE = 100
MOST_REMEMBERED = 2000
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


def joined(url: str, path: str) -> str:
    """`path` starts with '/' or '?', and is put after the host, so it cannot change the origin."""
    own, (more, _, query) = urlsplit(url), path.partition("?")
    query = "&".join(filter(None, [own.query, query]))
    whole = own.path.removesuffix("/") + more if more else own.path
    return f"{own.scheme}://{own.netloc}{whole}{query and f'?{query}'}"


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
        """The target as if it had the endpoint's URL and headers itself."""
        own = {name.lower() for name in target["headers"]}
        headers = {
            name: value for name, value in self._settings["headers"].items() if name.lower() not in own
        }
        headers |= target["headers"]
        if token:
            headers["Authorization"] = f"Bearer {token}"
        return {**target, "url": joined(self._settings["url"], target.get("path", "")), "headers": headers}


class Endpoints:
    def __init__(self, client: Client) -> None:
        self._client, self._database = client, DatabaseThread("Reading endpoints")
        self._builders: dict[str, asyncio.Lock] = {}
        # By app and name: when it was asked for, and its text, which is empty if it does not exist.
        self._readings: OrderedDict[tuple[str, str], tuple[float, asyncio.Future[str | None]]] = OrderedDict()
        self._known: dict[tuple[str, str], Known] = {}
        # By app. Each has one statement under way at most, so that apps take turns.
        self._unread: dict[str, dict[str, asyncio.Future[str | None]]] = {}
        self._readers: dict[str, asyncio.Task[None]] = {}

    async def get(self, app: str, name: str) -> Known | None:
        """Raises Shortage."""
        if (text := await self._reading(app, name)) is None:
            raise Shortage("an endpoint could not be read from the database")
        if not text:
            return None
        if not (known := self._known.get((app, name))) or known.text != text:
            known = self._known[app, name] = Known(self._client, app, text)
        await known.prepare(self._builders)
        return known

    def _reading(self, app: str, name: str) -> "asyncio.Future[str | None]":
        key, now = (app, name), time.monotonic()
        if key not in self._readings or now > self._readings[key][0] + KEPT_SECONDS:
            future = asyncio.get_running_loop().create_future()
            self._readings[key] = now, self._unread.setdefault(app, {}).setdefault(name, future)
            self._readings.move_to_end(key)
            if app not in self._readers:
                self._readers[app] = asyncio.create_task(self._read_all(app))
            if len(self._readings) > MOST_REMEMBERED:
                self._known.pop(self._readings.popitem(last=False)[0], None)
        return self._readings[key][1]

    async def _read_all(self, app: str) -> None:
        unread = self._unread[app]
        while some := {name: unread.pop(name) for name in list(unread)[:READ_AT_ONCE]}:
            found = await self._database.run(_read, app, list(some))
            for name, future in some.items():
                if not future.done():
                    future.set_result(None if found is None else found.get(name, ""))
        del self._unread[app], self._readers[app]
