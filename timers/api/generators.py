"""Puts the OpenAPI description into the form from which generators make clients that work."""

import json
import re
from collections.abc import Iterator
from typing import Any

from drf_spectacular.drainage import get_override

from timers.definition.fields import Duration, Instant

Schema = dict[str, Any]

# A generator makes a type of each choice, so each has one name, and not one for every field that holds it.
NAMED = {kind.__name__: get_override(kind, "field") for kind in (Duration, Instant)}
ANY_VALUE = "AnyValue"


def reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def refer_to(name: str, field: Schema) -> Schema:
    """What a field says beside its type is kept, though a reference can have nothing beside it."""
    own = {key: value for key, value in field.items() if NAMED[name].get(key) != value}
    return {"allOf": [reference(name)], **own} if own else reference(name)


def as_query(parameter: Schema) -> None:
    """A query holds only text. Generated Java would put a description of its object there."""
    schema = parameter["schema"]
    for name in NAMED:
        if reference(name) in (schema, *schema.get("allOf", ())):
            parameter["schema"] = {"type": "string"}
            parameter["description"] = (
                f"{parameter.get('description', '')} {NAMED[name]['description']}".strip()
            )


def _fields(schema: Schema) -> Iterator[Schema]:
    for field in schema.get("properties", {}).values():
        yield field
        yield from _fields(field)


def simplify(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    schemas = result["components"]["schemas"]
    for field in [field for schema in schemas.values() for field in _fields(schema)]:
        # With a default, TypeScript would demand the field, and Java would send it unasked.
        if "default" in field:
            default = f"By default {json.dumps(field.pop('default'))}."
            field["description"] = f"{field.get('description', '')} {default}".strip()
        # Java that is generated for a choice which holds a list does not compile.
        if any(choice.get("type") == "array" for choice in field.get("oneOf", ())):
            kinds = " or ".join(_in_words(choice) for choice in field.pop("oneOf"))
            field["description"] = f"{field.get('description', '')} Either {kinds}.".strip()
    schemas.update(NAMED | {ANY_VALUE: {"description": "Any JSON value."}})
    for name in _in_requests(result):
        _leave_unset(schemas[name])
    return result


def _in_requests(description: Schema) -> set[str]:
    """The names of the schemas that a client can send."""
    found: set[str] = set()
    within = [each.get("requestBody") for path in description["paths"].values() for each in path.values()]
    while new := set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(within))) - found:
        found |= new
        within = [description["components"]["schemas"][name] for name in new]
    return found


def _leave_unset(schema: Schema) -> None:
    """Generated Java would start these fields as null or empty, and send that as if it had been set."""
    for name, field in schema.get("properties", {}).items():
        if field.keys().isdisjoint({"type", "$ref", "allOf", "anyOf", "oneOf"}):
            field["allOf"] = [reference(ANY_VALUE)]
        elif field.get("type") in ("array", "object") and name not in schema.get("required", ()):
            field["x-nullable"] = True  # for generators; `nullable` would promise that null is taken
        _leave_unset(field)


def _in_words(schema: Schema) -> str:
    if schema["type"] == "array":
        return f"a list of {schema['items']['type']}s"
    return f"{'an' if schema['type'][0] in 'io' else 'a'} {schema['type']}"
