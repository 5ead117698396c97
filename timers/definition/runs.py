"""Validation of what a run by hand sends in place of its timer's body."""

from rest_framework import serializers

from timers.definition.fields import Body, Json, printable
from timers.definition.problems import Problem
from timers.definition.timer import TargetField
from timers.messages import Message as _
from timers.targets import Target, target_type


class RunSerializer(serializers.Serializer):
    """For this execution alone, in place of the target's own."""

    # For the API's description only: the target's type does the checking.
    json = Json(required=False, allow_null=True)
    body = Body(required=False)
    args = serializers.ListField(required=False, help_text="For a `celery` target.")
    kwargs = serializers.DictField(required=False, help_text="For a `celery` target.")


def clean_body(target: Target, given: Target) -> Target:
    """Raises DRF's ValidationError."""
    # As in a target, only `json` can be null and still be a body.
    given = {k: v for k, v in given.items() if v is not None or k not in ("body", "args", "kwargs")}
    if not given:
        return {}
    kind = target_type(target["type"])
    for key in given:
        if key not in kind.body_fields:
            takes = _("{} and {}").between(kind.body_fields) or _("no fields")
            problem = _("Unknown field. A run of a timer with a {} target takes {}.").format(
                target["type"], takes
            )
            raise Problem({printable(key): [problem]}, "unknown_field")
    whole = TargetField().to_internal_value(kind.with_body(target, given))
    return {key: whole[key] for key in given if key in whole}
