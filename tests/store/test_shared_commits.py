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
from tests.local_api import ApiClient, LocalApi
from timers.models import AuditEntry, Timer
from timers.store import groups, pool, sql
from timers.store.accounts import apps, callers
from timers.store.editing import timers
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

    def line_up(self, threads, key, requests):
        self.monkeypatch.setattr(self.shared, "_together", self._together)
        self.first = threads.submit(send, key, *delete("nothing"))
        assert self.reached.wait(30)
        (line,), futures = self.shared._lines.values(), []
        for request in requests:
            futures.append(threads.submit(send, key, *request))
            wait_for(lambda: len(line) == len(futures), 30, 0.002)
        return futures


@pytest.fixture
def gate(monkeypatch):
    return Gate(monkeypatch, timers._writes)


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
        yield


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


def test_a_cap_refuses_only_the_requests_that_pass_it(api, together):
    apps.set_caps(api.actor, 2, None)
    api.get("/time")  # the first request of a key would form a group of its own

    assert sorted(statuses(together(post("a"), post("b"), post("c")))) == [201, 201, 409]
    assert len(names(api)) == 2


def test_nobody_is_answered_before_the_commit_and_all_hear_that_it_failed(
    api, database_server, threads, gate, monkeypatch
):
    api.set("old", {"after": "15m"})
    futures, write = gate.line_up(threads, api.key, [post("a"), put("b"), delete("old")]), timers._write

    def write_and_lose_the_connection(*args):
        answers = write(*args)
        assert not wait(futures, 0.1).done
        database_server.query(f"KILL {connection.thread_id}")
        return answers

    monkeypatch.setattr(timers, "_write", write_and_lose_the_connection)
    gate.opened.set()

    assert statuses(futures) == [503, 503, 503]
    assert (names(api), gate.went_alone) == (["old"], [])


def test_a_request_after_a_revocation_does_not_share_an_earlier_lookup(api, threads, monkeypatch):
    gate = Gate(monkeypatch, callers._lookups)
    gate.line_up(threads, api.key, [])
    apps.revoke_key(api.actor, api.key)
    late = threads.submit(send, api.key, *post("a"))
    wait_for(lambda: all(callers._lookups._lines.values()), 30, 0.002)

    gate.opened.set()

    assert statuses([gate.first, late]) == [404, 401]


def test_requests_that_share_their_admission_stay_within_the_cap(api, clock, threads, monkeypatch):
    apps.set_caps(api.actor, None, 4)
    gate = Gate(monkeypatch, callers._admissions)
    futures = gate.line_up(threads, api.key, [post(name) for name in "abcde"])

    gate.opened.set()

    assert statuses(futures) == [201, 201, 201, 429, 429]


def test_a_slow_commit_delays_no_other_app_and_its_own_only_briefly(api, threads, gate, monkeypatch):
    other = LocalApi("billing")
    api.get("/time")  # the first request of a key would form a group of its own
    gate.line_up(threads, api.key, [])
    monkeypatch.setattr(timers._writes, "_together", gate.work)

    assert statuses([threads.submit(send, other.key, *post("a"))]) == [201]
    monkeypatch.setattr(groups, "PATIENCE_SECONDS", 0.01)
    assert threads.submit(send, api.key, *post("a")).result(15).status_code == 201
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


@pytest.mark.parametrize("sent", [post("a"), put("old"), delete("old"), delete("none"), post("bad", parts=0)])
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
    monkeypatch.setattr(timers._writes, "_crowds", {})
    gate.work = take_a_minute
    waiting = gate.line_up(threads, api.key, [post(f"order-{n}") for n in range(4)])
    gate.opened.set()
    assert statuses([gate.first]) == [404]
    assert not wait(waiting, 0.5).done
    assert statuses([threads.submit(send, api.key, *post("again")), *waiting]) == [201] * 5

    clock.now += 60
    assert statuses([threads.submit(send, api.key, *post("alone"))]) == [201]
    assert sizes == [1, 5, 1]
