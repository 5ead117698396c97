"""Holds, through the API, with the clock stepped by hand."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from callbacks.worker.attempts import _call
from tests.local_api import LocalApi
from tests.stepping import ERROR, URL
from timers.models import Hold, Marker
from timers.store import ownership
from timers.store.accounts import brokers
from timers.store.firing import pulls, rules
from timers.store.queries import backlog

NOW, OTHER = {"after": 0}, {"url": "http://mail/send"}


def hold(api, name="window", **fields):
    response = api.put(f"/holds/{name}", fields or {"host": "orders"})
    assert response.status_code in (200, 201), response.json()
    return response.json()


def listed(api):
    return [(each["name"], each["state"], each["waiting"]) for each in api.get("/holds").json()["results"]]


def names(tickets):
    return [ticket.name for ticket in tickets]


def gather(api, service, count, prefix="t", **fields):
    """Each is due a millisecond after the one before."""
    for n in range(count):
        api.set(f"{prefix}{n}", NOW, **fields)
        service.clock.now += 1
    return names(service.fire())


def each_second(service, seconds):
    called = []
    for _ in range(seconds):
        called.append(names(service.fire()))
        service.clock.advance("1s")
    return called


def test_held_calls_wait_without_an_attempt_and_say_why(api, service, clock):
    api.set("paused", NOW, paused=True)
    hold(api, host="Orders ", reason="Maintenance")
    api.set("held", NOW)
    api.set("free", NOW, target=OTHER)
    LocalApi("billing").set("theirs", NOW)
    assert sorted(names(service.fire())) == ["free", "theirs"]

    clock.advance("1h")
    (waiting,) = api.executions("timer=held")
    assert (waiting["state"], waiting["attempt_count"], waiting["next_attempt_at"]) == ("pending", 0, None)
    assert waiting["reason"] == "Held by the hold 'window'. Maintenance"
    assert listed(api) == [("window", "holding", 1)]
    assert backlog.overdue(clock.now) == {}
    own = backlog.by_app([api.app.pk], clock.now)[api.app.pk]
    assert (own.due.number, own.held.number) == (0, 1)

    assert api.delete("/holds/window").status_code == 204
    assert names(service.fire()) == ["held"]
    assert (listed(api), api.get("/holds/window").status_code) == ([], 404)
    assert api.delete("/holds/window").status_code == 204
    assert api.delete("/holds/unknown").status_code == 404


@pytest.mark.parametrize(
    ("calls", "free"),
    [
        ({"all": True}, []),
        ({"host": "orders"}, ["longer", "queue"]),
        ({"host": "orders:8000"}, ["endpoint", "longer", "queue"]),
        ({"host": "endpoint:Shop"}, ["direct", "longer", "queue"]),
        ({"host": "broker:jobs"}, ["direct", "endpoint", "longer"]),
        ({"host": "broker"}, ["direct", "endpoint", "longer", "queue"]),
    ],
)
def test_what_a_hold_covers(api, service, calls, free):
    brokers.set_broker("jobs", "redis://broker.invalid/0", [api.app], "a test")
    api.put("/endpoints/Shop", {"url": "http://orders:9000/"})
    api.set("direct", NOW)
    api.set("endpoint", NOW, target={"endpoint": "Shop"})
    api.set("longer", NOW, target={"url": "http://orders2:8000/"})
    api.set("queue", NOW, target={"type": "queue", "broker": "jobs", "queue": "q", "body": "x"})
    hold(api, **calls)
    assert sorted(names(service.fire())) == free


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({}, "host"),
        ({"all": False}, "host"),
        ({"host": "orders", "all": True}, "all"),
        *(
            ({"host": host}, "host")
            for host in (" ", URL, "a,b", "a b", "*.shop", "endpoint:no", "broker:no")
        ),
        ({"all": True, "from": "2027-02-02T00:00:00Z", "until": "2027-02-01T00:00:00Z"}, "until"),
        ({"all": True, "until": "2026-01-01T00:00:00Z"}, "until"),
        ({"all": True, "from": "tonight"}, "from"),
        ({"all": True, "release_per_second": 0}, "release_per_second"),
        ({"hosts": ["orders"]}, "hosts"),
    ],
)
def test_bad_input_is_refused_by_field(api, clock, fields, field):
    response = api.put("/holds/window", fields)
    assert (response.status_code, [each["attr"] for each in response.json()["errors"]]) == (400, [field])
    assert not Hold.objects.exists()


def test_a_hold_can_be_sent_back_and_listed_in_pages(api, clock):
    shown = hold(api, host="bücher.example", until="2027-01-02T00:00:00Z", release_per_second=2.5)
    assert shown["host"] == "xn--bcher-kva.example"
    again = api.put("/holds/window", shown)
    assert (again.status_code, again.json()) == (200, shown)
    hold(api, "another")
    hold(api, "another", all=True)
    first = api.get("/holds?limit=1").json()
    assert [each["all"] for each in first["results"] + api.get(first["next"]).json()["results"]] == [
        True,
        False,
    ]


def test_what_was_read_ahead_does_not_start(api, service, clock):
    api.set("early", {"after": 5})
    tickets = service.read_ahead()
    hold(api, host="orders", **{"from": clock.now / 1000 + 4})
    api.set("late", {"after": 3})
    api.set("free", {"after": 3}, target=OTHER)
    late, free = service.read_ahead()
    clock.advance("3s")
    assert rules.may_start_alone(late, clock.now)
    clock.advance("2s")
    assert service.claim_as_read(tickets) == []
    assert (rules.may_start_alone(late, clock.now), rules.may_start_alone(free, clock.now)) == (False, True)


def test_a_window_begins_and_ends_by_itself(api, service, clock):
    api.set("t", {"every": 1})
    hold(api, all=True, until=clock.now / 1000 + 4, **{"from": clock.now / 1000 + 2})
    assert listed(api) == [("window", "planned", 0)]
    assert [len(each) for each in each_second(service, 6)] == [0, 1, 0, 0, 3, 1]
    clock.advance("11m")
    service.plan()
    assert not Hold.objects.exists()


def test_a_release_goes_oldest_first_at_its_rate_and_later_calls_line_up(api, service, clock):
    hold(api, all=True, release_per_second=1)
    gather(api, service, 2, "a")
    gather(api, service, 2, "b", target=OTHER)
    api.delete("/holds/window")
    api.set("later", NOW)
    assert each_second(service, 2) == [["a0"], ["a1"]]
    assert listed(api) == [("window", "releasing", 3)]
    assert api.executions("timer=later")[0]["reason"] == "In line for the release of the hold 'window'."

    clock.advance("1h")  # a standstill earns no burst
    api.delete("/holds/window")
    assert each_second(service, 1) == [["b0"]]
    api.delete("/holds/window?at_once=true")
    assert sorted(names(service.fire())) == ["b1", "later"]
    assert listed(api) == []


def test_the_rate_also_holds_for_what_gathered_while_xtimer_was_down(api, service, clock):
    hold(api, all=True, until=clock.now / 1000 + 60, release_per_second=1)
    for n in range(3):
        api.set(f"t{n}", {"after": 10 + n})
    clock.advance("1d")
    assert each_second(service, 4) == [["t0"], ["t1"], ["t2"], []]
    assert gather(api, service, 2, "new") == ["new0", "new1"]


@pytest.mark.parametrize("order", [("slow", "fast"), ("fast", "slow")])
def test_a_call_waits_for_every_hold_and_the_slowest_release_applies(api, service, clock, order):
    hold(api, "fast", all=True, release_per_second=100)
    hold(api, "slow", host="orders", release_per_second=1)
    gather(api, service, 3)
    api.delete(f"/holds/{order[0]}")
    for _ in range(3):
        assert service.fire() == []
        clock.advance("20m")
    api.delete(f"/holds/{order[1]}")
    assert each_second(service, 3) == [["t0"], ["t1"], ["t2"]]


def test_a_held_call_takes_nothing_from_its_throttle_and_obeys_it_later(api, service, clock):
    api.put("/throttles/pace", {"per_second": 1})
    hold(api, host="orders", release_per_second=100)
    for n in range(30):
        api.set(f"t{n}", NOW, throttle="pace")
    clock.advance("1s")
    api.set("free", NOW, throttle="pace", target=OTHER)
    lane = service.plan()[0].lane
    assert names(pulls.pull({lane: 256}, "worker@test").claimed) == ["free"]
    api.delete("/holds/window")
    assert each_second(service, 3) == [[], ["t0"], ["t1"]]


def test_a_release_slows_a_faster_throttle(api, service):
    api.put("/throttles/pace", {"per_second": 100})
    hold(api, host="orders", release_per_second=1)
    gather(api, service, 3, throttle="pace")
    api.delete("/holds/window")
    assert each_second(service, 3) == [["t0"], ["t1"], ["t2"]]


def test_a_held_url_is_passed_over_and_the_call_waits_only_for_all(api, service, clock):
    def called():
        return [_call(ticket, clock.now).target["urls"] for ticket in service.fire()]

    urls = ["http://user:secret@one/", "http://two/"]
    hold(api, "one", host="one")
    api.set("t", NOW, target={"urls": urls})
    assert called() == [urls[1:]]
    for ending, left in (("one", urls[:1]), ("two", urls[1:])):
        hold(api, "one", host="one")
        hold(api, "two", host="two")
        api.post("/timers/t/run")
        assert called() == []
        api.delete(f"/holds/{ending}")
        assert called() == [left]


def test_a_call_goes_once_it_is_no_longer_covered(api, service):
    api.put("/endpoints/shop", {"url": URL})
    hold(api)
    api.set("endpoint", NOW, target={"endpoint": "shop"})
    assert gather(api, service, 2) == []
    api.put("/endpoints/shop", OTHER)
    assert names(service.fire()) == ["endpoint"]
    api.patch("/timers/t0", {"target": OTHER})
    assert names(service.fire()) == ["t0"]
    assert listed(api) == [("window", "holding", 1)]
    hold(api, host="mail")
    assert names(service.fire()) == ["t1"]


def test_expiry_catch_up_and_overlap_apply_as_in_an_outage(api, service, clock):
    hold(api, all=True, release_per_second=1000)
    api.set("expires", NOW, expires_after=2)
    api.set("latest", {"every": 1}, catch_up="latest")
    api.set("queue", {"every": 1}, overlap="queue")
    assert each_second(service, 4) == [[]] * 4
    api.delete("/holds/window")
    fired = service.fire()
    due = {name: [t.scheduled_for % 10_000 // 1000 for t in fired if t.name == name] for name in names(fired)}
    assert due == {"latest": [4], "queue": [1, 2, 3, 4]}
    assert api.states("timer=expires") == ["skipped"]


def test_retries_runs_and_follow_ups_are_held_and_long_jobs_may_report(api, service, clock):
    api.set("next", {"manual": True})
    api.set("job", NOW, on_success="next", target={"url": URL, "complete_within": "1h"})
    api.set("retry", NOW)
    service.plan()
    job, retry = service.claim()
    service.record([retry], ERROR)
    hold(api)
    assert api.post(f"/executions/{job.id}/complete", {"attempt": 1, "ok": True}).status_code == 200
    api.post("/timers/next/run")
    clock.advance("1m")
    assert service.fire() == []
    api.delete("/holds/window")
    assert sorted(names(service.fire())) == ["next", "next", "retry"]


def test_a_replay_waits_and_keeps_its_rate(api, service, clock):
    for n in range(12):
        api.set(f"t{n}", NOW, retry={"max_attempts": 1}, target={"url": URL} if n % 2 else OTHER)
    service.fire(ERROR)
    hold(api)
    api.post("/executions/replay", {"per_second": 4})
    assert sum(map(len, each_second(service, 10))) <= 2
    api.delete("/holds/window")
    assert max(map(len, each_second(service, 15))) <= 4
    assert api.states() == ["succeeded"] * 12


def test_the_cost_of_a_hold_does_not_depend_on_its_calls_and_other_apps_pay_nothing(api, service):
    def statements(action):
        with CaptureQueriesContext(connection) as captured:
            action()
        return [each["sql"] for each in captured]

    def cost(count):
        hold(api, f"h{count}", all=True)
        gather(api, service, count, f"{count}-")
        made = statements(lambda: (hold(api, f"h{count}", all=True), api.delete(f"/holds/h{count}")))
        assert len(service.fire()) == count
        return len(made), [each for each in made if "timers_execution" in each and "SELECT" not in each]

    assert cost(1) == cost(40)
    LocalApi("billing").set("theirs", NOW)
    lane = service.plan()[0].lane
    assert not [
        each
        for each in statements(lambda: pulls.pull({lane: 9}, "w"))
        if '_hold"' in each or "_hold`" in each
    ]


def test_a_corrected_hold_releases_at_its_new_rate(api, service):
    hold(api, host="orders:8000", release_per_second=1)
    gather(api, service, 5)
    hold(api, host="orders")
    service.fire()

    api.delete("/holds/window")

    assert len(service.fire()) == 5


def test_a_hold_is_listed_while_calls_wait_for_its_former_host(api, service):
    hold(api, host="orders", release_per_second=1)
    gather(api, service, 5)
    hold(api, host="mail")

    api.delete("/holds/window")

    assert listed(api) == [("window", "releasing", 5)]


def test_an_ended_hold_winds_down_while_history_is_arriving(api, service):
    Marker.objects.create(name=ownership.UNCONVERTED, value="g")
    hold(api, host="orders", release_per_second=1)
    api.delete("/holds/window")
    service.plan()
    service.clock.advance("2s")

    assert len(gather(api, service, 5)) == 5


@pytest.mark.parametrize("host", ["broker", "broker:8000"])
def test_a_host_may_be_named_like_a_kind_of_destination(api, service, host):
    hold(api, host=host)

    assert gather(api, service, 1, target={"url": "http://broker:8000/"}) == []


@pytest.mark.parametrize("ending", ["released", "moved to another host", "its endpoint moved"])
def test_a_hold_that_was_ended_stays_ended_when_the_clock_steps_back(api, service, clock, ending):
    api.put("/endpoints/e", {"url": URL})
    api.set("held", NOW, target={"endpoint": "e"})
    api.set("other", {"after": "1s"}, target=OTHER)
    hold(api)
    assert service.fire() == []
    clock.advance("60s")
    if ending == "released":
        api.delete("/holds/window")
    elif ending == "moved to another host":
        hold(api, host="billing")
    else:
        api.put("/endpoints/e", {"url": "http://billing/"})

    clock.now -= 30_000

    assert sorted(names(service.fire() + service.fire())) == ["held", "other"]
