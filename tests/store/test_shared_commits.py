"""Concurrent requests share a commit, and each still gets its own answer."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from django.db import connection

from rig.api import wait_for
from tests.api.support import names, timer
from tests.executions import Execution
from tests.local_api import URL, ApiClient, LocalApi
from timers.models import AuditEntry, Home, Stay, Timer
from timers.store import databases, groups, ownership, pool, sql
from timers.store.accounts import apps, callers, jobs, shared_reads
from timers.store.editing import shared_commits, timers
from timers.targets import Outcome
from timers.timing import parse_instant

pytestmark = [pytest.mark.mysql_only, pytest.mark.django_db(transaction=True)]


def send(key, method, path, body=None):
    """On a thread without a connection, as in a web process."""
    client = ApiClient(headers={"Authorization": f"Bearer {key}"}, raise_request_exception=False)
    return client.generic(method, f"/api/v1{path}", json.dumps(body) if body else "", "application/json")


def post(name, **fields):
    return "POST", "/timers", timer(name=name, **fields)


def put(name, **fields):
    return "PUT", f"/timers/{name}", timer(**fields)


def delete(name):
    return "DELETE", f"/timers/{name}"


def patch(name, **fields):
    return "PATCH", f"/timers/{name}", fields


def act(name, action):
    return "POST", f"/timers/{name}/{action}"


def by(api, *requests):
    """As another app's, whose key this process has seen."""
    api.get("/time")
    return [{"key": api.key, "request": each} for each in requests]


def statuses(futures):
    return [future.result(30).status_code for future in futures]


@pytest.fixture
def threads(monkeypatch):
    monkeypatch.setattr(groups, "PATIENCE_SECONDS", 60)
    with ThreadPoolExecutor(64) as executor:
        yield executor


class Gate:
    """Holds one group just after its work, so that the requests which follow make up the next."""

    def __init__(self, monkeypatch, shared):
        self.shared, self.work, self.monkeypatch = shared, shared._together, monkeypatch
        self.reached, self.opened, self.went_alone = threading.Event(), threading.Event(), []
        alone = shared._alone
        monkeypatch.setattr(shared, "_alone", lambda item: self.went_alone.append(item) or alone(item))

    def _together(self, items):
        answers = self.work(items)
        self.reached.set()
        assert self.opened.wait(30)
        return answers

    def line_up(self, threads, key, requests, first=("DELETE", "/timers/nothing")):
        self.monkeypatch.setattr(self.shared, "_together", self._together)
        self.first = threads.submit(send, key, *first)
        assert self.reached.wait(30)
        line, futures = self.shared._lines["default"].waiting, []
        for each in requests:
            sent = (each["key"], *each["request"]) if isinstance(each, dict) else (key, *each)
            futures.append(threads.submit(send, *sent))
            wait_for(lambda: len(line) == len(futures), 30, 0.002)
        return futures


@pytest.fixture
def gate(monkeypatch):
    return Gate(monkeypatch, shared_commits._writes)


@pytest.fixture
def together(api, threads, gate):
    def start(*requests):
        futures = gate.line_up(threads, api.key, requests)
        gate.opened.set()
        return futures

    return start


@contextmanager
def holding(database_server, *statements):
    with closing(database_server.connect(connection.settings_dict["NAME"])) as other:
        for statement in ("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN", *statements):
            other.cursor().execute(statement)
        yield other


def lock_of(name):
    (timer_id,) = sql.column("SELECT id FROM timers_timer WHERE name = %s", [name])
    return f"SELECT id FROM timers_timer WHERE id = {timer_id} FOR UPDATE"


def server_count(name):
    return int(sql.fetch(f"SHOW GLOBAL STATUS LIKE '{name}'")[0][1])


def test_each_request_of_one_commit_gets_its_own_answer(api, together, gate):
    for name in ("same", "other", "replaced", "deleted"):
        api.set(name, {"after": "15m"})
    before = server_count("Com_commit")

    futures = together(
        *(post("new"), post("same"), post("other", overlap="skip"), put("replaced", overlap="skip")),
        *(put("invalid", target={"url": "http://orders/", "headers": {"A": "********"}}), put("set")),
        *(delete("deleted"), delete("unknown"), ("POST", "/timers", timer())),
    )

    assert statuses(futures) == [201, 200, 409, 200, 400, 201, 200, 404, 201]
    assert (server_count("Com_commit") - before, gate.went_alone) == (2, [])  # the first opened the line
    made_up = futures[-1].result().json()["name"]
    assert set(names(api)) == {made_up, "new", "other", "replaced", "same", "set"}
    assert futures[3].result().json() == api.get("/timers/replaced").json()
    assert list(AuditEntry.objects.filter(action__startswith="timer").values_list("action", "subject")) == [
        ("timer.update", "replaced")
    ]


