"""A run is known by its id, and a part by its name: never by a millisecond or a place in a list."""

import pytest
from django.db import transaction

from tests.stepping import ERROR, URL
from timers.models import Timer
from timers.store.housekeeping import retention
from timers.store.queries.executions import ExecutionSelection

FIRST_MINUTE = {"start": "2027-01-01T00:01:00Z", "end": "2027-01-01T00:01:00Z"}


def set_follower_of_many(api, number, **fields):
    api.set("job", {"every": "10s"}, **fields)
    cause = {"schedule": {"after": "10s"}, "target": {"url": URL}, "on_success": "job"}
    api.post("/batch", {"put": [{"name": f"cause-{n}", **cause} for n in range(number)]})


def test_a_run_by_hand_does_not_keep_latest_from_skipping(api, clock, service):
    api.put("/throttles/gate", {"paused": True})
    api.set("tick", {"every": 1, "max_runs": 6}, catch_up="latest", throttle="gate")
    clock.advance("10s")
    service.plan()
    api.post("/timers/tick/run")
    api.put("/throttles/gate", {"paused": False})

    assert [ticket.origin for ticket in service.fire()] == ["schedule", "run"]


@pytest.mark.parametrize("overlap", ["queue", "skip"])
def test_a_follow_up_does_not_run_beside_the_due_time_of_its_millisecond(api, clock, service, overlap):
    set_follower_of_many(api, 150, overlap=overlap)
    clock.advance("10s")
    service.plan()
    started = service.claim()
    service.record([ticket for ticket in started if ticket.name != "job"])
    service.plan()
    assert service.claim() == []

    going, calls = [ticket for ticket in started if ticket.name == "job"], 0
    while going:
        assert len(going) == 1
        service.record(going)
        going, calls = service.claim(), calls + 1
    assert calls == 151


@pytest.mark.parametrize(
    "overlap, states", [("queue", ["succeeded"] * 3), ("skip", ["succeeded", "skipped", "skipped"])]
)
def test_runs_by_hand_in_one_millisecond_are_runs_of_their_own(api, clock, service, overlap, states):
    api.set("job", {"after": 0}, overlap=overlap)
    service.plan()
    api.post("/timers/job/run")
    api.post("/timers/job/run")

    while going := service.claim():
        assert len(going) == 1
        service.record(going)
    assert api.states() == states


class TestBackfill:
    def fire_and_change(self, api, service, before, after):
        api.set("job", {"every": "1m"}, parts=before)
        service.clock.advance("1m")
        first = {ticket.part: ticket.id for ticket in service.fire()}
        api.patch("/timers/job", {"parts": after})
        return first

    def backfill(self, api, service):
        api.post("/timers/job/backfill", FIRST_MINUTE)
        return sorted(service.fire(), key=lambda ticket: ticket.part_index)

    @pytest.mark.parametrize(
        "before, after, kept",
        [
            (["db0", "db1"], ["new0", "new1", "new2"], []),
            (["db0", "db1"], ["db2", "db1", "db0"], ["db1", "db0"]),
            (["db0", "db1", "db2"], ["db2"], ["db2"]),
            (2, 3, []),  # a half is not a third
            (None, ["db0"], []),
            (["db0"], None, []),
        ],
    )
    def test_it_runs_the_parts_of_today_and_each_keeps_its_own_id(self, api, service, before, after, kept):
        first = self.fire_and_change(api, service, before, after)

        again = self.backfill(api, service)

        names = [str(n) for n in range(after)] if isinstance(after, int) else after or [None]
        assert [(t.part, t.part_index, t.part_count) for t in again] == [
            (name, index, after and len(names)) for index, name in enumerate(names)
        ]
        assert [t.id for t in again if t.id in first.values()] == [first[name] for name in kept]
        assert [t.id for t in self.backfill(api, service)] == [t.id for t in again]

    def test_a_new_part_does_not_get_the_id_of_one_that_retention_removed(self, api, clock, service):
        first = self.fire_and_change(api, service, ["db0"], ["new0"])
        clock.advance("5s")
        retention.purge(clock.now, 1000)

        assert [ticket.id for ticket in self.backfill(api, service)] != [first["db0"]]

    def test_it_leaves_alone_a_run_by_hand_of_the_same_millisecond(self, api, clock, service):
        api.set("job", {"every": "1m"})
        clock.advance("1m")
        by_hand = api.post("/timers/job/run", {"json": {"only": "once"}}).json()["id"]
        [scheduled] = {ticket.id for ticket in service.fire()} - {by_hand}

        assert [ticket.id for ticket in self.backfill(api, service)] == [scheduled]

    def test_its_success_is_followed_although_a_former_part_had_failed(self, api, clock, service):
        api.set("report", {"manual": True})
        api.set("job", {"every": "1m"}, parts=["a", "b"], retry={"max_attempts": 1}, on_success="report")
        clock.advance("1m")
        service.fire(ERROR)
        api.patch("/timers/job", {"parts": ["a", "c"]})
        self.backfill(api, service)

        assert [ticket.name for ticket in service.fire()] == ["report"]

    def test_a_run_by_hand_that_was_retried_is_no_due_time(self, api, clock, service):
        api.set("job", {"every": "1m", "max_runs": 2})
        clock.advance("10m")
        by_hand = api.post("/timers/job/run").json()["id"]
        service.fire()
        api.post(f"/executions/{by_hand}/retry")

        span = {**FIRST_MINUTE, "end": "2027-01-01T00:10:00Z"}
        assert api.post("/timers/job/backfill", span).json() == {"count": 2}


