"""Defining brokers, and what may be saved with them."""

import sys

import pytest
from django.core.management import CommandError, call_command

from tests.stepping import LocalApi
from timers.definition.brokers import BrokerAddress
from timers.errors import Invalid
from timers.models import AuditEntry, Broker
from timers.sealing import seal
from timers.store.accounts import brokers

CELERY = {"type": "celery", "broker": "jobs", "task": "shop.cancel"}
QUEUE = {"type": "queue", "broker": "jobs", "queue": "orders"}


@pytest.fixture
def api(api):
    brokers.set_broker("jobs", "redis://:s3cret@cache/2", [api.app], "a test")
    return api


def refused_field(api, target):
    response = api.put("/timers/t", {"schedule": {"after": "1h"}, "target": target})
    assert response.status_code == 400
    return response.json()["errors"][0]["attr"]


def test_the_password_is_in_no_row_and_no_listing(api):
    listing = call_command("broker", "list")

    assert listing == "jobs  redis://:********@cache:6379/2  granted to shop"
    assert "s3cret" not in str([*Broker.objects.values(), *AuditEntry.objects.values()])


def test_a_broker_whose_extra_is_missing_is_refused(db, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)

    with pytest.raises(CommandError, match="Kafka needs its client: install xtimer with the 'kafka' extra."):
        call_command("broker", "set", "events", "kafka://broker.invalid")


def test_what_the_command_leaves_out_stays(api):
    LocalApi("billing")

    assert call_command("broker", "set", "jobs", " PyAMQP://u@Rabbit// ").endswith("granted to shop")
    assert call_command("broker", "set", "jobs", "--grant", "billing", "shop") == (
        "jobs  amqp://u@rabbit:5672//  granted to billing, shop"
    )
    call_command("broker", "delete", "jobs")

    logged = AuditEntry.objects.filter(subject="jobs").order_by("id").values_list("action", flat=True)
    assert list(logged) == ["broker.set"] * 3 + ["broker.delete"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["set", "new"], "needs a URL"),
        (["set", "jobs", "--grant", "shpo"], "no app named 'shpo'"),
        (["delete", "jbos"], "no broker named 'jbos'"),
    ],
)
def test_the_command_names_a_mistake(api, arguments, message):
    with pytest.raises(CommandError, match=message):
        call_command("broker", *arguments)


@pytest.mark.parametrize(
    "url",
    [
        *("", "cache:6379", "http://:s3cret@cache", "redis://", "redis://cache/jobs", "redis://cache:99999"),
        *("redis://:s3cret/x@cache", "redis://:s3cret#x@cache", "amqp://u:1/s3cret@rabbit", "redis://a\nb"),
        *("rediss://cache?ssl_cert_reqs=none", "amqp://a/;amqp://b/", "redis://:********@cache"),
        *(
            "kafka://a,",
            "kafka://a:9092;b:9092",
            "kafka://a,kafka://b",
            "kafka://a/orders",
            "kafka://s3cret@a",
        ),
        *("kafka://u:s3cret@a?mechanism=gssapi", "kafka://a?mechanism=plain", "kafka://u:s3cret?x@a"),
        *("rocketmq://a,b", "rocketmq://a:8081;b:8081", "rocketmq://[::1]", "redis://a,b"),
    ],
)
def test_a_wrong_url_is_refused_without_being_quoted(db, url):
    with pytest.raises(Invalid) as refused:
        brokers.set_broker("jobs", url, [], "a test")

    assert refused.value.attr == "url"
    assert "s3cret" not in refused.value.detail


@pytest.mark.parametrize("target", [CELERY, QUEUE])
def test_only_an_app_with_the_grant_may_name_a_broker(api, target):
    assert refused_field(LocalApi("billing"), target) == "target.broker"
    assert refused_field(api, {**target, "broker": "redis://cache"}) == "target.broker"

    saved = api.set("t", {"after": "1h"}, target=target)
    assert api.put("/timers/t", saved).json() == saved


@pytest.mark.parametrize("target", [CELERY, QUEUE])
@pytest.mark.parametrize(
    "queue", ["xtimer", " xtimer ", "xtimer\x06\x163", "_kombu.binding.xtimer", "a.reply.xtimer.pidbox"]
)
def test_xtimers_own_queue_cannot_be_named(api, target, queue):
    assert refused_field(api, {**target, "queue": queue}) == "target.queue"


def test_the_reserved_names_follow_xtimers_own_configuration(api):
    from xtimer_project.celery_app import app

    for queue in (app.conf.task_default_queue, f"{app.conf.event_exchange}.1"):
        assert refused_field(api, {**QUEUE, "queue": queue}) == "target.queue"


@pytest.mark.parametrize(
    "target, field",
    [
        ({**CELERY, "args": {"order": 1}}, "args"),
        ({**CELERY, "kwargs": [1]}, "kwargs"),
        ({**CELERY, "task": " "}, "task"),
        ({**CELERY, "url": "redis://cache"}, "url"),
        ({**QUEUE, "json": 1, "body": "1"}, "body"),
        ({**QUEUE, "queue": "订" * 86}, "queue"),
    ],
)
def test_a_wrong_field_is_refused_by_name(api, target, field):
    assert refused_field(api, target) == f"target.{field}"


@pytest.mark.parametrize(
    "url, shown",
    [
        ("Kafka://A:9092,b,[::1]:9094/", "kafka://a:9092,b:9092,[::1]:9094"),
        ("kafkas://u:s3cret@a?mechanism=SCRAM_SHA_256", "kafkas://u:********@a:9093?mechanism=scram-sha-256"),
        ("rocketmqs://key:s3cret@mq/instance-1", "rocketmqs://key:********@mq:8081/instance-1"),
    ],
)
def test_a_url_of_kafka_or_rocketmq_is_shown_as_it_was_read(url, shown):
    assert str(BrokerAddress.parse(url)) == shown


@pytest.mark.parametrize(
    "kind, target, field",
    [
        ("redis", {**QUEUE, "exchange": "shop"}, "exchange"),
        ("amqp", {**QUEUE, "key": "1042"}, "key"),
        ("amqp", {**QUEUE, "exchange": "celery.pidbox"}, "exchange"),
        ("amqp", {**QUEUE, "exchange": "amq.rabbitmq.log"}, "exchange"),
        ("kafka", {**QUEUE, "tag": "paid"}, "tag"),
        ("kafka", {**QUEUE, "queue": "paid orders"}, "queue"),
        ("kafka", CELERY, "broker"),
        ("rocketmq", {**QUEUE, "queue": "orders.paid"}, "queue"),
        ("rocketmq", {**QUEUE, "tag": "paid || sent"}, "tag"),
    ],
)
def test_what_the_kind_of_broker_cannot_take_is_refused(api, kind, target, field):
    Broker.objects.update(url=seal(f"{kind}://broker.invalid"))

    assert refused_field(api, target) == f"target.{field}"


def test_key_and_tag_are_kept_as_text(api):
    Broker.objects.update(url=seal("rocketmq://broker.invalid"))

    saved = api.set("t", {"after": "1h"}, target={**QUEUE, "key": 1042, "tag": " paid ", "exchange": None})

    assert saved["target"] == {**QUEUE, "key": "1042", "tag": "paid"}
