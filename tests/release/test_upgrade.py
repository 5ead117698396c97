"""Each earlier release, installed from the repository's history, is upgraded as docs/upgrading.md says."""

import json
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from standardwebhooks import Webhook

from rig import Missing
from rig.api import Api, wait_for
from rig.cluster import SOURCE, XTIMER, Deployment, Role
from rig.installing import PYTHON_ALONE, install, run_alone, search_path, unpack
from rig.servers import Redis
from tests.conftest import or_skip
from tests.release import old_data
from tests.release.test_migrate import IMPATIENT_MIGRATE
from tests.release.test_stored_data import holds
from timers.models import Dismissal

RELEASES = {
    "1.0": "382047a5695ad83be039476f2e7813912e25439b",
    "1.1": "089f7c1cbcbd8faa34db8b1ec8052f1950264620",
}
# By command, the name that each role has in the cluster.
ROLES = {"beat": "beat", "dispatch": "dispatcher", "web": "web", "work": "worker"}
CONVERTED = """
import json
from timers.models import OpenExecution, PastExecution
rows = [(id, 0, within) for id, within in OpenExecution.objects.values_list("id", "report_within")]
rows += [(id, dismissal or 0, None) for id, dismissal in PastExecution.objects.values_list("id", "dismissal")]
print(json.dumps({id: rest for id, *rest in rows}))
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    try:
        source = unpack(RELEASES[request.param], folder / "source")
    except Missing as missing:
        pytest.skip(str(missing))
    parts = {"service": source, "client": source / "client", "plugin": source / "examples/plugin"}
    with ThreadPoolExecutor() as pool:
        installed = pool.map(install, parts.values(), [folder / name for name in parts])
    return SimpleNamespace(name=request.param, **dict(zip(parts, installed, strict=True)))


@pytest.fixture
def redis():
    with or_skip(Redis) as server:
        yield server


class Site(Deployment):
    """It runs the release, with no way to import the checkout, until `install_new_version`."""

    def __init__(self, release, folder, **settings):
        env = {
            "PYTHONPATH": search_path(release.service, release.plugin),
            "JOURNAL_DIR": str(folder),
            "XTIMER_DATA_DIR": str(folder / "data"),
            **settings,
        }
        super().__init__(env, release.service)
        self.release, self.command = release, [*PYTHON_ALONE, "-m", "xtimer_project"]

    def install_new_version(self):
        self.command, self.source = XTIMER, SOURCE
        self.env["PYTHONPATH"] = str(self.release.plugin)

    def add_roles(self):
        web = ("web", "--port", str(self.port), "--processes", "1")
        return [
            self.add(*web, probe=f"{self.url}/healthz") if command == "web" else self.add(command)
            for command in ROLES
        ]


class Shop:
    """An app that stores data of every kind with the release, and afterwards checks what became of it."""

    def __init__(self, site, redis, receiver):
        self.site, self.redis, self.receiver = site, redis, receiver
        self.accounts = old_data.store_accounts(site, redis, receiver)
        self.api = Api(site.url, self.accounts["api_key"])
        self.ticking = old_data.ticking_timers(receiver.url)
        receiver.handlers["/retrying"] = lambda call: 503
        self.put("/calendars/china", {"country": "CN", "off": ["2098-03-07"], "on": ["2098-03-08"]})
        self.put("/throttles/open", {"per_second": 50, "max_in_flight": 2})
        self.put("/throttles/closed", {"per_second": 1, "paused": True})
        self.put("/throttles/gate", {"per_second": 50})
        for name, timer in old_data.resting_timers(receiver.url).items():
            self.put(f"/timers/{name}", timer)
        for name, timer in self.ticking.items():
            self.put(f"/timers/{name}", {"schedule": {"every": "1s"}, **timer})
        one_shots = old_data.one_shots(receiver.url)
        for name, (_, timer) in one_shots.items():
            self.put(f"/timers/{name}", {"schedule": {"after": 0}, **timer})
        for name in ("retrying", "refused", "unsure"):
            receiver.wait(timer=name)
        for name, (state, _) in one_shots.items():
            self.wait_for_state(name, state)
        self.cancel("cancelled")
        old_data.resolve(site, self.execution("resolved")["id"])
        if site.release.name != "1.0":  # there, a cancelled replay was cancelled like any execution
            self.put("/throttles/gate", {"per_second": 50, "paused": True})
            self.api.post("/executions/replay", {"timer": "replayed"}).raise_for_status()
            self.wait_for_state("replayed", "pending")
            assert self.cancel("replayed") == "failed"
        self.before = self.stored()

    def cancel(self, timer):
        reply = self.api.post(f"/executions/{self.execution(timer)['id']}/cancel")
        return reply.raise_for_status().json()["state"]

    def put(self, path, body):
        reply = self.api.put(path, body)
        assert reply.is_success, reply.text

    def execution(self, timer):
        [listed] = wait_for(lambda: self.api.all("/executions", timer=timer))
        return self.api.get(f"/executions/{listed['id']}").json()

    def wait_for_state(self, timer, state):
        wait_for(lambda: self.execution(timer)["state"] == state, interval=0.2)

    def stored(self):
        timers = {timer["name"]: timer for timer in self.api.all("/timers")}
        for name in self.ticking:
            del timers[name]["next_run_at"]
        resting = old_data.one_shots("").keys() - {"retrying"}
        return {
            "timers": timers,
            "executions": {name: self.execution(name) for name in resting},
            **{path: self.api.all(path) for path in ("/calendars", "/throttles")},
        }

    def set_and_see_fire(self, name):
        self.put(f"/timers/{name}", {"schedule": {"after": 0.2}, "target": {"url": self.receiver.url}})
        self.wait_for_state(name, "succeeded")

    def check_after_the_upgrade(self):
        self.api.close()
        with closing(Api(self.site.url, self.accounts["api_key"])) as self.api:
            after = self.stored()
            for kind, stored in self.before.items():
                assert holds(after[kind], stored), (stored, after[kind])
            self.check_accounts()
            self.check_what_was_only_words()
            self.check_unfinished_work()
            self.check_old_client()
            self.check_every_tick()

    def check_accounts(self):
        shown = json.loads(self.site.run("app", "show", "shop", "--json").stdout)
        assert holds(shown, self.accounts["shown"])
        for key, status in (("other_key", 404), ("revoked_key", 401)):
            with closing(Api(self.api.url, self.accounts[key])) as api:
                assert api.get("/timers/after").status_code == status
        with httpx.Client(
            base_url=f"{self.api.url}/admin", trust_env=False, follow_redirects=True
        ) as console:
            token = re.search(r'csrfmiddlewaretoken" value="(\w+)', console.get("/login/").text)[1]
            login = {"username": "ada", "password": old_data.PASSWORD, "csrfmiddlewaretoken": token}
            console.post("/login/", data=login)
            assert "订单-1042" in console.get("/timers/timer/").text
            assert "command line" in console.get("/timers/auditentry/").text

    def check_what_was_only_words(self):
        rows = json.loads(self.site.shell(CONVERTED).stdout)
        found = {name: rows[execution["id"]] for name, execution in self.before["executions"].items()}
        dismissed = {"resolved": Dismissal.RESOLVED}
        if self.site.release.name != "1.0":
            dismissed["replayed"] = Dismissal.REPLAY_CANCELLED
            assert self.cancel("replayed") == "failed"  # a repeated request is no conflict
        assert {name: dismissal for name, (dismissal, _) in found.items() if dismissal} == dismissed
        assert found["long-job"][1] >= 3_600_000
        deleted = [self.api.delete(f"/timers/{name}").json()["outcome"] for name in ("refused", "unsure")]
        assert deleted == ["cancelled", "in_flight"]

    def check_unfinished_work(self):
        self.receiver.handlers["/retrying"] = lambda call: 200
        self.put("/throttles/closed", {"per_second": 10, "paused": False})
        self.api.post("/timers/订单-1042/run").raise_for_status()
        for name in ("retrying", "held"):
            self.wait_for_state(name, "succeeded")
        retried = self.receiver.find(timer="retrying")
        assert {call.id for call in retried} == {self.execution("retrying")["id"]}
        assert [call.attempt for call in retried] == list(range(1, len(retried) + 1))
        assert [call.id for call in self.receiver.find(timer="held")] == [
            self.before["executions"]["held"]["id"]
        ]
        assert self.receiver.find(timer="cancelled") == self.receiver.find(timer="paused") == []
        [call] = self.receiver.wait(path="/secret")
        assert call.raw_path == "/secret?q=%E8%AE%A2%E5%8D%95"
        assert (call.headers["X-Token"], call.headers["Authorization"]) == (
            "a stored secret",
            "Basic bWU6cEBzcw==",
        )
        for secret in ("signing_secret", "newer_secret"):
            assert Webhook(self.accounts[secret]).verify(call.body, dict(call.headers))["big"] == 2**70

    def check_old_client(self):
        job = {"url": f"{self.receiver.url}/?status=202", "complete_within": "1h"}
        self.put("/timers/new-job", {"schedule": {"after": 0}, "target": job})
        self.wait_for_state("new-job", "waiting")
        for name in ("long-job", "new-job"):
            [call] = self.receiver.find(timer=name)
            given = {
                "url": self.api.url,
                "key": self.api.key,
                "secret": self.accounts["signing_secret"],
                "receiver": self.receiver.url,
                "body": call.body.decode(),
                "headers": dict(call.headers),
            }
            said = run_alone(self.site.release.client, "-c", old_data.CLIENT, input=json.dumps(given))
            assert said == "succeeded\n"

    def check_every_tick(self):
        """From the first second to now, each was one execution, and arrived once under that one's id."""
        until = time.time()
        for name, timer in self.ticking.items():

            def all_succeeded(name=name):
                found = self.api.all("/executions", timer=name, until=until)
                return {each["state"] for each in found} == {"succeeded"} and found

            executions = wait_for(all_succeeded, interval=0.3)
            seconds = Counter(
                datetime.fromisoformat(each["scheduled_for"]).timestamp() for each in executions
            )
            created = datetime.fromisoformat(self.before["timers"][name]["created_at"]).timestamp()
            assert min(seconds) <= created + 1.001 and max(seconds) > until - 1.001
            assert len(seconds) == round(max(seconds) - min(seconds)) + 1
            assert set(seconds.values()) == {timer.get("parts", 1)}
            arrived = Counter(self.arrived(name))
            assert {arrived[each["id"]] for each in executions} == {1}, name
            assert arrived.keys() <= {each["id"] for each in self.api.all("/executions", timer=name)}

    def arrived(self, timer):
        with closing(self.redis.connect()) as redis:
            if timer == "stream":
                return [fields[b"xtimer-id"].decode() for _, fields in redis.xrange("orders")]
            if timer == "task":
                return [json.loads(message)["headers"]["id"] for message in redis.lrange("celery", 0, -1)]
        if timer == "journal":
            lines = Path(self.site.env["JOURNAL_DIR"], "shop.notes.jsonl").read_text().splitlines()
            return [json.loads(line)["id"] for line in lines]
        return [call.id for call in self.receiver.find(timer=timer)]