@pytest.mark.parametrize("count", [3, 30])
def test_statements_do_not_grow_with_the_group(api, threads, gate, count):
    api.post("/batch", {"put": [timer(name=f"old-{n}") for n in range(count)]})
    requests = [each for n in range(count) for each in (post(f"new-{n}"), delete(f"old-{n}"))]
    futures = gate.line_up(threads, api.key, requests)
    before = server_count("Questions")

    gate.opened.set()

    assert statuses(futures) == [201, 200] * count
    assert server_count("Questions") - before <= 25


def test_one_name_twice_takes_effect_in_turn(api, together):
    api.set("old", {"after": "15m"})

    futures = together(post("new"), post("new", overlap="skip"), delete("old"), delete("old"))

    assert statuses(futures) == [201, 409, 200, 404]
    assert api.get("/timers/new").json()["overlap"] == "allow"


@pytest.mark.parametrize("held", ["timer", "execution", "name"])
def test_a_request_that_waits_for_a_lock_delays_no_other(api, service, database_server, together, gate, held):
    api.set("held", {"after": "5s"})
    api.set("free", {"after": "5s"})
    service.plan()
    (execution_id, timer_id), *_ = Execution.objects.filter(timer__name="held").values_list("pk", "timer")
    statement = {
        "timer": lock_of("held"),
        "execution": f"SELECT id FROM timers_execution WHERE id = '{execution_id}' FOR UPDATE",
        "name": f"UPDATE timers_timer SET name = 'coming' WHERE id = {timer_id}",
    }[held]
    request, status = (post("coming"), 201) if held == "name" else (delete("held"), 200)

    with holding(database_server, statement):
        blocked, *others = together(request, post("new"), delete("free"))
        assert statuses(others) == [201, 200]
        assert not blocked.done()

    assert statuses([blocked]) == [status]
    assert len(gate.went_alone) == 1


def long_jobs(api, service, *names):
    """The paths at which they wait for their reports."""
    for name in names:
        api.set(name, {"after": 0}, target={"url": URL, "complete_within": "1h"})
    service.plan()
    service.record(tickets := service.claim(), Outcome("", 202, wait_for_report=3_600_000))
    return {ticket.name: f"/executions/{ticket.id}" for ticket in tickets}


def test_every_kind_of_change_from_any_app_and_key_shares_one_commit(api, service, together, gate):
    billing, second_key = LocalApi("billing"), LocalApi("spare")
    second_key.key = apps.add_key(api.actor)
    send(second_key.key, "GET", "/time")
    waiting = long_jobs(billing, service, "good", "bad", "slow")
    for each in (api, billing):
        for name in ("patched", "paused", "run", "deleted"):
            each.set(name, {"every": "1h"})
        each.set("resumed", {"every": "1h"}, paused=True)
    changes = [
        post("new"),
        patch("patched", overlap="skip"),
        act("paused", "pause"),
        act("resumed", "resume"),
    ]
    changes += [act("run", "run"), act("run", "run"), delete("deleted")]
    reports = [
        ("POST", f"{waiting['good']}/complete", {"attempt": 1, "ok": True}),
        ("POST", f"{waiting['bad']}/complete", {"attempt": 1, "ok": False, "message": "no stock"}),
        ("POST", f"{waiting['slow']}/heartbeat", {"attempt": 1, "message": "half"}),
    ]
    requests = [*changes, *by(billing, *changes, *reports), *by(second_key, post("second"))]
    before = server_count("Com_commit")

    futures = together(*requests)

    assert statuses(futures) == [201, 200, 200, 200, 201, 201, 200] * 2 + [200, 200, 200, 201]
    assert (server_count("Com_commit") - before, gate.went_alone) == (2, [])  # the first opened the line
    for each in (api, billing):
        stored = {timer["name"]: timer for timer in each.get("/timers").json()["results"]}
        assert [stored[name]["state"] for name in ("new", "paused", "resumed")] == [
            "active",
            "paused",
            "active",
        ]
        assert (stored["patched"]["overlap"], "deleted" in stored) == ("skip", False)
        assert each.states("timer=run") == ["pending", "pending"]
    good, bad, slow = (future.result().json() for future in futures[-4:-1])
    assert (good["state"], bad["state"], slow["state"]) == ("succeeded", "pending", "waiting")
    assert "no stock" in bad["attempts"][0]["error"] and "half" in slow["reason"]
    assert "second" in names(api) and "second" not in names(billing)
    logged = AuditEntry.objects.filter(action="timer.pause").values_list("app", "actor")
    assert sorted(logged) == [(each.app.pk, f"key {each.key[:11]}") for each in (api, billing)]


