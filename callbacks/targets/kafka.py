"""Kafka, through confluent-kafka."""

import threading
from concurrent.futures import Future
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from callbacks.targets import broker_connections as brokers
from callbacks.targets.broker_connections import Undelivered
from callbacks.targets.topics import NO_TOPIC, Record
from callbacks.trust import trusted_certificates
from timers.definition.brokers import BrokerAddress

# While there is no connection, a message only times out. The cause is reported apart from it.
CAUSES = {
    KafkaError._AUTHENTICATION: brokers.NO_LOGIN,
    KafkaError._SSL: brokers.NO_TLS,
    KafkaError._RESOLVE: brokers.UNREACHABLE,
    KafkaError._TRANSPORT: brokers.UNREACHABLE,
}


class Client:
    def __init__(self, address: BrokerAddress) -> None:
        self._address, self._cause, self._is_open = address, "", True
        protocol = "ssl" if address.uses_tls else "plaintext"
        options: dict[str, Any] = {
            "bootstrap.servers": address.servers,
            "security.protocol": f"sasl_{protocol}" if address.user else protocol,
            "client.id": "xtimer",
            "acks": "all",
            "linger.ms": 1,
            "partitioner": "murmur2_random",  # as Java's producers, so that one key means one partition
            "allow.auto.create.topics": False,
            "topic.metadata.propagation.max.ms": 0,
            "message.timeout.ms": round(brokers.TIMEOUT_SECONDS * 1000),
            "message.max.bytes": 16 << 20,  # the broker has its own limit
            "reconnect.backoff.max.ms": 1000,
            "socket.keepalive.enable": True,
            "log_level": 0,
            "error_cb": self._note,
        }
        if address.user:
            options |= {"sasl.username": address.user, "sasl.password": address.password}
            options["sasl.mechanism"] = address.mechanism.upper() or "PLAIN"
        if address.uses_tls and (trusted := trusted_certificates()):
            options["ssl.ca.pem"] = trusted
        self._producer = Producer(options)
        threading.Thread(target=self._hear_answers, name="Hearing from Kafka", daemon=True).start()

    def send(self, record: Record, acknowledged: Future[None]) -> None:
        headers: Any = record.headers
        report = partial(self._report, record.topic, acknowledged)
        try:
            self._producer.produce(record.topic, record.body, record.key, headers=headers, on_delivery=report)
        except KafkaException as refusal:
            report(refusal.args[0])

    def close(self) -> None:
        self._is_open = False

    def _hear_answers(self) -> None:
        while self._is_open or len(self._producer):
            self._producer.poll(0.5)

    def _note(self, error: KafkaError) -> None:
        self._cause = CAUSES.get(error.code(), self._cause)

    def _report(
        self, topic: str, acknowledged: Future[None], error: KafkaError | None, *sent: object
    ) -> None:
        if error is None:
            self._cause = ""
            acknowledged.set_result(None)
        else:
            acknowledged.set_exception(self._failure(error, topic))

    def _failure(self, error: KafkaError, topic: str) -> Undelivered:
        if error.code() in (KafkaError._UNKNOWN_TOPIC, KafkaError.UNKNOWN_TOPIC_OR_PART):
            return Undelivered(NO_TOPIC.format(topic))
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return Undelivered(brokers.NO_LOGIN)
        if error.code() == KafkaError._MSG_TIMED_OUT:  # the client does not tell whether it had been sent
            return Undelivered(self._cause or brokers.TOO_SLOW, is_unconfirmed=True)
        is_unconfirmed = error.code() != KafkaError.MSG_SIZE_TOO_LARGE
        return Undelivered(brokers.in_its_own_words(error.str(), self._address), is_unconfirmed)
