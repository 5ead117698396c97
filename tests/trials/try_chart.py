"""Helm installs and upgrades the chart on a real API server, whose controllers make its pods."""

import json
from collections import Counter

import pytest

from rig.api import wait_for
from rig.cluster import SOURCE
from rig.kubernetes import Kubernetes

RELAY = {"name": "shop", "replicas": 1, "existingSecret": "shop-relay"}
VALUES = {"image": {"repository": "example/xtimer", "tag": "1"}, "existingSecret": "settings"}
EVERYTHING = VALUES | {
    "flower": {"enabled": True},
    "xxlJobRelays": [RELAY],
    "settings": {"XTIMER_RETENTION": 2_592_000},
}
PODS = {"web": 2, "dispatcher": 2, "worker": 2, "beat": 1, "migrate": 1, "flower": 1, "relay": 1}


@pytest.fixture(scope="module")
def kubernetes(fetched):
    with Kubernetes(fetched / "kubernetes/bin") as running:
        # The server then refuses any pod that is not confined as tightly as it knows.
        label = "pod-security.kubernetes.io/enforce=restricted"
        running.run("kubectl", "label", "namespace", "default", label).check_returncode()
        yield running


class Release:
    def __init__(self, kubernetes, name):
        self.kubernetes, self.name = kubernetes, name

    def helm(self, *args, values=None):
        done = self.kubernetes.run("helm", *args, input=json.dumps(values))
        assert not (done.returncode or done.stderr), done.stderr

    def upgrade(self, values, *options):
        chart = str(SOURCE / "deploy/helm")
        self.helm("upgrade", "--install", self.name, chart, "--values", "-", *options, values=values)

    def get(self, kind):
        return self.kubernetes.get(kind, f"--selector=app.kubernetes.io/instance={self.name}")

    def wait_for_pods(self, expected):
        """By tag, and by role."""

        def pods():
            found = {}
            for pod in self.get("pods"):
                [container] = pod["spec"]["containers"]
                found.setdefault(container["image"].partition(":")[2], Counter())[container["name"]] += 1
            return found

        try:
            wait_for(lambda: pods() == expected, 40, 0.5)
        finally:
            assert pods() == expected


def with_tag(tag):
    return EVERYTHING | {"image": VALUES["image"] | {"tag": tag}}


def test_it_is_installed_upgraded_rolled_back_and_removed(kubernetes):
    release = Release(kubernetes, "xtimer")
    release.upgrade(EVERYTHING)
    release.wait_for_pods({"1": PODS})
    first_job = release.get("jobs")[0]["metadata"]["name"]

    release.upgrade(EVERYTHING)  # as after a failed migration
    assert [job["metadata"]["name"] != first_job for job in release.get("jobs")] == [True]

    release.upgrade(with_tag("2"))
    release.wait_for_pods({"2": PODS})

    # No new pod becomes ready here, so every old one must stay.
    release.upgrade(with_tag("3") | {"rollingUpdate": True})
    release.wait_for_pods(
        {"2": {k: n for k, n in PODS.items() if k != "migrate"}, "3": dict.fromkeys(PODS, 1)}
    )
    release.upgrade(with_tag("3"))
    release.wait_for_pods({"3": PODS})

    release.helm("rollback", "xtimer", "3")
    release.wait_for_pods({"2": PODS})
    release.helm("uninstall", "xtimer")
    release.wait_for_pods({})


def test_the_longest_names_are_accepted(kubernetes):
    release, long = Release(kubernetes, "x" * 53), "g" * 39
    relays = [RELAY | {"name": long + end} for end in "ab"]
    release.upgrade(EVERYTHING | {"workers": [{"name": long, "replicas": 2}], "xxlJobRelays": relays})

    release.wait_for_pods({"1": PODS | {"relay": 2}})
    assert len(release.get("services")) == 4


def test_values_as_people_set_them_are_accepted(kubernetes):
    release = Release(kubernetes, "typed")
    typed = ["podAnnotations.scrape=true", "nodeSelector.timers=true", "web.processes=4"]
    release.upgrade(EVERYTHING, *(f"--set={each}" for each in typed))

    release.wait_for_pods({"1": PODS})
