"""docs/openapi.json is what clients were promised. To renew it:

xtimer spectacular --format openapi-json --file docs/openapi.json
"""

import copy
import json
import re
from pathlib import Path

import pytest
from django.test import Client
from drf_spectacular.validation import validate_schema

PROMISED = json.loads((Path(__file__).parents[2] / "docs/openapi.json").read_text())
PROSE = {"description", "summary", "tags", "info", "x-spec-enum-id"}
UPPER_BOUNDS, LOWER_BOUNDS = ("maximum", "maxLength", "maxItems", "maxProperties"), ("minimum", "minLength")


def breaking_changes(old, new, path=()):
    """Additions and wider bounds are harmless. Anything else could break a client."""
    where, key = ".".join(path), path[-1] if path else ""
    if key == "parameters":
        old, new = ({each["name"]: each for each in side} for side in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        holds_names = key in ("properties", "parameters")
        for name in old.keys() if holds_names else old.keys() - PROSE:
            if name in new:
                yield from breaking_changes(old[name], new[name], (*path, name))
            elif holds_names or name not in (*UPPER_BOUNDS, *LOWER_BOUNDS):
                yield f"{where}.{name} is gone"
        for name in new.keys() - old.keys():
            demanded = key == "parameters" and new[name].get("required")
            if demanded or (not holds_names and name in ("required", *UPPER_BOUNDS, *LOWER_BOUNDS)):
                yield f"{where}.{name} is newly demanded"
    elif key in ("enum", "anyOf", "oneOf"):
        yield from (f"{where} lost {each}" for each in old if each not in new)
    elif old != new and not (key in UPPER_BOUNDS and new > old) and not (key in LOWER_BOUNDS and new < old):
        yield f"{where} changed from {old} to {new}"


@pytest.fixture(scope="module")
def served():
    return Client().get("/api/openapi.json").json()


def test_the_api_keeps_what_the_committed_description_promised(served):
    validate_schema(served)
    assert list(breaking_changes(PROMISED, served)) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda paths, timer: paths.pop("/api/v1/time"),
        lambda paths, timer: paths["/api/v1/timers"]["get"]["parameters"].pop(),
        lambda paths, timer: timer["properties"].pop("labels"),
        lambda paths, timer: timer["required"].append("name"),
        lambda paths, timer: timer["properties"]["overlap"]["enum"].remove("skip"),
        lambda paths, timer: timer["properties"]["name"].update(maxLength=100),
        lambda paths, timer: timer["properties"]["paused"].update(type="string"),
    ],
)
def test_a_breaking_change_is_noticed(change):
    changed = copy.deepcopy(PROMISED)
    change(changed["paths"], changed["components"]["schemas"]["Timer"])
    assert len(list(breaking_changes(PROMISED, changed))) == 1


def test_the_description_demands_only_what_the_api_does(served, api):
    schemas = served["components"]["schemas"]
    required = {
        name: schemas[name].get("required") for name in ("Timer", "PatchedTimer", "Calendar", "Throttle")
    }
    assert required == {
        "Timer": ["schedule", "target"],
        "PatchedTimer": None,
        "Calendar": None,
        "Throttle": None,
    }
    shown = api.set("a", {"after": 60})
    assert shown.keys() == schemas["Timer"]["properties"].keys()
    assert shown["target"].keys() <= schemas["HttpTarget"]["properties"].keys()
    assert {"$ref": "#/components/schemas/HttpTarget"} in schemas["Target"]["anyOf"]


def test_every_reference_leads_to_a_schema(served):
    named = set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(served)))
    assert "Expect" in named
    assert named <= served["components"]["schemas"].keys()


def test_the_docs_page_needs_no_other_server():
    page = Client().get("/api/docs").content.decode()
    assert "swagger-ui-bundle.js" in page
    assert "https://" not in page


def test_the_description_avoids_what_generators_stumble_over(served):
    schemas = served["components"]["schemas"]
    choices = {name for name, schema in schemas.items() if re.search('"(one|any)Of"', json.dumps(schema))}
    assert choices == {"Duration", "Instant", "Target"}
    assert '"default":' not in json.dumps(schemas)
    assert schemas["Schedule"]["properties"]["after"] == {"$ref": "#/components/schemas/Duration"}
    assert not re.search("(one|any)Of|schemas/(Instant|Duration)", json.dumps(served["paths"]))


def test_no_field_of_a_request_starts_with_a_value_in_generated_java(served):
    schemas = served["components"]["schemas"]
    for name, field in [("PatchedTimer", "parts"), ("HttpTarget", "json"), ("CeleryTarget", "args")]:
        assert schemas[name]["properties"][field]["allOf"] == [{"$ref": "#/components/schemas/AnyValue"}]
    for name, field in [("Bulk", "label"), ("Run", "kwargs"), ("Calendar", "off")]:
        assert schemas[name]["properties"][field]["x-nullable"]
    assert "x-nullable" not in schemas["Attempt"]["properties"]["tried"]  # or it would read as null


def test_a_stop_on_of_null_is_the_default(api):
    assert api.set("a", {"after": 60}, retry={"stop_on": None})["retry"]["stop_on"] == [410]


def test_the_example_of_a_timer_is_what_the_api_answers(api, clock):
    request = PROMISED["paths"]["/api/v1/timers"]["post"]["requestBody"]["content"]["application/json"]
    reply, example = (
        api.post("/timers", request["example"]).json(),
        PROMISED["components"]["schemas"]["Timer"]["example"],
    )
    reply["target"] = {key: reply["target"][key] for key in example["target"]}
    assert {key: reply[key] for key in example} == example
