import random
from collections import Counter

import pytest

from timers.sharing import Caps, FairQueue, Turns, Window


def serve(turns, costs, number):
    """Each has a backlog. Returns what each has cost."""
    spent = Counter()
    for key in costs:
        turns.add(key)
    for _ in range(number):
        turns.add(key := turns.pop())
        turns.charge(key, costs[key])
        spent[key] += costs[key]
    return spent


@pytest.mark.parametrize("seed", range(20))
def test_backlogs_get_equal_shares_whatever_a_turn_costs(seed):
    chance = random.Random(seed)
    costs = {key: chance.randint(1, 100) for key in range(chance.randint(2, 30))}

    spent = serve(Turns(), costs, 5000)

    assert len(spent) == len(costs) and max(spent.values()) - min(spent.values()) <= max(costs.values())


def test_a_newcomer_goes_first_and_has_saved_nothing_up():
    serve(turns := Turns(), {"old": 1}, 1000)
    turns.add("new")

    assert turns.pop() == "new"
    assert 49 <= serve(turns, {"old": 1, "new": 1}, 100)["new"] <= 51


def test_one_that_may_not_go_keeps_its_place():
    turns = Turns()
    for key in "abc":
        turns.add(key)

    assert [turns.pop(lambda key: key != "a"), turns.pop(), turns.pop(), turns.pop()] == ["b", "a", "c", None]


def test_many_lanes_gain_an_app_nothing():
    queue = FairQueue()
    for number in range(100):
        queue.add("wide", number, "wide")
        queue.add("narrow", "only", "narrow")

    assert Counter(queue.pop() for _ in range(100)) == {"wide": 50, "narrow": 50}


def test_a_lane_keeps_its_order():
    queue = FairQueue()
    for item in ("a1", "a2", "a3", "b1"):
        queue.add("app", item[0], item)

    assert [queue.pop() for _ in range(4)] == ["a1", "b1", "a2", "a3"]
    assert not queue and queue.pop() is None


def test_a_cap_always_leaves_some_for_the_next():
    caps, taken = Caps(1000), []
    for holder in range(4):
        taken.append(caps.left_for(holder))
        caps.take(holder, taken[-1])

    assert taken[0] == 500 and all(taken) and caps.left_for(0) < 0
    caps.give_back(0, 500)
    assert caps.held_by(0) == 0 and caps.left_for(0) > 0


def test_a_window_grows_with_answers_and_halves_with_silence():
    window, sizes = Window(largest=8), []
    for note in [window.answered] * 9 + [window.stayed_silent] * 4:
        note()
        sizes.append(window.size)

    assert sizes == [2, 3, 4, 5, 6, 7, 8, 8, 8, 4, 2, 1, 1]
