from collections import Counter

import pytest

from tests.stepping import ERROR, OK


def seconds(tickets):
    return [ticket.scheduled_for // 1000 % 60 for ticket in tickets]


def outage(service, clock, duration, dispatcher_up):
    for _ in range(duration if dispatcher_up else 0):
        service.plan()
        clock.advance("1s")
    clock.advance(0 if dispatcher_up else duration)


@pytest.mark.parametrize("dispatcher_up", [True, False])
class TestMissedTime:
    def test_all_runs_every_missed_due_time_in_order(self, api, clock, service, dispatcher_up):
        api.set("tick", {"every": "10s"})
        outage(service, clock, 45, dispatcher_up)

        assert seconds(service.fire()) == [10, 20, 30, 40]

    def test_latest_runs_only_the_newest_and_says_why(self, api, clock, service, dispatcher_up):
        api.set("tick", {"every": "10s"}, catch_up="latest", parts=2)
        outage(service, clock, 45, dispatcher_up)

        assert seconds(service.fire()) == [40, 40]
        skipped = api.executions("state=skipped")
        assert len(skipped) == 6 and all("Superseded" in each["reason"] for each in skipped)

    def test_what_has_expired_is_skipped(self, api, clock, service, dispatcher_up):
        api.set("tick", {"every": "10s"}, expires_after="15s")
        outage(service, clock, 45, dispatcher_up)

        assert seconds(service.fire()) == [30, 40]
        assert [each["reason"][:7] for each in api.executions("state=skipped")] == ["Expired"] * 2


def test_latest_does_not_run_an_old_one_while_the_newer_is_still_unplanned(api, clock, service):
    api.set("tick", {"every": "10s"}, catch_up="latest")
    service.plan()
    clock.advance("45s")

    assert service.claim() == []
    assert seconds(service.fire()) == [40]


def test_latest_supersedes_a_retry_that_waits(api, clock, service):
    api.set("tick", {"every": "1m"}, catch_up="latest", retry={"backoff": "1h"})
    service.fire_at("2027-01-01T00:01:00Z", ERROR)
    service.fire_at("2027-01-01T00:02:00Z")

    assert api.states() == ["skipped", "succeeded"]


def test_of_a_missed_month_the_newest_thousand_run_and_one_record_covers_the_rest(api, clock, service):
    api.set("tick", {"every": "1s"})
    fired = service.fire_at("2027-01-31T00:00:00Z")

    assert (len(fired), fired[0], fired[-1]) == (1000, "2027-01-30T23:43:21.000Z", "2027-01-31T00:00:00.000Z")
    (record,) = api.executions("state=skipped")
    assert record["reason"].startswith(f"{30 * 86400 - 1000} due times from 2027-01-01T00:00:01.000Z")


def test_one_that_was_tried_and_then_expires_has_failed(api, clock, service):
    api.set("soon", {"after": 0}, expires_after="10m")
    api.set("late", {"after": 0}, expires_after="10m", retry={"backoff": "11m"})
    service.fire(ERROR)
    assert api.states("timer=late") == ["failed"]

    assert service.fire_at("2027-01-01T00:10:01Z") == []
    assert api.states("timer=soon") == ["failed"]


class TestOverlap:
    def test_skip_leaves_out_whole_due_times_while_an_earlier_one_runs(self, api, clock, service):
        api.set("job", {"every": "10s"}, overlap="skip", parts=3)
        clock.advance("10s")
        running = service.plan() and service.claim()
        service.record(running[:2])
        clock.advance("10s")
        assert service.plan() and service.claim(room=1) == []

        service.record(running[2:])
        assert len(service.fire_at("2027-01-01T00:00:30Z")) == 3
        assert api.states()[:9] == ["succeeded"] * 3 + ["skipped"] * 3 + ["succeeded"] * 3

    def test_under_skip_a_retry_waits_for_the_run_after_it(self, api, clock, service):
        api.set("job", {"every": "10s"}, overlap="skip", retry={"backoff": "11s"})
        service.fire_at("2027-01-01T00:00:10Z", ERROR)
        clock.advance("10s")
        later = service.claim()
        clock.advance("5s")
        assert (seconds(later), service.claim()) == ([20], [])

        service.record(later)
        assert seconds(service.claim()) == [10]

    def test_queue_keeps_its_order_through_failures_and_crashes(self, api, clock, service):
        api.set("job", {"every": "1s", "max_runs": 3}, overlap="queue")
        clock.advance("5s")
        service.plan()
        order = []
        for outcome in (ERROR, None, OK, ERROR, OK, OK):
            started = service.claim()
            order += seconds(started)
            assert service.claim() == []
            if outcome:
                service.record(started, outcome)
            clock.advance("9s")
            service.reap()

        assert order == [1, 1, 1, 2, 2, 3]

    def test_cancelling_the_head_of_a_queue_lets_the_next_one_go(self, api, clock, service):
        api.set("job", {"every": "1s", "max_runs": 2}, overlap="queue", retry={"backoff": "1h"})
        clock.advance("5s")
        (head,) = service.fire(ERROR)
        api.post(f"/executions/{head.id}/cancel")

        assert seconds(service.fire()) == [2]


class TestThrottles:
    def test_a_rate_starts_calls_evenly_and_in_due_order(self, api, clock, service):
        api.put("/throttles/sms", {"per_second": 2})
        for name, after in (("c", 3), ("a", 1), ("b", 2)):
            api.set(name, {"after": after}, throttle="sms")
        clock.advance("3s")
        started = []
        for _ in range(5):
            started.append("".join(ticket.name for ticket in service.fire()))
            clock.advance("250ms")

        assert started == ["a", "", "b", "", "c"]

    def test_max_in_flight_excludes_other_timers_and_a_crash_leaks_no_slot(self, api, clock, service):
        api.put("/throttles/db", {"max_in_flight": 1})
        for name in "ab":
            api.set(name, {"after": 0}, throttle="db")
        service.plan()
        assert [len(service.claim()), len(service.claim())] == [1, 0]

        clock.advance("9s")
        service.reap()
        assert [ticket.name for ticket in service.fire()] == ["a", "b"]

    def test_a_paused_throttle_holds_only_its_own_and_says_so(self, api, clock, service):
        api.put("/throttles/sms", {"paused": True})
        api.set("held", {"after": 0}, throttle="sms")
        api.set("free", {"after": 0})
        clock.advance("1s")

        assert [ticket.name for ticket in service.fire()] == ["free"]
        assert api.executions("timer=held")[0]["reason"] == "Held by the throttle 'sms', which is paused."
        api.put("/throttles/sms", {"paused": False})
        assert [ticket.name for ticket in service.fire()] == ["held"]


def test_parts_are_retried_on_their_own(api, clock, service):
    api.set("shards", {"after": 0}, parts=["db-a", "db-b"])
    first, second = service.plan() and service.claim()
    service.record([first], OK)
    service.record([second], ERROR)
    clock.advance("2s")

    assert [(t.part_index, t.part_count, t.part, t.id) for t in service.fire()] == [(1, 2, "db-b", second.id)]


def test_latest_keeps_its_place_in_a_lane_that_lags(api, clock, service):
    api.put("/throttles/slow", {"per_second": 1})
    for number in range(8):
        api.set(f"t{number}", {"every": "5s"}, throttle="slow", catch_up="latest")
    fired = Counter()
    for _ in range(60):
        clock.advance("1s")
        fired.update(ticket.name for ticket in service.fire())

    assert len(fired) == 8 and min(fired.values()) >= 5


def test_latest_does_not_supersede_a_one_shot_that_is_set_back(api, clock, service):
    api.set("once", {"at": "2027-01-01T00:10:00Z"}, catch_up="latest")
    service.fire_at("2027-01-01T00:11:00Z")
    api.set("once", {"at": "2027-01-01T00:05:00Z"}, catch_up="latest")

    assert len(service.fire()) == 1


def test_skip_holds_while_a_throttle_keeps_later_runs_from_being_judged(api, clock, service):
    api.put("/throttles/one", {"max_in_flight": 1})
    api.set("job", {"every": "10s"}, throttle="one", overlap="skip")
    clock.advance("10s")
    long_run = service.plan() and service.claim()
    clock.advance("155s")
    assert service.plan() and service.claim() == []
    service.record(long_run)

    assert service.fire() == []
    assert service.fire_at("2027-01-01T00:02:50Z") == ["2027-01-01T00:02:50.000Z"]
