"""The `queue` target: a message to a Redis stream, to RabbitMQ, or to a topic of Kafka or RocketMQ."""

import re
from concurrent.futures import Future
from typing import Any

from django.utils.translation import gettext_lazy

from callbacks.targets.broker_connections import BrokerClient
from callbacks.targets.brokered import RESERVED, BrokeredTarget, QueueName, headers_of
from callbacks.targets.topics import Record, Topics
from timers.definition.brokers import KINDS, BrokerAddress
from timers.definition.fields import Body, Json, Name, Strict, Text
from timers.definition.problems import Problem
from timers.errors import Invalid
from timers.messages import Message as _
from timers.models.fields import to_json
from timers.targets import Call, Target

# The kinds of broker that have each field.
ONLY_FOR = {"key": ("kafka", "rocketmq"), "tag": ("rocketmq",), "exchange": ("amqp",)}
# The most characters of a topic's name, and its signs besides letters and digits.
TOPIC_NAMES = {"kafka": (249, "._-"), "rocketmq": (127, "%_-")}


class ExchangeName(QueueName):
    # RabbitMQ's standard exchanges are there to be used.
    reserved = re.compile(rf"(?!amq\.(direct|fanout|topic|headers|match)$)({RESERVED.pattern})")


class QueueTargetSerializer(Strict):
    broker = Name()
    queue = QueueName(help_text=gettext_lazy("A Redis stream, a RabbitMQ queue or routing key, or a topic."))
    exchange = ExchangeName(
        required=False,
        allow_null=True,
        help_text=gettext_lazy("For RabbitMQ. The queue is then the routing key."),
    )
    key = Text(
        required=False,
        allow_null=True,
        max_length=255,
        help_text=gettext_lazy("For Kafka and RocketMQ. The timer's name by default."),
    )
    tag = Text(required=False, allow_null=True, max_length=128, help_text=gettext_lazy("For RocketMQ."))
    json = Json(required=False, allow_null=True)
    body = Body(required=False, allow_null=True)

    def validate_tag(self, tag: str | None) -> str | None:
        if tag and ("|" in tag or not tag.strip()):
            raise Problem(_("Give one tag, without '|'."))
        return tag and tag.strip()

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        target = {key: value for key, value in attrs.items() if value is not None or key == "json"}
        if "json" in target and "body" in target:
            raise Problem({"body": [_("Give either 'json' or 'body', not both.")]})
        return target


def _content(target: Target) -> tuple[bytes, str]:
    if "json" in target:
        return to_json(target["json"]).encode(), "application/json"
    return target.get("body", "").encode(), "text/plain"


class QueueTarget(BrokeredTarget):
    fields = QueueTargetSerializer
    body_fields = ("json", "body")

    def check_fit(self, target: Target, address: BrokerAddress) -> None:
        for field, kinds in ONLY_FOR.items():
            if field in target and address.kind not in kinds:
                words = _("The broker '{}' is {}, which has no '{}'.")
                raise Invalid(words.format(target["broker"], KINDS[address.kind].name, field), field)
        if address.has_topics:
            most, signs = TOPIC_NAMES[address.kind]
            if not re.fullmatch(f"[A-Za-z0-9{signs}]{{1,{most}}}", target["queue"]):
                words = _("A topic of {} has up to {} letters, digits and the signs {}")
                raise Invalid(words.format(KINDS[address.kind].name, most, " ".join(signs)), "queue")

    def submit(self, call: Call, address: BrokerAddress) -> Future[None]:
        if not address.has_topics:
            return super().submit(call, address)
        target, (body, kind) = call.target, _content(call.target)
        if not body and address.kind == "rocketmq":  # which takes no empty message
            body, kind = _content({"json": {}})
        headers = {"content-type": kind, **headers_of(call)}
        record = Record(target["queue"], target.get("key", call.timer), target.get("tag"), body, headers)
        return self.connections_to(target["broker"], address, Topics).submit(call.app, record)

    def deliver(self, call: Call, client: BrokerClient) -> None:
        target, headers, (body, kind) = call.target, headers_of(call), _content(call.target)
        if client.is_redis:
            client.append(target["queue"], {"body": body, "content-type": kind, **headers})
        else:
            properties = {"content_type": kind, "content_encoding": "utf-8", "message_id": call.id}
            client.publish(target["queue"], body, target.get("exchange", ""), headers=headers, **properties)