def test_no_refusal_costs_another_request_its_place_in_the_commit(api, service, together, gate):
    billing, revoked, full = LocalApi("billing"), LocalApi("revoked"), LocalApi("full")
    apps.set_caps(full.actor, 1, None)
    full.set("only", {"after": "1h"})
    waiting = long_jobs(billing, service, "job")["job"]
    billing.set("undo", {"manual": True})
    billing.set("order", {"after": "1h"}, on_failure="undo")
    alone = [delete("undo"), post("a", throttle="none"), post("b", on_success="none")]
    refused = by(billing, *alone, patch("order", on_success="order"), patch("none"), act("none", "run"))
    refused += by(
        billing, ("POST", "/timers/job/run", {"args": []}), put("c", schedule={"cron": "0 0 30 2 *"})
    )
    refused += by(billing, ("POST", f"{waiting}/complete", {"attempt": 2, "ok": True}))
    refused += by(revoked, post("a")) + by(full, post("a"))
    good = by(billing, post("d", on_failure="undo"))
    apps.revoke_key(revoked.actor, revoked.key)
    gate.went_alone.clear()

    futures = together(
        post("a"), *good, *refused, ("POST", f"{waiting}/complete", {"attempt": 1, "ok": True})
    )

    assert statuses(futures) == [201, 201, 409, 400, 400, 400, 404, 404, 400, 400, 409, 401, 409, 404]
    went_alone = sorted((job.actor.app.name, job.item[1]) for job in gate.went_alone if job.item[1] != 1)
    assert went_alone == [*(("billing", name) for name in ("a", "b", "order", "undo")), ("full", "a")]
    assert (names(api), billing.states("timer=job")) == (["a"], ["waiting"])


HELD = {
    "timer": ("timers_timer WHERE id = {timer}", [patch("job", overlap="skip"), act("job", "run")]),
    "app": ("timers_app WHERE id = {app}", [post("a"), ("GET", "/timers")]),
    "throttle": (
        "timers_throttle FORCE INDEX (throttle_name) WHERE app_id = {app}",
        [post("a", throttle="t")],
    ),
    "calendar": ("timers_calendar", [post("a", schedule={"cron": "0 9 * * *", "calendar": "c"})]),
    "follow-up": ("timers_timer WHERE id = {timer}", [post("a", on_success="job")]),
    "report": ("timers_timer WHERE id = {timer}", []),
}


@pytest.mark.parametrize("held", HELD)
def test_one_apps_lock_keeps_no_other_app_waiting(api, service, database_server, together, gate, held):
    billing, (rows, requests) = LocalApi("billing"), HELD[held]
    apps.set_caps(billing.actor, 100, 1000)
    billing.put("/throttles/t", {})
    billing.put("/calendars/c", {})
    report = ("POST", f"{long_jobs(billing, service, 'job')['job']}/complete", {"attempt": 1, "ok": True})
    rows = rows.format(app=billing.app.pk, timer=Timer.objects.get().pk)
    requests = by(billing, *requests or [report])

    with holding(database_server, f"SELECT * FROM {rows} FOR UPDATE"):
        *blocked, other = together(*requests, post("a"))
        assert statuses([other]) == [201]
        assert not any(future.done() for future in blocked)
        assert api.app.pk not in {job.actor.app.pk for job in gate.went_alone}

    assert all(status < 300 for status in statuses(blocked))


@pytest.mark.parametrize("is_committed", [True, False])
def test_an_app_that_is_moving_is_refused_and_the_others_go_on(
    api, database_server, together, monkeypatch, is_committed
):
    monkeypatch.setattr(databases, "SEVERAL", True)
    moving = LocalApi("moving")
    ownership.settle_in([api.app.pk, moving.app.pk])
    requests, home = by(moving, post("a")), Home.objects.filter(pk=moving.app.pk)
    pausing = f"UPDATE timers_home SET state = '{Stay.PAUSED}' WHERE app_id = {moving.app.pk}"

    with holding(database_server, pausing, *["COMMIT"] * is_committed) as mover:
        refused, other = together(*requests, post("a"))
        assert statuses([other]) == [201]
        mover.cursor().execute("COMMIT")

    assert (statuses([refused]), home.get().state) == ([503], Stay.PAUSED)
    assert (names(api), names(moving)) == (["a"], [])


