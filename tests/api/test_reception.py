"""Who gets a thread, and room for a body, while others have many."""

import asyncio
import threading
from contextlib import ExitStack

import pytest

from tests.api.support import target
from timers.store import pool
from xtimer_project.roles import reception
from xtimer_project.roles.bodies import Body


@pytest.mark.parametrize(
    ("stuck_path", "keys", "path"),
    [("/api/v1/timers", 1, "/api/v1/time"), ("/api/v1/timers", 50, "/healthz"), ("/admin/", 1, "/readyz")],
)
def test_stuck_requests_leave_threads_for_other_keys_and_the_probes(monkeypatch, stuck_path, keys, path):
    monkeypatch.setattr(reception, "THREADS", 8)
    freed = threading.Event()

    def application(environ, start_response):
        if environ["PATH_INFO"] == stuck_path:
            freed.wait(30)
        start_response("200 OK", [])
        return [b""]

    async def run():
        answer = reception.Reception(application).answer
        stuck = [answer({"PATH_INFO": stuck_path, "HTTP_AUTHORIZATION": str(n % keys)}) for n in range(50)]
        try:
            beside = await asyncio.wait_for(answer({"PATH_INFO": path, "HTTP_AUTHORIZATION": "other"}), 10)
            assert threading.active_count() - before <= 8
        finally:
            freed.set()
        return [beside, *await asyncio.gather(*stuck)]

    before = threading.active_count()
    assert [reply.status for reply in asyncio.run(run())] == [200] * 51


def test_a_key_with_too_many_large_bodies_is_told_so_and_may_still_send_small_ones():
    def arrived(key, size):
        (body := Body(key, str(size))).add(b" " * size)
        stack.callback(body.discard)
        return (refusal := reception.refusal_of(body)) and refusal.status

    with ExitStack() as stack:
        assert [arrived("one", 8 << 20) for _ in range(7)] == [None] * 6 + [429]
        assert (arrived("one", 1000), arrived("other", 8 << 20)) == (None, None)
    with ExitStack() as stack:
        assert arrived("one", 8 << 20) is None


def test_only_a_small_create_is_read_before_its_turn_for_a_connection(api, monkeypatch):
    turns, long = [], pool.long
    monkeypatch.setattr(pool, "long", lambda owner: turns.append(owner) or long(owner))

    assert (api.post("/timers", target(body="x")).status_code, turns) == (201, [])
    assert (api.post("/timers", target(body="x" * 40_000)).status_code, set(turns)) == (201, {api.app.pk})
