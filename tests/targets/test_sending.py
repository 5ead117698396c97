"""The queue and Celery targets in the test's own process, against real brokers."""

import asyncio
import json
import time
from dataclasses import replace

import pytest
import redis
import uvloop
from kombu import Connection

from callbacks.targets import broker_connections
from callbacks.targets.celery import CeleryTarget
from callbacks.targets.queue import QueueTarget
from rig.certificates import certify
from rig.process import HOST, free_port
from tests.guards.support import call_to
from tests.targets.test_queues import declare, stream
from timers.definition.brokers import BrokerAddress
from timers.store.accounts import brokers


@pytest.fixture
def sending(monkeypatch):
    """Runs `work(send)`, where `send` makes one attempt at the broker with this URL."""

    def run(url, work, kind=QueueTarget, time_limit=15, **target):
        monkeypatch.setattr(brokers, "granted", lambda app: {"jobs": BrokerAddress.parse(url)})
        sender = kind()
        sender.time_limit, target = time_limit, kind.fields().run_validation({"broker": "jobs", **target})
        call = replace(call_to("http://unused/"), target=target, traceparent="00-ours", tracestate="shop=1")

        async def closed_afterwards():
            try:
                return await work(lambda: sender.send(call))
            finally:
                await sender.close()

        return uvloop.run(closed_afterwards())

    return run


@pytest.fixture(params=["users_redis", "rabbitmq"])
def server(request):
    found = request.getfixturevalue(request.param)
    if request.param == "rabbitmq":
        declare(found, "sending")
    return found


def once(send):
    return send()


def test_tracestate_goes_beside_traceparent(sending, users_redis, rabbitmq):
    declare(rabbitmq, "traced")
    sending(users_redis.url, once, queue="traced")
    sending(rabbitmq.url, once, queue="traced")
    sending(users_redis.url, once, CeleryTarget, task="shop.cancel", queue="traced-tasks")

    with Connection(rabbitmq.url) as connection, redis.Redis.from_url(users_redis.url) as client:
        message, task = connection.default_channel.basic_get("traced"), client.lpop("traced-tasks")
    for headers in (*stream(users_redis, "traced"), message.headers, json.loads(task)["headers"]):
        assert (headers["traceparent"], headers.get("tracestate")) == ("00-ours", "shop=1")


def test_rabbitmq_is_trusted_by_the_systems_cas_and_by_the_operators(
    sending, rabbitmq, settings, monkeypatch, tmp_path
):
    def error(systems, operators):
        monkeypatch.setenv("SSL_CERT_FILE", str(systems))
        settings.CALLBACK_CA_FILE = str(operators)
        return sending(rabbitmq.tls_url, once, queue="secure").error

    declare(rabbitmq, "secure")
    certify([HOST], other := tmp_path / "ca.pem", tmp_path / "unused.pem")

    assert [error(rabbitmq.ca_file, ""), error(other, rabbitmq.ca_file)] == ["", ""]
    assert error(rabbitmq.ca_file, other) == ""
    assert "check its certificate" in error(other, other)


@pytest.mark.parametrize(("each_answer", "in_all"), [(1, 15), (5, 1)])
def test_a_message_that_is_not_confirmed_may_have_acted(sending, server, monkeypatch, each_answer, in_all):
    monkeypatch.setattr(broker_connections, "TIMEOUT_SECONDS", each_answer)

    async def hangs_after_the_first(send):
        assert (await send()).error == ""
        server.freeze()
        try:
            return await send()
        finally:
            server.thaw()

    monkeypatch.setattr(broker_connections, "CONNECTIONS", 1)
    outcome = sending(server.url, hangs_after_the_first, time_limit=in_all, queue="sending")

    assert ("did not answer" in outcome.error, outcome.may_have_acted) == (True, True)


def test_a_message_that_is_refused_or_never_sent_has_not_acted(sending, users_redis, rabbitmq, monkeypatch):
    declare(rabbitmq, "no-room", **{"x-max-length": 0, "x-overflow": "reject-publish"})
    with redis.Redis.from_url(users_redis.url) as client:
        client.set("no-stream", 1)
    outcomes = [
        sending(f"redis://{HOST}:{free_port()}", once, queue="any"),
        sending(users_redis.url, once, queue="no-stream"),
        sending(rabbitmq.url, once, queue="no-room"),
        sending(rabbitmq.url, once, queue="undeclared"),
    ]
    monkeypatch.setattr(broker_connections, "TIMEOUT_SECONDS", 0.2)
    users_redis.freeze()
    try:
        outcomes.append(sending(users_redis.url, once, queue="any"))
    finally:
        users_redis.thaw()

    assert [(bool(each.error), each.may_have_acted) for each in outcomes] == [(True, False)] * 5


def test_a_halt_of_the_worker_takes_no_time_from_the_broker(sending, users_redis):
    async def halted(send):
        await send()
        users_redis.freeze()
        try:
            sent = asyncio.ensure_future(send())
            await asyncio.sleep(0.1)
            time.sleep(1.1)
            await asyncio.sleep(0.05)
        finally:
            users_redis.thaw()
        return await sent

    assert sending(users_redis.url, halted, time_limit=1, queue="halted").error == ""


def test_an_exchange_routes_by_the_queue_field(sending, rabbitmq):
    declare(rabbitmq, "paid-orders")
    with Connection(rabbitmq.url) as connection:
        connection.default_channel.queue_bind("paid-orders", "amq.topic", "orders.*.paid")

        routed = sending(rabbitmq.url, once, exchange="amq.topic", queue="orders.eu.paid", body="1042")
        unrouted = sending(rabbitmq.url, once, exchange="amq.topic", queue="paid-orders")
        missing = sending(rabbitmq.url, once, exchange="shpo", queue="paid-orders")

        message, second = (connection.default_channel.basic_get("paid-orders") for _ in range(2))
    assert (routed.error, message.body, second) == ("", "1042", None)
    assert "no queue that the exchange 'amq.topic' routes 'paid-orders' to" in unrouted.error
    assert (missing.error, missing.may_have_acted) == (
        "The broker 'jobs' has no exchange of that name.",
        False,
    )


def test_a_broker_that_has_become_another_kind_drops_no_field_silently(sending, users_redis):
    assert (
        "is Redis, which has no 'exchange'" in sending(users_redis.url, once, exchange="x", queue="q").error
    )
