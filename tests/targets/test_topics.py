"""The queue target against a real Kafka or, with `make test-rocketmq`, a real RocketMQ."""

import asyncio
import os
import subprocess
import sys
import time

import pytest

from callbacks.targets import broker_connections
from rig.api import wait_for
from rig.cluster import Embedded
from rig.process import HOST, free_port
from rig.topics import Kafka, RocketMQ
from tests.conftest import or_skip
from tests.targets.conftest import fire
from tests.targets.test_queues import QUICKLY
from tests.targets.test_sending import once, sending  # noqa: F401 (a fixture)

IS_ROCKETMQ = bool(os.environ.get("XTIMER_TEST_ROCKETMQ"))


def only_rocketmq(test):
    """Left out rather than skipped, since a skip fails in CI."""
    test.__test__ = IS_ROCKETMQ
    return test


@pytest.fixture(scope="module")
def server():
    with or_skip(RocketMQ if IS_ROCKETMQ else Kafka) as running:
        yield running


@pytest.fixture
def send(sending, server, settings):  # noqa: F811
    settings.CALLBACK_CA_FILE = str(server.ca_file)
    return lambda url, work=once, **target: sending(url, work, **target)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(broker_connections, "TIMEOUT_SECONDS", 2)


def test_a_consumer_gets_the_message_with_its_key_and_headers(send, server):
    tag = {"tag": "paid"} if IS_ROCKETMQ else {}

    assert send(server.url, queue="orders", key="订单-1", json={"order": "订单"}, **tag).error == ""

    [message] = server.consume("orders", 1)
    assert message[:3] == ("订单-1", tag.get("tag"), '{"order":"订单"}'.encode())
    assert message.headers.items() >= {
        ("content-type", "application/json"),
        ("xtimer-id", "id"),
        ("xtimer-timer", "a"),
        ("xtimer-scheduled-for", "2027-01-01T00:00:00.000Z"),
        ("xtimer-attempt", "1"),
        ("traceparent", "00-ours"),
        ("tracestate", "shop=1"),
    }


def test_over_tls_with_a_login_and_with_no_body(send, server):
    for option in [""] if IS_ROCKETMQ else ["", "?mechanism=SCRAM-SHA-512"]:
        assert send(server.tls_url + option, queue="logins").error == ""

    assert server.consume("logins", 1)[0][:3] == ("a", None, b"{}" if IS_ROCKETMQ else b"")


def test_a_missing_topic_fails_in_plain_words_until_its_owner_creates_it(send, server):
    async def before_and_after(attempt):
        for _ in range(2):
            outcome = await attempt()
            assert outcome.error == "The broker 'jobs' has no topic named 'later'."
            assert not outcome.may_have_acted
        if not IS_ROCKETMQ:  # where the rig creates no topics
            server.create("later")
            async with asyncio.timeout(20):
                while (await attempt()).error:
                    await asyncio.sleep(0.1)

    send(server.url, before_and_after, queue="later")


def test_a_wrong_login_certificate_or_port_is_named(send, server, settings, impatient, capfd):
    assert "refused the login" in send(server.tls_url.replace("w0rd", "w0rd2"), queue="logins").error
    assert "could not be reached" in send(f"{server.name}://{HOST}:{free_port()}", queue="logins").error
    settings.CALLBACK_CA_FILE = ""
    assert "check its certificate" in send(server.tls_url, queue="logins").error
    assert capfd.readouterr().err.count("w0rd") == 0


def test_a_message_that_is_not_acknowledged_is_no_success(send, server, impatient):
    async def hangs_after_the_first(attempt):
        assert (await attempt()).error == ""
        server.freeze()
        try:
            return await asyncio.gather(*(attempt() for _ in range(20)))
        finally:
            server.thaw()

    outcomes = send(server.url, hangs_after_the_first, queue="logins")

    assert {("did not answer" in each.error, each.may_have_acted) for each in outcomes} == {(True, True)}


