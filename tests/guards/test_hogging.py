"""Clients that stall or idle, against both real web servers. Other apps and the probes are still answered."""

import http.client
import resource
import socket
from contextlib import ExitStack, closing

import psutil
import pytest

from rig.api import wait_for
from rig.cluster import SOURCE, Cluster, Embedded
from rig.process import HOST, free_port
from tests.api.support import timer
from tests.tables import with_tables

MIB = 1 << 20
# Far below the time for which a stalled body or an idle connection is borne.
SECONDS = 10
USUAL_DESCRIPTORS = 1024


@pytest.fixture(scope="module", params=["up", "cluster"])
def site(request, tmp_path_factory):
    if request.param == "up":
        deployment = Embedded(tmp_path_factory.mktemp("data"))
    else:
        database = with_tables(request.getfixturevalue("database_server"), "hogging")
        deployment = Cluster(database, request.getfixturevalue("redis_server").url, dispatchers=0, workers=0)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (USUAL_DESCRIPTORS, limits[1]))  # for the server to inherit
    try:
        with deployment:
            resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
            deployment.apps = [deployment.create_app(name) for name in ("bystander", "one", "other")]
            yield deployment
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield stack


def stall(port, key, request, declared, sent):
    connection = socket.create_connection((HOST, port), SECONDS)
    headers = f"Host: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {declared}"
    connection.sendall(f"{request} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + b" " * sent)
    return connection


def assert_harmless(site):
    bystander = site.apps[0]
    options = {"timeout": SECONDS, "headers": {"Connection": "close"}}
    assert bystander.post("/timers", timer(), **options).status_code == 201
    assert bystander.get("/timers", **options).status_code == 200
    assert bystander.post("/batch", content=b"{}".rjust(MIB), **options).status_code == 200
    assert (site.status("/healthz"), site.status("/readyz")) == (200, 200)
    web = psutil.Process(site.web.pid)
    assert max(each.memory_info().rss for each in (web, *web.children())) < 400_000_000


@pytest.mark.parametrize(
    ("apps", "each", "request_line", "declared", "sent"),
    [
        (2, 8, "POST /api/v1/batch", MIB, MIB // 2),
        (2, 30, "POST /api/v1/batch", 8 * MIB, 7 * MIB),
        (1, 200, "PUT /api/v1/timers/a", 200, 100),
    ],
    ids=["batches", "large batches", "puts"],
)
def test_bodies_that_stall_hold_up_nobody(site, opened, apps, each, request_line, declared, sent):
    for app in site.apps[1 : 1 + apps] * each:
        opened.enter_context(stall(site.port, app.key, request_line, declared, sent))

    assert_harmless(site)

    opened.close()
    whole = b"{}".rjust(8 * MIB)
    wait_for(lambda: site.apps[1].post("/batch", content=whole).status_code == 200, SECONDS)


def test_idle_connections_hold_up_nobody(site, opened):
    for _ in range(2500):
        idle = opened.enter_context(closing(http.client.HTTPConnection(HOST, site.port, timeout=SECONDS)))
        idle.request("GET", "/api/v1/")
        idle.getresponse().read()

    assert_harmless(site)


def test_a_body_has_a_deadline(tmp_path, opened):
    (tmp_path / "sitecustomize.py").write_text(
        "from xtimer_project.roles import bodies\nbodies.BODY_SECONDS = 0.5"
    )
    both, port = Embedded(tmp_path / "data", {"PYTHONPATH": f"{tmp_path}:{SOURCE}"}), free_port()
    opened.enter_context(both)
    both.add("web", "--port", str(port), "--processes", "1", probe=f"http://{HOST}:{port}/healthz").start()

    for server in (both.port, port):
        for declared in (200, MIB):
            with stall(server, "any", "PUT /api/v1/timers/a", declared, 100) as connection:
                assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408 ")
