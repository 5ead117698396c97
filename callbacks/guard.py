"""Keeps callbacks to the allowed networks, and away from xtimer's own servers."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import psutil
from django.conf import settings
from redis import RedisError, Sentinel

from callbacks.networks import Address, real_address, word_for
from timers.messages import Message as _
from timers.store import databases, heartbeats

# Stands for every address of this machine, since a server here answers on several.
LOCAL = None


class Refused(OSError):
    pass


def local_addresses() -> set[str]:
    interfaces = psutil.net_if_addrs().values()
    return {a.address for each in interfaces for a in each if a.family in (socket.AF_INET, socket.AF_INET6)}


def _sentinel_members(sentinels: list[tuple[str, int]], options: dict[str, Any]) -> list[tuple[str, int]]:
    group: Any = Sentinel(sentinels, sentinel_kwargs=options["sentinel_kwargs"])
    return [group.discover_master(options["master_name"]), *group.discover_slaves(options["master_name"])]


def _redis_servers(listed: str, options: dict[str, Any]) -> Iterator[tuple[str, int]]:
    urls = [urlsplit(url) for url in listed.split(";") if not url.startswith("memory:")]
    brokers = [
        (u.hostname or "localhost", u.port or (26379 if u.scheme == "sentinel" else 6379)) for u in urls
    ]
    yield from brokers
    if listed.startswith("sentinel:"):
        with suppress(RedisError):
            yield from _sentinel_members(brokers, options)


def _configured_servers() -> Iterator[tuple[str, int]]:
    for database in settings.DATABASES.values():
        if database.get("HOST"):
            yield str(database["HOST"]), int(str(database["PORT"] or 3306))
    for url, options in dict(map(databases.broker, databases.NAMES)).items():
        yield from _redis_servers(url, options)


class Guard:
    def __init__(self) -> None:
        self._local: set[Address] = set()
        self._servers: set[tuple[Address | None, int]] = set()
        self._nodes: set[tuple[Address | None, int]] = set()

    def _place(self, address: Address) -> Address | None:
        return LOCAL if address.is_loopback or address.is_unspecified or address in self._local else address

    def add_server(self, host: str, port: int) -> None:
        """One that must be refused before `refresh` can know of it."""
        self._servers.add((self._place(real_address(host)), port))

    def refresh(self) -> None:
        """Learn where xtimer's own servers are now. This blocks."""
        self._local = {real_address(address) for address in local_addresses()}
        for host, port in _configured_servers():
            with suppress(OSError):  # what was learnt before stays while a name does not resolve
                found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
                self._servers |= {(self._place(real_address(str(info[4][0]))), port) for info in found}
        self._nodes = {
            (self._place(real_address(address)), port) for address, port in heartbeats.own_endpoints()
        }

    def check(self, host: str, port: int) -> None:
        """Raises Refused. `host` is an address in its plain spelling, as a resolver returns it."""
        try:
            address = real_address(host)
        except ValueError:
            raise Refused(_("{} is not an address in its usual spelling.").format(host)) from None
        if not settings.CALLBACK_NETWORKS.admit(address):
            kind = _(word) if (word := word_for(address)) else _("link-local, metadata or reserved")
            raise Refused(
                _("{} is a {} address, which XTIMER_CALLBACK_NETWORKS does not allow.").format(address, kind)
            )
        if any((self._place(address), port) in own for own in (self._servers, self._nodes)):
            raise Refused(_("Port {} of {} is one of xtimer's own servers.").format(port, address))


guard = Guard()
