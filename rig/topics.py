"""Kafka and RocketMQ, each with TLS, a login, the topics of TOPICS, and its maker's consumer."""

import json
import os
import socket
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from rig import jars
from rig.api import wait_for
from rig.certificates import certify
from rig.process import HOST, Missing, Process, find_program, free_port
from rig.servers import Server

TOPICS = ("orders", "logins", "burst", "killed")
PARTITIONS = 4
PROXY, PROVIDERS = "org.apache.rocketmq.proxy", "org.apache.rocketmq.auth.authentication.provider"


class Message(NamedTuple):
    key: str
    tag: str | None
    body: bytes
    headers: dict[str, str]


class TopicServer(Server):
    """`url` is without TLS, and `tls_url` with it and with a login."""

    user, password = "xtimer", "p@ss/w0rd-of-topics"
    login = f"{user}:{quote(password, safe='')}@"
    url: str
    tls_url: str

    def __init__(self, name: str, client: str, heap: str) -> None:
        if not find_spec(client):
            raise Missing(f"{client} was not found: install xtimer's `{name}` extra")
        self.java = jars.java(name, heap)
        super().__init__(name)
        self.ca_file, self.certificate = self.directory / "ca.pem", self.directory / "server.pem"
        certify([HOST], self.ca_file, self.certificate)

    def write(self, name: str, settings: dict[str, Any]) -> str:
        (self.directory / name).write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return str(self.directory / name)

    def poll(self, topic: str) -> Iterator[Message | None]:
        """Without end. None stands for a pause."""
        raise NotImplementedError

    def consume(self, topic: str, count: int, timeout: float = 60) -> list[Message]:
        """From the topic's start until `count` executions have come, or the time has passed."""
        messages, ids, until = [], set(), time.monotonic() + timeout
        with closing(self.poll(topic)) as polled:  # type: ignore[type-var]
            for message in polled:
                if message:
                    messages.append(message)
                    ids.add(message.headers["xtimer-id"])
                if len(ids) >= count or time.monotonic() > until:
                    break
        return messages


class Kafka(TopicServer):
    """One node in KRaft mode. It would create a topic for a producer that lets it."""

    def __init__(self) -> None:
        super().__init__("kafka", "confluent_kafka", "256m")
        tls, controller = free_port(), free_port()
        self.url, self.tls_url = f"kafka://{HOST}:{self.port}", f"kafkas://{self.login}{HOST}:{tls}"
        self._client: dict[str, Any] = {"bootstrap.servers": f"{HOST}:{self.port}", "log_level": 0}
        listeners = f"PLAINTEXT://{HOST}:{self.port},SASL_SSL://{HOST}:{tls},CONTROLLER://{HOST}:{controller}"
        protocols = "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"
        module = "org.apache.kafka.common.security.{}LoginModule required{};"
        self._config = self.write(
            "server.properties",
            {
                "process.roles": "broker,controller",
                "node.id": 1,
                "listeners": listeners,
                "advertised.listeners": listeners,
                "controller.listener.names": "CONTROLLER",
                "listener.security.protocol.map": protocols,
                "controller.quorum.voters": f"1@{HOST}:{controller}",
                "log.dirs": self.directory / "data",
                "log.cleaner.enable": "false",
                "offsets.topic.replication.factor": 1,
                "offsets.topic.num.partitions": 1,
                # So that it is let in again soon after a kill.
                "broker.heartbeat.interval.ms": 500,
                "broker.session.timeout.ms": 4000,
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": self.certificate,
                "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
                "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": module.format("scram.Scram", ""),
                "listener.name.sasl_ssl.plain.sasl.jaas.config": module.format(
                    "plain.Plain", f' user_{self.user}="{self.password}"'
                ),
            },
        )
        self.command = [*self.java, "kafka.Kafka", self._config]

    def prepare(self) -> None:
        login = f"SCRAM-SHA-512=[name={self.user},password={self.password}]"
        options = ["-t", "eHRpbWVyLXJpZy1rYWZrYQ", "-c", self._config, "--add-scram", login]
        command = [*self.java, "kafka.tools.StorageTool", "format", *options]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise RuntimeError(f"Kafka's folder could not be formatted:\n{done.stdout}{done.stderr}")

    def create(self, *topics: str) -> None:
        from confluent_kafka import admin

        client, new = (
            admin.AdminClient(self._client),
            [admin.NewTopic(name, PARTITIONS, 1) for name in topics],
        )
        for creation in client.create_topics(new, request_timeout=5).values():
            creation.result()

    def is_ready(self) -> bool:
        from confluent_kafka import KafkaException, admin

        if not super().is_ready():
            return False
        client = admin.AdminClient(self._client)
        with suppress(KafkaException):
            known = client.list_topics(timeout=5).topics
            if missing := [name for name in TOPICS if name not in known]:
                self.create(*missing)
                return False
            return all(each.leader == 1 for name in TOPICS for each in known[name].partitions.values())
        return False

    def poll(self, topic: str) -> Iterator[Message | None]:
        from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

        consumer: Any = Consumer({**self._client, "group.id": "rig", "enable.auto.commit": False})
        with closing(consumer):
            consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
            while True:
                if (got := consumer.poll(0.2)) is None or got.error():
                    yield None
                else:
                    headers = {name: value.decode() for name, value in got.headers()}
                    yield Message(got.key().decode(), None, got.value(), headers)


