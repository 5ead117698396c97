import pytest

from tests.api.support import names, refusal, timer
from timers.models import AuditEntry, Label, Timer

HOURLY = {"every": 3600}
BATCH = {
    "put": [
        timer(name="new", labels={"a": "b"}),
        timer(name="same", schedule=HOURLY),
        timer(name="changed", schedule={"every": "2h"}),
    ],
    "delete": ["old", "unknown"],
}
RESULTS = [
    {"name": "new", "outcome": "created"},
    {"name": "same", "outcome": "unchanged"},
    {
        "name": "changed",
        "outcome": "updated",
        "changes": [{"field": "schedule.every", "from": 3600, "to": 7200}],
    },
    {"name": "old", "outcome": "cancelled"},
    {"name": "unknown", "outcome": "not_found"},
]


def stored():
    return [list(model.objects.order_by("pk").values()) for model in (Timer, Label, AuditEntry)]


@pytest.fixture
def before(api):
    for name in ("same", "changed", "old"):
        api.set(name, HOURLY)
    return stored()


def test_a_batch_answers_with_each_names_outcome(api, before):
    assert api.post("/batch", BATCH).json() == {"results": RESULTS}
    assert names(api) == ["changed", "new", "same"]


def test_a_dry_run_gives_the_same_answer_and_changes_nothing(api, before):
    assert api.post("/batch", {**BATCH, "dry_run": True}).json() == {"results": RESULTS}
    assert stored() == before


@pytest.mark.parametrize(
    ("last", "attr"),
    [
        (timer(schedule={"cron": "x"}), "put.3.schedule.cron"),
        (timer(throttle="none"), "put.3.throttle"),
        (timer(name="new"), "put.3.name"),
        (timer(name="old"), "put.3.name"),
        ("a timer", "put.3"),
        (None, "put.3"),
    ],
)
def test_one_bad_timer_stops_the_whole_batch(api, before, last, attr):
    assert refusal(api.post("/batch", {**BATCH, "put": [*BATCH["put"], last]}))[0] == attr
    assert stored() == before


def test_an_empty_batch_does_nothing(api):
    assert api.post("/batch", {}).json() == {"results": []}
