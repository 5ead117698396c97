"""What monitoring, retention and the cap read, at one size and at ten times it."""

import pytest

from tests.stepping import ERROR, LocalApi
from tests.store.test_queries import put_many, steps_taken
from timers.models import Timer
from timers.store.housekeeping import retention
from timers.store.queries import backlog, counting, upcoming
from timers.store.queries.counting import Count

NOW = {"after": 0}


def growth(add, work):
    """How many times as much `work` reads after `add` has brought one unit up to ten."""
    add("small", 1)
    small = steps_taken(work)
    add("large", 9)
    return steps_taken(work) / small


def test_looking_for_overdue_executions_does_not_read_those_that_wait(api, clock, service, monkeypatch):
    monkeypatch.setattr(backlog, "STRIDE", 20)
    backlog._landmarks.cache_clear()
    api.put("/throttles/off", {"paused": True})

    def add(name, units):
        for host in range(4):
            target, retry = {"url": f"http://host{host}/"}, {"backoff": "1h"}
            api.set(f"{name}-{host}", NOW, parts=30 * units, target=target, retry=retry)
        api.set(name, NOW, parts=30 * units, throttle="off")
        service.fire(ERROR)
        clock.advance("1m")

    assert growth(add, lambda: backlog.overdue(clock.now)) < 2
    assert backlog.overdue(clock.now) == {}


@pytest.mark.parametrize("stride", [0, 3, 1000])
def test_the_backlog_is_the_same_wherever_the_landmarks_lie(api, clock, service, monkeypatch, stride):
    monkeypatch.setattr(backlog, "STRIDE", stride)
    backlog._landmarks.cache_clear()
    api.put("/throttles/off", {"paused": True})
    began = clock.now
    # The second round adds lanes before, between and after the landmarks of the first.
    for rounds, hosts in enumerate(("bdf", "acg"), 1):
        for parts, host in enumerate(hosts, 2):
            api.set(host, NOW, parts=parts, target={"url": f"http://{host}/"})
        api.set(f"throttled-{rounds}", NOW, parts=5, throttle="off")
        service.plan()
        clock.advance("1s")

        shown = backlog.by_app([api.app.pk], clock.now)[api.app.pk]
        assert (shown.due, shown.throttled.number) == (Count(14 * rounds, False, began), 5 * rounds)
        assert backlog.overdue(clock.now) == {api.app.pk: Count(9 * rounds, False, began)}


def test_a_large_backlog_among_many_small_ones_is_counted_in_full(db, clock, service, monkeypatch):
    monkeypatch.setattr(counting, "FULL_SHARES", 1)
    for number, parts in enumerate((1, 2, 3, 150)):
        LocalApi(f"app-{number}").set("t", NOW, parts=parts)
    service.plan()

    assert sorted(map(str, backlog.overdue(clock.now + 1, 200).values())) == ["1", "150", "2", "3"]


def test_looking_for_unplannable_timers_does_not_read_the_others(api, clock, service):
    api.set("broken", {"every": 1})
    Timer.objects.update(schedule={"cron": "nonsense"})
    service.plan()

    def add(name, units):
        put_many(api, 50 * units, name, NOW)

    assert growth(add, lambda: upcoming.unplannable(clock.now)) < 2
    assert [timer.name for timer in upcoming.unplannable(clock.now)] == ["broken"]


@pytest.mark.parametrize("planned", [True, False])
def test_one_apps_backlog_does_not_hide_anothers(api, clock, service, monkeypatch, planned):
    monkeypatch.setattr(counting, "MOST_COUNTED", 20)
    monkeypatch.setattr(upcoming, "FEW", 20)
    other, began = LocalApi("billing"), clock.now
    put_many(api, 100, "many", NOW)
    clock.advance("1s")
    put_many(other, 2, "few", NOW)
    if planned:
        service.plan()
    clock.advance("1m")
    both = [api.app.pk, other.app.pk]

    due = {app: each.due for app, each in backlog.by_app(both, clock.now).items()}

    assert due == backlog.overdue(clock.now, 20)
    assert [(str(due[app]), due[app].since - began) for app in both] == [("20+", 0), ("2", 1000)]
    assert list(backlog.by_app([other.app.pk], clock.now)) == [other.app.pk]
    if not planned:
        coming, first = upcoming.coming([other.app.pk], clock.now, 8)
        assert (str(coming), len(first)) == ("2", 2)


def test_retention_does_not_read_the_timers_that_it_keeps(api, clock, service, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 20)

    def add(name, units):
        put_many(api, 50 * units, f"{name}-finished", NOW)
        put_many(api, 50 * units, f"{name}-scheduled", {"after": "1d"})
        service.fire()

    assert growth(add, lambda: retention.purge(clock.now, retention.DAY)) < 2


def test_retention_gets_past_batches_of_timers_that_it_must_keep(api, clock, service, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 3)
    for hour in range(2):
        put_many(api, 7, f"failed-{hour}-", NOW, retry={"max_attempts": 1})
        service.fire(ERROR)
        put_many(api, 7, f"fine-{hour}-", NOW)
        service.fire()
        clock.advance("1h")
    clock.advance("1d")

    assert retention.purge(clock.now, retention.DAY) == {"executions": 14, "timers": 14}
    assert Timer.objects.filter(name__startswith="failed").count() == 14


def test_a_cap_reads_neither_an_apps_finished_timers_nor_those_of_others(api, clock, service):
    other, names = LocalApi("billing"), iter("ab")
    put_many(api, 20, "live", {"after": "1d"})
    api.app.max_timers = 1000
    api.app.save()

    def add(name, units):
        put_many(api, 50 * units, name, NOW)
        put_many(other, 50 * units, name, {"after": "1d"})
        service.fire()

    assert growth(add, lambda: api.set(next(names), {"after": "1d"})) < 2
