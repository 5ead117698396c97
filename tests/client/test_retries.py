"""Against a stand-in for the service, which can fail on cue."""

import asyncio
import inspect

import pytest
from aiohttp import web
from xtimer_client import ApiError, AsyncClient, Client, NotFound, Unreachable, XtimerError, _exchange

from rig.process import free_port
from rig.receiver import Receiver

ALARM = {"schedule": {"after": 60}, "target": {"url": "http://127.0.0.1:9/"}}
GONE = (404, {"errors": [{"attr": None, "code": "not_found", "detail": "No such timer."}]})


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr(_exchange, "FIRST_PAUSE", 0.001)
    with Receiver() as server:

        def answer(path, *replies):
            """A status, or a status and its JSON, for each request in turn."""
            queue = [web.json_response(r[1], status=r[0]) if isinstance(r, tuple) else r for r in replies]
            server.handlers[f"/api/v1{path}"] = lambda call: queue.pop(0)

        server.answer = answer
        yield server


@pytest.fixture(params=["sync", "async"])
def call(request, service):
    def run(method, *args, url=service.url, **options):
        async def awaited():
            async with AsyncClient(url, "key", retries=2) as client:
                return await getattr(client, method)(*args, **options)

        if request.param == "async":
            return asyncio.run(awaited())
        with Client(url, "key", retries=2) as client:
            return getattr(client, method)(*args, **options)

    return run


def test_a_retried_create_carries_the_same_name(service, call):
    service.answer("/timers", 502, 503, (200, {"name": "n"}))
    call("create", **ALARM)

    assert len(service.calls) == 3
    assert len({sent.json()["name"] for sent in service.calls}) == 1


@pytest.mark.parametrize(
    ("method", "path", "options"), [("run", "/timers/a/run", {}), ("set", "/timers/a", ALARM)]
)
def test_a_request_that_could_fire_twice_is_resent_only_if_it_had_no_effect(
    service, call, method, path, options
):
    service.answer(path, 429, 504, (200, {}))
    with pytest.raises(ApiError) as caught:
        call(method, "a", **options)

    assert (caught.value.status, len(service.calls)) == (504, 2)


def test_a_delete_whose_reply_was_lost_is_not_an_error(service, call):
    service.answer("/timers/a", 504, GONE, GONE)

    assert call("delete", "a") == "unknown"
    with pytest.raises(NotFound):
        call("delete", "a")


def test_a_proxys_404_does_not_mean_that_the_timer_is_gone(service, call):
    service.answer("/timers/a", 404)
    with pytest.raises(ApiError) as caught:
        call("delete", "a")

    assert not isinstance(caught.value, NotFound)


def test_retries_end(service, call):
    service.answer("/timers/a", 503, 503, 503, 503)
    with pytest.raises(ApiError):
        call("get", "a")
    with pytest.raises(Unreachable):
        call("get", "a", url=f"http://127.0.0.1:{free_port()}")

    assert len(service.calls) == 3


@pytest.mark.parametrize("name", ["", "..", "a/pause"])
def test_a_name_cannot_reach_another_route(service, call, name):
    with pytest.raises(XtimerError, match="name"):
        call("delete", name)

    assert service.calls == []


def test_both_clients_have_the_same_methods():
    def methods(kind):
        return {name: inspect.signature(f).parameters for name, f in vars(kind).items() if name[0] != "_"}

    assert methods(AsyncClient) == methods(Client)
