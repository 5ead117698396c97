"""The real `Stage` and `Step` against a modelled database, on a virtual clock."""

import math
import random
from collections import Counter, defaultdict
from itertools import count, islice
from typing import NamedTuple

import pytest

from timers.background import step as steps
from timers.background.stage import Found, Stage
from timers.background.step import Item

POLL, SECONDS_A_ROW, SECONDS_A_BYTE = 0.1, 40e-6, 0.05 / (2 << 20)


class Cost(NamedTuple):
    seconds: float = 20e-6
    rows: int = 1
    size: int = 0
    # "turn" if computing it raises, "commit" if writing it does.
    fails_at: str = ""


CHEAP, DEAR, WIDE, LARGE = Cost(), Cost(seconds=0.165), Cost(rows=1000), Cost(size=1 << 20)


class World:
    """A transaction takes four round trips before its items and four after them, and a search one."""

    def __init__(self, monkeypatch, round_trip=0.0):
        self.now, self.round_trip, self._ids = 0.0, round_trip, count(1)
        monkeypatch.setattr(steps, "monotonic", lambda: self.now)
        self.stage = Stage("test", self._do, self._probe, self._find)
        self.waiting = defaultdict(dict)
        self.longest_wait, self.served, self.failures = Counter(), Counter(), Counter()
        self.longest_step = 0

    def add(self, app, cost=CHEAP, number=1, at=None):
        for _ in range(number):
            self.waiting[app][next(self._ids)] = cost, self.now if at is None else at

    def _probe(self, error):
        self.now += 5 * self.round_trip

    def _find(self, without):
        self.now += self.round_trip
        apps = [app for app, own in self.waiting.items() if own]
        share = math.ceil(steps.BATCH / max(len(apps), 1))
        heads = {
            app: list(islice((pk for pk in self.waiting[app] if pk not in without), share)) for app in apps
        }
        return Found([Item(a, pk) for a in apps for pk in heads[a]], share in map(len, heads.values()))

    def _fail_if(self, item, moment):
        if self.waiting[item.app_id][item.id][0].fails_at == moment:
            self.failures[item.id] += 1
            raise ValueError

    def _do(self, step):
        self.now += 4 * self.round_trip
        began, done = self.now, {}
        for item in step.in_turns(step.items):
            self._fail_if(item, "turn")
            done[item] = cost = self.waiting[item.app_id][item.id][0]
            self.now += cost.seconds
            step.spend(cost.rows, cost.size)
        self.now += sum(c.rows * SECONDS_A_ROW + c.size * SECONDS_A_BYTE for c in done.values())
        self.longest_step = max(self.longest_step, self.now - began)
        self.now += 4 * self.round_trip
        for item in done:
            self._fail_if(item, "commit")
        for item, cost in done.items():
            _, since = self.waiting[item.app_id].pop(item.id)  # raises if it is done twice
            self.longest_wait[item.app_id] = max(self.longest_wait[item.app_id], self.now - since)
            self.served[item.app_id] += cost.seconds + cost.rows * SECONDS_A_ROW + cost.size * SECONDS_A_BYTE

    def run(self, seconds, arrivals=()):
        """`arrivals` are times, each with the app that gets a cheap item then."""
        until, arrivals = self.now + seconds, sorted(arrivals, reverse=True)
        while self.now < until:
            while arrivals and arrivals[-1][0] <= self.now:
                at, app = arrivals.pop()
                self.add(app, at=at)
            if not self.stage.has_work():
                self.now += POLL
            self.stage.step()


