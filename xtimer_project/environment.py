"""Reading the XTIMER_* variables. A wrong one stops startup with a sentence that says what to do."""

import os
import re
import secrets
import ssl
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

from django.core.exceptions import ImproperlyConfigured

T = TypeVar("T")

MOST_DATABASES = 64
_NAME_AND_EQUALS = re.compile(r"(?:^|[\s,;]+)([\w-]+)\s*=\s*(?=\w+://)")
# Celery fails on a URL's other options, or passes over them.
BROKER_OPTIONS: dict[str, tuple[Callable[[str], object], str]] = {
    "ssl_cert_reqs": (
        re.compile("required|optional|none|CERT_(REQUIRED|OPTIONAL|NONE)").fullmatch,
        "required or none",
    ),
    "ssl_check_hostname": (re.compile("(?i)true|false").fullmatch, "true or false"),
    "ssl_ca_certs": (os.path.isfile, "a PEM file of CA certificates"),
    "ssl_ca_path": (os.path.isdir, "a folder of CA certificates"),
    "ssl_certfile": (os.path.isfile, "the PEM file of a certificate"),
    "ssl_keyfile": (os.path.isfile, "the PEM file of a key"),
    "ssl_password": (bool, "the key's passphrase"),
    "ssl_ciphers": (bool, "a list of OpenSSL's ciphers"),
}


def text(name: str, default: str = "") -> str:
    return os.environ.get(f"XTIMER_{name}", "").strip() or default


def read(name: str, parse: Callable[[str], T], default: str, expected: str) -> T:
    """The message never quotes the value, which may hold a password."""
    try:
        return parse(text(name, default))
    except (ValueError, OSError):
        raise ImproperlyConfigured(f"XTIMER_{name} is not valid: set it to {expected}.") from None


def by_name(name: str, parse: Callable[[str], T], url: str) -> dict[str, T]:
    """Of a variable such as `east=mysql://… west=mysql://…`."""
    before, *pairs = _NAME_AND_EQUALS.split(text(name).strip(",;"))
    found: dict[str, T] = {}
    try:
        for key, value in zip(map(str.lower, pairs[::2]), pairs[1::2], strict=True):
            if key == "default":
                raise ImproperlyConfigured(
                    f"XTIMER_{name} cannot name 'default', which is XTIMER_{name[:-1]}_URL."
                )
            if key in found:
                raise ImproperlyConfigured(f"XTIMER_{name} has the name '{key}' twice.")
            if not re.fullmatch("[a-z0-9_-]{1,30}", key) or len(value.split()) != 1:
                raise ValueError
            found[key] = parse(value)
        if before:
            raise ValueError
    except (ValueError, OSError):
        expected = (
            f"pairs such as east={url}, with spaces between them and names of up to 30 letters or digits"
        )
        raise ImproperlyConfigured(f"XTIMER_{name} is not valid: set it to {expected}.") from None
    return found


def setting_of(database: str) -> str:
    return "XTIMER_DATABASE_URL" if database == "default" else f"the URL of '{database}'"


def check_databases(databases: dict[str, dict[str, Any]], brokers: dict[str, Any]) -> None:
    if len(databases) > MOST_DATABASES:
        raise ImproperlyConfigured(f"One installation takes at most {MOST_DATABASES} databases.")
    for name in brokers.keys() - databases.keys():
        raise ImproperlyConfigured(f"XTIMER_BROKERS names '{name}', which XTIMER_DATABASES does not.")
    names: dict[object, str] = {}
    for name, database in databases.items():
        place = database.get("HOST", "").lower(), database.get("PORT"), database["NAME"]
        if (first := names.setdefault(place, name)) != name:
            raise ImproperlyConfigured(f"'{first}' and '{name}' are one database: give each name its own.")


def positive(value: float) -> Any:
    if value <= 0:
        raise ValueError(value)
    return value


def generated_secret(path: Path) -> str:
    """Made on first use. Two commands that start together get the same one."""
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(48))
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, path)
        return path.read_text().strip()
    except OSError as error:
        problem = f"{path.parent} cannot be used ({error.strerror})"
        raise ImproperlyConfigured(
            f"{problem}: set XTIMER_DATA_DIR to a folder that you can write."
        ) from None


def fallback_keys(listed: str) -> list[str]:
    """The whole text counts as a key too, because a key may have a comma in it."""
    return list(dict.fromkeys(key.strip() for key in [*listed.split(","), listed] if key.strip()))


def sqlite_database(directory: Path) -> dict[str, Any]:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": directory / "xtimer.sqlite3",
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            # FULL, so that an accepted timer survives a power cut.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        },
    }


