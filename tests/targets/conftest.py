import os
import subprocess
import sys
from pathlib import Path

import pytest

from rig.api import wait_for
from rig.cluster import SOURCE, Cluster
from rig.servers import RabbitMQ, Redis
from tests.conftest import or_skip
from tests.tables import with_tables

SAMPLES = Path(__file__).parent / "samples"
PASSWORD = "p@ss;word/77"
ESCAPED_PASSWORD = "p%40ss%3Bword%2F77"


class GuardedRedis(Redis):
    def __init__(self):
        super().__init__(f'requirepass "{PASSWORD}"')
        self.url = self.url.replace("//", f"//:{ESCAPED_PASSWORD}@").removesuffix("0") + "3"


@pytest.fixture(scope="package")
def users_redis():
    with or_skip(GuardedRedis) as server:
        yield server


@pytest.fixture(scope="package")
def rabbitmq():
    with or_skip(RabbitMQ) as server:
        yield server


@pytest.fixture(scope="package")
def deployment(database_server, tmp_path_factory):
    """Two dispatchers and two workers, with the example plugin and some faulty ones installed by pip."""
    plugins = tmp_path_factory.mktemp("plugins")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", plugins, SOURCE / "examples/plugin", SAMPLES / "faulty"], check=True)
    env = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(plugins), os.environ.get("PYTHONPATH")])),
        "JOURNAL_DIR": str(tmp_path_factory.mktemp("journals")),
    }
    url = with_tables(database_server, "targets")
    with or_skip(Redis) as redis, Cluster(url, redis.url, env=env) as running:
        yield running


@pytest.fixture(scope="package")
def shop(deployment):
    return deployment.create_app("shop")


@pytest.fixture(scope="package")
def grant(deployment, shop):
    granted = {}

    def grant(name, url):
        if granted.get(name) != url:
            deployment.run("broker", "set", name, url, "--grant", "shop")
            granted[name] = url

    return grant


def fire(api, target, **fields):
    """Sets a timer that is due at once, and returns its name."""
    response = api.post("/timers", {"schedule": {"after": 0}, "target": target, **fields})
    assert response.status_code == 201, response.text
    return response.json()["name"]


def ended(api, timer):
    wait_for(lambda: api.get(f"/timers/{timer}").json()["state"] == "finished", 60)
    return api.all("/executions", timer=timer)


def attempts(api, timer):
    """Of the timer's one execution, once the first has ended."""

    def recorded():
        found = api.all("/executions", timer=timer)
        made = found and api.get(f"/executions/{found[0]['id']}").json()["attempts"]
        return made and made[0]["duration_ms"] is not None and made

    return wait_for(recorded)
