"""How the web's connections are lent, and when the server is taken for hung."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
from django.db import OperationalError

from timers.errors import Busy
from timers.store import groups, pool, sql


@pytest.mark.parametrize("fails", [False, True])
def test_only_a_slow_failure_refuses_those_who_waited(db, monkeypatch, fails):
    monkeypatch.setattr(pool, "HUNG_SECONDS", 0.2)
    lender, asked_at = pool._Pool(), time.monotonic()

    def is_refused_after_a_slow_request():
        with suppress(OperationalError), lender.long("probes"):  # it never opens its connection
            time.sleep(0.3)
            if fails:
                raise OperationalError(2013, "Lost connection")
        with suppress(OperationalError), lender._lend(asked_at):
            return False
        return True

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(is_refused_after_a_slow_request).result() == fails


def test_work_gets_the_connection_that_last_served_its_purpose(db):
    lender = pool._Pool()

    def lent_for(purpose):
        with lender.brief(purpose):
            return sql.connection()

    with ThreadPoolExecutor(1) as thread:
        writes, reads, *again = thread.map(lent_for, ["writes", "reads", "writes", "reads"])

    assert writes is not reads and again == [writes, reads]


def test_a_check_that_fails_slowly_is_not_followed_by_a_second_wait(monkeypatch):
    hung = SimpleNamespace(connection=None, close_if_health_check_failed=lambda: time.sleep(0.02))
    monkeypatch.setattr(sql, "connection", lambda: hung)
    monkeypatch.setattr(pool, "HUNG_SECONDS", 0.01)

    with pytest.raises(OperationalError):
        pool.check()


def test_the_members_of_a_group_that_met_a_hung_server_do_not_each_try_again(db, monkeypatch):
    monkeypatch.setattr(pool, "HUNG_SECONDS", 0.05)

    def lose_the_server(after):
        with groups.or_each_alone():
            time.sleep(*after)
            raise OperationalError(2013, "Lost connection")

    monkeypatch.setattr(sql, "disconnect", lambda: None)
    shared = groups.Groups(lose_the_server, lambda _: "alone")
    with pytest.raises(OperationalError):
        shared.ask(0.06, "shop")
    monkeypatch.setattr(pool, "HUNG_SECONDS", 60)
    assert shared.ask(0, "shop") == "alone"


def test_one_apps_long_work_gets_half_of_the_connections(db, monkeypatch):
    monkeypatch.setattr(pool, "WAIT_SECONDS", 0.01)
    lender, owners = pool._Pool(), ["large"] * 6 + ["small"]
    all_have_asked = threading.Barrier(len(owners), timeout=10)

    def is_served(owner):
        with suppress(Busy), lender.long(owner):
            all_have_asked.wait()
            return True
        all_have_asked.wait()
        return False

    with ThreadPoolExecutor(len(owners)) as threads:
        *large, small = threads.map(is_served, owners)

    assert (sum(large), small) == (4, True)
