"""The commands under "Everyday tasks" in docs/operating.md, run as they are printed."""

import json
import re
import shlex
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.client.support import client_of
from tests.stepping import ERROR
from timerfiles import cli as files
from xtimer_project.terminal import cli as terminal

MANUAL = (Path(__file__).parents[2] / "docs/operating.md").read_text()


@pytest.fixture
def task(api, service, monkeypatch, capsys):
    """Runs the commands under a heading, after one call has failed for good, and gives what each printed."""
    for module in (terminal, files):
        monkeypatch.setattr(module, "connect", lambda *_, **__: nullcontext(client_of(api)))
    api.set("settlement", {"after": 0}, retry={"max_attempts": 1})
    service.fire(ERROR)

    def run(heading):
        script = re.search(f"### {heading}\n.*?```sh\n(.*?)```", MANUAL, re.DOTALL)[1].replace("\\\n", "")
        printed = []
        for line in script.splitlines():
            if argv := shlex.split(line.partition(" > ")[0], comments=True)[1:]:
                assert (files if argv[0] == "export" else terminal).main(argv) == 0, line
                printed.append(capsys.readouterr().out)
        return printed

    return run


def test_a_job_that_did_not_run(task):
    executions, timer, _ = task("A job that did not run")

    assert "failed" in executions and "settlement" in timer


def test_a_maintenance_window(task, api):
    task("A maintenance window")

    assert api.get("/holds/upgrade").json()["state"] == "planned"


def test_an_outage(task, service):
    task("An outage")
    service.clock.advance(1)

    assert [each.name for each in service.fire()] == ["settlement"]


def test_an_auditors_export(task, api):
    api.set("report", {"every": "1h"})
    executions, audit, timers = task("An auditor's export")

    assert [each["timer"] for each in json.loads(executions)] == ["settlement"]
    assert json.loads(audit) and "report" in timers
