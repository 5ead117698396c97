"""A file's one-shots against retention, on the stepped clock."""

import json
from contextlib import nullcontext

import pytest

from tests.client.support import client_of
from tests.conftest import api  # noqa: F401 (the API in this process, and not this folder's)
from tests.stepping import START, URL
from timerfiles import cli
from timers.models import App
from timers.store import clock as store_clock
from timers.store.housekeeping import retention

HOUR = 3600
SCHEDULES = [{"at": START}, {"cron": f"at({START[:19]})"}]


@pytest.fixture
def apply(api, clock, xtimer, monkeypatch):  # noqa: F811
    monkeypatch.setattr(cli, "connect", lambda: nullcontext(client_of(api)))
    return lambda schedule: (
        xtimer(
            "apply",
            file=json.dumps({"timers": [{"name": "a", "schedule": schedule, "target": {"url": URL}}]}),
        ).out
    )


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_one_shot_that_was_purged_is_not_fired_again(apply, service, clock, settings, schedule):
    App.objects.update(retention=HOUR * 1000)
    apply(schedule)
    clock.advance(1)
    assert len(service.fire()) == 1
    clock.advance(4 * HOUR)
    assert retention.purge(store_clock.now(), settings.RETENTION)["timers"] == 1

    assert apply(schedule).startswith("! a (skipped")
    assert not service.fire()


@pytest.mark.parametrize(("hours_kept", "fires"), [(1, 0), (5, 1)])
def test_a_late_one_shot_fires_if_it_cannot_have_been_purged(
    apply, service, clock, settings, hours_kept, fires
):
    settings.RETENTION = hours_kept * HOUR * 1000
    clock.advance(4 * HOUR)
    apply({"at": START})

    assert len(service.fire()) == fires


@pytest.mark.parametrize("schedule", [{"after": 1}, {"every": 1, "max_runs": 1}])
def test_what_counts_from_its_first_apply_does_not_start_anew(apply, api, service, clock, schedule):  # noqa: F811
    apply(schedule)
    clock.advance(1)
    assert len(service.fire()) == 1
    clock.advance(4 * HOUR)
    retention.purge(store_clock.now(), HOUR * 1000)

    assert "1 unchanged" in apply(schedule)
    clock.advance(1)
    assert not service.fire()
    api.delete("/timers/a")
    clock.advance(4 * HOUR)
    assert retention.purge(store_clock.now(), HOUR * 1000)["timers"] == 1
