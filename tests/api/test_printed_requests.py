"""The requests, definitions and commands that the manual prints for someone who sets timers."""

import io
import json
import re
import shlex
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.client.support import client_of
from tests.stepping import URL
from timerfiles import cli as files
from timers.store.accounts import brokers
from xtimer_project.terminal import cli as terminal
from xtimer_project.terminal import timers

CURL = re.compile(r"^curl (?:-X (\w+) )?localhost:8000(\S+) -H \"[^\"]+\" -d '([^']*)'", re.MULTILINE)
HOURLY = {"every": "1h"}


def page(name):
    return (Path(__file__).parents[2] / "docs" / f"{name}.md").read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


@pytest.mark.parametrize("name", ["schedules", "api", "delivery", "targets"])
def test_each_curl_line_succeeds(clock, api, name):
    requests = CURL.findall(page(name))
    assert len(requests) == page(name).count("\ncurl ") > 0

    for method, path, body in requests:
        response = api.request(method or "POST", path, body.encode())

        assert response.status_code in (200, 201), response.json()
        if path.endswith("/preview"):
            assert response.json()["description"] in page(name)


def test_the_error_is_as_printed(clock, api):
    [printed] = blocks("api", "json")

    response = api.post("/timers", {"schedule": HOURLY, "shedule": HOURLY, "target": {"url": URL}})

    assert response.json() == json.loads(printed)


def test_the_definitions_are_accepted(clock, api):
    retry, parts = map(json.loads, blocks("delivery", "json"))
    endpoint, *targets = map(json.loads, blocks("targets", "json"))

    assert api.set("printed", HOURLY, **retry)["retry"] == api.set("default", HOURLY)["retry"]
    assert api.post("/timers", parts).status_code == 201
    assert api.put("/endpoints/orders", endpoint).status_code == 201
    for target in targets:
        brokers.set_broker(target["broker"], "redis://broker.invalid/0", [api.app], "a test")
        api.set(target["type"], HOURLY, target=target)


def test_a_pasted_rule_leaves_out_its_exception(clock, api):
    question = {
        "schedule": {"rrule": blocks("schedules", "text")[0]},
        "from": "2027-01-01T00:00Z",
        "count": 2,
    }

    times = api.post("/schedules/preview", question).json()["next"]

    assert times == ["2027-03-02T08:00:00.000Z", "2027-03-30T07:00:00.000Z"]


def test_the_file_applies_and_the_terminal_runs_its_timer(clock, api, service, monkeypatch, capsys):
    for commands in (files, terminal):
        monkeypatch.setattr(commands, "connect", lambda *_, **__: nullcontext(client_of(api)))
    monkeypatch.setattr(timers, "time", SimpleNamespace(sleep=lambda _: service.fire()))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(blocks("moving-in", "yaml")[0].encode())))
    monkeypatch.setenv("BILLING_TOKEN", "2f9c")

    assert files.main(["apply", "-"]) == 0, capsys.readouterr()
    for line in blocks("moving-in", "sh")[-1].splitlines():
        assert terminal.main(shlex.split(line)[1:]) == 0, capsys.readouterr()
    assert api.states() == ["succeeded"]
