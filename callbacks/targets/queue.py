"""The `queue` target: a message to a Redis stream or a RabbitMQ queue."""

from typing import Any

from callbacks.targets.broker_connections import BrokerClient
from callbacks.targets.brokered import BrokeredTarget, QueueName, headers_of
from timers.definition.fields import Body, Json, Name, Strict
from timers.definition.problems import Problem
from timers.messages import Message as _
from timers.models.fields import to_json
from timers.targets import Call


class QueueTargetSerializer(Strict):
    broker = Name()
    queue = QueueName(help_text="A Redis stream's key, or a RabbitMQ queue's name.")
    json = Json(required=False, allow_null=True)
    body = Body(required=False, allow_null=True)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        target = {key: value for key, value in attrs.items() if value is not None or key == "json"}
        if "json" in target and "body" in target:
            raise Problem({"body": [_("Give either 'json' or 'body', not both.")]})
        return target


class QueueTarget(BrokeredTarget):
    fields = QueueTargetSerializer
    body_fields = ("json", "body")

    def deliver(self, call: Call, client: BrokerClient) -> None:
        target, headers = call.target, headers_of(call)
        if "json" in target:
            body, kind = to_json(target["json"]).encode(), "application/json"
        else:
            body, kind = target.get("body", "").encode(), "text/plain"
        if client.is_redis:
            client.append(target["queue"], {"body": body, "content-type": kind, **headers})
        else:
            properties = {"content_type": kind, "content_encoding": "utf-8", "message_id": call.id}
            client.publish(target["queue"], body, headers=headers, **properties)
