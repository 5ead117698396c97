"""The guard on real connections, to this test's own receivers on loopback."""

import pytest

from callbacks.guard import Guard
from callbacks.networks import Networks
from callbacks.targets.http import sockets
from rig.receiver import Receiver
from tests.api.support import refusal, target
from tests.guards.support import send
from timers.store import heartbeats

SPELLINGS = [
    *(
        "127.0.0.1",
        "127.1",
        "2130706433",
        "0x7f000001",
        "0x7f.1",
        "0177.0.0.1",
        "127.000.000.001",
        "127.0.0.1.",
    ),
    *("[::ffff:127.0.0.1]", "[::ffff:7f00:1]", "①②⑦.0.0.1", "127.0.0.2@127.0.0.1", "shop.test", "SHOP.test"),
]


@pytest.fixture
def allowed(names, settings):
    """A receiver on the one allowed address. The `receiver` fixture is on one that is not."""
    settings.CALLBACK_NETWORKS = Networks.parse("127.0.0.2")
    with Receiver("127.0.0.2") as running:
        yield running


def test_no_spelling_of_a_refused_address_is_called(allowed, receiver, names):
    names["shop.test"] = ["127.0.0.1"]
    assert send(allowed.url).status_code == 200
    for host in SPELLINGS:
        error = send(f"http://{host}:{receiver.port}/").error
        assert error.startswith("Not called") or (host.endswith(".") and "resolved" in error), (host, error)
    assert receiver.calls == []


def test_a_name_is_judged_again_when_its_answer_changes(allowed, names):
    def change(kind):
        names["shop.test"] = ["127.0.0.1"]
        kind.client.pool._resolver._lookups.clear()  # as after ten seconds

    refused = Receiver()
    refused.port, names["shop.test"] = allowed.port, ["127.0.0.2"]
    with refused:
        outcome = send(f"http://shop.test:{allowed.port}/?header=Connection:close", times=2, between=change)
    assert "127.0.0.1 is a loopback address, which XTIMER_CALLBACK_NETWORKS does not allow" in outcome.error
    assert (len(allowed.calls), len(refused.calls)) == (1, 0)


def test_of_a_names_addresses_only_an_allowed_one_is_called(allowed, receiver, names):
    names["shop.test"] = ["127.0.0.1", "127.0.0.2"]
    assert send(f"http://shop.test:{allowed.port}/").status_code == 200
    names["shop.test"] = ["127.0.0.1", "::ffff:127.0.0.1"]
    assert send(f"http://shop.test:{receiver.port}/").error.startswith("Not called: 127.0.0.1")


@pytest.mark.parametrize("server", ["database", "broker", "web"])
def test_xtimers_own_servers_are_refused_on_an_allowed_network(
    db, names, receiver, settings, monkeypatch, server
):
    """The receiver stands in for the server."""
    monkeypatch.setattr(sockets, "guard", Guard())
    names["own.test"] = ["127.0.0.1"]
    sockets.guard.refresh()
    assert send(receiver.url).status_code == 200
    if server == "database":
        monkeypatch.setitem(settings.DATABASES["default"], "HOST", "own.test")
        monkeypatch.setitem(settings.DATABASES["default"], "PORT", receiver.port)
    elif server == "broker":
        settings.BROKER_URL = f"redis://own.test:{receiver.port}/0"
    else:
        heartbeats.heartbeat("web@test", 0, [("127.0.0.1", receiver.port)])
    sockets.guard.refresh()
    for host in ("127.0.0.1", "own.test", "[::ffff:127.0.0.1]"):
        assert "one of xtimer's own servers" in send(f"http://{host}:{receiver.port}/").error
    assert len(receiver.calls) == 1


def test_a_redirect_does_not_lead_round_the_guard(allowed, receiver):
    assert send(f"{allowed.url}/?status=307&header=Location:{receiver.url}").status_code == 307
    assert receiver.calls == []


def test_proxy_variables_do_not_lead_round_the_guard(allowed, receiver, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, allowed.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert send(receiver.url).error.startswith("Not called")
    assert allowed.calls == receiver.calls == []


def test_an_address_that_is_not_allowed_is_refused_already_when_the_timer_is_set(api, settings, receiver):
    settings.CALLBACK_NETWORKS = Networks.parse("public,private")
    attr, detail = refusal(api.post("/timers", target(url=receiver.url)))
    assert attr == "target.url"
    assert "XTIMER_CALLBACK_NETWORKS" in detail
