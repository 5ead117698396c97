"""A worker's decisions, stepped with a chosen clock."""

import random
from collections import Counter
from dataclasses import fields
from itertools import count

import pytest

from callbacks.worker import room as room_module
from callbacks.worker.batches import Batch
from callbacks.worker.doubts import TRIES_A_PERIOD
from callbacks.worker.room import Room
from callbacks.worker.scheduler import REST, ROUND, Scheduler
from timers.store.firing.pulls import Pulled
from timers.store.firing.tickets import Ticket

NOW = 1_800_000_000_000
BLANK = dict.fromkeys((field.name for field in fields(Ticket)), 0)
RETRY = '{"max_attempts": 2, "backoff": 1, "max_backoff": 1, "stop_on": []}'
numbers = count()


def ticket(app, host, **values):
    usual = {"id": str(next(numbers)), "app_id": app, "lane": f"{app}:{host}", "weight": 1, "retry": RETRY}
    usual |= {"due_at": NOW, "ready_at": NOW, "expires_after": None, "target": "{}", "secrets": ""}
    return Ticket(**{**BLANK, **usual, **values})


class Worker:
    """A scheduler whose every claim is won."""

    def __init__(self, sockets=100_000):
        self.scheduler, self.now = Scheduler(Room(256, sockets)), NOW

    def hear(self, app, host, number=1, **values):
        tickets = [ticket(app, host, **values) for _ in range(number)]
        return self.scheduler.accept(tickets, [], Batch(number))

    def round(self, held_back=()):
        self.scheduler.advance(self.now)
        taken = self.scheduler.next_claims(self.now, held_back)
        return [each for each, _ in self.scheduler.claimed(taken, [each for each, _ in taken])]

    def fill(self):
        """Start all that has room. None of it ends."""
        started = []
        while some := self.period():
            started += some
        return started

    def period(self):
        """What starts from one tidying to the next."""
        started = []
        while some := self.round():
            started += some
        self.now += 100
        self.scheduler.tidy(self.now)
        return started

    def end(self, tickets, duration=1, failed=False):
        for each in tickets:
            self.scheduler.call_ended(each, duration, self.now, failed)

    def pulls(self):
        self.scheduler.advance(self.now)
        return self.scheduler.next_pulls(self.now)


def lanes(tickets):
    return Counter(each.lane for each in tickets)


def test_nothing_is_claimed_early():
    (worker := Worker()).hear(1, "a", ready_at=NOW + 1)

    assert (worker.round(), worker.scheduler.next_time()) == ([], NOW + 1)
    worker.now += 1
    assert len(worker.round()) == 1


@pytest.mark.parametrize(
    "values", [{"paused": True}, {"expires_after": 5, "due_at": NOW - 6}, {"failures": 2}]
)
def test_what_is_paused_expired_or_out_of_attempts_is_left_to_be_judged(values):
    (worker := Worker()).hear(1, "a", **values)

    assert worker.round() == []
    assert [pull.lane.name for pull in worker.pulls()] == ["1:a"]


def test_what_is_read_ahead_is_bounded_and_the_rest_is_pulled(monkeypatch):
    monkeypatch.setattr(room_module, "WORKER_BYTES", 1 << 20)
    worker = Worker()
    kept = [worker.hear(app, "a", 1000) for app in (1, 2, 3)]

    assert 0 < kept[2] < kept[1] < kept[0] < 1000
    assert sum(kept) * room_module.TICKET_BYTES <= 1 << 20
    worker.end(worker.fill())
    worker.end(worker.fill())
    worker.end(worker.fill())
    assert {pull.lane.app_id for pull in worker.pulls()} == {1, 2, 3}


@pytest.mark.parametrize("app", [1, 2], ids=["the same app", "another app"])
def test_a_call_that_falls_due_is_in_the_next_round_beside_many_backlogs(app):
    worker = Worker()
    for host in range(2000):
        worker.hear(1, host, 10)
    worker.end(worker.round())
    worker.hear(app, "punctual")

    started = worker.round()
    assert lanes(started)[f"{app}:punctual"] == 1 and len(started) <= ROUND + 4


def test_a_lone_lane_gets_its_whole_room_at_once():
    (worker := Worker()).hear(1, "slow", 1000)

    assert len(worker.round()) == 256


