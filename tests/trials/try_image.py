"""The built image, run as the chart's pods are: as process 1, as its own user, and on a read-only root."""

import json
import secrets
import subprocess
from contextlib import closing

import httpx
import psutil
import pytest
import yaml
from aiohttp import web

from rig.api import wait_for
from rig.cluster import SOURCE, Deployment, status_of
from rig.process import HOST, free_port

# Takes the root, the user, the folder to start in and the host's name, and then a command.
CONTAIN = """
root=$1 user=$2 folder=$3; hostname "$4"; shift 4
mount --bind "$root" "$root"; mount -t proc proc "$root/proc"; mount --rbind /dev "$root/dev"
mount -t tmpfs tmpfs "$root/tmp"; mount -o remount,bind,ro "$root"
exec unshare --root "$root" --wd "$folder" --setuid "$user" --setgid "$user" "$@"
"""


@pytest.fixture(scope="module")
def config(fetched):
    return json.loads((fetched / "image.json").read_text())["Docker"]["config"]


@pytest.fixture
def contained(fetched, config):
    def command(host, program=None):
        alone = ["/usr/bin/unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child"]
        where = [str((fetched / "image").resolve()), config["User"], config["WorkingDir"], host]
        return [*alone, "sh", "-ec", CONTAIN, "-", *where, *(program or config["Entrypoint"])]

    return command


@pytest.fixture
def deployment(config, contained):
    with closing(Deployment({}, SOURCE)) as made:
        made.env = dict(each.split("=", 1) for each in config["Env"]) | {"HOME": config["WorkingDir"]}
        made.command = contained("command")
        yield made


def stop(process):
    """Process 1 ignores a signal for which it has no handler, and would be killed after the grace period."""
    [first] = psutil.Process(process.pid).children()
    first.terminate()
    wait_for(lambda: not process.alive, 20)
    return process.exit_code


def test_up_starts_serves_the_consoles_files_and_stops(deployment):
    deployment.env["XTIMER_DATA_DIR"] = "/tmp/data"
    up = deployment.add("up", "--port", str(deployment.port), probe=f"{deployment.url}/healthz")
    deployment.start()

    assert status_of(f"{deployment.url}/static/admin/css/base.css") == 200
    assert stop(up) == 0


def test_the_charts_pods_ring_a_timer(fetched, deployment, contained, database_url, redis_server, receiver):
    values = {
        "image": {"repository": "xtimer", "tag": "1"},
        "existingSecret": "settings",
        "web": {"processes": 1},
        "flower": {"enabled": True},
        "settings": {"XTIMER_CALLBACK_NETWORKS": "loopback"},
        "xxlJobRelays": [{"name": "shop", "replicas": 1, "existingSecret": "relay"}],
    }
    helm = [fetched / "kubernetes/bin/helm", "template", "xtimer", SOURCE / "deploy/helm", "--values", "-"]
    objects = yaml.safe_load_all(subprocess.check_output(helm, input=json.dumps(values), text=True))
    pods = [each["spec"]["template"]["spec"] for each in objects if each and each["kind"] != "Service"]
    containers = {each["name"]: each for pod in pods for each in pod["containers"]}
    stored = {
        "settings": {
            "XTIMER_DATABASE_URL": database_url,
            "XTIMER_BROKER_URL": redis_server.url,
            "XTIMER_SECRET_KEY": secrets.token_hex(32),
            "XTIMER_FLOWER_PASSWORD": secrets.token_hex(12),
        }
    }
    image_env, relay_port = dict(deployment.env), free_port()
    local = {"0.0.0.0": HOST, "8000": str(deployment.port), "5555": str(free_port()), "8080": str(relay_port)}

    def start(name):
        container = containers[name]
        process = deployment.add(name)
        words = (local.get(word, word) for word in container["args"])
        process.command = [*contained(name, container.get("command")), *words]
        process.env = image_env | stored[container["envFrom"][0]["secretRef"]["name"]]
        for each in container["env"]:
            process.env[each["name"]] = each["value"].replace("http://xtimer-web:8000", deployment.url)
        process.start(wait=False)
        return process

    roles = {name: start(name) for name in ("web", "dispatcher", "worker", "beat", "flower")}
    for process in roles.values():
        process.wait_until(lambda process=process: "is not migrated" in process.log)
    assert stop(roles["beat"]) == 0  # as when an upgrade follows one whose migration failed
    roles["beat"].start(wait=False)
    job = start("migrate")
    wait_for(lambda: not job.alive, 120)
    assert job.exit_code == 0, job.log
    roles["web"].wait_until(deployment.can_fire)
    deployment.env = roles["web"].env
    api = deployment.create_app("shop")

    api.post(
        "/timers", {"schedule": {"after": 1}, "target": {"url": f"{receiver.url}/rung"}}
    ).raise_for_status()
    assert len(receiver.wait(path="/rung")) == 1

    stored["relay"] = {"XTIMER_API_KEY": api.key, "XXL_JOB_ACCESS_TOKEN": ""}
    roles["relay"] = relay = start("relay")
    receiver.handlers["/run"] = lambda call: web.json_response({"code": 200})
    target = {"type": "xxl-job", "urls": [receiver.url], "job_id": 1, "handler": "settle"}
    api.post("/timers", {"schedule": {"after": 0}, "target": target}).raise_for_status()
    [call] = receiver.wait(path="/run")
    relay.wait_until(lambda: "Taking results" in relay.log)
    result = {"logId": call.json()["logId"], "logDateTim": call.json()["logDateTime"], "handleCode": 200}
    httpx.post(f"http://{HOST}:{relay_port}/api/callback", json=[result], trust_env=False)
    assert api.get(f"/executions/{call.id}").json()["state"] == "succeeded"

    for name in ("dispatcher", "worker", "beat", "flower"):
        probe = contained(name, containers[name]["readinessProbe"]["exec"]["command"])
        subprocess.run(probe, env=roles[name].env, check=True)
    assert {name: stop(process) for name, process in roles.items()} == dict.fromkeys(roles, 0)
