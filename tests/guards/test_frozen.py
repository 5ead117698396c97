"""Time in which xtimer does not run is taken from no receiver."""

import asyncio
import socket
import threading
import time
from contextlib import closing

import pytest

from rig.api import wait_for
from rig.receiver import Receiver
from tests.guards.support import PrivateCa, call_to, with_target
from tests.guards.test_endpoints import issuing, login, serving

pytestmark = pytest.mark.timeout(120)

TIMEOUT, FROZEN = 2, 3


def test_calls_and_token_requests_that_are_answered_during_a_freeze_succeed(embedded, receiver):
    is_frozen, issue = threading.Event(), issuing()
    token_server = serving(lambda request: is_frozen.wait(60) and issue(request))
    with token_server as issuer, closing(embedded.create_app("frozen")) as api:
        api.put("/endpoints/orders", {"url": receiver.url, "oauth2": login(issuer.url)}).raise_for_status()
        timers = [
            {"schedule": {"after": 1}, "target": {**where, "timeout": TIMEOUT}, "retry": {"max_attempts": 1}}
            for where in [{"url": f"{receiver.url}/?hang=1"}, {"endpoint": "orders"}] * 10
        ]
        api.post("/batch", {"put": timers}).raise_for_status()
        wait_for(lambda: issuer.seen and len(receiver.calls) == 10)
        embedded.web.freeze()
        try:
            is_frozen.set()
            receiver.release()
            time.sleep(FROZEN)
        finally:
            embedded.web.thaw()
        wait_for(lambda: {each["state"] for each in api.all("/timers")} == {"finished"})

        assert {(each["state"], each["reason"]) for each in api.all("/executions")} == {("succeeded", None)}
    assert len(receiver.calls) == 20


def test_a_lookup_and_a_handshake_outlast_a_halt_and_a_hung_call_still_ends(
    names, tmp_path, settings, monkeypatch
):
    ca, resolve, is_over = PrivateCa(tmp_path), socket.getaddrinfo, threading.Event()
    settings.CALLBACK_CA_FILE, names["orders"] = str(ca.path), ["127.0.0.1"]

    def slowly(*args, **options):
        is_over.wait(60)
        time.sleep(0.05)
        return resolve(*args, **options)

    async def halted(kind):
        monkeypatch.setattr(socket, "getaddrinfo", slowly)
        secure._loop.call_soon_threadsafe(is_over.wait, 60)
        urls = [f"http://orders:{plain.port}", secure.url, f"{plain.url}/?hang=1"]
        calls = asyncio.gather(*(kind.send(call_to(url, timeout=1)) for url in urls))
        await asyncio.sleep(0.1)
        time.sleep(2.1)
        is_over.set()
        return [outcome.error for outcome in await calls]

    with Receiver() as plain, Receiver(tls=ca.server()) as secure:
        assert with_target(halted) == ["", "", f"No answer from 127.0.0.1:{plain.port} within 1s."]
