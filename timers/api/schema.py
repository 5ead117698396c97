"""What the OpenAPI description cannot read from the routes."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema as BaseSchema
from drf_spectacular.utils import OpenApiResponse
from rest_framework import serializers

from timers.api import generators
from timers.definition.fields import Duration, Instant, Pairs, Text
from timers.errors import Invalid
from timers.targets import target_type, type_names

SCHEDULE = {"cron": "0 14,20 * * *", "timezone": "Asia/Shanghai"}
TARGET = {"url": "http://orders:8000/cancel", "json": {"order": 1042}}
TIMER = {"name": "cancel-order-1042", "schedule": {"after": "15m"}, "target": TARGET}
# Generated examples would have every field at once, which is refused.
REQUESTS = {
    "create_timer": TIMER,
    "set_timer": {"schedule": SCHEDULE, "target": TARGET},
    "patch_timer": {"schedule": {"after": "1h"}},
    "backfill_timer": {"start": "2026-09-10", "end": "2026-09-17", "dry_run": True},
    "batch": {"put": [TIMER], "delete": ["cancel-order-1041"], "dry_run": True},
    "replay_executions": {"host": "orders", "dry_run": True},
    "preview_schedule": {"schedule": SCHEDULE},
    "set_calendar": {"country": "CN", "off": ["2027-03-01"]},
    "set_throttle": {"per_second": 50},
}


class KeyScheme(OpenApiAuthenticationExtension):
    target_class = "timers.api.base.KeyAuthentication"
    name = "key"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "The app's API key."}


class ErrorSerializer(serializers.Serializer):
    code = serializers.CharField()
    detail = serializers.CharField()
    attr = serializers.CharField(allow_null=True, help_text="The field at fault, such as `schedule.cron`.")


class ErrorsSerializer(serializers.Serializer):
    type = serializers.ChoiceField(["validation_error", "client_error", "server_error"])
    errors = ErrorSerializer(many=True)  # type: ignore[assignment]


class AutoSchema(BaseSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        operation = super().get_operation(*args, **kwargs)
        if operation:
            name = operation["operationId"]
            operation["summary"] = name.replace("_", " ").capitalize()
            if name in REQUESTS:
                operation["requestBody"]["content"]["application/json"]["example"] = REQUESTS[name]
            for parameter in operation.get("parameters", ()):
                generators.as_query(parameter)
        return operation

    def _map_serializer_field(self, field: Any, direction: Any, bypass_extensions: bool = False) -> Any:
        schema = super()._map_serializer_field(field, direction, bypass_extensions)
        if isinstance(field, Text) and field.max_length:
            schema["maxLength"] = field.max_length
        if isinstance(field, Pairs):
            schema["maxProperties"] = field.most
        if isinstance(field, Duration | Instant):
            return generators.refer_to("Duration" if isinstance(field, Duration) else "Instant", schema)
        return schema

    def _map_basic_serializer(self, serializer: Any, direction: Any) -> Any:
        schema = super()._map_basic_serializer(serializer, direction)
        # One schema serves requests and replies, and generated clients would demand these in a request.
        required = [name for name in schema.pop("required", []) if not serializer.fields[name].read_only]
        return {**schema, "required": required} if required else schema

    def _get_response_bodies(self, direction: Any = "response") -> dict[str, Any]:
        # Swagger UI does not know ranges such as 4XX, and would call each refusal undocumented.
        errors = {
            "default": "Refused with a 4xx status, and nothing was changed.",
            "503": "The database is away. Send it again.",
        }
        return super()._get_response_bodies(direction) | {
            code: self._get_response_for_code(OpenApiResponse(ErrorsSerializer, text), code)
            for code, text in errors.items()
        }


def add_target_types(result: dict[str, Any], generator: Any, **_: Any) -> dict[str, Any]:
    """`Target` is any of the installed types, plugins included."""
    mapper, schemas = AutoSchema(), result["components"]["schemas"]
    mapper.registry, mapper.method = generator.registry, "POST"
    mapper.view = type("View", (), {"request": None})()
    choices = []
    for name in type_names():
        try:
            schema = mapper._map_serializer(target_type(name).fields, "request")
        except Invalid:  # a plugin that does not load
            continue
        schema["properties"] = {"type": {"type": "string", "enum": [name]}, **schema.get("properties", {})}
        if name != "http":
            schema["required"] = ["type", *schema.get("required", [])]
        title = f"{name.title()}Target"
        schemas[title] = schema
        choices.append(generators.reference(title))
    schemas.update(generator.registry.build({})["schemas"] | schemas)  # with what the types nest
    schemas["Target"] = {"anyOf": choices}
    return result
