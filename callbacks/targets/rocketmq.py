"""RocketMQ 5, through rocketmq-python-client. That has no settings for some things, so they are replaced."""

import logging
import socket
import sys
from concurrent.futures import Future
from functools import partial
from types import SimpleNamespace
from typing import Any

import grpc

from callbacks.targets import broker_connections as brokers
from callbacks.targets.broker_connections import Undelivered
from callbacks.targets.topics import NO_TOPIC, Record, trusted_certificates
from timers.definition.brokers import BrokerAddress

# On import it would reconfigure logging, and write to a folder in a home that may be read-only.
_silent: Any = SimpleNamespace(logger=logging.Logger("rocketmq", logging.CRITICAL))
sys.modules.setdefault("rocketmq.v5.log.log_config", _silent)

import rocketmq  # noqa: E402
from rocketmq.grpc_protocol import Code, QueryRouteRequest  # noqa: E402
from rocketmq.v5.client.connection import rpc_channel  # noqa: E402
from rocketmq.v5.exception import ClientException  # noqa: E402
from rocketmq.v5.util import MessagingResultChecker, Misc  # noqa: E402

# By default gRPC obeys HTTPS_PROXY, and after an outage it waits up to two minutes to connect again.
OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 1000)]


def _channel(target: str, options: list[Any]) -> Any:
    return grpc.aio.insecure_channel(target, options + OPTIONS)


def _tls_channel(target: str, _credentials: object, options: list[Any]) -> Any:
    trusted = grpc.ssl_channel_credentials(trusted_certificates().encode() or None)
    return grpc.aio.secure_channel(target, trusted, options + OPTIONS)


rpc_channel.aio = SimpleNamespace(insecure_channel=_channel, secure_channel=_tls_channel)
# For a message's origin, it would look for a route to a public address.
Misc.get_local_ip = socket.gethostname


class Client:
    def __init__(self, address: BrokerAddress) -> None:
        self._address = address
        login = rocketmq.Credentials(address.user, address.password)
        options = rocketmq.ClientConfiguration(address.servers, login, address.space, brokers.TIMEOUT_SECONDS)
        self._producer = rocketmq.Producer(options, tls_enable=address.uses_tls)
        self._producer.startup()
        self.close = self._producer.shutdown

    def send(self, record: Record, acknowledged: Future[None]) -> None:
        try:
            if record.topic not in self._producer.topics:
                self._find(record.topic)
            sent = self._producer.send_async(_message(record))
        except (ClientException, grpc.RpcError) as error:
            raise Undelivered(self._words(error, record.topic)) from None
        sent.add_done_callback(partial(self._report, record.topic, acknowledged))

    def _find(self, topic: str) -> None:
        """The producer asks this too, but does not tell why it failed."""
        options = self._producer.client_configuration
        question = QueryRouteRequest(
            topic={"name": topic, "resource_namespace": options.namespace},
            endpoints=options.rpc_endpoints.endpoints,
        )
        answer = self._producer.rpc_client.query_topic_route_async(
            options.rpc_endpoints, question, self._producer.sign(), options.request_timeout
        )
        MessagingResultChecker.check(answer.result().status)

    def _report(self, topic: str, acknowledged: Future[None], sent: Future[Any]) -> None:
        if error := sent.exception():  # that of the last of three tries, so an earlier one may have arrived
            acknowledged.set_exception(Undelivered(self._words(error, topic), is_unconfirmed=True))
        else:
            acknowledged.set_result(None)

    def _words(self, error: BaseException, topic: str) -> str:
        code = error.code() if isinstance(error, grpc.RpcError) else getattr(error, "code", None)
        words = {
            Code.TOPIC_NOT_FOUND: NO_TOPIC.format(topic),
            Code.UNAUTHORIZED: brokers.NO_LOGIN,
            Code.FORBIDDEN: brokers.NO_LOGIN,
            grpc.StatusCode.DEADLINE_EXCEEDED: brokers.TOO_SLOW,
            grpc.StatusCode.UNAVAILABLE: brokers.NO_TLS if self._address.uses_tls else brokers.UNREACHABLE,
        }
        return words.get(code) or brokers.in_its_own_words(error, self._address)


def _message(record: Record) -> Any:
    message = rocketmq.Message()
    message.topic, message.body = record.topic, record.body
    if record.key.strip():
        message.keys = record.key
    if record.tag:
        message.tag = record.tag
    message.properties.update({name: value for name, value in record.headers.items() if value.strip()})
    return message
