"""The schedules printed in docs/schedules.md, sent to the API as they stand."""

import json
import re
from pathlib import Path

import pytest

from tests.stepping import URL

MANUAL = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text(encoding="utf-8")
# An example is named by the words before it, up to a comma, or else by its kind.
LISTED = re.compile(r'^- (?:([^,:`]+)[^:`]*: )?`(\{"(\w+)".*?\})`', re.MULTILINE)
EXAMPLES = {words or kind: json.loads(schedule) for words, schedule, kind in LISTED.findall(MANUAL)}
CALENDARS = dict(re.findall(r"/calendars/(\S+) .* -d '(.*)'", MANUAL))


@pytest.fixture(autouse=True)
def calendars(api, clock):
    for name, body in CALENDARS.items():
        assert api.put(f"/calendars/{name}", json.loads(body)).status_code == 201


@pytest.mark.parametrize(
    ("name", "after", "times"),
    [
        ("Every other Tuesday", "01-01", "03-02T08 03-16T08 03-30T07"),
        ("Every third day", "01-01", "01-28T07 01-31T07 02-03T07"),
        ("Every third day", "03-25", "03-26T07 03-29T06"),
        ("The last day of every third month", "01-01", "03-31T18 06-30T18 09-30T18"),
        ("Friday the 13th", "01-01", "08-13T09"),
        ("The month's first Monday", "01-01", "01-04T09 02-01T09 03-01T09 04-05T09"),
        ("The 10th", "01-01", "01-08T08 02-10T08 03-10T08 04-09T07 05-10T07 06-10T07 07-09T07"),
        ("The month's third working day", "01-01", "01-06T09 02-03T09 03-03T09 04-05T08 05-06T08"),
        ("The month's last working day", "01-01", "01-29T18 02-26T18 03-31T17 04-30T17 05-28T17"),
        ("Working days in Hong Kong", "03-25", "03-25T01 03-30T01"),
    ],
)
def test_an_everyday_schedule_is_due_at_its_times_and_draws_no_warning(api, name, after, times):
    expected = [f"2027-{time}:00:00.000Z" for time in times.split()]
    question = {
        "schedule": EXAMPLES[name],
        "from": f"2027-{after}T00:00Z",
        "count": len(expected),
    }

    answer = api.post("/schedules/preview", question).json()

    assert (answer["next"], answer["warnings"]) == (expected, [])


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("Every day", 20, "2025-09-27T02:00"),
        ("Every working day", 20, "2025-09-28T02:00"),
        ("Twice a day for eight days", 16, "2030-09-10T06:00"),
        ("Once", 1, "2030-11-10T16:00"),
        ("Weekdays", 20, "2025-09-29T07:55"),
    ],
)
def test_an_example_is_due_when_the_manual_says(api, name, count, first):
    question = {"schedule": EXAMPLES[name], "from": "2025-09-26T12:00Z", "count": 20}

    times = api.post("/schedules/preview", question).json()["next"]

    assert (len(times), times[0]) == (count, f"{first}:00.000Z")


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_accepted(api, name):
    response = api.post("/timers", {"schedule": EXAMPLES[name], "target": {"url": URL}})

    assert response.status_code == 201, response.json()


@pytest.mark.parametrize(("cron", "cause"), [("0 0 31 2 *", "no such day"), ("*/90 * * * *", "use every")])
def test_an_impossible_schedule_is_refused_on_creation_with_the_reason(api, cron, cause):
    response = api.post("/timers", {"schedule": {"cron": cron}, "target": {"url": URL}})

    assert response.status_code == 400
    assert cause in response.json()["errors"][0]["detail"]
