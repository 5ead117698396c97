"""What stays true while an app's history is still arriving, after an upgrade or a move."""

import pytest
from django.urls import reverse

from tests.stepping import ERROR
from timers.models import Home, Marker, PastExecution, Stay
from timers.store import databases, ownership
from timers.store.moving import app_rows
from timers.store.queries import failures, trouble


@pytest.fixture(params=["upgrade", "move"])
def await_history(request, api, monkeypatch):
    def begin():
        if request.param == "upgrade":
            Marker.objects.create(name=ownership.UNCONVERTED, value="g")
        else:
            monkeypatch.setattr(databases, "SEVERAL", True)
            ownership.settle_in([api.app.pk])
            Home.objects.update(state=Stay.FILLING)

    return begin


def test_counts_of_failures_are_lower_bounds(api, clock, service, await_history):
    api.set("retrying", {"after": 0})
    service.fire(ERROR)

    def counts():
        found = trouble.find([api.app.pk], clock.now)
        ((destination, at),) = found.at.items()
        return list(map(str, (failures.counts_at([destination])[destination], found.failed, at.failed)))

    assert counts() == ["0"] * 3
    await_history()
    assert counts() == ["0+"] * 3


def test_a_replay_is_not_counted(api, admin_client, await_history):
    def answers():
        dry_run = api.post("/executions/replay", {"dry_run": True})
        return dry_run.status_code, admin_client.get(reverse("admin:replay")).status_code

    assert answers() == (200, 200)
    await_history()
    assert answers() == (503, 503)


def test_a_part_is_not_retried_without_the_others(api, service, await_history):
    api.set("whole", {"after": 0}, retry={"max_attempts": 1})
    api.set("split", {"after": 0}, retry={"max_attempts": 1}, parts=2)
    ids = {ticket.name: ticket.id for ticket in service.fire(ERROR)}
    await_history()

    assert api.post(f"/executions/{ids['split']}/retry").status_code == 503
    assert api.post(f"/executions/{ids['whole']}/retry").status_code < 300


def test_a_move_takes_along_what_has_ended_ahead_of_a_cursor(api, clock, service):
    api.set("earlier", {"after": 0})
    service.fire()
    due = api.set("paused", {"after": "1h"}, paused=True)["schedule"]["at"]
    clock.advance("2h")
    api.post("/timers/paused/backfill", {"start": due, "end": due})
    (backfilled,) = service.fire()

    assert app_rows._live_execution_ids(api.app.pk, clock.now)[PastExecution] == [backfilled.id]
    api.post("/timers/paused/resume")
    assert app_rows._live_execution_ids(api.app.pk, clock.now)[PastExecution] == [backfilled.id]


def test_a_move_first_brings_a_failure_whose_deadline_is_not_yet_judged(api, clock, service):
    api.set("settle", {"after": 0}, succeed_within="1h", retry={"max_attempts": 1})
    service.plan()
    service.record(failed := service.claim(), ERROR)

    assert app_rows._live_execution_ids(api.app.pk, clock.now + 1)[PastExecution] == [failed[0].id]
