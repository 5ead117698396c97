"""Which failed attempts may have had their effect all the same."""

import socket
from dataclasses import replace

import pytest

from callbacks.networks import Networks
from callbacks.targets.http import client
from callbacks.targets.http.pool import Pool
from rig.cluster import SOURCE
from tests.guards.support import call_to, raw_receiver, send, with_target
from tests.guards.test_answers import CODE, redirect
from tests.guards.test_receivers import answered, reset
from timers.targets import Shortage

pytestmark = [pytest.mark.usefixtures("names"), pytest.mark.timeout(60)]


def status(code, missing=0):
    return answered(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n" % (code, missing))


def acted(outcome):
    assert outcome.error
    return outcome.may_have_acted


@pytest.fixture
def deaf():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}/"


@pytest.mark.parametrize(
    ("answer", "may"),
    [
        *(
            (each, True)
            for each in (reset, answered(b""), answered(b"SSH-2.0\r\n"), lambda peer: peer.recv(1))
        ),
        *((status(code, missing=1), True) for code in (200, 500)),
        *((status(code), True) for code in (202, 502, 504)),
        *((status(code), False) for code in (200, 302, 404, 500, 503)),
    ],
)
def test_a_request_may_have_acted_unless_a_whole_answer_settles_it(answer, may):
    with raw_receiver(answer) as url:
        assert acted(send(url, expect=CODE, timeout=1)) is may


def test_what_was_never_sent_has_not_acted(deaf, receiver, settings):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        handshakes = [f"https://127.0.0.1:{port}/" for port in (silent.getsockname()[1], receiver.port)]
        assert not acted(send([deaf, "http://nowhere.test/", *handshakes], timeout=0.3))
    settings.CALLBACK_NETWORKS = Networks.parse("127.0.0.2")
    assert not acted(send(receiver.url))


def test_any_url_and_any_hop_counts(deaf, receiver):
    gateway, refusing = f"{receiver.url}/?status=504", f"{receiver.url}/?status=500"
    assert acted(send([refusing, gateway, deaf]))
    assert not send([gateway, receiver.url]).may_have_acted  # it has not failed
    assert acted(send(receiver.url + redirect(gateway), follow_redirects=True))
    assert not acted(send(receiver.url + redirect(deaf), follow_redirects=True))
    with raw_receiver(
        answered(f"HTTP/1.1 307 X\r\nLocation: {refusing}\r\nContent-Length: 1\r\n\r\n".encode())
    ) as url:
        assert acted(send(url, follow_redirects=True))


@pytest.mark.parametrize("lacks_the_means", [False, True])
def test_a_request_that_died_with_a_kept_connection_counts_whatever_the_resend_meets(
    lacks_the_means, monkeypatch
):
    async def lacking(*args):
        raise Shortage

    def after_the_first(kind):
        if lacks_the_means:
            monkeypatch.setattr(Pool, "get", lacking)
            monkeypatch.setattr(client, "INSIST_SECONDS", 0.1, raising=False)

    with raw_receiver(lambda peer: (status(500)(peer), peer.recv(65536))) as url:
        outcome = send(url, times=2, between=after_the_first)

    assert (acted(outcome), outcome.status_code) == (True, None if lacks_the_means else 500)


@pytest.mark.parametrize(("answer", "may"), [(reset, True), (status(200), False)])
def test_the_xxl_job_plugin_says_so_too(answer, may, monkeypatch):
    monkeypatch.syspath_prepend(SOURCE / "examples/xxl-job")
    from xtimer_xxl_job import target as plugin

    async def run(http):
        monkeypatch.setattr(plugin, "target_type", lambda name: http)
        target = plugin.XxlJobFields().run_validation({"urls": [url], "job_id": 7, "handler": "settle"})
        return await plugin.XxlJobTarget().send(replace(call_to(url), id="0" * 32, target=target))

    with raw_receiver(answer) as url:
        assert acted(with_target(run)) is may