def test_statements_do_not_grow_with_the_apps(api, threads, gate):
    requests = []
    for each in [LocalApi(f"app-{n}") for n in range(15)]:
        each.set("old", {"every": "1h"})
        requests += by(each, post("new", labels={"a": "b"}), act("old", "pause"))
    futures = gate.line_up(threads, api.key, requests)
    before = server_count("Questions")

    gate.opened.set()

    assert statuses(futures) == [201, 200] * 15
    assert server_count("Questions") - before <= 25


def test_reads_of_any_app_share_their_statements_and_see_only_their_own(api, service, threads, monkeypatch):
    billing, revoked, gate = LocalApi("billing"), LocalApi("revoked"), Gate(monkeypatch, shared_reads._reads)
    api.set("tick", {"every": "1h"})
    billing.set("tick", {"every": "2h"})
    own, others = (each.post("/timers/tick/run").json() for each in (api, billing))
    reads = [("GET", path) for path in ("/timers/tick", "/executions?timer=tick", f"/executions/{own['id']}")]
    requests = [*reads * 10, *by(billing, *reads), *by(revoked, reads[0])]
    apps.revoke_key(revoked.actor, revoked.key)
    futures = gate.line_up(threads, api.key, requests, first=("GET", "/timers/nothing"))

    gate.opened.set()

    assert statuses(futures) == [200] * 32 + [404, 401]
    for (tick, page, *_), seconds, run in ((futures, 3600, own), (futures[30:], 7200, others)):
        assert tick.result().json()["schedule"]["every"] == seconds
        assert [each["id"] for each in page.result().json()["results"]] == [run["id"]]
    assert futures[2].result().json() == own
    assert [job.actor.app.name for job in gate.went_alone] == ["billing"]


def test_a_cap_refuses_only_the_requests_that_pass_it(api, together):
    apps.set_caps(api.actor, 2, None)
    api.get("/time")

    assert sorted(statuses(together(post("a"), post("b"), post("c")))) == [201, 201, 409]
    assert len(names(api)) == 2


def test_timers_are_counted_only_when_they_may_have_reached_the_cap(api, together, gate):
    apps.set_caps(api.actor, 4, None)
    api.set("first", {"after": "1h"})
    gate.went_alone.clear()

    assert (statuses(together(post("a"), post("b"), post("c"))), gate.went_alone) == ([201] * 3, [])
    assert send(api.key, *post("d")).status_code == 409
    api.delete("/timers/a")
    assert send(api.key, *post("d")).status_code == 201


def test_timers_that_were_set_without_a_cap_count_once_it_is_back(api):
    apps.set_caps(api.actor, 3, None)
    api.set("first", {"after": "1h"})
    apps.set_caps(api.actor, None, None)
    assert [send(api.key, *post(name)).status_code for name in "ab"] == [201, 201]
    apps.set_caps(api.actor, 3, None)

    assert send(api.key, *post("c")).status_code == 409


def test_nobody_is_answered_before_the_commit_and_all_hear_that_it_failed(
    api, database_server, threads, gate, monkeypatch
):
    api.set("old", {"after": "15m"})
    requests = [post("a"), delete("old"), act("old", "run"), *by(billing := LocalApi("billing"), put("b"))]
    futures, write = gate.line_up(threads, api.key, requests), jobs.do

    def write_and_lose_the_connection(*args):
        answers = write(*args)
        assert not wait(futures, 0.1).done
        database_server.query(f"KILL {connection.thread_id}")
        return answers

    monkeypatch.setattr(jobs, "do", write_and_lose_the_connection)
    gate.opened.set()

    assert statuses(futures) == [503] * 4
    assert (names(api), names(billing), gate.went_alone) == (["old"], [], [])


def test_a_fault_in_one_job_fails_no_other(api, together, monkeypatch):
    api.set("old", {"after": "15m"})
    monkeypatch.setattr(timers.deletes, "delete", lambda *_: 1 / 0)

    assert statuses(together(*by(billing := LocalApi("billing"), post("a")), delete("old"))) == [201, 500]
    assert (names(api), names(billing)) == (["old"], ["a"])


