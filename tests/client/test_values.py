"""Python's own values, as programs really pass them."""

from datetime import UTC, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from uuid import UUID
from zoneinfo import ZoneInfo

import httpx
import pytest
from dateutil import tz
from xtimer_client import ApiError, Client, NotFound, XtimerError
from xtimer_client.testing import FakeXtimer

from tests.client.support import client_of
from tests.stepping import URL

LATER = {"schedule": {"after": "1h"}, "target": {"url": URL}}
ID = UUID(int=1042)
BERLIN = ZoneInfo("Europe/Berlin")
Status = Enum("Status", {"PAID": "paid"})


@pytest.fixture
def client(api, clock):
    return client_of(api)


@pytest.fixture(params=["fake", "real"])
def timers(request):
    return FakeXtimer().client() if request.param == "fake" else request.getfixturevalue("client")


@pytest.mark.parametrize("name", [1042, 0, ID])
def test_a_number_or_a_uuid_is_a_name(timers, name):
    assert timers.create(name, **LATER).name == timers.pause(name).name == str(name)
    assert timers.create("next", **LATER, on_success=name).on_success == str(name)
    assert timers.batch(patch=[{"name": name, "paused": False}], delete="next")[str(name)] == "updated"
    assert timers.delete(name) == "cancelled"
    for delete in (name, [name]):
        assert timers.batch(put=[{"name": name, **LATER}]) == {str(name): "created"}
        assert timers.batch(delete=delete) == {str(name): "cancelled"}


def test_so_it_is_of_what_a_timer_refers_to(client):
    assert client.set_calendar(7, off=["2027-03-01"])["name"] == client.set_throttle(7, per_second=1)["name"]
    client.set_endpoint(ID, url=URL)
    schedule = {"cron": "0 9 * * *", "timezone": BERLIN, "calendar": 7}
    timer = client.create(schedule=schedule, target={"endpoint": ID}, throttle=7)

    assert (timer.schedule["calendar"], timer.throttle, timer.target["endpoint"]) == ("7", "7", str(ID))
    assert list(client.timers(endpoint=ID, calendar=7)) == [timer]


@pytest.mark.parametrize("name", [None, True, 1.5, b"a"])
def test_nothing_else_is_made_into_a_name(timers, name):
    with pytest.raises(XtimerError, match=f"name: .*{type(name).__name__}"):
        timers.delete(name)


def test_values_that_json_lacks_travel_as_text(timers):
    payload = {"order": ID, "amount": Decimal("19.90"), ID: (Status.PAID, time(9, 30), 2**70), 7: None}
    timer = timers.create(schedule={"after": 1}, target={"url": URL, "json": payload}, labels={"order": ID})

    assert timer.target["json"] == {
        "order": str(ID),
        "amount": "19.90",
        str(ID): ["paid", "09:30:00", 2**70],
        "7": None,
    }
    assert timer.labels == {"order": str(ID)}


@pytest.mark.parametrize(
    ("zone", "name"),
    [(BERLIN, "Europe/Berlin"), (UTC, "UTC"), (timezone(timedelta(hours=-3.5), "NST"), "UTC-03:30")],
)
def test_a_zone_is_sent_by_its_name(client, zone, name):
    timer = client.create(schedule={"cron": "0 9 * * *", "timezone": zone}, target={"url": URL})

    assert timer.schedule["timezone"] == name


def test_a_rule_keeps_the_zone_of_its_start(client):
    schedule = {"rrule": "FREQ=WEEKLY", "start": datetime(2027, 3, 22, 9, tzinfo=BERLIN)}
    timer = {"schedule": schedule, "target": {"url": URL}}
    client.create("created", **timer)
    client.set("set", **timer)
    for name in ("updated", "patched"):
        client.create(name, **LATER)
    client.update("updated", schedule=schedule)
    client.batch(put=[{"name": "put", **timer}], patch=[{"name": "patched", "schedule": schedule}])

    assert [each.schedule["timezone"] for each in client.timers()] == ["Europe/Berlin"] * 5
    assert client.compare([{"name": "set", **timer}])[0].outcome == "unchanged"
    assert [due.hour for due in client.preview(schedule, count=2)] == [8, 7]


@pytest.mark.parametrize(
    ("start", "first"),
    [
        (datetime(2027, 3, 28, 2, 30, tzinfo=BERLIN), "2027-03-28T01:00:00Z"),  # the clocks skip it
        (datetime(2027, 10, 31, 2, 30, tzinfo=BERLIN), "2027-10-31T00:30:00Z"),  # they show it twice
    ],
)
def test_a_rule_may_start_as_the_clocks_change(client, start, first):
    due = client.preview({"rrule": "FREQ=DAILY", "start": start}, count=2)

    assert (due[0], due[1].astimezone(BERLIN).time()) == (datetime.fromisoformat(first), time(2, 30))


def test_a_start_changes_no_zone_that_is_given_or_is_crons_default(client):
    start = datetime(2027, 3, 22, 9, tzinfo=BERLIN)
    for schedule in ({"rrule": "FREQ=DAILY", "timezone": "UTC"}, {"cron": "0 9 * * *"}):
        timer = client.create(schedule={**schedule, "start": start}, target={"url": URL})
        assert (timer.schedule["timezone"], timer.schedule["start"]) == ("UTC", "2027-03-22T08:00:00.000Z")


def test_a_zone_without_a_name_is_not_guessed(client):
    nameless = tz.gettz("Europe/Berlin")
    for given in ({"start": datetime(2027, 3, 22, 9, tzinfo=nameless)}, {"timezone": nameless}):
        with pytest.raises(XtimerError, match="ZoneInfo"):
            client.preview({"rrule": "FREQ=DAILY", **given})
    with pytest.raises(ApiError, match="timezone"):
        client.preview({"rrule": "FREQ=DAILY", "start": datetime.fromisoformat("2027-03-22T09:00")})


@pytest.mark.parametrize(
    ("method", "options"), [("create", LATER), ("set", LATER), ("update", {"paused": True}), ("run", {})]
)
def test_a_trace_is_passed_on(method, options):
    def answer(request):
        sent.update(request.headers)
        return httpx.Response(404, json={"errors": []})

    sent, trace = {}, {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "tracestate": "shop=1,bank=2"}
    client = Client("http://xtimer.invalid", "key", transport=httpx.MockTransport(answer))
    with pytest.raises(NotFound):
        getattr(client, method)("a", **options, **trace)

    assert {name: sent[name] for name in trace} == trace
