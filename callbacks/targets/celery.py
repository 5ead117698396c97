"""The `celery` target: a task for the user's own Celery app."""

from functools import cache
from typing import Any

from celery import Celery

from callbacks.targets.broker_connections import BrokerClient
from callbacks.targets.brokered import BrokeredTarget, QueueName, headers_of
from timers import timing
from timers.definition.brokers import KINDS, BrokerAddress
from timers.definition.fields import Json, Name, Strict, Text
from timers.definition.problems import Problem
from timers.errors import Invalid
from timers.messages import Message as _
from timers.models.fields import to_json
from timers.targets import Call, Target


class CeleryTargetSerializer(Strict):
    broker = Name()
    task = Text(max_length=255, help_text="The name that the worker registers, such as shop.tasks.cancel.")
    args = Json(required=False, allow_null=True)
    kwargs = Json(required=False, allow_null=True)
    queue = QueueName(required=False, allow_null=True, help_text="'celery' by default.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        given = {key: value for key, value in attrs.items() if value is not None}
        target = {"args": [], "kwargs": {}, "queue": "celery", **given, "task": attrs["task"].strip()}
        if not target["task"]:
            raise Problem({"task": [_("This field may not be blank.")]})
        if not isinstance(target["args"], list):
            raise Problem({"args": [_("Must be a list, such as [1042].")]})
        if not isinstance(target["kwargs"], dict):
            raise Problem({"kwargs": [_('Must be an object, such as {"order": 1042}.')]})
        Json().run_validation([target["args"], target["kwargs"]])  # together they are the body
        return target


@cache
def _protocol() -> Any:
    """Only builds messages. Celery's own sending would let a variable or a route choose the broker."""
    return Celery(set_as_current=False, fixups=[]).amqp


class CeleryTarget(BrokeredTarget):
    fields = CeleryTargetSerializer
    body_fields = ("args", "kwargs")

    def check_fit(self, target: Target, address: BrokerAddress) -> None:
        if address.has_topics:
            words = _("The broker '{}' is {}, and a Celery task needs Redis or RabbitMQ.")
            raise Invalid(words.format(target["broker"], KINDS[address.kind].name), "broker")

    def with_body(self, target: Target, body: Target) -> Target:
        return target | body

    def with_event(self, target: Target, event: dict[str, Any]) -> Target:
        return target if target["args"] or target["kwargs"] else {**target, "kwargs": event}

    def deliver(self, call: Call, client: BrokerClient) -> None:
        target = call.target
        expires = None if call.expires_at is None else timing.to_datetime(call.expires_at)
        task = _protocol().as_task_v2(
            call.id, target["task"], target["args"], target["kwargs"], expires=expires
        )
        del task.headers["ignore_result"]  # any value would override the task's own setting
        client.publish(
            target["queue"],
            to_json(task.body).encode(),
            content_type="application/json",
            content_encoding="utf-8",
            headers={**task.headers, **headers_of(call)},
            **task.properties,
        )
