"""The Helm chart without Kubernetes: Helm renders it, and its commands run as plain processes."""

import json
import re
import secrets
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from callbacks.networks import Networks, real_address
from rig.cluster import Deployment, status_of
from rig.process import free_port
from xtimer_project.management.commands.migrate import LEAVE_SECONDS

ROOT = Path(__file__).parents[2]
REQUIRED = {"image": {"repository": "example/xtimer", "tag": "1"}, "existingSecret": "settings"}
WITH_FLOWER = REQUIRED | {"flower": {"enabled": True}}
GROUP = {"name": "a", "replicas": 1}


@pytest.fixture
def helm(tmp_path):
    program = shutil.which("helm") or pytest.skip("helm is not installed")

    def run(values, *words):
        command = [program, *words, ROOT / "deploy/helm", "--values", "-"]
        # This home has no kubeconfig, so Helm knows of no cluster.
        env = {"HOME": str(tmp_path)}
        return subprocess.run(command, input=json.dumps(values), env=env, capture_output=True, text=True)

    return run


@pytest.fixture
def render(helm):
    def render(values):
        done = helm(values, "template", "xtimer")
        assert done.returncode == 0, done.stderr
        return [each for each in yaml.safe_load_all(done.stdout) if each]

    return render


def named(objects, *kinds):
    """Without the release's name before it, or the Job's id after it."""
    found = (each for each in objects if each["kind"] in kinds)
    return {re.sub(r"^xtimer-|-[0-9a-f]{8}$", "", each["metadata"]["name"]): each for each in found}


def pods(objects):
    return {name: each["spec"]["template"] for name, each in named(objects, "Deployment", "Job").items()}


def containers(objects):
    return {name: pod["spec"]["containers"][0] for name, pod in pods(objects).items()}


def variables(container):
    return {each["name"]: each["value"] for each in container["env"]}


def test_it_passes_the_strict_lint(helm):
    done = helm(WITH_FLOWER, "lint", "--strict")

    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"existingSecret": None}, "Set existingSecret"),
        ({"image": {"tag": "1"}}, "Set image.repository"),
        ({"image": {"repository": "example/xtimer"}}, "Set image.tag"),
        ({"settings": {"XTIMER_SHUTDOWN_GRACE": "5m"}}, "Set shutdownGraceSeconds"),
        ({"shutdownGraceSeconds": "5m"}, "shutdownGraceSeconds"),
        ({"workers": [GROUP, GROUP]}, "Two groups of workers are named a"),
        ({"workers": [GROUP | {"database": ["east"]}]}, "database"),
        ({"dispatchers": []}, "dispatchers"),
    ],
)
def test_missing_and_mistaken_values_are_refused(helm, change, said):
    values = {name: value for name, value in (REQUIRED | change).items() if value is not None}
    refused = helm(values, "template", "xtimer")

    assert refused.returncode and said in refused.stderr


def test_passwords_come_only_from_the_existing_secret(render):
    objects = render(WITH_FLOWER)

    assert {each["kind"] for each in objects} == {"Deployment", "Job", "Service"}
    for pod in pods(objects).values():
        [container] = pod["spec"]["containers"]
        assert container["envFrom"] == [{"secretRef": {"name": "settings"}}]
        assert list(variables(container)) == ["XTIMER_SHUTDOWN_GRACE"]
        assert pod["spec"]["enableServiceLinks"] is False


def test_the_migration_runs_beside_the_roles_and_flower_is_optional(render):
    objects = render(REQUIRED)
    [job] = named(objects, "Job").values()
    replicas = {name: each["spec"]["replicas"] for name, each in named(objects, "Deployment").items()}

    assert "annotations" not in job["metadata"]  # so it is no hook
    assert job["spec"]["template"]["spec"]["restartPolicy"] == "Never"
    assert replicas == {"web": 2, "dispatcher-all": 2, "worker-all": 2, "beat": 1}
    assert list(named(objects, "Service")) == ["web"]


def test_old_pods_go_first_unless_the_upgrade_is_to_roll(render):
    def strategies(values):
        return [each["spec"]["strategy"] for each in named(render(values), "Deployment").values()]

    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}}

    assert strategies(WITH_FLOWER) == [{"type": "Recreate"}] * 5
    assert strategies(WITH_FLOWER | {"rollingUpdate": True}) == [rolling] * 5


