"""A Redis with an ACL: status names what xtimer's user lacks, and the manual's rights are enough."""

import re

import httpx
import pytest

from monitoring import broker
from rig.api import wait_for
from rig.cluster import SOURCE, Cluster
from rig.servers import Redis
from tests.conftest import or_skip


@pytest.fixture(scope="module")
def redis():
    with or_skip(Redis) as server:
        yield server


def url_of_user(redis, rights):
    redis.connect().execute_command("ACL", "SETUSER", "xtimer", "reset", "resetchannels", *rights.split())
    return redis.url.replace("//", "//xtimer:hunter22@").replace("/0", "/3")


@pytest.mark.parametrize(
    ("rights", "cause"),
    [
        ("on >hunter22 ~* +@all", "channels"),
        ("on >hunter22 ~* &/0.* +@all", "channels"),
        ("on >hunter22 ~* &/3.xtimer.pidbox +@all", "channels"),
        ("on >hunter22 ~* &* +@all -@pubsub", "channels"),
        ("on >hunter22 ~xtimer* &* +@all", "keys or commands"),
        ("on >hunter22 ~* &* +@all -@list", "keys or commands"),
        ("on >hunter22 ~* &* +@read", "keys or commands"),
        ("on >another ~* &* +@all", "user name or password"),
        ("off >hunter22 ~* &* +@all", "user name or password"),
    ],
)
def test_what_the_user_lacks_is_named(redis, settings, rights, cause):
    settings.BROKER_URL, settings.BROKER_TRANSPORT_OPTIONS = url_of_user(redis, rights), {"max_retries": 0}

    assert cause in broker.problem()


def test_the_manuals_rights_are_enough_for_every_role(redis, database_url, receiver):
    [rights] = re.findall("ACL SETUSER xtimer (.+)", (SOURCE / "docs/deploying.md").read_text())
    url = url_of_user(redis, rights.replace("PASSWORD", "hunter22"))
    redis.connect().acl_log_reset()

    with Cluster(database_url, url, 1, 1, beat=True, flower=True) as cluster:
        cluster.create_app("shop").post(
            "/timers", {"schedule": {"after": 1}, "target": {"url": receiver.url}}
        )
        receiver.wait()
        login = ("admin", cluster.env["XTIMER_FLOWER_PASSWORD"])
        with httpx.Client(base_url=cluster.flower_url, auth=login, trust_env=False, timeout=60) as flower:
            wait_for(lambda: flower.get("/workers?json=1").json()["data"], interval=0.3)

        assert "Broker: reachable" in cluster.run("status").stdout
        assert redis.connect().acl_log() == []

        redis.connect().execute_command("ACL", "SETUSER", "xtimer", "resetchannels")
        assert "Broker: denies xtimer's user its channels" in cluster.run("status", check=False).stdout