def mysql_database(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    if parts.scheme not in ("mysql", "mariadb") or not parts.hostname or len(parts.path) < 2:
        raise ValueError
    if not find_spec("MySQLdb"):
        raise ImproperlyConfigured("MySQL needs its driver: install xtimer with the 'mysql' extra.")
    import environ

    from xtimer_project.mysql import tls

    database = environ.Env.db_url_config(parts._replace(scheme="mysql").geturl())
    database["ENGINE"] = "xtimer_project.mysql"
    database["PORT"] = parts.port or 3306
    database["OPTIONS"] = {
        # A hung server must become an error. A lock is waited for less long, and then tried again.
        "connect_timeout": 2,
        "read_timeout": 4,
        "write_timeout": 4,
        "init_command": (
            "SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES', innodb_lock_wait_timeout = 2, "
            "wait_timeout = 28800, net_read_timeout = 4, net_write_timeout = 4 "
            "/*M! , idle_transaction_timeout = 4 */"
        ),
        **tls.read_options(database.get("OPTIONS", {})),
        # Not the URL's: its `utf8` would refuse a receiver's emoji.
        "charset": "utf8mb4",
    }
    return database


def _check_broker_option(name: str, value: str) -> None:
    if name not in BROKER_OPTIONS:
        raise ImproperlyConfigured(
            f"A broker's URL cannot have the option {name!r}: take it out. "
            f"The only options are {', '.join(BROKER_OPTIONS)}."
        )
    is_valid, expected = BROKER_OPTIONS[name]
    if not is_valid(value):
        raise ImproperlyConfigured(
            f"The option {name!r} of a broker's URL is not valid: set it to {expected}."
        )


def _one_broker_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("redis", "rediss", "sentinel", "memory") or not url.hostname or url.port == 0:
        raise ValueError
    if "@" in url.query:  # part of a password with a `?` in it, which must not be quoted as an option
        raise ValueError
    int(url.path.strip("/") or 0)  # the number of the Redis database
    options = dict(parse_qsl(url.query, keep_blank_values=True))
    for name, value in options.items():
        _check_broker_option(name, value)
    # Celery would otherwise take any certificate.
    if url.scheme == "rediss" and "ssl_cert_reqs" not in options:
        return url._replace(query=f"{url.query}&ssl_cert_reqs=required".lstrip("&")).geturl()
    return text


def broker_url(urls: str) -> str:
    return ";".join(map(_one_broker_url, urls.split(";")))


def broker_transport_options(url: str) -> dict[str, Any]:
    if url.startswith("memory:"):
        return {}
    timeouts = {"socket_timeout": 2, "socket_connect_timeout": 2}
    # Only SQL is true, so nothing is kept to deliver again, and a hung server is given up at once.
    options: dict[str, Any] = {**timeouts, "socket_keepalive": True, "max_retries": 0, "ack_emulation": False}
    if url.startswith("sentinel:"):
        options["master_name"] = text("BROKER_MASTER", "mymaster")
        options["sentinel_kwargs"] = {**timeouts, "password": text("SENTINEL_PASSWORD") or None}
    return options


def web_address(url: str) -> str:
    if url and (urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname):
        raise ValueError
    return url.rstrip("/")


def root_address(url: str) -> str:
    if urlsplit(url := web_address(url)).path:
        raise ImproperlyConfigured("XTIMER_PUBLIC_URL has a path, but xtimer needs a host name of its own.")
    return url


def _issuer(url: str) -> str:
    """Without TLS, anyone on the way could pose as the provider."""
    parts = urlsplit(url := web_address(url).removesuffix("/.well-known/openid-configuration"))
    is_safe = parts.scheme == "https" or parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not is_safe or parts.query or parts.fragment or "@" in parts.netloc or parts.port == 0:
        raise ValueError
    return url


def single_sign_on() -> dict[str, str]:
    """Empty if it is off. The provider is not asked yet, since xtimer must start while it is down."""
    given = {name: text(f"OIDC_{name}") for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")}
    if not any(given.values()):
        return {}
    if missing := [f"XTIMER_OIDC_{name}" for name, value in given.items() if not value]:
        raise ImproperlyConfigured(f"Single sign-on is half set up: also set {' and '.join(missing)}.")
    issuer = read("OIDC_ISSUER", _issuer, "", "the provider's issuer, such as https://host/realms/company")
    if not find_spec("authlib"):
        raise ImproperlyConfigured("Single sign-on needs Authlib: install xtimer with the 'oidc' extra.")
    claim, scopes = text("OIDC_GROUPS_CLAIM", "groups"), text("OIDC_SCOPES").replace(",", " ")
    return {**given, "ISSUER": issuer, "GROUPS_CLAIM": claim, "SCOPES": scopes}


def alert_urls(text: str) -> list[str]:
    """Only their form: `xtimer status` asks apprise, which is too large to load in every process."""
    # A comma may also be part of a URL, as between an e-mail's recipients.
    urls = [url.strip(",") for url in re.split(r"\s+|,(?=[\w+.-]+://)", text) if url.strip(",")]
    if not all(re.match(r"[\w+.-]+://", url) for url in urls):
        raise ValueError
    return list(dict.fromkeys(urls))


def one_of(name: str, *words: str) -> str:
    """The first word is the default."""
    return read(name, lambda text: words[words.index(text.lower())], words[0], f"one of {', '.join(words)}")


def certificates(path: str) -> str:
    if path:
        ssl.create_default_context(cafile=path)
    return path
