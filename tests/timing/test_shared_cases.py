"""Cron cases whose answers come from running Quartz, Spring, robfig/cron and others."""

import json
from datetime import datetime
from pathlib import Path

import pytest

CASES = Path(__file__).resolve().parents[3] / "shared" / "cron-cases.jsonl"

pytestmark = [
    pytest.mark.shared_data,
    pytest.mark.skipif(not CASES.exists(), reason="../shared/cron-cases.jsonl is not beside the repository"),
]


def answer(api, case, dialect):
    schedule = {"cron": case["cron"], "timezone": case["timezone"]} | (
        {"dialect": dialect} if dialect else {}
    )
    response = api.post("/schedules/preview", {"schedule": schedule, "from": case["after"], "count": 5})
    if response.status_code == 200:
        return [datetime.fromisoformat(time) for time in response.json()["next"]]
    [error] = response.json()["errors"]
    assert (response.status_code, error["attr"]) == (400, "schedule.cron"), case
    return "ambiguous" if "ambiguous" in error["detail"] else "refused"


def expected(case, dialect):
    if dialect is None and case["auto"] == "ambiguous":
        return "ambiguous"
    return "refused" if case.get("error") else [datetime.fromisoformat(time) for time in case["next"]]


@pytest.mark.parametrize("named", [True, False], ids=["dialect named", "dialect detected"])
def test_preview_agrees_with_the_engines_that_the_expressions_come_from(api, named):
    cases = [json.loads(line) for line in CASES.read_text(encoding="utf-8").splitlines() if line.strip()]
    asked = [(case, case["dialect"] if named else None) for case in cases]

    wrong = [
        (case, got)
        for case, dialect in asked
        if (got := answer(api, case, dialect)) != expected(case, dialect)
    ]

    assert cases
    assert wrong == []