@only_rocketmq
def test_few_requests_are_out_at_a_time_unless_the_broker_hangs(send, server, monkeypatch):
    from callbacks.targets import rocketmq

    send_async, sent, unanswered = rocketmq.Producer.send_async, [], []

    def counted(producer, message):
        sent.append(send_async(producer, message))
        unanswered.append(sum(not each.done() for each in sent))
        return sent[-1]

    async def burst(attempt):
        return {each.error for each in await asyncio.gather(*(attempt() for _ in range(100)))}

    async def burst_into_a_hang(attempt):
        await attempt()
        server.freeze()
        try:
            ended = asyncio.create_task(burst(attempt))
            await asyncio.to_thread(wait_for, lambda: unanswered[-1] == 100)
        finally:
            server.thaw()
        return await ended

    monkeypatch.setattr(rocketmq.Producer, "send_async", counted)
    monkeypatch.setattr(rocketmq, "PLACE_SECONDS", 10)
    assert send(server.url, burst, queue="burst") == {""} and max(unanswered) <= 16
    monkeypatch.setattr(rocketmq, "PLACE_SECONDS", 0.01)
    assert send(server.url, burst_into_a_hang, queue="burst") == {""}


@only_rocketmq
def test_a_broker_that_is_down_causes_no_flood_of_failures(send, server, monkeypatch):
    from callbacks.targets import rocketmq

    async def three_windows_after_a_kill(attempt):
        await attempt()
        server.kill()
        began = time.monotonic()
        outcomes = await asyncio.gather(*(attempt() for _ in range(48)))
        return {each.error for each in outcomes}, time.monotonic() - began

    monkeypatch.setattr(rocketmq, "PLACE_SECONDS", 1)
    try:
        errors, seconds = send(server.url, three_windows_after_a_kill, queue="burst")
    finally:
        server.start()

    assert errors == {"The broker 'jobs' could not be reached."} and seconds >= 2


def test_a_kill_in_mid_burst_loses_nothing_and_stops_no_other_app(server, receiver, tmp_path):
    with Embedded(
        tmp_path, {"XTIMER_CALLBACK_CA_FILE": str(server.ca_file), "XTIMER_LOG_LEVEL": "debug"}
    ) as up:
        shop, other = up.create_app("shop"), up.create_app("other")
        up.run("broker", "set", "events", server.tls_url, "--grant", "shop")
        shop.put("/throttles/slowly", {"per_second": 300}).raise_for_status()  # so that the kill is in time
        target = {"type": "queue", "broker": "events", "queue": "killed", "json": 1}
        fire(shop, target, parts=1000, retry=QUICKLY, throttle="slowly")

        wait_for(lambda: shop.get("/executions?state=succeeded&limit=1").json()["results"], interval=0.01)
        server.kill()
        fire(other, {"url": receiver.url})
        receiver.wait()
        time.sleep(0.5)
        assert len(shop.all("/executions", state="succeeded")) < 1000
        server.start()
        wait_for(lambda: len(shop.all("/executions", state="succeeded")) == 1000, 120, 0.5)

        messages = server.consume("killed", 1000)
        assert {each.headers["xtimer-id"] for each in messages} == {
            each["id"] for each in shop.all("/executions")
        }
        assert {int(each.headers["xtimer-part-index"]) for each in messages} == set(range(1000))
        assert "w0rd" not in up.log


def test_without_its_extra_an_attempt_says_what_to_install(sending, monkeypatch):  # noqa: F811
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    monkeypatch.delitem(sys.modules, "callbacks.targets.kafka", raising=False)

    assert (
        "install xtimer with the 'kafka' extra"
        in sending(f"kafka://{HOST}:{free_port()}", once, queue="q").error
    )


def test_no_client_is_imported_until_it_is_needed():
    code = (
        "import django, sys; django.setup(); import callbacks.targets.queue, callbacks.worker.worker;"
        "sys.exit(bool({'confluent_kafka', 'rocketmq', 'grpc'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
