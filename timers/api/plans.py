"""The route /plan."""

from collections.abc import Callable
from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request

from timers.api.base import Reply, Route
from timers.api.timers import MAX_BATCH, BatchResultSerializer
from timers.definition.endpoints import clean_endpoint, clean_endpoint_name
from timers.definition.fields import BoundedList, Strict
from timers.definition.named import clean_calendar, clean_name, clean_throttle
from timers.definition.problems import Problem
from timers.definition.timer import clean_timer
from timers.store import clock
from timers.store.editing import plans


@extend_schema_field({"type": "object", "additionalProperties": {}})
class Item(serializers.Field):
    def __init__(
        self, clean: Callable[[Any, int], Any], name_rule: Callable[[Any], str] = clean_name
    ) -> None:
        super().__init__()
        self.clean, self.name_rule = clean, name_rule

    def to_internal_value(self, data: Any) -> tuple[str, Any]:
        name = self.name_rule(data.get("name") if isinstance(data, dict) else None)
        return name, self.clean(data, self.context["now"])


def _list_of(item: Item) -> BoundedList:
    described = "Each as its `PUT` takes it, with its `name`."
    return BoundedList(child=item, default=list, max_length=MAX_BATCH, help_text=described)


class PlanSerializer(Strict):
    endpoints = _list_of(Item(clean_endpoint, clean_endpoint_name))
    throttles = _list_of(Item(lambda raw, now: clean_throttle(raw)))
    calendars = _list_of(Item(lambda raw, now: clean_calendar(raw)))
    timers = _list_of(Item(clean_timer))

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        for kind, items in attrs.items():
            first: dict[str, int] = {}
            for position, (name, _) in enumerate(items):
                if first.setdefault(name, position) != position:
                    raise Problem({f"{kind}.{position}.name": ["This name is in the list twice."]})
        return attrs


@extend_schema(
    tags=["timers"],
    request=PlanSerializer,
    responses=inline_serializer("PlanResults", {"results": BatchResultSerializer(many=True)}),
)
class Plan(Route):
    changes_nothing = ("POST",)

    @extend_schema(operation_id="plan")
    def post(self, request: Request) -> Reply:
        """What setting all these would change. For a read-only key, secrets count as unchanged."""
        asked = PlanSerializer(context={"now": clock.now()}).run_validation(self.body)
        timers = [definition for _, definition in asked.pop("timers")]
        results = plans.plan(self.actor, asked, timers, blind=self.caller.read_only)
        return Reply({"results": [each._asdict() for each in results]})
