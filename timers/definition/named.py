"""Validation of the named settings that timers refer to: calendars and throttles."""

import math
from typing import Any

from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from timers import timing
from timers.definition.fields import Name, Strict, timing_problem
from timers.definition.problems import Problem
from timers.messages import Message as _


class CalendarSerializer(serializers.Serializer):
    # For the API's description only: `timing.clean_calendar` does the checking.
    name = Name(read_only=True)
    country = serializers.CharField(required=False, allow_null=True, help_text="ISO code, such as CN.")
    subdivision = serializers.CharField(required=False, help_text="A part of the country, such as BY in DE.")
    categories = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Kinds of holiday; `public` by default."
    )
    # For a list that cannot be null, generated Java sends an empty one, which would mean no weekend.
    weekend = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        allow_null=True,
        help_text="Weekdays that are off, such as SAT and SUN, in place of the country's.",
    )
    off = serializers.ListField(child=serializers.DateField(), required=False, help_text="Extra days off.")
    on = serializers.ListField(child=serializers.DateField(), required=False, help_text="Extra workdays.")


class Rate(serializers.FloatField):
    def to_internal_value(self, data: Any) -> float:
        if isinstance(data, bool) or math.isnan(rate := super().to_internal_value(data)):
            self.fail("invalid")
        return rate


class ThrottleSerializer(Strict):
    name = Name(read_only=True)
    per_second = Rate(required=False, allow_null=True, min_value=0.00001, max_value=1e6)
    max_in_flight = serializers.IntegerField(required=False, allow_null=True, min_value=1, max_value=10**6)
    paused = serializers.BooleanField(required=False, help_text="Stays as it is unless given.")


def clean_name(name: str) -> str:
    try:
        return Name().run_validation(name)
    except ValidationError as error:
        raise Problem({"name": error.detail}) from None


def clean_calendar(raw: Any) -> dict[str, Any]:
    if isinstance(raw, dict):
        raw = {key: value for key, value in raw.items() if key != "name"}
    try:
        return timing.clean_calendar(raw)
    except timing.TimingError as error:
        raise Problem(timing_problem(error)) from None


def clean_throttle(raw: Any) -> dict[str, Any]:
    if not isinstance(raw, dict):
        raise Problem(_("A throttle must be a JSON object."))
    return {"per_second": None, "max_in_flight": None, **ThrottleSerializer().run_validation(raw)}
