"""A route, field or header in the OpenAPI description fails here until the client has it too."""

import inspect
import json
import re
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Unpack, get_args, get_origin

import httpx
import pytest
from xtimer_client import Callback, Client, NotFound, definitions, records

SPEC = json.loads((Path(__file__).parents[2] / "docs/openapi.json").read_text())
SCHEMAS = SPEC["components"]["schemas"]
OPERATIONS = {
    (verb.upper(), path): each for path, verbs in SPEC["paths"].items() for verb, each in verbs.items()
}
METHODS = [name for name in vars(Client) if name[0] != "_" and name not in ("close", "request", "items")]
VALUES = {"callback": Callback("x", "x", None, 1, b""), "put": [{}], "patch": [{}], "timers": [{}]}


def every_argument(method):
    names = []
    for name, parameter in inspect.signature(method).parameters.items():
        is_several = get_origin(parameter.annotation) is Unpack
        names += get_args(parameter.annotation)[0].__annotations__ if is_several else [name]
    return {name: VALUES.get(name, "x") for name in names}


@pytest.fixture(scope="module")
def sent():
    """By operation, the fields, parameters and headers that the methods can send."""
    found = {}

    def note(request):
        route = (request.method, re.sub("/x(?=/|$)", "/{}", request.url.path))
        names = {*json.loads(request.content or "{}"), *request.url.params, *request.headers}
        found.setdefault(route, set()).update(names)
        return httpx.Response(404, json={"errors": []})

    client = Client("http://xtimer.invalid", "key", transport=httpx.MockTransport(note))
    for method in (getattr(client, name) for name in METHODS):
        with suppress(NotFound):
            list(method(**every_argument(method)))
    return found


def route_of(verb, path):
    return verb, re.sub(r"\{\w+\}", "{}", path)


def writable(schema):
    return {name for name, each in SCHEMAS[schema]["properties"].items() if not each.get("readOnly")}


def test_the_methods_are_the_apis_routes(sent):
    assert sent.keys() == {route_of(*operation) for operation in OPERATIONS}


@pytest.mark.parametrize(("verb", "path"), OPERATIONS)
def test_a_method_can_send_all_that_its_route_takes(sent, verb, path):
    operation = OPERATIONS[verb, path]
    takes = {each["name"].lower() for each in operation.get("parameters", ()) if each["in"] != "path"}
    if body := operation.get("requestBody"):
        takes |= writable(body["content"]["application/json"]["schema"]["$ref"].split("/")[-1])
    takes -= {"cursor"} | ({"name"} if "{name}" in path else set())
    takes -= {"limit"} if path.endswith(("calendars", "throttles", "endpoints", "holds")) else set()
    takes -= {"ok"} if path.endswith("heartbeat") else set()  # it can only be true

    assert takes - sent[route_of(verb, path)] == set()


@pytest.mark.parametrize("name", ["Schedule", "Retry", "Calendar", "Throttle", "Endpoint", "OAuth2"])
def test_a_definition_has_the_apis_fields(name):
    assert writable(name) - getattr(definitions, name).__annotations__.keys() == set()


@pytest.mark.parametrize(
    ("record", "schema"),
    [
        (records.Timer, "Timer"),
        (records.Execution, "ExecutionDetail"),
        (records.Attempt, "Attempt"),
        (records.Difference, "BatchResult"),
        (records.Replay, "ReplayProgress"),
        (records.Preview, "PreviewResult"),
    ],
)
def test_a_record_has_the_apis_fields(record, schema):
    assert SCHEMAS[schema]["properties"].keys() - {field.name for field in fields(record)} == set()
