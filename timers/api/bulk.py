"""The route /bulk."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request

from timers.api.base import Reply, Route
from timers.api.executions import CountSerializer, refuse_empty
from timers.api.timers import TimerFilters, selection_of
from timers.definition.fields import Word
from timers.store.editing import bulk


class BulkSerializer(TimerFilters):
    action = Word(bulk.CHANGES)
    all = serializers.BooleanField(default=False, help_text="Needed if there is no filter.")
    dry_run = serializers.BooleanField(default=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        filters = {key: value for key, value in attrs.items() if key not in ("action", "all", "dry_run")}
        refuse_empty(filters)
        if not filters and not attrs["all"]:
            raise ValidationError({"all": ['Give a filter, or "all": true for every timer.']}, "required")
        return {**attrs, "filters": filters}


@extend_schema(tags=["timers"], request=BulkSerializer, responses=CountSerializer)
class Bulk(Route):
    @extend_schema(operation_id="bulk")
    def post(self, request: Request) -> Reply:
        """Pause, resume or delete the timers that the filters find, in steps. Counts those that change."""
        asked = BulkSerializer().run_validation(self.body)
        chosen = selection_of(self.actor.app, asked["filters"])
        return Reply({"count": bulk.apply(self.actor, asked["action"], chosen, asked["dry_run"])})
