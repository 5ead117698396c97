"""An app's own addresses obey the address guard. Only 127.0.0.2 is allowed, and `receiver` is beside it."""

import re
import select
import socket
from ipaddress import ip_network
from pathlib import Path

import apprise
import pytest
from aiohttp import web

from callbacks.networks import Networks
from monitoring.alerts.channels import OPERATORS_ONLY
from rig.receiver import Receiver
from tests.console.support import words
from tests.monitoring.conftest import address, titles
from tests.monitoring.test_alerts import fail
from timers.store import heartbeats
from timers.store.accounts import apps

ALLOWED = "127.0.0.2"
NOT_ALLOWED = "127.0.0.1 is a loopback address, which XTIMER_CALLBACK_NETWORKS does not allow."
FORMS = [
    "json://127.0.0.1:{port}/x?method=DELETE",
    "jsons://inside.test:{port}/",
    "xml://[::ffff:127.0.0.1]:{port}/",
    "form://inside.test:{port}/",
    "gotify://inside.test:{port}/t0ken",
    "ntfy://inside.test:{port}/topic?mode=private",
    "mmost://inside.test:{port}/t0ken",
    "mailto://inside.test:{port}?from=a@example.com&to=b@example.com",
    "mailtos://u:p@example.com:{port}?smtp=inside.test",
    "irc://127.0.0.1:{port}/#ops",
    "rsyslog://127.0.0.1:{port}",
]


@pytest.fixture(autouse=True)
def names(settings, monkeypatch):
    """A stub resolver's table. Nothing else resolves."""
    settings.CALLBACK_NETWORKS = Networks(frozenset(), (ip_network(ALLOWED),))
    table, real = {"inside.test": "127.0.0.1"}, socket.getaddrinfo

    def resolve(host, port, family=0, type=0, proto=0, flags=0):
        return real(table.get(host, host), port, family, type, proto, socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return table


@pytest.fixture
def allowed():
    with Receiver(host=ALLOWED) as running:
        yield running


@pytest.fixture
def inside():
    """A port that no app may reach, by TCP or by UDP. The test fails if one did."""
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(tcp.getsockname())
        yield tcp.getsockname()[1]
        assert select.select([tcp, udp], [], [], 0)[0] == []


@pytest.mark.parametrize("form", FORMS)
def test_an_address_outside_the_allowed_networks_is_not_saved(press, inside, form):
    page = press("add-alert", alert_urls=form.format(port=inside))

    assert NOT_ALLOWED in words(page) and page.context["alerts"] == []


def test_stored_ones_are_not_called_but_the_operators_are(api, service, watch, inside, caplog):
    apps.set_alert_urls(api.actor, [form.format(port=inside) for form in FORMS])
    fail(api, service)

    assert watch.during("8s") == ["1 execution of shop failed for good at orders:8000"]
    assert caplog.text.count(NOT_ALLOWED) == len(FORMS)


def test_a_name_that_resolves_elsewhere_later_is_not_called(press, names, allowed, receiver):
    names["moves.test"] = ALLOWED
    press("add-alert", alert_urls=f"json://moves.test:{receiver.port}/")
    names["moves.test"] = "127.0.0.1"

    page = press("test-alert")

    assert NOT_ALLOWED in words(page) and receiver.calls == []
    assert page.context["alerts"][0].tried_at and not page.context["alerts"][0].taken


def test_saving_sends_nothing_and_an_allowed_address_is_told(api, service, watch, press, allowed):
    press("add-alert", alert_urls=address(allowed))
    assert allowed.calls == []

    fail(api, service)
    assert watch.during("8s") == titles(allowed) != []


def test_a_redirect_does_not_lead_round_the_guard(press, allowed, receiver):
    allowed.handlers["/alerts"] = lambda call: web.Response(status=307, headers={"Location": receiver.url})
    press("add-alert", alert_urls=address(allowed))

    assert NOT_ALLOWED in words(press("test-alert"))
    assert (len(allowed.calls), receiver.calls) == (1, [])


def test_nor_does_a_proxy_of_the_environment(press, allowed, receiver, names, monkeypatch):
    names["moves.test"] = ALLOWED
    press("add-alert", alert_urls=f"json://moves.test:{receiver.port}/")
    names["moves.test"] = "127.0.0.1"
    monkeypatch.setenv("http_proxy", allowed.url)
    monkeypatch.setenv("no_proxy", "")

    assert NOT_ALLOWED in words(press("test-alert"))
    assert allowed.calls == receiver.calls == []


def test_xtimers_own_servers_are_refused_on_an_allowed_network(api, service, watch, press, allowed, clock):
    """The receiver stands in for a web server."""
    press("add-alert", alert_urls=address(allowed))
    heartbeats.heartbeat("web@test", clock.now, [(ALLOWED, allowed.port)])
    fail(api, service)

    assert len(watch.during("8s")) == 1 and allowed.calls == []
    assert "own servers" in words(press("add-alert", alert_urls=address(allowed, "/other")))


def test_this_machines_log_and_files_are_not_for_apps(press, tmp_path):
    (template := tmp_path / "private.json").write_text("{}")

    for url in ("syslog://", f"workflow://{ALLOWED}:1/abc/def?template={template}"):
        page = press("add-alert", alert_urls=url)
        assert "only in XTIMER_ALERT_URLS" in words(page) and page.context["alerts"] == []


def test_every_plugin_of_apprise_connects_where_the_guard_sees_it_or_is_the_operators():
    """A release of apprise that brings another way to connect fails here, until someone has read it."""
    over_python_sockets = {"amqp", "aprs", "cups", "deltachat", "email", "growl", "irc", "rsyslog", "smpp"}
    no_connection_of_their_own = {"__init__", "base", "guilded", "jellyfin"}
    known = OPERATORS_ONLY | over_python_sockets | no_connection_of_their_own
    plugins, sources = Path(apprise.__file__).with_name("plugins"), {}
    for path in plugins.rglob("*.py"):
        name = path.relative_to(plugins).parts[0].removesuffix(".py")
        sources[name] = sources.get(name, "") + path.read_text("utf-8")

    assert len(sources) > 100
    assert {name for name in sources if "import requests" not in sources[name]} <= known
    elsewhere = re.compile(r"threading\.Thread\(|Executor\(|import (subprocess|ctypes)")
    assert {name for name in sources if elsewhere.search(sources[name])} <= OPERATORS_ONLY
