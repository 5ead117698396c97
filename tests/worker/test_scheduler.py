"""A worker's decisions, stepped with a chosen clock. `test_fairness.py` has whole loads."""

import random
import weakref
from collections import Counter

import pytest

from callbacks.worker import capacity
from callbacks.worker.call_counts import CallCounts
from callbacks.worker.scheduler import Scheduler
from tests.worker.simulation import ticket
from timers.store.firing.pulls import Pulled

NOW = 1_800_000_000_000


class Worker:
    """A scheduler whose every claim is won."""

    def __init__(self, sockets=100_000):
        self.behind, self.now = set(), NOW
        self.scheduler = Scheduler(capacity.Capacity(256, sockets), self.behind.__contains__)

    def hear(self, app, host, number=1, at=NOW, **values):
        tickets = [ticket(app, host, at, **values) for _ in range(number)]
        return self.scheduler.accept(tickets, [], CallCounts(number))

    def round(self):
        self.scheduler.advance(self.now)
        taken = self.scheduler.next_claims(self.now)
        return [each for each, _ in self.scheduler.claimed(taken, [each for each, _ in taken])]

    def fill(self):
        """Start all that has room. None of it ends."""
        started = []
        while some := self.round() or (self.scheduler.tidy() and self.round()):
            started += some
        return started

    def end(self, tickets, duration=1):
        for each in tickets:
            self.scheduler.call_ended(each, duration)

    def pulls(self):
        self.scheduler.advance(self.now)
        return self.scheduler.next_pulls()


def lanes(tickets):
    return Counter(each.lane for each in tickets)


def test_nothing_is_claimed_early():
    (worker := Worker()).hear(1, "a", at=NOW + 1)

    assert (worker.round(), worker.scheduler.next_time()) == ([], NOW + 1)
    worker.now += 1
    assert len(worker.round()) == 1


@pytest.mark.parametrize(
    "values",
    [{"paused": True}, {"expires_after": 5, "due_at": NOW - 6}, {"failures": 2}],
)
def test_what_is_paused_expired_or_out_of_attempts_is_left_to_be_judged(values):
    (worker := Worker()).hear(1, "a", **values)

    assert worker.round() == []
    assert [pull.lane.name for pull in worker.pulls()] == ["1:a"]


def test_what_is_read_ahead_is_bounded_and_the_rest_is_pulled(monkeypatch):
    monkeypatch.setattr(capacity, "READ_AHEAD_BYTES", 1 << 20)
    worker = Worker()
    kept = [worker.hear(app, "a", 1000) for app in (1, 2, 3)]

    assert 0 < kept[2] < kept[1] < kept[0] < 1000
    assert sum(kept) * capacity.TICKET_BYTES <= 1 << 20
    while started := worker.fill():
        worker.end(started)
    assert {pull.lane.app_id for pull in worker.pulls()} == {1, 2, 3}


@pytest.mark.parametrize("in_sql, claimed, pulled", [(NOW - 1, 0, 1), (NOW, 1, 0)])
def test_a_lane_is_served_in_due_order(in_sql, claimed, pulled):
    for ask, expected in ((Worker.round, claimed), (Worker.pulls, pulled)):
        (worker := Worker()).hear(1, "a")
        worker.scheduler.want_pull("1:a", 1, in_sql)

        assert len(ask(worker)) == expected


def test_a_pull_leaves_room_for_what_falls_due_meanwhile():
    (worker := Worker()).scheduler.want_pull("1:a", 1, NOW - 1)
    assert worker.pulls()
    worker.hear(1, "a")

    assert len(worker.round()) == 1


def test_a_pull_serves_many_lanes_with_more_than_one_row_each():
    worker = Worker()
    for host in range(1000):
        worker.scheduler.want_pull(f"1:{host}", 1, NOW)

    assert 50 < len(pulls := worker.pulls()) < 100 and min(pull.room for pull in pulls) > 1


def test_an_app_whose_results_are_behind_waits_alone():
    worker = Worker()
    for app in (1, 2):
        worker.hear(app, "a")

    worker.behind.add(1)
    assert lanes(worker.round()) == {"2:a": 1}
    worker.behind.clear()
    assert lanes(worker.round()) == {"1:a": 1}


def test_a_lane_rests_after_a_call_that_could_not_be_made():
    (worker := Worker()).hear(1, "a")
    worker.end(worker.round(), duration=None)
    worker.hear(1, "a")

    assert worker.round() == []
    worker.scheduler.tidy()
    assert len(worker.round()) == 1


def test_a_lane_that_falls_silent_loses_the_room_that_it_had_earned():
    worker = Worker()
    for host in range(10):
        worker.hear(1, host, 300)
    worker.fill()
    worker.hear(1, "fickle", 2000)
    for _ in range(6):
        worker.end(earned := worker.round())
    worker.end(worker.round(), duration=10_000)

    assert (lanes(earned), lanes(worker.round())) == ({"1:fickle": 32}, {"1:fickle": 1})


