"""What only Python's handlers have: the fake, async, WSGI and Django's transactions."""

import asyncio
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import httpx
import pytest
from django.contrib.auth.models import Group
from django.db import connection
from django.urls import path
from xtimer_client import XtimerError
from xtimer_client.handlers import GiveUp, Handlers, current_call
from xtimer_client.testing import FakeXtimer, sign

urlpatterns = []


@dataclass
class Line:
    price: Decimal
    day: date


@pytest.fixture
def fake():
    return FakeXtimer(now="2030-01-01T00:00Z")


@pytest.fixture
def timers(fake):
    fake.attach(handlers := Handlers("shop"))
    return handlers


def signed(timers, handler, **args):
    body = json.dumps({"handler": handler, "args": args}).encode()
    return body, sign(body, timers.signing_secret)


def test_arguments_arrive_as_their_types(timers, fake):
    @timers.handler
    async def bill(key: int, lines: "dict[int, list[Line]]", note: str = "none"):
        seen.append((key, lines, note))

    seen, lines = [], {1: [Line(Decimal("0.10"), date(2030, 1, 1))]}
    bill.key(1).after("1h", 1, lines)
    asyncio.run(bill.key(1).aio.at("2030-01-01T02:00Z", key=2**70, lines=lines))

    assert (fake.advance("1h"), len(fake.advance("1h")), seen) == ([], 1, [(2**70, lines, "none")])
    assert [asyncio.run(bill.key(1).aio.cancel()) for _ in range(2)] == ["already_fired", "not_found"]


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({}, "amount"),
        ({"amount": 1, "more": 1}, "more"),
        ({"amount": 2**53 + 1}, "round"),
        ({"amount": ...}, "ellipsis"),
    ],
)
def test_arguments_that_do_not_fit_set_no_timer(timers, given, named):
    @timers.handler
    def refund(amount: float): ...

    with pytest.raises(XtimerError, match=named):
        refund.key(1).after(1, **given)
    assert list(timers.client.timers()) == []


@pytest.mark.parametrize(
    ("options", "function", "named"),
    [
        ({"name": "taken"}, lambda: None, "Two handlers"),
        ({"name": "a:b"}, lambda: None, "no ':'"),
        ({"shedule": {}}, lambda: None, "shedule"),
        ({"schedule": {"after": 1}}, lambda: None, "recurs"),
        ({"schedule": {"every": 1}}, lambda user: None, "user"),
        ({}, lambda *ids: None, "by name"),
        ({}, lambda: (yield), "yield"),
    ],
)
def test_a_wrong_declaration_is_refused(timers, options, function, named):
    timers.handler(name="taken")(lambda: None)
    with pytest.raises(XtimerError, match=named):
        timers.handler(**options)(function)


def test_the_fake_raises_what_a_handler_throws_and_retries_it_until_it_gives_up(timers, fake):
    @timers.handler
    def refund():
        raise GiveUp if current_call().attempt == 2 else KeyError

    refund.key(1).after(0)
    with pytest.raises(KeyError):
        fake.advance("1h")

    assert (len(fake.advance("1h")), [each.state for each in timers.client.executions()]) == (1, ["failed"])
    with pytest.raises(XtimerError, match="only in a handler"):
        refund()


def test_on_the_fake_a_silent_long_job_is_called_again(timers, fake):
    calls = []
    timers.handler(name="export", complete_within="1h")(lambda: calls.append(current_call())).key(1).after(0)
    fake.advance("50m")
    timers.client.heartbeat(calls[0])
    assert (fake.advance("59m"), len(fake.advance("2m"))) == ([], 1)

    timers.client.complete(calls[1])
    assert (fake.advance("1d"), timers.client.get("export:1").state) == ([], "finished")


def test_a_second_sync_changes_nothing_and_one_without_handlers_removes_nothing(timers, fake):
    timers.handler(name="report", schedule={"every": "1h"})(lambda: None)
    assert timers.sync() == {"report": "created"}
    fake.advance("30m")
    assert (timers.sync(), len(fake.advance("30m"))) == ({"report": "unchanged"}, 1)

    fake.attach(empty := Handlers("shop"))
    with pytest.raises(XtimerError, match="No handler"):
        empty.sync()


def test_the_route_is_a_wsgi_app(timers):
    timers.handler(name="a")(lambda text: seen.append(text))
    seen, (body, headers) = [], signed(timers, "a", text="订单")
    with httpx.Client(transport=httpx.WSGITransport(timers.wsgi), base_url="http://shop") as http:
        answers = [http.post("/", content=body, headers=headers), http.post("/", content=body), http.get("/")]

    assert ([each.status_code for each in answers], seen) == ([204, 401, 401], ["订单"])


@pytest.mark.urls(__name__)
@pytest.mark.parametrize("fails", [False, True])
def test_djangos_transaction_keeps_no_half_of_a_handler(timers, db, client, monkeypatch, fails):
    @timers.handler
    async def work():
        await Group.objects.acreate(name="half")
        assert not fails

    urlpatterns[:] = [path("xtimer", timers.django_view)]
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    body, headers = signed(timers, "work")
    answer = client.post("/xtimer", body, "application/json", headers=headers)

    assert (answer.status_code, Group.objects.filter(name="half").exists()) == (
        500 if fails else 204,
        not fails,
    )
