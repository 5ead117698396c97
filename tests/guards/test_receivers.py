"""Whatever a receiver does, the attempt ends, keeps little, and says what happened."""

import gzip
import socket
import struct
import time

import pytest

from rig.receiver import Receiver
from tests.guards.support import PrivateCa, raw_receiver, send

pytestmark = [pytest.mark.usefixtures("names"), pytest.mark.timeout(60)]

OK = b"HTTP/1.1 200 OK\r\n"
# Far more than fits in the buffers between the two sides. Getting it all sent means that it was read.
FLOOD = 64 << 20


def answered(data):
    return lambda peer: peer.sendall(data)


def dripping(start):
    def answer(peer):
        peer.sendall(start)
        while True:
            time.sleep(0.02)
            peer.sendall(b"x")

    return answer


def reset(peer):
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


@pytest.mark.parametrize(
    ("answer", "timeout", "words"),
    [
        (lambda peer: peer.recv(1), 0.3, "within 300ms"),
        (dripping(OK + b"Slow: "), 0.3, "within 300ms"),
        (reset, 30, "reset the connection before answering"),
        (answered(b""), 30, "closed the connection before answering"),
        (answered(b"SSH-2.0-OpenSSH\r\n\r\n"), 30, "not valid HTTP"),
    ],
    ids=["hangs", "drips headers", "resets", "closes", "is not HTTP"],
)
def test_a_receiver_that_gives_no_answer_leaves_an_error_in_plain_words(answer, timeout, words):
    with raw_receiver(answer) as url:
        outcome = send(url, timeout=timeout)
    assert words in outcome.error
    assert outcome.status_code is None


def test_an_answer_need_not_be_text():
    with raw_receiver(answered(OK + b"\r\n\xff\xfe\x00")) as url:
        outcome = send(url)
    assert (outcome.error, outcome.status_code) == ("", 200)


@pytest.mark.parametrize(
    ("start", "piece", "status"),
    [
        (OK + b"Long: ", b"x", None),
        (OK, b"Many: x\r\n", None),
        (b"", b"HTTP/1.1 103 Early Hints\r\n\r\n", None),
        (b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n", b"x", 101),
    ],
    ids=["header", "headers", "hints", "upgrade"],
)
def test_an_endless_head_is_not_read(start, piece, status):
    sent = []

    def flood(peer):
        peer.sendall(start)
        while sum(sent) < FLOOD:
            peer.sendall(block := piece * (65536 // len(piece)))
            sent.append(len(block))

    with raw_receiver(flood) as url:
        outcome = send(url, timeout=2 if b"Hints" in piece else 30)
    assert (outcome.status_code, bool(outcome.error)) == (status, True)
    assert len(outcome.response) <= 1024
    assert sum(sent) < FLOOD / 2


def test_compressed_bulk_is_not_unpacked():
    with raw_receiver(
        answered(OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"x" * (8 << 20)))
    ) as url:
        outcome = send(url)
    assert outcome.status_code == 200
    assert outcome.response.startswith("\x1f")
    assert len(outcome.response) <= 1024


def test_a_kept_alive_connection_that_the_receiver_closed_fails_no_call():
    with raw_receiver(answered(OK + b"Content-Length: 0\r\n\r\n")) as url:
        assert send(url, times=3).status_code == 200


def test_nobody_listening_and_an_unknown_name_are_told_apart():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "Connection refused" in send(f"http://127.0.0.1:{deaf.getsockname()[1]}/").error
    assert "could not be resolved" in send("http://nowhere.test/").error


@pytest.mark.parametrize(
    ("header", "wait"),
    [
        ("3", 3000),
        ("Fri, 01 Jan 2027 00:01:00 GMT", 60_000),
        ("Fri Jan  1 00:01:00 2027", 60_000),
        ("Fri, 01 Jan 2027 00:01:00 -0000", 60_000),
        ("Thu, 01 Jan 2026 00:00:00 GMT", 0),
        ("-1", None),
        ("soon", None),
    ],
)
def test_retry_after_is_read_in_every_form_of_http(header, wait):
    with raw_receiver(answered(f"HTTP/1.1 503 Busy\r\nRetry-After: {header}\r\n\r\n".encode())) as url:
        outcome = send(url)
    assert (outcome.status_code, outcome.retry_after) == (503, wait)


@pytest.mark.parametrize("echo", ["Bearer token-123456", "token-123456", "p@ss-word", "p%40ss-word"])
@pytest.mark.parametrize("after", [0, 1016])
def test_a_secret_that_the_receiver_echoes_is_masked_also_where_the_answer_is_cut(echo, after):
    with raw_receiver(answered(OK + b"\r\n" + b"." * after + echo.encode())) as url:
        outcome = send(url.replace("//", "//u:p%40ss-word@"), headers={"X-Auth": "Bearer token-123456"})
    assert outcome.response == "." * after + "********"


def test_https_works_with_a_private_ca_and_a_bad_certificate_is_named(tmp_path, settings):
    ca = PrivateCa(tmp_path)
    with Receiver(tls=ca.server()) as good:
        assert "certificate of 127.0.0.1" in send(good.url).error
        settings.CALLBACK_CA_FILE = str(ca.path)
        assert send(good.url).status_code == 200
        assert len(good.calls) == 1
    for tls, words in ((ca.server(days=-1), "expired"), (ca.server("127.0.0.2"), "mismatch")):
        with Receiver(tls=tls) as bad:
            assert words in send(bad.url).error
    with Receiver() as plain:
        assert "Does it serve HTTPS?" in send(plain.url.replace("http", "https")).error