def test_a_cluster_is_stopped_migrated_and_started(
    release, tmp_path, database_server, database_url, redis, receiver
):
    settings = {
        "XTIMER_DATABASE_URL": database_url,
        "XTIMER_BROKER_URL": redis.url,
        "XTIMER_SECRET_KEY": "the same before and after",
        "XTIMER_CALLBACK_NETWORKS": "loopback",
    }
    site, database = Site(release, tmp_path, **settings), database_url.rpartition("/")[2]
    with closing(site):
        site.run("migrate")
        old = site.add_roles()
        site.start()
        shop = Shop(site, redis, receiver)

        # As under Kubernetes, the new roles and `migrate` do not wait to be started in their turn.
        site.install_new_version()
        for role in (new := site.add_roles()):
            role.start(wait=False)
        for role in new:
            role.wait_until(lambda role=role: "is not migrated" in role.log)
        refused = site.shell(IMPATIENT_MIGRATE, check=False)
        named = re.findall(r"(\w+)@\S+:(\d+):", refused.stderr.splitlines()[-1])
        assert refused.returncode == 1
        assert named == [(name, str(role.pid)) for name, role in zip(ROLES.values(), old, strict=True)]
        shop.set_and_see_fire("after-the-refusal")

        with closing(database_server.connect(database)) as reader:
            # This holds `migrate` up in the middle of a migration, where it is killed.
            reader.cursor().execute("BEGIN")
            reader.cursor().execute("SELECT 1 FROM timers_attempt LIMIT 1")
            (migrate := site.add("migrate")).start(wait=False)
            migrate.wait_until(lambda: "Waiting up to 60 s" in migrate.log)
            with ThreadPoolExecutor() as pool:
                assert list(pool.map(Role.stop, old)) == [0] * len(old)
            altering = (
                "SELECT 1 FROM information_schema.processlist "
                f"WHERE db = '{database}' AND info LIKE 'ALTER TABLE `timers_attempt`%'"
            )
            migrate.wait_until(lambda: database_server.query(altering))
            migrate.kill()
        site.run("migrate")
        for role in new:
            role.wait_until(role.is_ready)
        new[0].wait_until(site.can_fire)

        assert "Waiting" not in site.run("migrate").stderr  # with nothing to apply, the roles may run
        shop.check_after_the_upgrade()
        assert "Traceback" not in site.log


@pytest.mark.parametrize("release", ["1.0"], indirect=True)
def test_up_is_upgraded(release, tmp_path, redis, receiver):
    site = Site(release, tmp_path)
    with closing(site):
        up = ("up", "--port", str(site.port))
        (old := site.add(*up, probe=f"{site.url}/healthz")).start()
        shop = Shop(site, redis, receiver)

        assert old.stop() == 0
        site.install_new_version()
        site.add(*up, probe=f"{site.url}/healthz").start()

        shop.check_after_the_upgrade()
        assert "Traceback" not in site.log