@pytest.mark.parametrize("hung", [12, 100, 1000])
def test_beside_hung_destinations_another_app_keeps_a_whole_lane(hung):
    worker = Worker()
    for host in range(hung):
        worker.hear(1, host, 20_000 // hung)
    assert len(lanes(worker.fill())) == hung
    worker.hear(2, "healthy", 1000, ready_at=worker.now)

    assert lanes(worker.round()) == {"2:healthy": 256}


def test_inside_an_app_a_lane_that_answers_earns_room_beside_those_that_hang():
    worker = Worker()
    for host in range(100):
        worker.hear(1, host, 200)
    worker.fill()
    worker.hear(1, "healthy", 2000, ready_at=worker.now)
    sizes = []
    for _ in range(10):
        sizes.append(lanes(started := worker.round())["1:healthy"])
        worker.end(started)

    assert sizes[0] >= 1 and sizes[-1] == 256


def test_many_apps_that_hang_leave_room_for_one_more():
    worker = Worker()
    for app in range(1, 41):
        worker.hear(app, "hung", 300, ready_at=worker.now)
        worker.fill()
    worker.hear(99, "healthy", 10, ready_at=worker.now)

    assert lanes(worker.round()) == {"99:healthy": 10}


def test_calls_in_flight_stay_within_the_descriptors():
    worker = Worker(sockets=600)
    for host in range(5):
        worker.hear(1, host, 500)
    hung = worker.fill()
    worker.hear(2, "healthy", 50, ready_at=worker.now)

    assert len(hung) < 500 and len(worker.round()) == 50


def test_an_app_whose_results_are_behind_waits_alone():
    worker = Worker()
    for app in (1, 2):
        worker.hear(app, "a")

    assert [lanes(worker.round(held_back={1})), lanes(worker.round())] == [{"2:a": 1}, {"1:a": 1}]


def test_a_lane_rests_after_a_call_that_could_not_be_made():
    (worker := Worker()).hear(1, "a")
    worker.end(worker.round(), duration=None)
    worker.hear(1, "a")

    assert worker.round() == []
    worker.now = worker.scheduler.next_time()
    assert len(worker.round()) == 1


def test_the_express_connections_are_left_to_apps_with_little_under_way():
    (worker := Worker()).hear(1, "a", 1000)
    worker.round()
    for app in (1, 2):
        worker.hear(app, "b")
        worker.scheduler.want_pull(f"{app}:c", app, NOW)
    worker.scheduler.advance(NOW)

    assert [each.lane for each, _ in worker.scheduler.next_claims(NOW, express=True)] == ["2:b"]
    assert [pull.lane.name for pull in worker.scheduler.next_pulls(NOW, express=True)] == ["2:c"]


def holding_much(hosts, each):
    """A worker in which one app's calls are under way, and more of them are late."""
    worker = Worker()
    for host in range(hosts):
        worker.hear(1, host, each, ready_at=NOW - 300)
    return worker, worker.period()


def test_calls_that_hang_are_added_a_few_at_a_time_and_every_destination_has_its_turn():
    worker, first = holding_much(1500, 10)
    later = [worker.period() for _ in range(16)]

    assert len(first) < 600 and max(map(len, later)) == TRIES_A_PERIOD
    assert len(lanes(sum(later, first))) == 1500


def test_calls_that_time_out_together_are_not_replaced_together():
    worker, _ = holding_much(100, 200)
    worker.end(worker.fill()[:1000], 10_000, failed=True)

    assert len(worker.period() + worker.period()) == TRIES_A_PERIOD


def test_a_new_destination_of_an_app_that_hangs_is_called_at_once():
    worker, _ = holding_much(1500, 10)
    worker.period()
    worker.hear(1, "new", ready_at=worker.now)

    assert lanes(worker.period())["1:new"] == 1


@pytest.mark.parametrize(("hosts", "each"), [(5000, 1), (10, 1000)])
def test_slow_destinations_that_answer_are_not_held_to_that_pace(hosts, each):
    worker, _ = holding_much(hosts, each)
    started = worker.period()
    worker.end(started, 2000)

    assert len(worker.period()) >= 3 * len(started) > 0


@pytest.mark.parametrize("failed", [True, False])
def test_a_flood_of_failures_rests_while_others_are_kept_waiting_but_is_not_starved(failed):
    (worker := Worker()).hear(1, "a", 2000)
    worker.end(worker.round(), failed=failed)
    worker.scheduler.note_delay(10_000, worker.now)

    assert bool(worker.round()) != failed
    worker.now += REST
    worker.scheduler.note_delay(10_000, worker.now)
    assert bool(worker.round()) == failed


def test_a_lane_with_a_few_failures_among_its_calls_does_not_rest():
    (worker := Worker()).hear(1, "a", 2000)
    worker.end((started := worker.round())[:-5])
    worker.end(started[-5:], failed=True)
    worker.scheduler.note_delay(10_000, worker.now)

    assert worker.round()


def test_pulls_grow_while_they_leave_something_and_an_empty_lane_is_not_asked_again():
    (worker := Worker()).scheduler.want_pull("1:a", 1, NOW)
    sizes = []
    for more in (True, True, False):
        (pull,) = worker.pulls()
        worker.scheduler.pulled([pull], Pulled(more_since={"1:a": NOW} if more else {}), NOW)
        sizes.append(pull.room)
    worker.scheduler.tidy(NOW)

    assert (sizes, worker.pulls()) == ([12, 48, 192], [])


@pytest.mark.parametrize(("others", "smaller"), [(0, False), (1, True)])
def test_rounds_shrink_while_the_loop_is_slow_and_another_lane_could_suffer(others, smaller):
    (worker := Worker()).hear(1, "a", 2000)
    worker.hear(2, "b", others, ready_at=NOW + 1000)
    worker.end(first := worker.round())
    for _ in range(3):
        worker.scheduler.note_lag(len(first), 100)

    assert (len(worker.round()) < len(first) // 2) == smaller


@pytest.mark.parametrize("seed", range(8))
def test_in_any_order_each_ticket_is_sent_or_pulled_and_all_room_comes_back(seed):
    chance, worker = random.Random(seed), Worker(sockets=200)
    in_flight, sent, batches = [], 0, []

    def step(ending):
        nonlocal sent
        worker.now += chance.randrange(60)
        in_flight.extend(started := worker.round())
        sent += len(started)
        worker.scheduler.pulled(worker.pulls(), Pulled(), worker.now)
        chance.shuffle(in_flight)
        worker.end([in_flight.pop() for _ in in_flight[:ending]], chance.choice([1, 1, 5000, None]))
        worker.scheduler.tidy(worker.now)
        assert worker.scheduler.room.busy == sum(each.weight for each in in_flight) <= 200

    for _ in range(150):
        app, host, at = chance.randrange(4), chance.randrange(6), worker.now + chance.randrange(300)
        tickets = [ticket(app, host, ready_at=at) for _ in range(chance.randrange(1, 60))]
        batches.append((len(tickets), batch := Batch(len(tickets))))
        worker.scheduler.accept(tickets, [], batch)
        step(chance.randrange(40))
    for _ in range(200):
        step(200)

    assert sent + sum(batch.counts().get("left_in_sql", 0) for _, batch in batches) == sum(
        n for n, _ in batches
    )
    assert (worker.scheduler.room.busy, worker.scheduler.room.bytes_held) == (0, 0)


def test_calls_to_destinations_that_have_not_answered_take_more_of_a_round():
    worker = Worker()
    for host in range(100):
        worker.hear(1, host, 100)
    worker.round()
    worker.hear(2, "healthy", 1000)
    started = Counter(each.app_id for each in worker.round())

    assert started[2] >= 2 * started[1] > 0


def test_hung_lanes_of_an_app_that_holds_much_wait_for_a_backlog_that_answers():
    worker = Worker()
    for host in range(200):
        worker.hear(1, host, 50)
    assert len(worker.round() + worker.round()) > 512
    worker.hear(2, "healthy", 2000)
    for _ in range(3):
        worker.end(healthy := [each for each in worker.round() if each.app_id == 2])

    assert healthy and {each.app_id for each in worker.round()} == {2}
    worker.now += 1000
    worker.scheduler.tidy(worker.now)
    assert 1 in {each.app_id for each in worker.round()}
