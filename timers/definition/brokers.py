"""Validation of a broker's URL. No message quotes it, because it may hold a password."""

from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from timers.errors import Invalid
from timers.messages import Message as _
from timers.targets import MASK, is_mask

PORTS = {"redis": 6379, "rediss": 6379, "amqp": 5672, "amqps": 5671}
MAX_LENGTH = 4096
ESCAPES = _("Write '@', '/', '?' and '#' in a password as %40, %2F, %3F and %23.")


@dataclass(frozen=True)
class BrokerAddress:
    scheme: str
    host: str
    port: int
    # Redis's database number, or RabbitMQ's virtual host.
    space: str
    user: str
    password: str = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "BrokerAddress":
        url = url.strip()
        if len(url) > MAX_LENGTH or not url.isprintable() or " " in url:
            raise Invalid(
                _("A URL has at most {} characters, and no spaces.").format(f"{MAX_LENGTH:,}"), "url"
            )
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise Invalid(_("The host or port is not valid. {}").format(ESCAPES), "url") from None
        scheme = "amqp" if parts.scheme == "pyamqp" else parts.scheme
        if scheme not in PORTS or not parts.hostname or port == 0:
            raise Invalid(_("Must be redis://host, rediss://host, amqp://host or amqps://host."), "url")
        if parts.query or parts.fragment or "@" in parts.path or "://" in parts.path:
            raise Invalid(_("Must name one server, and have no options. {}").format(ESCAPES), "url")
        space, password = unquote(parts.path[1:]), unquote(parts.password or "")
        if scheme.startswith("redis"):
            space = space.rstrip("/") or "0"
            if not (space.isascii() and space.isdigit()):
                raise Invalid(_("The path of a Redis URL is a database number, such as /0."), "url")
        if is_mask(password, "url"):
            raise Invalid(
                _("{} stands for the stored password. Give the password itself.").format(MASK), "url"
            )
        user = unquote(parts.username or "")
        return cls(scheme, parts.hostname, port or PORTS[scheme], space or "/", user, password)

    @property
    def is_redis(self) -> bool:
        return self.scheme.startswith("redis")

    @property
    def uses_tls(self) -> bool:
        return self.scheme in ("rediss", "amqps")

    def __str__(self) -> str:
        login = quote(self.user, safe="") + (f":{MASK}" if self.password else "")
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{login and f'{login}@'}{host}:{self.port}/{self.space}"
