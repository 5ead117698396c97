"""Alert addresses, which are apprise URLs. apprise is imported on first use, because it is large."""

import logging
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from django.utils.crypto import salted_hmac

from callbacks.guard import Guard, Refused
from callbacks.library_connections import Connections
from monitoring.alerts import bots
from monitoring.alerts.messages import SUCCESS, Message, fitted
from timers.errors import Invalid
from timers.messages import Message as _

log = logging.getLogger(__name__)

# Characters, as in the console's form.
MAX_URL_LENGTH = 4096
# For one message, whatever timeouts its address asks for and however slowly it answers.
SEND_SECONDS = 20
# apprise's plugins that act on this machine, or connect from threads which the guard does not see.
OPERATORS_ONLY = {"blink1", "dbus", "glib", "gnome", "macosx", "mqtt", "syslog", "vapid", "windows", "xmpp"}
# Bytes. Lower limits are those of SMS, whose gateways split a longer message.
LEAST_LIMIT_KEPT = 500
# A space or a comma may also be part of an address, as in a header or between an e-mail's recipients.
BETWEEN_ADDRESSES = re.compile(r"[\s,]*[\r\n][\s,]*|[\s,;]+(?=[\w+.-]+://)")
# These services have a server's name where others have a token.
NAMES_A_SERVER = re.compile(
    r"(jsons?|xmls?|forms?|mailtos?|gotifys?)://(?:[^/?#]*@)?([\w.-]+(?::\d+)?)(?:[/?][^@]*)?"
)

# apprise logs URLs and answers, and those hold tokens. A filter outlasts reconfiguring; `disabled` does not.
logging.getLogger("apprise").addFilter(lambda _: False)


def _service(url: str) -> Any:
    import apprise

    usable = len(url) <= MAX_URL_LENGTH and url.isprintable()
    return apprise.Apprise.instantiate(url) if usable else None


@lru_cache(maxsize=10_000)
def _parsed(url: str) -> Any:
    """Only to read from. Some services would fetch a file as they are set up."""
    with Connections(None, seconds=0):
        return _service(url)


def split(text: str) -> list[str]:
    return [url for url in BETWEEN_ADDRESSES.split(text.strip()) if url]


def check_url(url: str) -> None:
    """Raises Invalid, which does not quote the URL. Nothing is sent."""
    if (service := _parsed(url.strip())) is None:
        raise Invalid(
            _(
                "Not an address that apprise can send to. Use a form such as mailtos://user:password@host, "
                "slack://A/B/C, dingtalk://token, feishu://token, wecombot://key or jsons://host/path."
            ),
            "alert_urls",
        )
    if isinstance(service.port, int) and not 0 < service.port < 65536:
        raise Invalid(_("A port is a number from 1 to 65535."), "alert_urls")


def check_reach(url: str, guard: Guard) -> None:
    """Raises Refused. It begins to send, which shows where any kind of address leads, and never connects."""
    with Connections(guard, seconds=0) as connections:
        _notify(url, Message(SUCCESS, "", "test"), guard)
    if connections.refusal and not connections.any_admitted:
        raise connections.refusal


def send(url: str, message: Message, guard: Guard | None = None) -> bool:
    return not try_to_send(url, message, guard)


def try_to_send(url: str, message: Message, guard: Guard | None = None) -> str:
    """Blocks, and says why it was not taken, if so. With an app's guard, it may raise Refused."""
    with Connections(guard, SEND_SECONDS) as connections:
        taken = _notify(url, message._replace(title=f"xtimer: {message.title}"), guard)
    if connections.refusal and not taken:
        if guard:
            raise connections.refusal
        log.warning("An alert to %s was not sent. %s", describe(url), connections.refusal)
    return "" if taken else _why_not(connections)


def _why_not(connections: Connections) -> str:
    """By how far it came, because what apprise says of it may hold a token."""
    if not connections.any_admitted:
        return _("Its server was not found. Check the host's name and the port.")
    if not connections.any_connected:
        return _("Its server took no connection. Check the port, and that it is running.")
    return _("Its server was reached, but refused it or did not answer. Check the token, the path and TLS.")


def _notify(url: str, message: Message, guard: Guard | None) -> bool:
    import apprise

    if (service := _service(url)) is None:
        return False
    files = [each for each in vars(service).values() if isinstance(each, apprise.AppriseAttachment)]
    if guard and (any(files) or OPERATORS_ONLY.intersection(type(service).__module__.split("."))):
        raise Refused(
            _(
                "An address that uses this machine's files or devices, or whose connections cannot be "
                "checked, works only in XTIMER_ALERT_URLS."
            )
        )
    if bot := bots.of(service):
        return bots.send(bot, service, url, message)
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM and service.body_maxlen >= LEAST_LIMIT_KEPT:
        message = fitted(message, service.body_maxlen)  # apprise would send it whole, to be refused
    level, title, body, _unused = message
    # Apprise.notify would use a few threads that all addresses share, where some that hang stop the rest.
    with suppress(Exception):  # its text may quote the address
        return service.notify(
            body=body, title=title, notify_type=level, body_format=apprise.NotifyFormat.TEXT
        )
    return False


def most_bytes(url: str) -> int:
    service = _parsed(url)
    bot = bots.of(service)
    return bot.most_bytes if bot else getattr(service, "body_maxlen", 0)


def recipient(url: str) -> str:
    """What a service counts messages by. One bot can be written in many ways."""
    service = _parsed(url)
    return bots.token(service) if bots.of(service) else url


def digest(url: str) -> str:
    return salted_hmac("alert address", url, algorithm="sha256").hexdigest()[:16]


def describe(url: str) -> str:
    """Only the scheme is certain to be no secret."""
    scheme = re.match(r"[\w+.-]{1,20}://", url)
    return f"{scheme[0] if scheme else ''}…"


def hint(url: str) -> str:
    """For the console: enough to tell an app's addresses apart."""
    server = NAMES_A_SERVER.fullmatch(url)
    return f"{f'{server[1]}://{server[2]}/…' if server else describe(url)} #{digest(url)[:4]}"
