"""Calls, redirects, token requests and alerts through a real Squid, which alone knows partner.test."""

import asyncio
import socket
import threading
import time
from ipaddress import ip_network

import pytest

from callbacks.guard import Guard, Refused
from callbacks.networks import Networks
from callbacks.proxy import DirectHosts, Proxy
from monitoring.alerts import channels
from monitoring.alerts.messages import SUCCESS, Message
from rig.api import wait_for
from rig.cluster import Embedded
from rig.process import HOST, free_port
from rig.receiver import Receiver
from rig.squid import Squid
from tests.conftest import or_skip
from tests.guards.support import call_to, raw_receiver, send, with_target
from tests.guards.test_real_credentials import SECRET, ca, url  # noqa: F401 (fixtures)
from tests.guards.test_startup import PASSWORD, sentence, xtimer  # noqa: F401 (a fixture)

ALERT = Message(SUCCESS, "A test", "It arrives.")
pytestmark = pytest.mark.usefixtures("names")


@pytest.fixture(scope="module")
def running_squid():
    with or_skip(Squid) as server:
        yield server


@pytest.fixture
def squid(running_squid, settings):
    settings.CALLBACK_PROXY = Proxy.parse(running_squid.url)
    return running_squid


@pytest.fixture
def secure(ca, settings):  # noqa: F811
    settings.CALLBACK_CA_FILE = str(ca.path)
    with Receiver(tls=ca.server()) as running:
        yield running


def partner(receiver, scheme="http"):
    return f"{scheme}://partner.test:{receiver.port}"


def seen(squid, port):
    return [line for line in squid.requests() if f":{port}" in line]


def test_a_call_and_its_redirect_arrive_as_given_and_without_the_login(squid, receiver, secure):
    first = f"{partner(receiver)}/a%2Fb?status=307&header=Location:{secure.url}/next"

    outcome = send(first, json={"order": "订单"}, follow_redirects=True)

    assert (outcome.error, outcome.status_code) == ("", 200)
    [plain], [tunnelled] = receiver.calls, secure.calls
    assert (plain.path, plain.headers["Host"]) == ("/a%2Fb", f"partner.test:{receiver.port}")
    for call in (plain, tunnelled):
        assert call.json() == {"order": "订单"} and "Proxy-Authorization" not in call.headers
    assert wait_for(lambda: seen(squid, secure.port)) == [f"CONNECT {HOST}:{secure.port} 200"]


def test_calls_share_their_tunnels(squid, secure):
    async def ten_at_a_time(kind):
        return [await asyncio.gather(*(kind.send(call_to(secure.url)) for _ in range(10))) for _ in range(30)]

    assert {each.status_code for some in with_target(ten_at_a_time) for each in some} == {200}
    assert len(secure.calls) == 300 and len(wait_for(lambda: seen(squid, secure.port))) <= 20


def test_the_certificate_is_verified_through_the_tunnel(squid, secure):
    assert "certificate is not valid for 'partner.test'" in send(partner(secure, "https")).error
    assert secure.calls == []


def test_a_call_with_oauth2_and_a_client_certificate_succeeds(squid, url, ca, tmp_path):  # noqa: F811
    env = {"XTIMER_CALLBACK_CA_FILE": str(ca.path), "XTIMER_CALLBACK_PROXY": squid.url}
    login = {"token_url": f"{url}/token", "client_id": "xtimer", "client_secret": SECRET, "scope": "write"}
    with Embedded(tmp_path, {**env, "XTIMER_LOG_LEVEL": "debug"}) as running:
        shop = running.create_app("shop")
        shop.put("/endpoints/e", {"url": f"{url}/api", "oauth2": login, "client_certificate": ca.client()})
        shop.put("/timers/t", {"schedule": {"after": 0}, "target": {"endpoint": "e", "path": "/cancel"}})
        [execution] = wait_for(lambda: shop.all("/executions", state="succeeded"))
        [attempt] = shop.get(f"/executions/{execution['id']}").json()["attempts"]
        assert "w0rd" not in running.log

    assert attempt["response"] == "CN=xtimer, tokens: 1"
    assert wait_for(lambda: seen(squid, url.rpartition(":")[2]))[0].startswith("CONNECT")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_fails_is_named_as_the_cause(squid, settings, receiver, scheme):
    def error(host, proxy=squid.url):
        settings.CALLBACK_PROXY = Proxy.parse(proxy)
        outcome = send(f"{scheme}://{host}/")
        assert (outcome.status_code, outcome.may_have_acted) == (None, False)  # so `stop_on` does not apply
        return outcome.error

    here, closed, it = f"{HOST}:{receiver.port}", f"{HOST}:{free_port()}", f"The proxy {squid.address}"
    assert error(here, f"http://{closed}") == f"The proxy {closed} could not be used: Connection refused."
    assert (
        error(here, "http://gone.test:3128") == "The name of the proxy gone.test:3128 could not be resolved."
    )
    for wrong in (squid.url.replace("w0rd", "word"), f"http://{squid.address}"):
        assert error(here, wrong) == f"{it} does not accept the login in XTIMER_CALLBACK_PROXY."
    assert (
        error(f"127.0.0.9:{receiver.port}")
        == f"{it} refused the call to 127.0.0.9:{receiver.port}, with 403."
    )
    assert error(closed) == f"{it} got no answer from {closed}, and answered 503."
    assert receiver.calls == []


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    "answer", [lambda _: time.sleep(1), lambda _: None, lambda to: to.send(b"\5\0\r\n\r\n")]
)
def test_so_is_one_that_hangs_closes_or_speaks_no_http(settings, scheme, answer):
    with raw_receiver(answer) as proxy:
        settings.CALLBACK_PROXY = Proxy.parse(proxy)
        assert f"proxy {settings.CALLBACK_PROXY}" in send(f"{scheme}://partner.test/", timeout="300ms").error


