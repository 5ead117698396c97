"""Kept-alive connections: used again when that is safe, and never to answer the wrong call."""

import pytest

from tests.guards.support import raw_receiver, send

pytestmark = pytest.mark.usefixtures("names")

EMPTY = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
TWO_PIECES = b"HTTP/1.1 200 OK\r\nContent-Length: 32726\r\n\r\n".ljust(32768, b"x")


@pytest.mark.parametrize(
    ("answer", "method", "connections"),
    [
        (EMPTY, "POST", 1),
        (b"HTTP/1.1 204 No Content\r\n\r\n", "POST", 1),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + EMPTY, "POST", 1),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", "GET", 1),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n" + b"x" * 9000, "POST", 1),
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", "POST", 3),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", "POST", 3),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", "HEAD", 3),
        (EMPTY + b"HTTP/1.1 500 Unasked\r\nContent-Length: 0\r\n\r\n", "POST", 3),
        (EMPTY + b"stray bytes", "POST", 3),
        (TWO_PIECES, "POST", 1),
        (TWO_PIECES + b"stray bytes", "POST", 3),
    ],
    ids=[
        *("empty", "204", "100", "chunked", "long", "close", "HTTP/1.0", "HEAD", "two answers", "stray"),
        *("two pieces", "stray after a piece"),
    ],
)
def test_a_connection_is_used_again_only_after_a_clean_answer(answer, method, connections):
    peers = []

    def serve(peer):
        peers.append(peer)
        peer.sendall(answer)
        while peer.recv(65536):
            peer.sendall(answer)

    with raw_receiver(serve) as url:
        outcome = send(url, times=3, method=method)

    assert (outcome.error, len(peers)) == ("", connections)


@pytest.mark.parametrize("path", ["/a/../b", "/%2e%2E/x", "//a//", "/?", "/?q='a'&b=[1]|{2}", "/a;b=%zz"])
def test_a_stored_path_is_sent_as_it_is(receiver, path):
    send(receiver.url + path)

    assert [call.raw_path for call in receiver.calls] == [path]
