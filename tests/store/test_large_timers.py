"""A small request over many large timers, or over timers that are far behind, stays small."""

import tracemalloc

import pytest
from django.db import connection

from tests.executions import Execution
from tests.stepping import URL
from timers.store import sql

LARGE = "x" * 250_000
WORKDAYS = {"cron": "0 9 * * *", "calendar": "office"}


def peak_memory(request):
    tracemalloc.start()
    try:
        assert request().status_code == 200
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def store(api, names, **target):
    api.put("/calendars/office", {})
    for some in sql.chunks(names, 20):
        timers = [{"name": name, "schedule": WORKDAYS, "target": {"url": URL, **target}} for name in some]
        assert api.post("/batch", {"put": timers}).status_code == 200


def shrink(api, names, **fields):
    timers = [{"name": name, "schedule": {"every": "1h"}, "target": {"url": URL}} for name in names]
    return api.post("/batch", {"put": timers, **fields})


@pytest.mark.parametrize("action", ["calendar", "put", "delete"])
def test_memory_does_not_grow_with_the_size_of_what_is_stored(api, clock, action):
    def memory_for(count):
        store(api, names := [f"{count}-{n}" for n in range(count)], body=LARGE)
        request = {
            "calendar": lambda: api.put("/calendars/office", {"off": ["2027-01-01"]}),
            "put": lambda: shrink(api, names),
            "delete": lambda: api.post("/batch", {"delete": names}),
        }[action]
        # Less than one body, for the bookkeeping that each timer does need.
        return max(peak_memory(request), 2 * len(LARGE))

    few = memory_for(10)
    assert memory_for(100) <= 2 * few


@pytest.mark.parametrize("target", [{"body": LARGE}, {"json": dict.fromkeys(map(str, range(9000)), 0)}])
def test_a_reply_gives_large_changes_in_full_only_up_to_a_limit(api, clock, target):
    store(api, names := [f"t{n}" for n in range(12)], **target)
    timers = [
        {"name": name, "schedule": {"every": "1h"}, "target": {"url": URL, "json": {}}} for name in names
    ]

    reply = api.post("/batch", {"put": timers})

    first, *_, last = ({c["field"]: c for c in result["changes"]} for result in reply.json()["results"])
    assert len(reply.content) < 2_300_000
    assert "target" not in first
    assert first["target.body"]["from"] == LARGE if "body" in target else first["target.json.7"]["from"] == 0
    assert last["target"] == {"field": "target", "from": "(omitted)", "to": "(omitted)", "omitted": True}
    assert last["schedule.every"] == {"field": "schedule.every", "from": None, "to": 3600}


def test_a_batch_over_large_timers_is_still_all_or_nothing_and_names_every_fault(api, clock):
    store(api, names := [f"t{n}" for n in range(12)], body=LARGE)
    timers = [{"name": name, "schedule": {"every": "1h"}, "target": {"url": URL}} for name in [*names, "new"]]
    for position in (5, 11, 12):
        timers[position]["throttle"] = "none"

    errors = api.post("/batch", {"put": timers}).json()["errors"]

    assert [error["attr"] for error in errors] == [f"put.{n}.throttle" for n in (5, 11, 12)]
    assert api.get("/timers/t0").json()["target"]["body"] == LARGE


class LargestTransaction:
    """The most executions that were inserted while the timers were held, which is between two lockings."""

    def __init__(self):
        self.counts = [0]

    def __call__(self, execute, statement, params, many, context):
        result = execute(statement, params, many, context)
        if statement.startswith("SAVEPOINT"):
            self.counts.append(0)
        elif statement.startswith("INSERT INTO timers_execution"):
            self.counts[-1] += context["cursor"].rowcount
        return result


@pytest.mark.parametrize("action", ["pause", "batch", "calendar", "delete"])
def test_no_transaction_grows_with_what_a_timer_owes(api, clock, action):
    api.put("/calendars/office", {})

    def largest(seconds):
        name = f"behind-{seconds}"
        api.set(name, {"cron": "* * * * * *", "dialect": "seconds", "calendar": "office"}, parts=500)
        clock.advance(seconds)
        request = {
            "pause": lambda: api.post(f"/timers/{name}/pause"),
            "batch": lambda: shrink(api, [name]),
            "calendar": lambda: api.put(
                "/calendars/office", {"off": ["2027-01-01", f"20{seconds + 40}-01-01"]}
            ),
            "delete": lambda: api.delete(f"/timers/{name}"),
        }[action]
        with connection.execute_wrapper(watch := LargestTransaction()):
            reply = request()
        assert reply.status_code == 200
        if action == "delete":
            assert reply.json() == {"outcome": "cancelled"}
        else:
            assert Execution.objects.filter(timer__name=name).count() == seconds * 500
            api.delete(f"/timers/{name}")
            api.put("/calendars/office", {})
        return max(watch.counts)

    few = largest(2)
    assert 0 < largest(20) <= 2 * few
