"""The Java client that docs/api.md says how to generate, compiled and run against a real xtimer."""

import json
import os
import re
import subprocess
from pathlib import Path
from uuid import uuid4

import pytest

from rig import Missing
from rig.cluster import SOURCE
from rig.process import find_program

GENERATOR = "org.openapitools:openapi-generator-cli:7.27.0"
FETCH = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"
QUICK_START = "-XX:TieredStopAtLevel=1"
URL = "http://127.0.0.1:9/"
LATER = {"schedule": {"after": "1h"}}
SENT = {
    "no body": {**LATER, "target": {"url": URL}, "parts": ["x", "y"]},
    "text": {**LATER, "target": {"url": URL, "body": "a=1"}},
    "json null": {**LATER, "target": {"url": URL, "json": None}},
    "labels": {"labels": {"k": "v"}},
    "no parts": {"parts": None},
    "run": {},
    "run with text": {"body": "b"},
    "bulk": {"action": "pause", "prefix": "c"},
    "batch": {"delete": ["none"]},
    "calendar": {"country": "CN"},
    "endpoint": {"url": URL},
    "replay": {"dry_run": True},
    "celery": {"type": "celery", "broker": "b", "task": "t"},
}


def test_the_generated_client_sends_only_what_was_set(embedded, tmp_path):
    try:
        mvn = find_program("mvn", install="maven")
        java, javac = (find_program(name, install="default-jdk-headless") for name in ("java", "javac"))
    except Missing as missing:
        pytest.skip(str(missing))
    api = embedded.create_app(f"generated-{uuid4().hex[:8]}")
    options = f"{os.environ.get('MAVEN_OPTS', '')} {QUICK_START}"
    env = os.environ | {"XTIMER_URL": api.url, "XTIMER_API_KEY": api.key, "MAVEN_OPTS": options}

    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    manual = re.search("openapi-generator-cli (.+)", (SOURCE / "docs/api.md").read_text())[1]
    (tmp_path / "docs").symlink_to(SOURCE / "docs")
    project = tmp_path / "xtimer-java"
    run(mvn, "-B", "-q", f"{FETCH}:copy", f"-Dartifact={GENERATOR}", "-DoutputDirectory=.")
    run(java, QUICK_START, "-jar", *tmp_path.glob("*.jar"), *manual.split())
    run(mvn, "-B", "-q", f"{FETCH}:copy-dependencies", "-DincludeScope=compile", cwd=project)
    path = ["-cp", os.pathsep.join(["classes", f"{project}/target/dependency/*"])]
    sources = [*project.glob("src/main/**/*.java"), Path(__file__).parent / "java/UseGenerated.java"]
    run(javac, f"-J{QUICK_START}", "-encoding", "UTF-8", *path, "-d", "classes", *sources)
    steps = [line.split("\t") for line in run(java, QUICK_START, *path, "UseGenerated").splitlines()]

    assert {name: json.loads(sent) for name, _, sent in steps if name in SENT} == SENT
    assert [step for step in steps if step[1] != "ok"] == []
    stored = api.get("/timers/a").json()
    assert (stored["parts"], stored["labels"], "json" in stored["target"]) == (["x", "y"], {"k": "v"}, False)
    assert api.get("/timers/订单 1").json()["target"]["body"] == "a=1"