@pytest.mark.parametrize("seed", range(25))
def test_small_apps_are_on_time_in_any_mix(monkeypatch, seed):
    chance = random.Random(seed)
    world = World(monkeypatch, round_trip=chance.choice([0, 0.002, 0.015, 0.04]))
    small = range(1, 1 + chance.choice([1, 10, 100, 500]))
    large = range(1000, 1000 + chance.randint(0, 3))
    for app in large:
        world.add(app, chance.choice([CHEAP, DEAR, WIDE, LARGE, Cost(seconds=chance.random() / 10)]), 3000)

    world.run(13, [(at + chance.random() * 2, app) for app in small for at in range(0, 10, 2)])

    assert not any(world.waiting[app] for app in small)
    # Beyond 15 ms, round trips are most of the wait, which grows with them.
    assert max(world.longest_wait[app] for app in small) <= max(1, world.round_trip / 0.015)
    assert world.longest_step < 0.4 and all(world.served[app] for app in large)


@pytest.mark.parametrize("other", [DEAR, WIDE, LARGE])
def test_backlogs_get_the_same_time_whatever_their_items_cost(monkeypatch, other):
    world = World(monkeypatch)
    world.add(1, Cost(seconds=0.001), 10_000)
    world.add(2, other, 1000)

    world.run(10)

    assert 0.7 < world.served[1] / world.served[2] < 1.4


@pytest.mark.parametrize("cost", [DEAR, WIDE, LARGE])
def test_a_backlog_is_worked_off_in_short_steps_without_a_rest(monkeypatch, cost):
    world = World(monkeypatch)
    world.add(1, cost, 500)

    world.run(5)

    assert world.longest_step < 0.2 and world.served[1] > 4.8


def test_an_item_that_gets_nowhere_beside_one_that_is_set_aside_keeps_no_thread_busy(monkeypatch):
    def do(step):
        assert 1 not in step.ids

    World(monkeypatch)
    stage = Stage(
        "test", do, lambda _: None, lambda out: Found([Item(1, n) for n in (1, 2) if n not in out], True)
    )
    for _ in range(6):
        stage.step()

    assert list(stage.set_aside) == [1] and not stage.has_work()


def test_cheap_items_take_their_turns_a_few_at_a_time(monkeypatch):
    World(monkeypatch)
    step, order = steps.Step([Item(app, (app, n)) for app in (1, 2) for n in range(24)]), []
    for item in step.in_turns(step.items):
        step.spend(1)
        order.append(item.app_id)

    assert order == ([1] * 12 + [2] * 12) * 2


@pytest.mark.parametrize(("fails_at", "others_wait"), [("turn", 1), ("commit", 5)])
def test_an_item_that_fails_is_kept_and_tried_ever_more_rarely(monkeypatch, caplog, fails_at, others_wait):
    world = World(monkeypatch, round_trip=0.015)
    world.add(50, Cost(fails_at=fails_at))
    for app in range(1, 101):
        world.add(app, number=3)

    world.run(300)
    assert max(world.longest_wait.values()) <= others_wait
    assert [list(own) for own in world.waiting.values() if own] == [[1]]
    assert world.failures[1] < 30 and world.stage.seconds_stuck() > 290 and len(caplog.records) == 1

    world.waiting[50][1] = CHEAP, 0
    world.run(61)
    assert not world.waiting[50] and not world.stage.seconds_stuck()


def test_many_items_that_are_set_aside_do_not_starve_their_apps_others(monkeypatch):
    world = World(monkeypatch, round_trip=0.015)
    for _ in range(300):
        world.add(1, Cost(fails_at="turn"))
        world.add(1)
        world.run(1)

    assert world.longest_wait[1] <= 2 and len(world.waiting[1]) <= 302


def test_an_app_whose_items_all_fail_spoils_no_step_of_the_others(monkeypatch):
    world = World(monkeypatch, round_trip=0.015)
    world.add(1, Cost(fails_at="commit"), 5000)
    world.add(2)
    world.run(1)

    world.run(30, [(1 + n / 2, app) for n in range(50) for app in range(2, 30)])

    assert len(world.longest_wait) == 28 and max(world.longest_wait.values()) <= 1
    assert len(world.waiting[1]) == 5000