def test_a_receivers_own_refusal_stays_the_receivers(squid, receiver):
    assert send(f"{partner(receiver)}/?status=403").status_code == 403


@pytest.mark.parametrize("host", [HOST, "inside.test", "inside.test.", "0x7f.1", "127.0.0.1."])
def test_the_guard_refuses_what_it_can_see(squid, settings, names, receiver, host):
    settings.CALLBACK_NETWORKS, names["inside.test"] = (
        Networks(frozenset(), (ip_network("127.0.0.2"),)),
        [HOST],
    )

    assert "127.0.0.1 is a loopback address" in send(f"http://{host}:{receiver.port}/").error
    if host != "127.0.0.1.":  # which apprise does not take
        with pytest.raises(Refused, match="127.0.0.1 is a loopback address"):
            channels.send(f"json://{host}:{receiver.port}/", ALERT, Guard())
    assert receiver.calls == []
    # The proxy itself is on a refused address, and what only it can resolve is left to it.
    assert send(partner(receiver)).error == ""


def test_a_lookup_that_hangs_is_left_to_the_proxy(squid, receiver, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: time.sleep(30))

    assert send(partner(receiver), timeout="20s").status_code == 200


def test_so_is_the_lookup_of_an_apps_alert_address(squid, receiver, monkeypatch):
    resolve, sent, answered = socket.getaddrinfo, threading.Event(), threading.Event()

    def hang_for_the_partner(host, *arguments, **options):
        if host == "partner.test":
            sent.wait(20)
            answered.set()
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", hang_for_the_partner)

    assert channels.send(partner(receiver, "json"), ALERT, Guard()) and not answered.is_set()
    sent.set()


def test_a_host_of_no_proxy_is_reached_directly(settings, receiver):
    settings.CALLBACK_PROXY = Proxy.parse(f"http://{HOST}:{free_port()}")
    settings.CALLBACK_NO_PROXY = DirectHosts.parse("127.0.0.0/8")

    assert send(receiver.url).error == "" and channels.send(f"json://{HOST}:{receiver.port}/", ALERT, Guard())


def test_no_proxy_reads_as_curls():
    direct = DirectHosts.parse(" Corp.example, .svc,*.local 10.1.2.3/16,[::1],192.168.0.7,")
    inside = ["corp.example", "a.b.corp.example.", "svc", "x.local", "10.1.9.9", "::1", "192.168.0.7"]
    outside = ["notcorp.example", "corp.example.com", "10.2.0.1", "192.168.0.70", "::2"]

    assert [host for host in inside + outside if host in direct] == inside
    assert all(host in DirectHosts.parse("*") and host not in DirectHosts.parse("") for host in inside)


@pytest.mark.parametrize("guard", [None, Guard()], ids=["the operator's", "an app's"])
def test_alerts_go_through_it_whatever_the_environment_says(
    squid, settings, receiver, secure, monkeypatch, guard
):
    monkeypatch.setenv("http_proxy", f"http://{HOST}:{free_port()}")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", settings.CALLBACK_CA_FILE)

    assert channels.send(f"jsons://{HOST}:{secure.port}/", ALERT, guard)
    settings.CALLBACK_NETWORKS = Networks.parse("127.0.0.2")
    assert channels.send(f"json://partner.test:{receiver.port}/", ALERT, guard)

    assert [call.json()["title"] for call in receiver.calls + secure.calls] == ["xtimer: A test"] * 2
    assert wait_for(lambda: seen(squid, secure.port)) == [f"CONNECT {HOST}:{secure.port} 200"]


@pytest.mark.parametrize("scheme", ["json", "jsons"])
def test_an_alert_that_the_proxy_refuses_says_so(squid, settings, receiver, caplog, scheme):
    settings.CALLBACK_PROXY = Proxy.parse(squid.url.replace("of-squid", "is-wrong"))

    with pytest.raises(Refused, match=f"The proxy {squid.address} .*(login|407)"):
        channels.send(partner(receiver, scheme), ALERT, Guard())
    assert not channels.send(partner(receiver, scheme), ALERT)
    assert f"The proxy {squid.address}" in caplog.text and "w0rd" not in caplog.text


@pytest.mark.parametrize(
    "wrong",
    ["proxy:3128", "http://proxy", "https://proxy:3128", "socks5://proxy:1080", "http://u:1/x@proxy:3128"],
)
def test_a_wrong_url_is_refused(wrong):
    with pytest.raises(ValueError):
        Proxy.parse(wrong)


@pytest.mark.parametrize(
    ("name", "value"),
    [("CALLBACK_PROXY", f"http://u:{PASSWORD}#@proxy:3128"), ("CALLBACK_NO_PROXY", "corp:8080")],
)
def test_a_wrong_setting_stops_startup_with_one_sentence(xtimer, name, value):  # noqa: F811
    assert f"XTIMER_{name} is not valid: set it to" in sentence(xtimer("status", **{name: value}))
