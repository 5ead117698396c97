"""The egress proxy's settings, and which hosts go through it. Pure: no connection is made here."""

import base64
import re
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from urllib.parse import unquote_to_bytes, urlsplit

HOST_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    login: bytes = field(repr=False)  # user:password, or nothing

    @classmethod
    def parse(cls, url: str) -> "Proxy | None":
        """Raises ValueError."""
        if not url:
            return None
        parts = urlsplit(url)
        has_more = parts.path.strip("/") or parts.query or parts.fragment
        if parts.scheme != "http" or not parts.hostname or not parts.port or has_more:
            raise ValueError
        if ":" not in parts.hostname and not HOST_NAME.fullmatch(parts.hostname.rstrip(".")):
            raise ValueError
        login = f"{parts.username}:{parts.password or ''}" if parts.username else ""
        return cls(parts.hostname, parts.port, unquote_to_bytes(login))

    def header(self) -> bytes:
        """The line for a request's head."""
        return self.login and b"Proxy-Authorization: Basic %b\r\n" % base64.b64encode(self.login)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class DirectHosts:
    """As in curl's NO_PROXY: a name covers those below it, and a range only hosts given as addresses."""

    everything: bool
    suffixes: tuple[str, ...]
    ranges: tuple[IPv4Network | IPv6Network, ...]

    @classmethod
    def parse(cls, text: str) -> "DirectHosts":
        """Raises ValueError."""
        items, suffixes, ranges = text.lower().replace(",", " ").split(), [], []
        for item in set(items) - {"*"}:
            if re.search(r"[:/]|^[\d.]+$", item):
                ranges.append(ip_network(item.strip("[]"), strict=False))
            elif HOST_NAME.fullmatch(name := item.removeprefix("*.").strip(".").encode("idna").decode()):
                suffixes.append(f".{name}")
            else:
                raise ValueError
        return cls("*" in items, tuple(suffixes), tuple(ranges))

    def __contains__(self, host: str) -> bool:
        try:
            address = ip_address(host)
        except ValueError:
            return self.everything or f".{host.rstrip('.')}".endswith(self.suffixes)
        return self.everything or any(address in each for each in self.ranges)