class RocketMQ(TopicServer):
    """A name server, and this process: a broker that writes each message to disk, with its gRPC proxy."""

    def __init__(self) -> None:
        compiler = find_program("cc", install="build-essential")
        super().__init__("rocketmq", "rocketmq", "512m")
        home, names = self.directory, free_port()
        self.url = f"rocketmq://{self.login}{HOST}:{self.port}"
        self.tls_url = self.url.replace("://", "s://")
        shim = [compiler, "-shared", "-fPIC", "-o", f"{home}/loopback.so"]
        subprocess.run([*shim, str(Path(__file__).with_name("loopback.c"))], check=True)
        self.env |= {"LD_PRELOAD": shim[-1], "ROCKETMQ_HOME": str(home), "NAMESRV_ADDR": f"{HOST}:{names}"}
        opened = [
            f"--add-opens=java.base/{each}=ALL-UNNAMED"
            for each in ("java.nio", "sun.nio.ch", "jdk.internal.ref")
        ]
        java = [*self.java, *opened, f"-Duser.home={home}"]
        config = self.write("names.conf", {"listenPort": names, "bindAddress": HOST})
        command = [*java, "org.apache.rocketmq.namesrv.NamesrvStartup", "-c", config]
        self._names, self._names_port = Process("names", command, home, self.env), names
        cluster = {"namesrvAddr": f"{HOST}:{names}", "rocketMQClusterName": "DefaultCluster"}
        logins = {
            "authenticationEnabled": True,
            "authenticationProvider": f"{PROVIDERS}.DefaultAuthenticationProvider",
        }
        broker = {
            **cluster,
            **dict.fromkeys(["bindAddress", "brokerIP1", "brokerIP2"], HOST),
            "brokerName": "rig",
            "listenPort": free_port(),
            "haListenPort": free_port(),
            "storePathRootDir": home / "store",
            "flushDiskType": "SYNC_FLUSH",
            "mappedFileSizeCommitLog": 64 << 20,
            "maxHashSlotNum": 10_000,
            "maxIndexNum": 100_000,
            "autoCreateTopicEnable": "false",
            "authenticationMetadataProvider": f"{PROVIDERS}.LocalAuthenticationMetadataProvider",
            "initAuthenticationUser": json.dumps({"username": self.user, "password": self.password}),
        }
        proxy = {
            **cluster,
            **logins,
            "authenticationMetadataProvider": f"{PROXY}.auth.ProxyAuthenticationMetadataProvider",
            **dict.fromkeys(["localServeAddr", "remotingAccessAddr"], HOST),
            **dict.fromkeys(["tlsKeyPath", "tlsCertPath"], str(self.certificate)),
            "tlsTestModeEnable": False,
            "proxyMode": "LOCAL",
            "grpcClientConsumerMinLongPollingTimeoutMillis": 100,
            "topicRouteServiceCacheRefreshSeconds": 1,  # or it remembers for 20 s that the broker was away
            "grpcServerPort": self.port,
            "remotingListenPort": free_port(),
            "brokerConfigPath": self.write("broker.conf", broker),
        }
        (home / "proxy.json").write_text(json.dumps(proxy))
        queues = {"readQueueNums": PARTITIONS, "writeQueueNums": PARTITIONS, "perm": 6}
        topics = {
            name: {"topicName": name, **queues, "attributes": {"message.type": "NORMAL"}} for name in TOPICS
        }
        (home / "store" / "config").mkdir(parents=True)
        (home / "store" / "config" / "topics.json").write_text(json.dumps({"topicConfigTable": topics}))
        self.command = [*java, f"{PROXY}.ProxyStartup", "-pc", f"{home}/proxy.json"]

    def prepare(self) -> None:
        self._names.start()
        self._names.wait_until(lambda: "boot success" in self._names.log)

    def is_ready(self) -> bool:
        """Also registered with the name server, which is asked in its own protocol for a topic's route."""
        if "startup successfully" not in self.log_since_start:
            return False
        question = json.dumps({"code": 105, "extFields": {"topic": TOPICS[0]}}).encode()
        with socket.create_connection((HOST, self._names_port), 10) as names:
            names.sendall(struct.pack(">II", len(question) + 4, len(question)) + question)
            return b'"code":0' in names.recv(4096)

    def close(self) -> None:
        self.kill()
        self._names.kill()
        super().close()

    def poll(self, topic: str) -> Iterator[Message | None]:
        import_module("callbacks.targets.mend_rocketmq")
        import rocketmq as client
        from rocketmq.v5.exception import InternalErrorException

        options = client.ClientConfiguration(
            f"{HOST}:{self.port}", client.Credentials(self.user, self.password)
        )
        group = f"rig-{os.urandom(4).hex()}"
        consumer = client.SimpleConsumer(options, group, {topic: client.FilterExpression()}, await_duration=1)
        consumer.startup()
        try:
            wait_for(lambda: consumer.route_manager.update_topic_route(topic))  # it may just have restarted
            while True:
                with suppress(InternalErrorException):  # until the proxy has the consumer's settings
                    for got in consumer.receive(32, 3600) or []:
                        key = " ".join(sorted(got.keys))
                        yield Message(key, got.tag or None, got.body, dict(got.properties))
                yield None
        finally:
            consumer.shutdown()
