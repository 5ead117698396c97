"""The Python of docs/recipes.md as printed, on the fake and on the real service with a stepped clock."""

import json
import os
import subprocess
import sys
from datetime import date, datetime
from types import ModuleType
from unittest.mock import Mock, call
from uuid import uuid4

import pytest
from xtimer_client import Unreachable
from xtimer_client.testing import FakeXtimer, sign

from callbacks.worker.attempts import _call
from tests.client.support import client_of
from tests.handlers.services import FILES, SOURCE, blocks
from timers import timing
from timers.targets import Outcome

START = "2030-03-29T00:00Z"  # Berlin's clocks change on the 31st
CLIENT = blocks((SOURCE / "docs/client.md").read_text(), "python")


class Real:
    """Has the fake's `advance` and `now`, and hands each call to the handlers' route."""

    def __init__(self, timers, service, api):
        self.timers, self.service, self.clock = timers, service, service.clock
        timers.client, timers.signing_secret = client_of(api), api.signing_secret
        timers.client.set_endpoint("shop", url="http://shop:8080/xtimer")

    @property
    def now(self):
        return timing.to_datetime(self.clock.now)

    def advance(self, duration):
        end, client = self.clock.now + timing.parse_duration(duration), self.timers.client
        while self.clock.now < end:
            times = [each.next_run_at for each in client.timers()]
            times += [each.next_attempt_at for each in client.executions(state="pending")]
            self.clock.now = max(self.clock.now + 1, min([end, *map(timing.to_ms, filter(None, times))]))
            self.service.plan(lookahead=0)
            for ticket in self.service.claim():
                body = json.dumps(_call(ticket, 0).target["json"]).encode()
                text, status = self.timers.answer(body, sign(body, self.timers.signing_secret, id=ticket.id))
                self.service.record([ticket], Outcome(text, status))


@pytest.fixture
def app(monkeypatch):
    monkeypatch.setitem(sys.modules, "myapp", app := Mock())
    return app


@pytest.fixture
def shop(app, monkeypatch):
    monkeypatch.setitem(sys.modules, "shop", shop := ModuleType("shop"))
    exec(FILES["shop.py"], vars(shop))
    return shop


@pytest.fixture(params=["fake", "real"])
def xtimer(request, shop):
    if request.param == "real":
        request.getfixturevalue("clock").set(START)
        return Real(shop.timers, *map(request.getfixturevalue, ("service", "api")))
    fake = FakeXtimer(now=START)
    fake.attach(shop.timers)
    return fake


def note(xtimer, function):
    """When the function is called, and with what."""
    calls = []
    function.side_effect = lambda id, **named: calls.append((f"{xtimer.now:%d %H:%M:%S}", id))
    return calls


def keys(function):
    return {each.kwargs["idempotency_key"] for each in function.mock_calls}


def fail_once(xtimer, function, duration):
    function.side_effect = TimeoutError
    try:
        xtimer.advance(duration)
    except TimeoutError:
        assert isinstance(xtimer, FakeXtimer)
    function.side_effect = None


def test_an_unpaid_order(xtimer, shop, app):
    cancelled, paid, unpaid = note(xtimer, app.orders.cancel_if_unpaid), uuid4(), uuid4()
    shop.place(paid)
    shop.place(unpaid)
    xtimer.advance("14m")
    assert shop.pay(paid) == "cancelled"

    xtimer.advance("1h")
    assert (cancelled, shop.pay(unpaid)) == ([("29 00:15:00", unpaid)], "already_fired")


def test_no_order_is_taken_without_its_timer(shop, app):
    (fake := FakeXtimer()).attach(shop.timers)
    fake.down = True
    with pytest.raises(Unreachable):
        shop.place(uuid4())
    app.orders.insert.assert_not_called()


def test_a_refund_is_retried_under_one_key(xtimer, shop, app):
    app.gifts.close.return_value = 5
    shop.give(gift := uuid4())
    xtimer.advance("23h59m")
    app.bank.refund.assert_not_called()
    fail_once(xtimer, app.bank.refund, "1m")

    xtimer.advance("1d")
    assert app.bank.refund.mock_calls == [call(gift, 5, idempotency_key=f"refund-{gift}")] * 2


def test_a_cancel_cannot_know_what_a_handler_did_before_it_threw(xtimer, shop, app):
    shop.give(gift := uuid4())
    fail_once(xtimer, app.bank.refund, "24h")

    assert (app.bank.refund.call_count, shop.refund.key(gift).cancel()) == (1, "cancelled")


def test_a_reminder_in_each_users_zone(xtimer, shop, app):
    sent = note(xtimer, app.mail.remind)
    shop.set_reminder(1, "Europe/Berlin")
    shop.set_reminder(2, "Asia/Shanghai")
    xtimer.advance("1d")
    shop.set_reminder(2, "Asia/Dubai")
    xtimer.advance("2d")

    assert [time for time, user in sent if user == 1] == ["29 08:00:00", "30 08:00:00", "31 07:00:00"]
    assert [time for time, user in sent if user == 2] == ["29 01:00:00", "30 05:00:00", "31 05:00:00"]
    assert len(keys(app.mail.remind)) == 6


def test_a_series_of_payment_reminders(xtimer, shop, app):
    sent = note(xtimer, app.mail.chase)
    app.invoices.is_unpaid.side_effect = lambda invoice: invoice != 3  # whose cancel was lost
    for invoice in (1, 2, 3):
        shop.bill(invoice, date(2030, 3, 30), "Europe/Berlin")
    xtimer.advance("2d")
    shop.settle(2)
    xtimer.advance("30d")

    times = ["30 09:00:00", "02 08:00:00", "05 08:00:00", "08 08:00:00"]
    assert sorted(sent) == sorted([(times[0], 2), *((time, 1) for time in times)])


def test_a_debounce(xtimer, shop, app):
    def index(document):
        indexed.append(xtimer.now)
        if len(indexed) == 1:
            shop.edited(document)

    indexed, app.search.index.side_effect = [], index
    for _ in range(3):
        shop.edited(7)
        xtimer.advance("20s")
    xtimer.advance("1h")

    assert [(each - datetime.fromisoformat(START)).seconds for each in indexed] == [70, 100]


def test_the_client_pages_first_example(api, monkeypatch):
    monkeypatch.setattr("xtimer_client.Client", lambda: client_of(api))
    exec(CLIENT[0], {})

    assert api.get("/timers/report").json()["schedule"]["every"] == 3600


def test_the_client_pages_unit_test(shop):
    exec(CLIENT[1], page := {})
    page["test_a_reminder_follows_the_change_of_the_clocks"]()


def test_the_examples_that_need_djangos_tables():
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(SOURCE / "client")}
    command = [sys.executable, "-m", "tests.handlers.transactions"]
    done = subprocess.run(command, cwd=SOURCE, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
