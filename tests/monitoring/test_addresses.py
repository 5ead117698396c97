"""An app's own alert addresses, added in the console."""

import pytest
from aiohttp import web

from monitoring.alerts import channels
from tests.console.support import words
from tests.monitoring.conftest import address, titles
from tests.stepping import ERROR
from timers.admin import repeated_forms
from timers.models import AuditEntry
from timers.store.editing import removals


def test_an_address_with_a_space_is_kept_whole_and_its_token_is_never_shown(press, receiver, caplog):
    press("add-alert", alert_urls=address(receiver, "/t?+Authorization=Bearer abc123"), name="on-call")
    page = press("test-alert")

    assert receiver.calls[0].headers["Authorization"] == "Bearer abc123"
    assert "took the test message" in words(page) and "on-call Succeeded" in words(page)
    assert "abc123" not in page.text + caplog.text + str(list(AuditEntry.objects.values()))


@pytest.mark.parametrize("between", [",", ", ", " ", ";"])
def test_two_addresses_at_once_are_refused(press, receiver, between):
    page = press("add-alert", alert_urls=address(receiver, "/a") + between + address(receiver, "/b"))
    assert "Add one at a time" in words(page) and page.context["alerts"] == []


def test_each_address_shows_its_own_last_result(press, receiver):
    receiver.handlers["/down"] = lambda call: web.Response(status=500)
    for path in ("/down", "/up"):
        press("add-alert", alert_urls=address(receiver, path))

    page = press("test-alert")

    down, up = page.context["alerts"]
    assert "did not take the test message" in words(page) and down.hint != up.hint
    assert (bool(down.tried_at), down.taken, up.tried_at) == (True, False, None)


def test_an_address_that_is_added_during_an_incident_is_told(api, service, watch, press, receiver):
    api.set("t", {"after": 0}, retry={"max_attempts": 1})
    service.fire(ERROR)
    assert len(watch.during("1m")) == 1
    assert f"?app={api.app.pk}&host=orders%3A8000&state=failed" in watch.last_body

    press("add-alert", alert_urls=address(receiver, "/shop"))

    assert watch.during("8s") == []
    (title,) = titles(receiver, "/shop")
    assert "failed for good at orders:8000" in title
    assert press("caps").context["alerts"][0].taken


def test_a_port_that_cannot_be_is_refused(press):
    page = press("add-alert", alert_urls="json://127.0.0.1:99999/")
    assert "from 1 to 65535" in words(page) and page.context["alerts"] == []


def test_a_failed_test_says_how_far_it_came(press, receiver):
    receiver.handlers["/alerts"] = lambda call: web.Response(status=403)
    press("add-alert", alert_urls=address(receiver))
    assert "was reached, but refused it" in words(press("test-alert"))

    receiver.stop()
    assert "took no connection" in words(press("test-alert"))
    receiver.start()


def test_a_key_is_revoked_while_a_test_message_hangs(api, press, receiver, monkeypatch):
    press("add-alert", alert_urls=address(receiver))
    monkeypatch.setattr(repeated_forms, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(channels, "_notify", lambda *_: bool(press("revoke-key", confirmed="")))

    press("test-alert")

    assert api.get("/timers").status_code == 401


def test_nobody_is_alerted_about_an_app_that_was_removed(api, service, watch):
    api.set("t", {"after": 0}, retry={"max_attempts": 1})
    service.fire(ERROR)
    removals.begin(api.actor)

    assert watch.during("1m") == []
