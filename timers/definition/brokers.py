"""Validation of a broker's URL. No message quotes it, because it may hold a password."""

import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit

from timers.errors import Invalid
from timers.messages import Message as _
from timers.targets import MASK, is_mask


class Kind(NamedTuple):
    name: str
    port: int
    tls_port: int
    client: str = ""  # the module of its extra, which is named like the scheme


# By scheme. With an "s" after it, that means TLS.
KINDS = {
    "redis": Kind("Redis", 6379, 6379),
    "amqp": Kind("RabbitMQ", 5672, 5671),
    "kafka": Kind("Kafka", 9092, 9093, "confluent_kafka"),
    "rocketmq": Kind("RocketMQ", 8081, 8081, "rocketmq"),
}
MECHANISMS = ("plain", "scram-sha-256", "scram-sha-512")
MAX_LENGTH = 4096
ESCAPES = _("Write '@', '/', '?' and '#' in a password as %40, %2F, %3F and %23.")


def _server(text: str, usual_port: int) -> tuple[str, int]:
    """Raises ValueError."""
    parts = urlsplit(f"//{text}")
    if not parts.hostname or parts.port == 0 or ";" in text or "," in text:
        raise ValueError
    return parts.hostname, parts.port or usual_port


def _mechanism(kind: str, parts: SplitResult) -> str:
    name, _equals, mechanism = parts.query.lower().replace("_", "-").partition("=")
    if parts.fragment or "@" in parts.path or "://" in parts.path or (parts.query and kind != "kafka"):
        raise Invalid(_("Must be one URL, and have no options. {}").format(ESCAPES), "url")
    if parts.query and (name != "mechanism" or mechanism not in MECHANISMS or not parts.username):
        words = _("Kafka's only option goes with a login: ?mechanism={}. {}")
        raise Invalid(words.format("|".join(MECHANISMS), ESCAPES), "url")
    return mechanism


def _space(kind: str, path: str) -> str:
    if kind == "amqp":
        return path or "/"
    path = path.rstrip("/")
    if kind == "kafka" and path:
        raise Invalid(_("A Kafka URL has no path. Each timer names its topic, as its queue."), "url")
    if kind == "redis" and path and not (path.isascii() and path.isdigit()):
        raise Invalid(_("The path of a Redis URL is a database number, such as /0."), "url")
    return path or ("0" if kind == "redis" else "")


@dataclass(frozen=True)
class BrokerAddress:
    kind: str  # a key of KINDS
    uses_tls: bool
    hosts: tuple[tuple[str, int], ...]  # with their ports. Only Kafka has several
    # Redis's database number, RabbitMQ's virtual host, or RocketMQ's namespace.
    space: str
    user: str
    password: str = field(repr=False)
    mechanism: str = ""  # of Kafka's login

    @classmethod
    def parse(cls, url: str) -> "BrokerAddress":
        url = url.strip()
        if len(url) > MAX_LENGTH or not url.isprintable() or " " in url:
            raise Invalid(
                _("A URL has at most {} characters, and no spaces.").format(f"{MAX_LENGTH:,}"), "url"
            )
        scheme = url.partition("://")[0].lower().replace("pyamqp", "amqp")
        kind = scheme if scheme in KINDS else scheme.removesuffix("s")
        if kind not in KINDS:
            words = _("Must start with redis://, amqp://, kafka:// or rocketmq://, with an s added for TLS.")
            raise Invalid(words, "url")
        port = KINDS[kind].port if kind == scheme else KINDS[kind].tls_port
        # Taken out, since newer versions of `urlsplit` refuse a list with an IPv6 address in it.
        login, listed, rest = re.findall(r"^[^/]*/{0,2}([^/?#]*@)?([^/?#]*)(.*)", url)[0]
        try:
            parts = urlsplit(f"//{login}host{rest}")
            hosts = tuple(
                _server(each, port) for each in (listed.split(",") if kind == "kafka" else [listed])
            )
        except ValueError:
            raise Invalid(_("The host or port is not valid. {}").format(ESCAPES), "url") from None
        mechanism, space = _mechanism(kind, parts), _space(kind, unquote(parts.path[1:]))
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        if is_mask(password, "url"):
            raise Invalid(
                _("{} stands for the stored password. Give the password itself.").format(MASK), "url"
            )
        address = cls(kind, kind != scheme, hosts, space, user, password, mechanism)
        if address.has_topics and bool(user) != bool(password):
            raise Invalid(_("A login is user:password@, before the host."), "url")
        if kind == "rocketmq" and ":" in hosts[0][0]:
            raise Invalid(_("RocketMQ's client takes no IPv6 address. Give the host's name."), "url")
        return address

    def require_client(self) -> None:
        client = KINDS[self.kind].client
        if client and not find_spec(client):
            words = _("{} needs its client: install xtimer with the '{}' extra.")
            raise Invalid(words.format(KINDS[self.kind].name, self.kind), "url")

    @property
    def has_topics(self) -> bool:
        return bool(KINDS[self.kind].client)

    @property
    def servers(self) -> str:
        return ",".join(f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.hosts)

    def __str__(self) -> str:
        login = quote(self.user, safe="") + (f":{MASK}" if self.password else "")
        rest = (self.space and f"/{self.space}") + (self.mechanism and f"?mechanism={self.mechanism}")
        return f"{self.kind}{'s' * self.uses_tls}://{login and f'{login}@'}{self.servers}{rest}"
