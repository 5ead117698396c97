"""One client, used by several processes or event loops."""

import asyncio
import gc
import json
import os
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import psutil
import pytest
from asgiref.sync import async_to_sync
from xtimer_client import AsyncClient

from rig.cluster import SOURCE
from rig.webservers import Gunicorn
from tests.conftest import or_skip

LATER = {"schedule": {"after": "1h"}, "target": {"url": "http://127.0.0.1:9/"}}
PRELOADED = """
import asyncio, httpx, json, os, selectors
from xtimer_client import AsyncClient, Client

options = {"timeout": 10, "retries": 0, "trust_env": False}
plain, pooled = Client(**options), Client(**options, transport=httpx.HTTPTransport())
awaited = AsyncClient(**options)
loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
get = {"plain": plain.get, "pooled": pooled.get}
get["async"] = lambda name: loop.run_until_complete(awaited.get(name))
for each in get.values():
    each("0")

def application(environ, start_response):
    _, kind, name = environ["PATH_INFO"].split("/")
    answers = [get[kind](name).name for _ in range(10)]
    start_response("200 OK", [])
    return [json.dumps([os.getpid(), answers]).encode()]
"""


@pytest.fixture(scope="module")
def api(embedded):
    return embedded.create_app(f"sharing-{uuid4().hex[:8]}")


@pytest.fixture(scope="module")
def gunicorn(api):
    def server():
        api.post("/batch", {"put": [{"name": str(n), **LATER} for n in range(12)]}).raise_for_status()
        made = Gunicorn(PRELOADED, workers=3)
        # Debian's gunicorn is another Python's, which finds httpx and its pure-Python needs by this path.
        path = os.pathsep.join([str(SOURCE / "client"), os.path.dirname(httpx.__path__[0])])
        made.command.insert(1, "--preload")
        made.env |= {"XTIMER_URL": api.url, "XTIMER_API_KEY": api.key, "PYTHONPATH": path}
        return made

    with or_skip(server) as running:
        yield running


@pytest.mark.parametrize("kind", ["plain", "pooled", "async"])
def test_each_worker_of_a_preloaded_gunicorn_gets_its_own_answers(gunicorn, kind):
    def ask(name):
        return json.loads(httpx.get(f"{gunicorn.url}/{kind}/{name}", timeout=60, trust_env=False).text)

    with ThreadPoolExecutor(6) as threads:
        workers, answers = zip(*threads.map(ask, range(12)), strict=True)

    assert list(answers) == [[str(n)] * 10 for n in range(12)]
    assert len(set(workers)) > 1


def by_run(method):
    return lambda *args, **options: asyncio.run(method(*args, **options))


@pytest.mark.parametrize("blocking", [by_run, async_to_sync])
@pytest.mark.parametrize("has_own_transport", [False, True])
def test_an_async_client_serves_one_loop_after_another(api, blocking, has_own_transport):
    options = {"transport": httpx.AsyncHTTPTransport()} if has_own_transport else {}
    client, prefix = AsyncClient(api.url, api.key, timeout=30, retries=0, **options), uuid4().hex
    for n in range(3):
        blocking(client.create)(f"{prefix}-{n}", **LATER)
    blocking(client.close)()

    assert len(api.all("/timers", prefix=prefix)) == 3


def test_loops_in_threads_share_a_client_and_leave_no_connection(api):
    def connections():
        port = httpx.URL(api.url).port
        return {each.laddr for each in psutil.Process().net_connections() if each.raddr[1:] == (port,)}

    client, names = AsyncClient(api.url, api.key, timeout=30, retries=0), [uuid4().hex for _ in range(30)]
    before = connections()
    gc.disable()
    try:
        with ThreadPoolExecutor(4) as threads:
            made = list(threads.map(lambda name: by_run(client.create)(name, **LATER).name, names))
        assert (made, connections() - before) == (names, set())
    finally:
        gc.enable()


def test_a_loop_keeps_its_connection(receiver):
    async def ports():
        async with AsyncClient(receiver.url, "key", event_hooks={"response": [note]}) as client:
            for _ in range(3):
                await client.request("DELETE", "/a")

    async def note(response):
        used.add(response.extensions["network_stream"].get_extra_info("client_addr"))

    used = set()
    receiver.handlers["/api/v1/a"] = lambda call: 204
    asyncio.run(ports())

    assert len(used) == 1
