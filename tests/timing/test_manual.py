"""The timers printed in docs/schedules.md, sent to the API as they stand."""

import json
import re
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text(encoding="utf-8")
EXAMPLES = {
    body["name"]: body for body in map(json.loads, re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL))
}


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("study-notice", 20, "2025-09-27T02:00"),
        ("study-notice-workdays", 20, "2025-09-28T02:00"),
        ("exam-notice", 16, "2030-09-10T06:00"),
        ("campaign-on", 1, "2030-11-10T16:00"),
        ("campaign-off", 1, "2030-11-11T16:00"),
        ("stand-up-reminder", 20, "2025-09-29T07:55"),
    ],
)
def test_an_example_is_due_when_the_manual_says(api, name, count, first):
    api.put("/calendars/china", {"country": "CN"})
    question = {"schedule": EXAMPLES[name]["schedule"], "from": "2025-09-26T12:00Z", "count": 20}

    times = api.post("/schedules/preview", question).json()["next"]

    assert (len(times), times[0]) == (count, f"{first}:00.000Z")


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_accepted(api, name):
    api.put("/calendars/china", {"country": "CN"})

    response = api.post("/timers", EXAMPLES[name])

    assert response.status_code == 201, response.json()


@pytest.mark.parametrize(("cron", "cause"), [("0 0 31 2 *", "no such day"), ("*/90 * * * *", "use every")])
def test_an_impossible_schedule_is_refused_on_creation_with_the_reason(api, cron, cause):
    response = api.post("/timers", EXAMPLES["study-notice"] | {"schedule": {"cron": cron}})

    assert response.status_code == 400
    assert cause in response.json()["errors"][0]["detail"]
