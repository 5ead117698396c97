"""docker-compose.yml without Docker: Compose reads it, and its commands run as plain processes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rig.cluster import Deployment
from rig.process import free_port
from rig.servers import Database, Redis
from tests.conftest import or_skip

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


@pytest.fixture
def compose(tmp_path):
    program = shutil.which("docker-compose") or pytest.skip("docker-compose is not installed")
    for name in ("docker-compose.yml", "Makefile"):
        shutil.copy(ROOT / name, tmp_path)
    command, env = [program, "config", "--format", "json"], {"PATH": os.environ["PATH"]}
    return lambda: subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)


def test_no_password_has_a_default(compose):
    refused = compose()

    assert refused.returncode and "make .env" in refused.stderr


def test_one_service_builds_the_image_and_the_others_wait_for_it(compose, tmp_path):
    subprocess.run(["make", "-s", ".env"], cwd=tmp_path, check=True)
    services = json.loads(compose().stdout)["services"]
    own = {name: service for name, service in services.items() if service["image"].startswith("xtimer")}

    assert [name for name, service in own.items() if "build" in service] == ["migrate"]
    assert len(own) == 6
    assert all("migrate" in service["depends_on"] for name, service in own.items() if name != "migrate")


def test_its_database_keeps_no_binary_log():
    # As in MySQL, the log is on unless an option says otherwise. MariaDB passes over what it does not know.
    options = [option.replace("--", "--loose-", 1) for option in SERVICES["mysql"]["command"]]
    with or_skip(lambda: Database(options=["--log-bin=binlog", *options])) as server:
        server.create("xtimer")

        assert not list(server.directory.glob("data/binlog.*"))


def test_no_containers_output_is_kept_without_limit():
    assert all(service.get("logging") == {"driver": "local"} for service in SERVICES.values())


def test_its_commands_make_a_cluster_that_is_healthy_and_fires(
    compose, tmp_path, database_url, redis_server, receiver
):
    subprocess.run(["make", "-s", ".env"], cwd=tmp_path, check=True)
    services = json.loads(compose().stdout)["services"]
    assert all("healthcheck" in service for name, service in services.items() if name != "migrate")
    env = services["web"]["environment"]
    with Redis(f"requirepass {env['XTIMER_REDIS_PASSWORD']}") as redis:
        here = {
            "XTIMER_DATABASE_URL": database_url,
            "XTIMER_BROKER_URL": env["XTIMER_BROKER_URL"].replace("@redis:6379", f"@127.0.0.1:{redis.port}"),
            "XTIMER_CALLBACK_NETWORKS": "loopback",
        }
        cluster = Deployment(env | here, ROOT)
        local = {"0.0.0.0": "127.0.0.1", "8000": str(cluster.port), "5555": str(free_port())}
        roles = [services[name] for name in ("web", "dispatcher", "worker", "beat", "flower")]
        cluster.run(*services["migrate"]["command"])
        for role in roles:
            cluster.add(*(local.get(word, word) for word in role["command"]))
        assert cluster.run("alive", "worker", check=False).returncode == 1
        with cluster:
            timer = {"schedule": {"after": 1}, "target": {"url": receiver.url}}
            cluster.create_app("shop").post("/timers", timer).raise_for_status()
            for role in roles:
                _, program, *args = (
                    word.replace("8000", local["8000"]) for word in role["healthcheck"]["test"]
                )
                subprocess.run([Path(sys.executable).with_name(program), *args], env=cluster.env, check=True)
            assert len(receiver.wait()) == 1
