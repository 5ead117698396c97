"""RocketMQ 5, through rocketmq-python-client."""

import time
from collections import deque
from concurrent.futures import Future
from functools import partial
from threading import Event
from typing import Any

from callbacks.targets import broker_connections as brokers
from callbacks.targets import mend_rocketmq  # noqa: F401
from callbacks.targets.broker_connections import Undelivered
from callbacks.targets.topics import NO_TOPIC, Record
from timers.definition.brokers import BrokerAddress

# isort: split
import grpc
import rocketmq
from rocketmq.grpc_protocol import Code, QueryRouteRequest
from rocketmq.v5.exception import ClientException
from rocketmq.v5.util import MessagingResultChecker

# Each message is a request made in Python. Hundreds at once keep the interpreter from the worker's loop, and
# their answers reach it in a lump. So few are out at a time. Each has its place until the broker answers, or
# for this long: a broker that is down fails them at once, and that would be the same flood.
WINDOW, PLACE_SECONDS = 16, 0.25


class Producer(rocketmq.Producer):
    def _submit_callback(self, answer: Any) -> None:
        """At once. The client would pass it to a pool with a thread for each core."""
        (answer.future.set_result if answer.is_success else answer.future.set_exception)(answer.result)


class Client:
    def __init__(self, address: BrokerAddress) -> None:
        self._address = address
        self._places: deque[tuple[Event, float]] = deque()
        login = rocketmq.Credentials(address.user, address.password)
        options = rocketmq.ClientConfiguration(address.servers, login, address.space, brokers.TIMEOUT_SECONDS)
        self._producer = Producer(options, tls_enable=address.uses_tls)
        self._producer.startup()
        self.close = self._producer.shutdown

    def send(self, record: Record, acknowledged: Future[None]) -> None:
        if len(self._places) >= WINDOW:
            oldest, until = self._places.popleft()
            oldest.wait(until - time.monotonic())
        try:
            if record.topic not in self._producer.topics:
                self._find(record.topic)
            sent = self._producer.send_async(_message(record))
        except (ClientException, grpc.RpcError) as error:
            raise Undelivered(self._words(error, record.topic)) from None
        self._places.append((answered := Event(), time.monotonic() + PLACE_SECONDS))
        sent.add_done_callback(partial(self._report, record.topic, acknowledged, answered))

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

    def _report(self, topic: str, acknowledged: Future[None], answered: Event, sent: Future[Any]) -> None:
        if not isinstance(error := sent.exception(), grpc.RpcError):
            answered.set()
        if error:  # that of the last of three tries, so an earlier one may have arrived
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
