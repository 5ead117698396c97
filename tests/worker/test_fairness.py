"""The promise that one app's load leaves another on time, held on a virtual clock."""

import random
from collections import Counter

import pytest

from tests.worker.simulation import NEVER, STATEMENTS, Simulation

BYSTANDER = 1000
START, END = 3000, 15_000


def with_bystander(simulation):
    """Twenty calls a second, of which every other has rules to be judged by."""
    for number, at in enumerate(range(START, END - 1000, 50)):
        simulation.add(BYSTANDER, "own", at, has_rules=bool(number % 2))
    return simulation


def assert_on_time(simulation, p99=250):
    late = simulation.lateness(BYSTANDER)
    distance = 2 * STATEMENTS["pull"] * simulation.round_trip
    assert len(late) == 220
    assert late[-3] <= p99 + distance and late[-1] <= 1000


@pytest.mark.parametrize("seed", range(16))
def test_a_bystander_is_on_time_beside_any_mix(monkeypatch, seed):
    chance = random.Random(seed)
    simulation = with_bystander(Simulation(monkeypatch, round_trip=chance.choice([0, 1, 10, 40])))
    apps = chance.choice([1, 2, 10, 80, 500])
    for app in range(1, apps + 1):
        hosts = chance.randint(1, max(1, 1000 // apps)) if chance.random() < 0.5 else 1
        at, has_rules = START + chance.randrange(4000), chance.random() < 0.3
        answers_after = chance.choice([0, 5, 300, chance.randint(2000, 9000), NEVER])
        for host in range(hosts):
            simulation.add(app, host, at, max(1, 10_000 // apps // hosts), answers_after, has_rules)

    simulation.run(END)

    assert_on_time(simulation)
    assert all(simulation.lateness(app) for app in range(1, apps + 1)), "An app got no turn"


@pytest.mark.parametrize("apps, hosts, each", [(250, 1, 40), (1, 1000, 10), (1, 100, 100), (40, 1, 300)])
@pytest.mark.parametrize("hang", [True, False], ids=["hung", "slow"])
def test_receivers_that_hold_their_calls_leave_room(monkeypatch, apps, hosts, each, hang):
    chance, simulation = random.Random(1), with_bystander(Simulation(monkeypatch))
    for app in range(1, apps + 1):
        for host in range(hosts):
            answers_after = NEVER if hang else chance.randint(2000, 9000)
            simulation.add(app, host, START + 4000 * app // apps, each, answers_after)

    simulation.run(END)

    assert_on_time(simulation)
    assert len({call.ticket.lane for call in simulation.calls}) == apps * hosts + 1


@pytest.mark.parametrize("has_rules", [False, True])
def test_many_small_apps_far_from_the_database_are_on_time_themselves(monkeypatch, has_rules):
    simulation = Simulation(monkeypatch, round_trip=15)
    for app in range(1, 101):
        for second in range(5):
            simulation.add(app, "own", START + 1000 * second, has_rules=has_rules)

    simulation.run(END)

    assert len(simulation.calls) == 500 and max(call.lateness for call in simulation.calls) <= 400


def test_a_light_app_does_not_wait_for_the_rounds_of_backlogs(monkeypatch):
    simulation = with_bystander(Simulation(monkeypatch))
    for host in range(20):
        simulation.add(1, host, START, 1000, has_rules=True)

    simulation.run(END)

    assert_on_time(simulation, p99=60)


def test_backlogs_get_equal_shares_however_many_lanes_they_have(monkeypatch):
    simulation = Simulation(monkeypatch)
    simulation.add(1, "only", START, 6000)
    for host in range(60):
        simulation.add(2, host, START, 100)

    simulation.run(END)

    assert 0.4 < sum(call.ticket.app_id == 1 for call in simulation.calls[:6000]) / 6000 < 0.6


def test_a_lone_slow_receiver_gets_its_calls_at_once(monkeypatch):
    (simulation := Simulation(monkeypatch)).add(1, "slow", START, 300, answers_after=5000)

    simulation.run(END)

    assert simulation.lateness(1)[255] < 100 and simulation.most_in_flight == 256


@pytest.mark.parametrize("hung_apps", [[1], range(2, 30)], ids=["in its own app", "in other apps"])
def test_a_lane_that_answers_earns_its_room_beside_those_that_hang(monkeypatch, hung_apps):
    simulation = Simulation(monkeypatch)
    for app in hung_apps:
        for host in range(10):
            simulation.add(app, host, START, 2000 // len(hung_apps) + 200, NEVER)
    simulation.add(1, "healthy", START + 2000, 2000, answers_after=100)

    simulation.run(END)

    assert len(late := simulation.lateness(1, "healthy")) == 2000 and late[-1] < 2500


@pytest.mark.parametrize("hosts", [10, 1000])
def test_calls_that_hang_do_not_all_start_and_time_out_together(monkeypatch, hosts):
    simulation = Simulation(monkeypatch)
    for host in range(hosts):
        simulation.add(1, host, START, 10_000 // hosts, NEVER)

    simulation.run(END)

    by_second = Counter(call.started_at // 1000 for call in simulation.calls)
    assert max(by_second.values()) < 900 and simulation.most_in_flight >= 1536


def test_a_burst_to_many_destinations_that_answer_is_not_slowed(monkeypatch):
    simulation = Simulation(monkeypatch)
    for host in range(5000):
        simulation.add(1, host, START, answers_after=50)

    simulation.run(END)

    assert len(simulation.calls) == 5000 and simulation.lateness(1)[-1] < 1000


def test_calls_in_flight_stay_within_the_descriptors(monkeypatch):
    simulation = with_bystander(Simulation(monkeypatch, sockets=600))
    for host in range(1000):
        simulation.add(1, host, START, 2, NEVER)

    simulation.run(END)

    assert_on_time(simulation)
    assert simulation.most_in_flight <= 600


def test_a_steady_stream_shares_its_claims(monkeypatch):
    simulation = Simulation(monkeypatch)
    for millisecond in range(2000):
        simulation.add(1, "own", START + millisecond)

    simulation.run(END)

    assert simulation.statements["claim"] <= 900 and simulation.lateness(1)[-1] < 20


def test_a_throttle_keeps_its_rate_far_from_the_database(monkeypatch):
    (simulation := Simulation(monkeypatch, round_trip=10)).add(1, "sms", START, 1000, per_second=50)

    simulation.run(START + 10_000)

    assert 480 <= len(simulation.calls) <= 501


def test_one_apps_messages_do_not_keep_anothers_from_being_read_ahead(monkeypatch):
    simulation = Simulation(monkeypatch, round_trip=40)
    simulation.add(1, "burst", 7000, 60_000, NEVER)
    simulation.add(BYSTANDER, "own", 7001)

    simulation.run(8000)

    assert simulation.lateness(BYSTANDER)[0] < 100