def test_a_lane_gets_the_room_that_others_free():
    worker = Worker(sockets=40)
    for host in range(30):
        worker.hear(1, host)
    worker.end(first := worker.fill())
    worker.scheduler.tidy()

    assert (len(first), len(worker.fill())) == (20, 10)


def test_the_room_that_a_slow_call_frees_is_shared_by_its_apps_lanes():
    worker = Worker()
    for host in range(8):
        worker.hear(1, host, 1000)
    slow = worker.fill()
    worker.hear(1, "small", 20)
    assert len(worker.fill()) == 1
    started = []
    for each in [each for each in slow if each.lane == "1:0"][:40]:
        worker.end([each], duration=10_000)
        started += worker.fill()

    assert lanes(started)["1:small"] >= 4


def test_a_lane_with_no_call_in_flight_is_the_first_to_use_its_apps_growth():
    worker = Worker()
    for host in range(100):
        worker.hear(1, host, 100)
    while worker.round():
        pass
    worker.hear(1, "new")
    assert worker.round() == []

    worker.scheduler.tidy()

    assert "1:new" in lanes(worker.round())


def test_an_apps_first_calls_start_together_in_a_crowded_worker():
    worker = Worker(sockets=400)
    for app in range(1, 61):
        worker.hear(app, "hung", 20)
    assert len(worker.fill()) > 200

    worker.hear(100, "own", 10)

    assert len(worker.fill()) == capacity.FIRST_CALLS


def test_a_newcomer_goes_ahead_of_backlogs_that_have_had_a_turn():
    worker = Worker()
    for app in range(1, 129):
        worker.hear(app, "a", 20)
    for _ in range(2):
        worker.end(worker.round())

    worker.hear(1000, "own")

    assert worker.round()[0].app_id == 1000


@pytest.mark.parametrize("own, is_busy", [(1, False), (1000, True)])
def test_a_worker_is_busy_while_it_has_a_backlog(own, is_busy):
    (worker := Worker()).hear(1, "own", own)
    worker.scheduler.advance(NOW)

    assert worker.scheduler.has_backlog() == is_busy


def test_a_backlog_is_not_light_even_before_its_first_call():
    (worker := Worker()).hear(1, "many", 1000)
    worker.hear(2, "one")
    worker.scheduler.advance(NOW)

    assert [each.app_id for each, _ in worker.scheduler.next_claims(NOW, only_light=True)] == [2]


@pytest.mark.parametrize("lane, pulls", [("throttle:1", [1, 0, 1]), ("1:a", [1, 1, 0])])
def test_a_throttle_is_pulled_by_one_connection_at_a_time(lane, pulls):
    worker, made = Worker(), []
    for _ in range(2):
        worker.scheduler.want_pull(lane, 1, NOW)
        made.append(worker.pulls())
    worker.scheduler.pulled(made[0], Pulled())

    assert [len(some) for some in (*made, worker.pulls())] == pulls


def test_a_lane_that_is_idle_is_forgotten():
    (worker := Worker()).hear(1, "a")
    lane = weakref.ref(worker.scheduler._lanes["1:a"])
    worker.end(worker.round())
    worker.scheduler.tidy()

    assert lane() is None


@pytest.mark.parametrize("seed", range(8))
def test_in_any_order_each_ticket_is_sent_or_pulled_and_all_room_comes_back(seed):
    chance, worker = random.Random(seed), Worker(sockets=200)
    room, in_flight, sent, messages = worker.scheduler.capacity, [], 0, []

    def step(ending):
        nonlocal sent
        worker.now += chance.randrange(60)
        in_flight.extend(started := worker.round())
        sent += len(started)
        worker.scheduler.pulled(worker.pulls(), Pulled())
        chance.shuffle(in_flight)
        worker.end([in_flight.pop() for _ in in_flight[:ending]], chance.choice([1, 1, 5000, None]))
        worker.scheduler.tidy()
        assert room.calls.used == sum(each.weight for each in in_flight) <= 200

    for _ in range(150):
        app, host, at = chance.randrange(4), chance.randrange(6), worker.now + chance.randrange(300)
        tickets = [ticket(app, host, at) for _ in range(chance.randrange(1, 60))]
        messages.append((len(tickets), counts := CallCounts(len(tickets))))
        worker.scheduler.accept(tickets, [], counts)
        step(chance.randrange(40))
    for _ in range(400):
        step(200)

    left = sum(counts.counts().get("left_in_sql", 0) for _, counts in messages)
    assert sent + left == sum(size for size, _ in messages)
    assert (room.calls.used, room.memory.used) == (0, 0)