def test_a_changed_job_has_a_new_name_that_fits_a_label(helm):
    def job_name(values):
        objects = yaml.safe_load_all(helm(values, "template", "x" * 53).stdout)
        [name] = (each["metadata"]["name"] for each in objects if each and each["kind"] == "Job")
        return name

    changes = [{}, {"image": {"repository": "example/xtimer", "tag": "2"}}, {"settings": {"A": "b"}}]
    names = {job_name(REQUIRED | change) for change in changes}

    assert len(names) == len(changes) and max(map(len, names)) <= 63


def test_the_job_outlasts_the_slowest_old_pod(render):
    objects = render(REQUIRED | {"shutdownGraceSeconds": 3600})
    tries = named(objects, "Job")["migrate"]["spec"]["backoffLimit"] + 1

    assert tries * LEAVE_SECONDS > pods(objects)["worker-all"]["spec"]["terminationGracePeriodSeconds"]


def test_pods_run_as_the_images_user(render):
    [uid] = re.findall(r"useradd .*--uid (\d+).*\nUSER \1\n", (ROOT / "Dockerfile").read_text(), re.DOTALL)

    assert {pod["spec"]["securityContext"]["runAsUser"] for pod in pods(render(WITH_FLOWER)).values()} == {
        int(uid)
    }


def test_one_value_sets_both_grace_periods(render):
    worker = pods(render(REQUIRED | {"shutdownGraceSeconds": 300}))["worker-all"]["spec"]

    assert variables(worker["containers"][0]) == {"XTIMER_SHUTDOWN_GRACE": "300s"}
    assert worker["terminationGracePeriodSeconds"] == 315


def test_no_probe_restarts_a_role_because_its_database_is_away(render):
    roles = containers(render(WITH_FLOWER))
    web = roles.pop("web")
    startup = web["startupProbe"]

    assert not any({"livenessProbe", "startupProbe"} & role.keys() for role in roles.values())
    assert web["livenessProbe"]["httpGet"]["path"] == startup["httpGet"]["path"] == "/healthz"
    assert web["readinessProbe"]["httpGet"]["path"] == "/readyz"
    assert startup["periodSeconds"] * startup["failureThreshold"] > 7 * 24 * 3600


def test_each_group_is_a_deployment_for_its_own_databases(render):
    resources = {"requests": {"cpu": "1"}}
    workers = [
        {"name": "busy", "replicas": 6, "databases": ["east", "west"], "resources": resources},
        {"name": "spare", "replicas": 0},
    ]
    objects = render(WITH_FLOWER | {"workers": workers, "dispatchers": [GROUP | {"databases": ["east"]}]})
    roles, deployments = containers(objects), named(objects, "Deployment")

    assert roles["worker-busy"]["args"] == ["work", "--database", "east", "--database", "west"]
    assert roles["worker-spare"]["args"] == ["work"]
    assert roles["dispatcher-a"]["args"] == ["dispatch", "--database", "east"]
    assert [roles[name]["resources"] for name in ("worker-busy", "worker-spare")] == [resources, {}]
    assert [deployments[name]["spec"]["replicas"] for name in ("worker-busy", "worker-spare")] == [6, 0]
    labels = {name: pod["metadata"]["labels"].items() for name, pod in pods(objects).items()}
    for name, each in [*deployments.items(), *named(objects, "Service").items()]:
        selector = each["spec"]["selector"].get("matchLabels", each["spec"]["selector"])
        assert [pod for pod in labels if selector.items() <= labels[pod]] == [name]