def test_a_request_after_a_revocation_does_not_share_an_earlier_lookup(api, threads, monkeypatch):
    gate = Gate(monkeypatch, callers._lookups)
    gate.line_up(threads, api.key, [])
    apps.revoke_key(api.actor, api.key)
    late = threads.submit(send, api.key, *post("a"))
    wait_for(lambda: callers._lookups._lines["default"].waiting, 30, 0.002)

    gate.opened.set()

    assert statuses([gate.first, late]) == [404, 401]


def test_requests_of_one_group_stay_within_the_allowance_and_each_spends_once(api, clock, together):
    apps.set_caps(api.actor, None, 5)
    api.get("/time")
    clock.advance("1h")

    futures = together(*map(post, "aabcde"))

    # One opened the line. The second `a` went alone, and paid then.
    assert statuses(futures) == [201, 200, 201, 201, 429, 429]
    assert send(api.key, "GET", "/timers/a").status_code == 429


def test_a_slow_commit_delays_others_only_briefly(api, threads, gate, monkeypatch):
    gate.line_up(threads, api.key, [])
    monkeypatch.setattr(groups, "PATIENCE_SECONDS", 0.01)

    assert statuses([threads.submit(send, LocalApi("billing").key, *post("a"))]) == [201]
    assert not gate.first.done()
    gate.opened.set()


def test_an_app_whose_requests_are_stuck_leaves_connections(api, database_server, threads, monkeypatch):
    monkeypatch.setattr(pool, "WAIT_SECONDS", 0.5)
    other = LocalApi("billing")
    api.set("held", {"every": "1h"})

    with holding(database_server, lock_of("held")):
        stuck = [threads.submit(send, api.key, *put("held")) for _ in range(30)]
        wait_for(lambda: sum(future.done() for future in stuck) >= 30 - pool.CONNECTIONS // 2, 30)
        beside = [(other.key, "GET", "/timers"), (other.key, *post("a")), (api.key, *post("a"))]
        assert statuses([threads.submit(send, *request) for request in beside]) == [200, 201, 201]
        assert not all(future.done() for future in stuck)

    assert set(statuses(stuck)) == {200, 429}


@pytest.mark.parametrize(
    "sent",
    [
        *(post("a"), put("old"), delete("old"), delete("none"), post("bad", parts=0), act("old", "run")),
        *(patch("old", overlap="skip"), ("GET", "/timers/old"), ("GET", "/executions?state=failed")),
    ],
)
def test_a_key_that_was_good_a_moment_ago_changes_and_learns_nothing(api, sent):
    api.set("old", {"after": "15m"})
    apps.revoke_key(api.actor, api.key)

    assert send(api.key, *sent).status_code == 401
    assert [(timer.name, timer.revision) for timer in Timer.objects.all()] == [("old", 0)]


def test_a_revocation_stops_the_requests_that_wait_for_the_next_commit(api, threads, gate):
    api.set("old", {"after": "15m"})
    futures = gate.line_up(threads, api.key, [post("a"), delete("old")])
    apps.revoke_key(api.actor, api.key)

    gate.opened.set()

    assert statuses(futures) == [401, 401]


def test_after_counts_from_the_request_and_new_caps_hold_from_it(api, clock):
    first = api.set("first", {"after": "15m"})
    clock.advance("1h")
    assert (
        parse_instant(api.set("second", {"after": "15m"})["next_run_at"])
        == parse_instant(first["next_run_at"]) + 3_600_000
    )

    apps.set_caps(api.actor, 2, None)
    assert send(api.key, *post("third")).status_code == 409
    apps.set_caps(api.actor, None, 1)
    assert [send(api.key, *post(name)).status_code for name in "ab"] == [201, 429]


def test_a_group_waits_for_as_many_as_were_just_asking_but_not_for_ever(api, threads, gate, monkeypatch):
    clock, sizes, work = SimpleNamespace(now=0), [], gate.work

    def take_a_minute(items):
        sizes.append(len(items))
        clock.now += 60
        return work(items)

    api.set("known", {"after": "15m"})
    monkeypatch.setattr(groups, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(groups, "GATHER_SECONDS", 60)
    monkeypatch.setattr(shared_commits._writes._lines["default"], "crowd", None)
    gate.work = take_a_minute
    waiting = gate.line_up(threads, api.key, [post(f"order-{n}") for n in range(4)])
    gate.opened.set()
    assert statuses([gate.first]) == [404]
    assert not wait(waiting, 0.5).done
    assert statuses([threads.submit(send, api.key, *post("again")), *waiting]) == [201] * 5

    clock.now += 60
    assert statuses([threads.submit(send, api.key, *post("alone"))]) == [201]
    assert sizes == [1, 5, 1]
