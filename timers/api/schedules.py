"""/schedules/preview and /time."""

from contextlib import suppress
from typing import Any

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request

from timers import timing
from timers.api.base import Reply, Route
from timers.definition.fields import Instant, Strict
from timers.definition.timer import ScheduleField, read_schedule
from timers.store import clock
from timers.store.editing import calendars, definitions


class PreviewSerializer(Strict):
    schedule = ScheduleField()
    count = serializers.IntegerField(default=5, min_value=1, max_value=1000)

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "from": Instant(required=False, help_text="Now by default.")}

    def to_internal_value(self, data: Any) -> Any:
        """`from` may leave out its offset if the schedule names a zone."""
        schedule = data.get("schedule") if isinstance(data, dict) else None
        if isinstance(schedule, dict) and schedule.get("timezone") and data.get("from") is not None:
            zone = read_schedule(schedule, 0).stored["timezone"]
            with suppress(timing.TimingError):  # the field says what is wrong
                data = {**data, "from": timing.format_instant(timing.parse_instant(data["from"], zone))}
        return super().to_internal_value(data)


@extend_schema(
    tags=["schedules"],
    request=PreviewSerializer,
    responses=inline_serializer(
        "PreviewResult",
        {
            "next": serializers.ListField(child=serializers.DateTimeField()),
            "description": serializers.CharField(),
            "warnings": serializers.ListField(child=serializers.CharField()),
        },
    ),
)
class Preview(Route):
    changes_nothing = ("POST",)

    @extend_schema(operation_id="preview_schedule")
    def post(self, request: Request) -> Reply:
        """The next due times, computed by the code that plans them."""
        asked = PreviewSerializer().run_validation(self.body)
        start = asked["from"] if "from" in asked else clock.now()
        reading = read_schedule(asked["schedule"], start)
        schedule = calendars.load_schedule(self.actor.app, reading.stored, start)
        definitions.require_unambiguous(reading, schedule, start)
        times = schedule.upcoming(start, asked["count"])
        return Reply(
            {
                "next": list(map(timing.format_instant, times)),
                "description": schedule.describe(),
                "warnings": timing.likely_mistakes(asked["schedule"], schedule, start)
                + schedule.warnings(times),
            }
        )


@extend_schema(tags=["schedules"], responses=inline_serializer("Time", {"now": serializers.DateTimeField()}))
class Time(Route):
    @extend_schema(operation_id="get_time")
    def get(self, request: Request) -> Reply:
        """The service's clock."""
        return Reply({"now": timing.format_instant(clock.now())})