@pytest.mark.parametrize("schedule", [{"after": "1m"}, {"every": "1m"}])
@pytest.mark.parametrize("cancelled, called", [("ab", []), ("a", ["c", "b"])])
def test_what_was_cancelled_ahead_stays_so_when_the_parts_change(
    api, clock, service, schedule, cancelled, called
):
    api.set("job", schedule, parts=["a", "b"])
    clock.advance("55s")
    service.plan()
    for each in api.executions():
        if each["part"] in cancelled:
            api.post(f"/executions/{each['id']}/cancel")
    api.patch("/timers/job", {"parts": ["c", "b", "a"]})
    clock.advance("5s")

    assert [ticket.part for ticket in service.fire()] == called


def test_other_parts_do_not_set_a_one_shot_again(api, clock, service):
    api.set("job", {"after": 0}, parts=["a"], retry={"max_attempts": 1})
    service.fire(ERROR)
    api.patch("/timers/job", {"parts": ["a", "b"]})

    assert ExecutionSelection([api.app.pk]).replayable(clock.now).kinds()[api.app.pk].untouched == 1


class TestRestore:
    """A savepoint stands for the backup."""

    def ids_fired_after(self, service, change):
        with transaction.atomic():
            service.clock.set("2027-01-01T00:00:00Z")
            change()
            service.clock.advance("1m")
            ids = [ticket.id for ticket in service.fire()]
            transaction.set_rollback(True)
        return ids

    def test_timers_that_get_one_row_number_do_not_share_an_id(self, api, service):
        def set_as_number_7(name):
            api.set(name, {"after": "1m"})
            Timer.objects.filter(name=name).update(id=7)

        first = self.ids_fired_after(service, lambda: set_as_number_7("refund-1"))

        assert self.ids_fired_after(service, lambda: set_as_number_7("refund-2")) != first

    def test_nor_do_two_settings_of_one_timer(self, api, service):
        api.set("refund", {"after": "1h"})

        def set_for(order):
            return lambda: api.set("refund", {"after": "1m"}, target={"url": URL, "json": order})

        assert self.ids_fired_after(service, set_for(1)) != self.ids_fired_after(service, set_for(2))

    def test_a_due_time_from_before_the_backup_keeps_its_id(self, api, service):
        api.set("refund", {"after": "1m"})

        first = self.ids_fired_after(service, lambda: None)

        assert len(first) == 1 and self.ids_fired_after(service, lambda: None) == first
