"""Connections to one of the operator's brokers, with its failures put in words."""

import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import amqp.exceptions
import redis
from django.conf import settings
from kombu import Connection, Producer

from callbacks.shortage import is_shortage
from callbacks.trust import trusted_file
from timers.definition.brokers import BrokerAddress
from timers.messages import Message as _
from timers.targets import MASK, Shortage

CONNECTIONS = 8
TIMEOUT_SECONDS = 5

TIMEOUTS = (TimeoutError, redis.TimeoutError)
BROKEN = (OSError, redis.ConnectionError, amqp.exceptions.ConnectionError)

TOO_SLOW = _("did not answer within {} s").format(TIMEOUT_SECONDS)
NO_LOGIN = _("refused the login, or this user's access")
NO_TLS = _("could not be reached over TLS; check its certificate")
UNREACHABLE = _("could not be reached")

# In order: the first kind that matches an error, or what caused it, words it, and says whether it leaves
# open what became of a message.
FAILURES: list[tuple[Any, str, bool]] = [
    (TIMEOUTS, TOO_SLOW, True),
    ((redis.AuthenticationError, amqp.exceptions.AccessRefused), NO_LOGIN, False),
    (amqp.exceptions.NotFound, _("has no exchange of that name"), False),
    (amqp.exceptions.NotAllowed, _("has no such virtual host for this user"), False),
    (amqp.exceptions.MessageNacked, _("rejected the message; its queue may be full"), False),
    (ssl.SSLError, NO_TLS, True),
    (ConnectionRefusedError, _("refused the connection"), False),
    (BROKEN, UNREACHABLE, True),
]


class Undelivered(Exception):
    """The text continues a sentence that begins with the broker's name."""

    def __init__(self, words: str, is_unconfirmed: bool = False) -> None:
        super().__init__(words)
        self.is_unconfirmed = is_unconfirmed  # the broker was sent the message, and may have it


def in_its_own_words(error: object, address: BrokerAddress) -> str:
    answer = str(error).replace(address.password, MASK) if address.password else str(error)
    return _("refused the message ({})").format(answer[:200])


class BrokerClient:
    """One connection, used by one thread."""

    def __init__(self, address: BrokerAddress) -> None:
        self.is_redis, (host, port) = address.kind == "redis", address.hosts[0]
        self._returned: list[Any] = []
        if self.is_redis:
            timeouts = ("socket_timeout", "socket_connect_timeout")
            options: dict[str, Any] = {"ack_emulation": False, "socket_keepalive": True}
            tls: dict[str, Any] = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
            tls["ssl_ca_certs"] = settings.CALLBACK_CA_FILE or None
        else:
            timeouts, options = ("read_timeout", "write_timeout"), {"confirm_publish": True}
            tls = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": host}
        options |= {**dict.fromkeys(timeouts, TIMEOUT_SECONDS), "max_retries": 0}
        with ExitStack() as connecting:
            if address.uses_tls and settings.CALLBACK_CA_FILE and not self.is_redis:
                tls["ca_certs"] = connecting.enter_context(trusted_file())  # it replaces the system's CAs
            self._connection = Connection(
                transport="redis" if self.is_redis else "pyamqp",
                hostname=f"[{host}]" if ":" in host and not self.is_redis else host,
                port=port,
                userid=address.user or None,
                password=address.password or None,
                virtual_host=address.space,
                ssl=address.uses_tls and tls,
                connect_timeout=TIMEOUT_SECONDS,
                transport_options=options,
            )
            channel = self._connection.default_channel
        self._producer = Producer(
            channel,
            auto_declare=False,
            on_return=None if self.is_redis else lambda *returned: self._returned.append(returned),
        )

    def publish(self, queue: str, body: Any, exchange: str = "", **properties: Any) -> None:
        """Returns once the broker has the message. Queues and exchanges are their owner's to declare."""
        self._returned.clear()
        if not self.is_redis:
            properties.update(mandatory=True, timeout=TIMEOUT_SECONDS, confirm_timeout=TIMEOUT_SECONDS)
        self._producer.publish(body, routing_key=queue, exchange=exchange, delivery_mode=2, **properties)
        # RabbitMQ also confirms a message that no queue took, but it returns that one first.
        if self._returned and exchange:
            raise Undelivered(_("has no queue that the exchange '{}' routes '{}' to").format(exchange, queue))
        if self._returned:
            raise Undelivered(_("has no queue named '{}'").format(queue))

    def append(self, stream: str, fields: dict[str, Any]) -> None:
        self._producer.channel.client.xadd(stream, fields)

    def drop(self) -> None:
        with suppress(Exception):  # unlike `close`, this does not wait for a hung broker
            self._connection.collect()


def _comes_from(error: BaseException | None, kinds: Any) -> bool:
    return error is not None and (
        isinstance(error, kinds) or _comes_from(error.__cause__ or error.__context__, kinds)
    )


class Connections:
    """A few threads with a connection each, so that a hung broker holds up no other."""

    def __init__(self, address: BrokerAddress) -> None:
        self.address = address
        self._threads = ThreadPoolExecutor(CONNECTIONS, "Sending to a broker")
        self._own = threading.local()

    def submit(self, send: Callable[[BrokerClient], None]) -> Future[None]:
        """Fails with Undelivered or Shortage."""
        return self._threads.submit(self._run, send)

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _run(self, send: Callable[[BrokerClient], None]) -> None:
        is_unconfirmed = False
        while True:
            client = reused = getattr(self._own, "client", None)
            try:
                client = self._own.client = client or BrokerClient(self.address)
                return send(client)
            except Undelivered as error:
                raise Undelivered(str(error), is_unconfirmed) from None
            except Exception as error:
                self._own.client = None
                if client:
                    client.drop()
                if is_shortage(error) and not is_unconfirmed:
                    raise Shortage("no connection to a broker could be opened") from None
                words, leaves_it_open = self._failure(error)
                is_unconfirmed |= leaves_it_open and client is not None
                # A connection that lay idle while the broker restarted must not cost an attempt.
                if not reused or _comes_from(error, TIMEOUTS):
                    raise Undelivered(words, is_unconfirmed) from None

    def _failure(self, error: Exception) -> tuple[str, bool]:
        for kinds, words, leaves_it_open in FAILURES:
            if _comes_from(error, kinds):
                return words, leaves_it_open
        return in_its_own_words(error, self.address), False