def test_settings_files_and_placement_reach_every_pod(render):
    as_given = {
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"pool": "timers"},
        "tolerations": [{"key": "timers", "operator": "Exists"}],
    }
    volume, mount = {"name": "ca", "secret": {"secretName": "ca"}}, {"name": "ca", "mountPath": "/etc/xtimer"}
    others = {
        "settings": {"XTIMER_RETENTION": 2_592_000, "XTIMER_LOG_FORMAT": "json"},
        "volumes": [volume],
        "volumeMounts": [mount],
        "podAnnotations": {"rotated": "1"},
    }

    for pod in pods(render(REQUIRED | as_given | others)).values():
        [container] = pod["spec"]["containers"]
        assert {name: pod["spec"][name] for name in as_given} == as_given
        assert volume in pod["spec"]["volumes"] and mount in container["volumeMounts"]
        assert pod["metadata"]["annotations"] == {"rotated": "1"}
        assert variables(container)["XTIMER_RETENTION"] == "2592000"
        assert variables(container)["XTIMER_LOG_FORMAT"] == "json"


def test_a_relay_has_its_own_secret_and_knows_the_api(render):
    relays = [GROUP | {"existingSecret": "of-a", "admin": "http://admin/"}]
    objects = render(REQUIRED | {"xxlJobRelays": relays, "web": {"service": {"port": 80}}})
    relay = containers(objects)["relay-a"]

    assert (relay["command"], relay["args"][-2:]) == (["xtimer-xxl-job-relay"], ["--admin", "http://admin/"])
    assert relay["envFrom"] == [{"secretRef": {"name": "of-a"}}]
    assert variables(relay)["XTIMER_URL"] == "http://xtimer-web:80"
    assert list(named(objects, "Service")) == ["web", "relay-a"]


def test_its_commands_make_a_cluster_that_is_ready_and_fires(render, database_url, redis_server, receiver):
    values = {"web": {"processes": 1}, "settings": {"XTIMER_CALLBACK_NETWORKS": "loopback"}}
    roles = containers(render(WITH_FLOWER | values))
    secret = {
        "XTIMER_DATABASE_URL": database_url,
        "XTIMER_BROKER_URL": redis_server.url,
        "XTIMER_SECRET_KEY": secrets.token_hex(32),
        "XTIMER_FLOWER_PASSWORD": secrets.token_hex(12),
    }
    cluster = Deployment(secret | variables(roles["web"]), ROOT)
    local = {"0.0.0.0": "127.0.0.1", "8000": str(cluster.port), "5555": str(free_port())}

    def passes(role, kind="readinessProbe"):
        if request := role[kind].get("httpGet"):
            [port] = (port["containerPort"] for port in role["ports"] if port["name"] == request["port"])
            return status_of(f"http://127.0.0.1:{local[str(port)]}{request['path']}") == 200
        program, *args = role[kind]["exec"]["command"]
        command = [Path(sys.executable).with_name(program), *args]
        return subprocess.run(command, env=cluster.env, timeout=60).returncode == 0

    job = roles.pop("migrate")
    with closing(cluster), ThreadPoolExecutor() as pool:
        for role in roles.values():
            cluster.add(*(local.get(word, word) for word in role["args"])).start(wait=False)
        for process in cluster.processes:
            process.wait_until(lambda process=process: "is not migrated" in process.log)
        assert not passes(roles["worker-all"]) and not passes(roles["web"])
        cluster.run(*job["args"])
        cluster.start()
        timer = {"schedule": {"after": 1}, "target": {"url": receiver.url}}
        cluster.create_app("shop").post("/timers", timer).raise_for_status()
        ready = dict(zip(roles, pool.map(passes, roles.values()), strict=True))
        assert ready == dict.fromkeys(["web", "dispatcher-all", "worker-all", "beat", "flower"], True)
        assert passes(roles["web"], "startupProbe") and passes(roles["web"], "livenessProbe")
        assert len(receiver.wait()) == 1
        assert list(pool.map(lambda process: process.stop(), cluster.processes)) == [0] * 5


def test_the_page_says_which_ranges_of_services_need_a_setting():
    page = (ROOT / "docs/deploying.md").read_text()
    [advised] = re.findall(r"XTIMER_CALLBACK_NETWORKS: (.+)", page)
    kubeadms, of_kops = real_address("10.96.0.10"), real_address("100.71.255.254")

    assert [Networks.parse("public,private").admit(each) for each in (kubeadms, of_kops)] == [True, False]
    assert Networks.parse(advised).admit(kubeadms) and Networks.parse(advised).admit(of_kops)
    assert not Networks.parse(advised).admit(real_address("100.100.100.200"))
