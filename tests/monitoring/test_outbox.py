"""Addresses take turns, and none is waited for without end."""

import time

import pytest

from monitoring.alerts import channels
from monitoring.alerts.messages import FAILURE, Message
from monitoring.models import Notice
from rig.api import wait_for
from tests.monitoring.conftest import address, titles
from tests.monitoring.test_alerts import fail
from tests.stepping import LocalApi
from timers.store.accounts import apps


@pytest.mark.parametrize("neighbours", [1, 10])
def test_hanging_addresses_delay_neither_the_operator_nor_another_app(
    api, service, watch, receiver, neighbours
):
    def two_looks():
        for _ in range(2):
            watch.look_and_send()

    for number in range(neighbours):
        noisy = LocalApi(f"noisy{number}")
        hanging = [address(receiver, f"/hung?rto=60&-hang=1&-n={number}.{n}") for n in range(16)]
        apps.set_alert_urls(noisy.actor, hanging)
        fail(noisy, service)
    two_looks()
    wait_for(lambda: titles(receiver) and len(receiver.find("/hung")) >= min(16 * neighbours, 100), 10)
    apps.set_alert_urls(api.actor, [address(receiver, "/shop")])
    fail(api, service)

    # No further tick follows, and nothing hangs for less than this wait: so both start with their look.
    two_looks()
    began = time.monotonic()
    wait_for(lambda: titles(receiver, "/shop") and len(titles(receiver)) == 2, 10)
    print(f"Told {time.monotonic() - began:.2f} s after the look")

    assert titles(receiver, "/hung") == [] and len(receiver.find("/hung")) <= 128
    receiver.release()


def test_an_address_that_stays_down_is_tried_every_30_s_and_given_up_after_3_days(watch, receiver, caplog):
    receiver.handlers["/alerts"] = lambda call: 503
    watch.alive = watch.alive[1:]
    watch.during("3m", every="10s")
    tries = len(receiver.calls)
    watch.during("2m", every="10s")
    assert len(receiver.calls) - tries == 4

    watch.alive.append("worker@a:3:0")
    watch.during("1m", every="10s")
    watch.during("4d", every="12h")
    assert not Notice.objects.exists() and "given up" in caplog.text


def test_no_timeout_of_its_own_lets_an_address_hang_for_ever(receiver, monkeypatch):
    monkeypatch.setattr(channels, "SEND_SECONDS", 0.5)

    assert not channels.send(address(receiver, "/hung?rto=9999&-hang=1"), Message(FAILURE, "Title", "Body"))
    receiver.release()


def test_a_service_that_takes_html_gets_the_text_escaped(receiver):
    assert channels.send(address(receiver, "/?format=html"), Message(FAILURE, "Title", "a&b\nc"))
    assert receiver.calls[0].json()["message"].startswith("a&amp;b<br")


def test_a_leader_that_loses_its_lease_while_it_prepares_leaves_the_message_to_the_next(
    api, service, watch, receiver, clock, monkeypatch
):
    recipient = channels.recipient

    def slowly(url):
        monkeypatch.setattr(channels, "recipient", recipient)
        clock.advance("6s")
        watch.watchers[1].send()
        return recipient(url)

    monkeypatch.setattr(channels, "recipient", slowly)
    fail(api, service)

    assert len(watch.during("12s")) == 1
