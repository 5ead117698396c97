"""How the processes share out their work, and how little they write while there is none."""

from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from django.db import connection

from monitoring import health
from monitoring.alerts.watcher import Watcher
from timers.dispatcher import dispatcher as dispatching
from timers.store import heartbeats
from xtimer_project.roles import beat as beating


@pytest.fixture
def dispatchers(db, clock, monkeypatch):
    passed = SimpleNamespace(seconds=0)
    monkeypatch.setattr(dispatching, "time", SimpleNamespace(monotonic=lambda: passed.seconds))

    def start(count):
        made = [dispatching.Dispatcher(lambda *_: None) for _ in range(count)]
        for each in made:
            each.clock.now = lambda: clock.now
            each.stages.progress.is_stuck = lambda: False
        return made

    def run(some, seconds):
        for _ in range(2 * seconds):
            clock.now += 500
            passed.seconds += 0.5
            for each in some:
                each.tick()

    return SimpleNamespace(start=start, run=run)


@contextmanager
def rows_written():
    counted = Counter()

    def count(execute, statement, values, many, context):
        result = execute(statement, values, many, context)
        if statement.startswith(("INSERT", "UPDATE", "DELETE")):
            counted["rows"] += context["cursor"].rowcount
        return result

    with connection.execute_wrapper(count):
        yield counted


def shares(dispatchers):
    assert sorted(shard for each in dispatchers for shard in each.shards) == list(range(64))
    assert health.status().shards == {each.name: len(each.shards) for each in dispatchers}
    return sorted(len(each.shards) for each in dispatchers)


def test_dispatchers_divide_the_shards_as_they_come_leave_and_die(dispatchers):
    first, second, third = dispatchers.start(3)
    dispatchers.run([first], 1)
    assert shares([first]) == [64]

    dispatchers.run([first, second, third], 2)
    assert shares([first, second, third]) == [21, 21, 22]

    heartbeats.leave(third.name)
    dispatchers.run([first, second], 1)
    assert shares([first, second]) == [32, 32]

    dispatchers.run([second], 6)
    assert shares([second]) == [64]


@pytest.mark.parametrize("step", [-3_600_000, 3_600_000])
def test_a_dead_dispatcher_keeps_no_shard_across_a_step_of_the_clock(dispatchers, clock, step):
    _, alive = both = dispatchers.start(2)
    dispatchers.run(both, 2)

    clock.now += step
    dispatchers.run([alive], 1)

    assert shares([alive]) == [64]


@pytest.mark.parametrize("count", [2, 20])
def test_an_idle_dispatcher_writes_one_row_in_two_seconds(dispatchers, count):
    dispatchers.run(some := dispatchers.start(count), 2)

    with rows_written() as written:
        dispatchers.run(some, 4)

    assert written["rows"] == 2 * count


def test_only_the_leading_watcher_writes(db, clock):
    watchers = [Watcher(), Watcher(), Watcher(), Watcher(in_worker=True)]
    watchers[0].send()

    with rows_written() as written:
        for _ in range(5):
            clock.advance("2s")
            for each in watchers:
                each.send()

    assert written["rows"] == 5


def test_the_oldest_beat_sends_until_it_dies_and_each_writes_one_row_in_two_seconds(db, clock, monkeypatch):
    sent = []
    monkeypatch.setattr(beating, "Scheduler", lambda *_, **__: SimpleNamespace(tick=lambda: sent.append(1)))
    first, second = beating.Beat(), beating.Beat()

    def sends(beat):
        sent.clear()
        assert beat.tick() == 2
        clock.advance("1s")
        return bool(sent)

    with rows_written() as written:
        assert [sends(each) for each in (first, second, first, second)] == [True, False, True, False]
    assert written["rows"] == 4

    clock.advance("3s")
    assert sends(second)
