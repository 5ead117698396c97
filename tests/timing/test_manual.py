"""The timers printed in docs/schedules.md, sent to the API as they stand."""

import json
import re
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text(encoding="utf-8")
EXAMPLES = {
    body["name"]: body for body in map(json.loads, re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL))
}
CALENDARS = {"china": '{"country": "CN"}'} | dict(re.findall(r'\| `(\S+)` \| `(\{"country".*)` \|', MANUAL))


@pytest.fixture(autouse=True)
def calendars(api, clock):
    for name, body in CALENDARS.items():
        assert api.put(f"/calendars/{name}", json.loads(body)).status_code == 201


@pytest.mark.parametrize(
    ("name", "after", "times"),
    [
        ("sprint-review", "01-01", "03-02T08 03-16T08 03-30T07"),
        ("water-plants", "01-01", "01-28T07 01-31T07 02-03T07"),
        ("water-plants", "03-25", "03-26T07 03-29T06"),
        ("friday-13th", "01-01", "08-13T09"),
        ("first-monday", "01-01", "01-04T09 02-01T09 03-01T09 04-05T09"),
        ("payday", "01-01", "01-08T08 02-10T08 03-10T08 04-09T07 05-10T07 06-10T07 07-09T07"),
        ("send-invoices", "01-01", "01-06T09 02-03T09 03-03T09 04-05T08 05-06T08"),
        ("close-books", "01-01", "01-29T18 02-26T18 03-31T17 04-30T17 05-28T17"),
        ("open-desk", "03-25", "03-25T01 03-30T01"),
    ],
)
def test_an_everyday_schedule_is_due_at_its_times_and_draws_no_warning(api, name, after, times):
    expected = [f"2027-{time}:00:00.000Z" for time in times.split()]
    question = {
        "schedule": EXAMPLES[name]["schedule"],
        "from": f"2027-{after}T00:00Z",
        "count": len(expected),
    }

    answer = api.post("/schedules/preview", question).json()

    assert (answer["next"], answer["warnings"]) == (expected, [])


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
    question = {"schedule": EXAMPLES[name]["schedule"], "from": "2025-09-26T12:00Z", "count": 20}

    times = api.post("/schedules/preview", question).json()["next"]

    assert (len(times), times[0]) == (count, f"{first}:00.000Z")


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_accepted(api, name):
    response = api.post("/timers", EXAMPLES[name])

    assert response.status_code == 201, response.json()


@pytest.mark.parametrize(("cron", "cause"), [("0 0 31 2 *", "no such day"), ("*/90 * * * *", "use every")])
def test_an_impossible_schedule_is_refused_on_creation_with_the_reason(api, cron, cause):
    response = api.post("/timers", EXAMPLES["study-notice"] | {"schedule": {"cron": cron}})

    assert response.status_code == 400
    assert cause in response.json()["errors"][0]["detail"]
