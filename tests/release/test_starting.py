"""Every role starts and works, from an awkward folder. `make lowest` runs this on the oldest libraries."""

import os
import re
import subprocess
import sys

import httpx
import pytest

from rig.api import wait_for
from rig.certificates import certify
from rig.cluster import SOURCE, Cluster
from rig.process import HOST, free_port
from rig.servers import Redis
from tests.conftest import or_skip
from tests.tables import with_tables

# Names that xtimer, its libraries or Python itself import.
DECOYS = [
    "callbacks",
    "timers",
    "monitoring",
    "xtimer_project",
    "celery",
    "signal",
    "pickle",
    "multiprocessing",
]


class TlsRedis(Redis):
    """Its certificate is for 127.0.0.1, and not for `localhost`."""

    def __init__(self, folder):
        self.ca, certificate, self.tls_port = folder / "ca.pem", folder / "server.pem", free_port()
        certify([HOST], self.ca, certificate)
        files = [f"tls-cert-file {certificate}", f"tls-key-file {certificate}"]
        super().__init__(f"tls-port {self.tls_port}", "tls-auth-clients no", *files)

    def tls_url(self, host):
        return f"rediss://{host}:{self.tls_port}/0?ssl_ca_certs={self.ca}"


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with or_skip(lambda: TlsRedis(tmp_path_factory.mktemp("tls"))) as server:
        yield server


@pytest.fixture(scope="module")
def running(database_server, redis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("somebodys-project")
    for name in DECOYS:
        (folder / f"{name}.py").write_text("raise SystemExit('a file of the current folder was imported')")
    env = {"PYTHONPATH": os.pathsep.join([str(SOURCE), str(SOURCE / "client")])}
    options = {"beat": True, "flower": True, "web_args": ["--host", "localhost", "--processes", "1"]}
    url = with_tables(database_server, "starting")
    cluster = Cluster(url, redis.tls_url(HOST), 1, 1, env=env, source=folder, **options)
    # The installed script, because `python -m` itself asks for the current folder.
    script = [sys.executable, os.path.join(os.path.dirname(sys.executable), "xtimer")]
    for role in cluster.processes:
        role.command[: len(cluster.command)] = script
    cluster.command = script
    with cluster:
        yield cluster


def test_an_applied_timer_fires_and_shows_in_flower(running, receiver, tmp_path):
    shop = running.create_app("shop")
    running.env |= {"XTIMER_URL": running.url, "XTIMER_API_KEY": shop.key}
    file = tmp_path / "timers.yaml"
    file.write_text(f"timers: [{{name: a, schedule: {{after: 3s}}, target: {{url: '{receiver.url}'}}}}]")
    running.run("apply", str(file))

    wait_for(lambda: shop.all("/executions", timer="a", state="succeeded"))
    assert len(receiver.calls) == 1
    login = ("admin", running.env["XTIMER_FLOWER_PASSWORD"])
    with httpx.Client(base_url=running.flower_url, auth=login, trust_env=False, timeout=60) as flower:
        wait_for(lambda: flower.get("/workers?json=1").json()["data"], interval=0.3)
    assert "Traceback" not in running.log


def test_the_console_the_reference_and_the_metrics_are_served(running):
    running.env["DJANGO_SUPERUSER_PASSWORD"] = "a password"
    running.run("createsuperuser", "--noinput", "--username", "ada", "--email", "ada@example.com")
    token = {"Authorization": f"Bearer {running.env['XTIMER_METRICS_TOKEN']}"}
    with httpx.Client(base_url=running.url, trust_env=False, timeout=60) as web:
        csrf = re.search(r'csrfmiddlewaretoken" value="(\w+)', web.get("/admin/login/").text)[1]
        web.post(
            "/admin/login/", data={"username": "ada", "password": "a password", "csrfmiddlewaretoken": csrf}
        )
        pages = [
            "/admin/",
            "/admin/timers/timer/",
            "/admin/timers/execution/",
            "/api/openapi.json",
            "/api/docs",
        ]

        assert {page: web.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)
        assert "xtimer_can_fire 1" in web.get("/metrics", headers=token).text


def test_a_redis_with_another_hosts_certificate_is_refused(running, redis, monkeypatch):
    assert "Broker: reachable" in running.run("status").stdout

    monkeypatch.setitem(running.env, "XTIMER_BROKER_URL", redis.tls_url("localhost"))
    assert "Broker: does not answer" in running.run("status", check=False).stdout


def test_the_wsgi_application_can_be_imported_by_another_server(running):
    env = {name: value for name, value in running.env.items() if name != "DJANGO_SETTINGS_MODULE"}
    code = "from xtimer_project.wsgi import application"
    done = subprocess.run([sys.executable, "-c", code], env=env, cwd=SOURCE, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
