"""A target's URL, taken apart without changing what it says."""

import base64
import re
import socket
import ssl
import string
import unicodedata
from functools import lru_cache
from ipaddress import ip_address
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

from yarl import URL

from timers.messages import Message as _
from timers.targets import Target

HOST_NAME = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f:.]+")
PASSWORD = re.compile(r"^([^/]+//[^/?#:]*:)[^/?#]*@")
# All of ASCII that can stand in a request line is left as it was typed, escapes included.
AS_TYPED = "".join(set(string.punctuation) - set('"<>'))
# What RFC 3986 does not allow in a path or query, and `parse` leaves as it is.
NOT_ALLOWED = re.compile(r"[\[\]\\^`{|}]|%(?![0-9A-Fa-f]{2})")
PATH_AND_QUERY = re.compile(r"^([^/]+//[^/?#]*)([^#]*)")
# Curly quotes, and characters that show nothing although Unicode counts them as letters, marks or symbols.
PASTED = re.compile(r"[\u2018-\u201f\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0]")
INVISIBLE = ("Cf", "Zs", "Zl", "Zp")

# With the client certificate that is shown there, so that no other call gets a connection that showed it.
Origin = tuple[str, str, int, ssl.SSLContext | None]


class Place(NamedTuple):
    tls: bool
    path: str  # with the query
    host_header: str
    host: str
    port: int
    destination: str  # the host, with the port if one was given
    origin: Origin
    user: str | None
    password: str | None  # as typed, with its escapes
    authorization: str | None
    addresses: Any  # as a lookup would give them, if the host is an address and so needs none

    def presenting(self, identity: ssl.SSLContext | None) -> "Place":
        return self._replace(origin=(*self.origin[:3], identity))


def _addresses(host: str, port: int) -> Any:
    try:
        family = socket.AF_INET if ip_address(host).version == 4 else socket.AF_INET6
    except ValueError:
        return None
    return [(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (host, port))]


@lru_cache(maxsize=2000)
def parse(text: str) -> Place:
    """Raises ValueError with a message for people, which never quotes the URL: it may hold a password."""
    try:
        parts = urlsplit(text)
        host, port = URL.build(host=parts.hostname or "").raw_host or "", parts.port
    except ValueError:
        raise ValueError(
            _("The host or port is not valid. In a password, write # / ? as %23 %2F %3F.")
        ) from None
    if parts.scheme not in ("http", "https"):
        raise ValueError(_("Must start with http:// or https://."))
    if not HOST_NAME.fullmatch(host) or len(host) > 253 or port == 0:
        raise ValueError(_("The host or port is not valid."))
    destination = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    has_query = "?" in text.partition("#")[0]
    path = quote((parts.path or "/") + (f"?{parts.query}" if has_query else ""), safe=AS_TYPED)
    authorization = None
    if parts.username is not None:
        credentials = unquote_to_bytes(parts.username) + b":" + unquote_to_bytes(parts.password or "")
        authorization = "Basic " + base64.b64encode(credentials).decode()
    tls = parts.scheme == "https"
    usual_port = 443 if tls else 80
    port, host_header = port or usual_port, destination.removesuffix(f":{usual_port}")
    origin = (parts.scheme, host, port, None)
    login = parts.username, parts.password, authorization
    return Place(tls, path, host_header, host, port, destination, origin, *login, _addresses(host, port))


def of(target: Target) -> list[str]:
    """An endpoint's target has none of its own."""
    return [target["url"]] if "url" in target else target.get("urls", [])


def with_password(text: str, password: str) -> str:
    return PASSWORD.sub(lambda match: f"{match[1]}{password}@", text)


def escaped(text: str) -> str:
    return PATH_AND_QUERY.sub(lambda url: url[1] + NOT_ALLOWED.sub(lambda c: f"%{ord(c[0]):X}", url[2]), text)


def pasted_by_mistake(text: str) -> str | None:
    """A message that names the first character which a chat or word processor is likely to have added."""
    for character in "" if text.isascii() else text:
        if character != " " and (PASTED.match(character) or unicodedata.category(character) in INVISIBLE):
            name = f"U+{ord(character):04X} {unicodedata.name(character, '')}"
            return _("Contains {}, which pasting often adds. If it is meant, write {}.").format(
                name, quote(character)
            )
    return None
