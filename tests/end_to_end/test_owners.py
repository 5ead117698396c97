"""An app, or an installation, of which xtimer has made a second copy. Only the later one works."""

import json
import os
import subprocess
import time
from contextlib import ExitStack, closing

import httpx
import pytest

from faults.moves import STEPS
from rig import Missing
from rig.api import Api, wait_for
from rig.cluster import Cluster, Embedded
from rig.servers import Database, Redis
from tests.end_to_end.test_databases import at_once, problems, put
from tests.tables import with_tables

NAMES = ("default", "east", "west")
# Restoring creates many tables. Commits still outlast a server that is killed.
QUICK = ["--innodb-flush-log-at-trx-commit=2", "--innodb-file-per-table=OFF", "--loose-sync-frm=OFF"]


class Site(Cluster):
    """Only `west` has a server of its own. Each test starts the roles that it needs."""

    def __init__(self, near, far, redis):
        self.servers = {"default": near, "east": near, "west": far}
        urls = {name: with_tables(server, f"x_{name}") for name, server in self.servers.items()}
        others = {"XTIMER_DATABASES": f"east={urls['east']} west={urls['west']}"}
        super().__init__(urls["default"], redis.url, dispatchers=0, workers=0, env=others)
        self.firing = {
            name: [self.add(role, "--database", name) for role in ("dispatch", "work")] for name in NAMES
        }

    def begin(self, *databases):
        roles = [self.web, *(role for name in databases for role in self.firing[name])]
        for role in roles:
            role.start(wait=False)
        for role in roles:
            role.wait_until(role.is_ready)

    def stop(self):
        at_once(lambda role: role.stop(), self.processes)

    def query(self, database, sql):
        return self.servers[database].query(sql, f"x_{database}")

    def _client(self, program, database, *options, given=None):
        server = self.servers[database]
        login = ["--no-defaults", "-h127.0.0.1", f"-P{server.port}", f"-u{server.user}"]
        command = [server.tool(program), *login, *options, f"x_{database}"]
        env = {**os.environ, "MYSQL_PWD": server.password}
        return subprocess.run(command, input=given, env=env, capture_output=True, check=True).stdout

    def back_up(self, database):
        options = ("--single-transaction", "--hex-blob", "--loose-set-gtid-purged=OFF")
        return self._client("mysqldump", database, *options)

    def restore(self, database, dump):
        self.servers[database].create(f"x_{database}")
        self._client("mysql", database, given=dump)

    def forget_apps(self, database):
        """As a backup from before any app would have it."""
        with closing(self.servers[database].connect(f"x_{database}")) as connection:
            connection.query("SET foreign_key_checks = 0")
            for (table,) in self.query(database, "SHOW TABLES LIKE 'timers%'"):
                if table != "timers_marker":
                    connection.query(f"DELETE FROM {table}")

    def app(self, *args):
        return json.loads(self.run("app", *args, "--json").stdout)

    def refusal(self, *args):
        done = self.run(*args, check=False)
        assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
        return done.stderr

    def about_apps(self):
        return [problem for problem in problems(self) if "'shop'" in problem]


@pytest.fixture(scope="module")
def migrated():
    with ExitStack() as stack:
        try:
            servers = at_once(stack.enter_context, [Database("64M", QUICK), Database("64M", QUICK), Redis()])
        except Missing as missing:
            pytest.skip(str(missing))
        site = stack.enter_context(closing(Site(*servers)))
        site.run("migrate")
        yield site


@pytest.fixture
def site(migrated):
    yield migrated
    migrated.kill()
    at_once(migrated.forget_apps, NAMES)


def set_order_and_witness(site, receiver, database="default"):
    """Both are overdue in any backup. The witness shows when its database has had time to fire."""
    shop, other = at_once(lambda name: site.create_app(name, "--database", database), ["shop", "other"])
    site.begin()
    put(shop, "order", receiver.url, {"after": 0})
    put(other, "witness", receiver.url, {"after": 0})
    return shop, other


def assert_only_the_witness_fires(other, receiver):
    receiver.wait(timer="witness")
    put(other, "later", receiver.url, {"after": 1})
    receiver.wait(timer="later")
    assert not receiver.find(timer="order")


def test_the_old_database_is_restored_and_only_the_new_one_has_the_app(site, receiver):
    shop, other = set_order_and_witness(site, receiver)
    with closing(Api(site.url, site.app("add-key", "shop")["api_key"])) as leaked:
        before = site.back_up("default")
        site.app("move", "shop", "east")
        site.create_app("unlisted", "--database", "east")
        assert shop.delete("/timers/order").json()["outcome"] == "cancelled"
        site.app("revoke-key", "shop", leaked.key)
        site.stop()

        site.restore("default", before)
        site.begin("default", "east")

        assert_only_the_witness_fires(other, receiver)
        assert leaked.get("/timers").status_code == 401
    assert shop.all("/timers", state="active") == []
    put(shop, "new", receiver.url)
    assert len(receiver.wait(timer="new")) == 1
    (problem,) = site.about_apps()
    assert problem.startswith("default: ") and "xtimer app move shop east" in problem
    assert site.app("show", "unlisted")["database"] == "east"
    site.create_app("newcomer")
    assert len(site.query("default", "SELECT id FROM timers_app")) == 4

    site.app("move", "shop", "east")

    assert site.about_apps() == []
    assert site.query("default", "SELECT 1 FROM timers_timer WHERE name = 'order'") == []


def test_an_app_moved_twice_and_its_last_database_is_away_at_the_start(site, receiver):
    shop, other = set_order_and_witness(site, receiver, "east")
    before = site.back_up("east")
    site.app("move", "shop", "west")
    site.stop()
    site.restore("east", before)
    site.servers["west"].kill()
    try:
        site.begin("east")

        assert_only_the_witness_fires(other, receiver)
        assert shop.delete("/timers/order").status_code == 503
    finally:
        site.servers["west"].start()
    wait_for(lambda: shop.get("/timers/order").status_code == 200)


def test_a_copy_that_nobody_could_know_of_stops_when_the_owner_answers(site, receiver):
    shop = site.create_app("shop")
    site.begin()
    put(shop, "ticking", receiver.url, {"every": 1})
    before = site.back_up("default")
    site.app("move", "shop", "west")
    site.stop()
    site.restore("default", before)
    site.servers["west"].kill()
    try:
        site.begin("default")
        receiver.wait(1)
    finally:
        site.servers["west"].start()

    wait_for(site.about_apps)

    stopped = time.time()
    put(shop, "in-the-west", receiver.url, {"after": "1d"})
    assert site.query("west", "SELECT 1 FROM timers_timer WHERE name = 'in-the-west'")
    put(site.create_app("other"), "witness", receiver.url, {"after": 2})
    receiver.wait(timer="witness")
    assert not [call for call in receiver.find(timer="ticking") if call.due > stopped]


def test_the_new_database_is_restored_and_the_app_is_recovered_from_an_older_copy(site, receiver):
    shop, _ = set_order_and_witness(site, receiver)
    before = site.back_up("default")
    site.app("move", "shop", "east")
    after = site.back_up("east")
    assert "lives in 'east'" in site.refusal("app", "recover", "shop", "default")
    site.stop()

    site.restore("default", before)
    site.run("migrate")
    site.forget_apps("east")
    site.begin("default")

    (problem,) = wait_for(site.about_apps)
    assert "No database owns" in problem and "xtimer app recover shop" in problem
    assert "xtimer app recover" in site.refusal("app", "show", "shop")
    assert "'default' has a copy" in site.refusal("app", "recover", "shop", "east")
    site.app("recover", "shop", "default")
    assert receiver.wait(timer="order") and shop.get("/timers").status_code == 200
    assert site.about_apps() == []

    site.restore("east", after)
    assert site.app("show", "shop")["database"] == "default"
    assert [problem.partition(":")[0] for problem in site.about_apps()] == ["east"]


def test_an_app_of_which_nothing_is_left_begins_again(site, receiver):
    site.create_app("shop", "--database", "east")
    site.forget_apps("east")
    assert "No database owns" in site.refusal("status")

    new = site.app("recover", "shop", "default")

    site.begin()
    with closing(Api(site.url, new["api_key"])) as shop:
        put(shop, "order", receiver.url)
    assert site.about_apps() == [] and new["signing_secret"].startswith("whsec_")


def test_default_is_restored_from_before_there_were_several_databases(site):
    shop = site.create_app("shop")
    before = site.back_up("default")
    site.app("move", "shop", "east")
    site.restore("default", before)
    site.query("default", "DELETE FROM timers_marker WHERE name = 'database'")
    site.query("default", "DELETE FROM timers_home")

    site.run("migrate")

    shown = site.app("show", "shop")
    assert shown["database"] == "east" and shop.key.startswith(shown["keys"][0])


def test_a_revoked_key_is_refused_though_a_move_left_a_copy_of_it(site):
    shop = site.create_app("shop")
    site.run_until(STEPS["copied"].says, "app", "move", "shop", "east")
    site.begin("default")
    wait_for(lambda: site.query("default", "SELECT 1 FROM timers_home WHERE state = 'here'"))

    site.app("revoke-key", "shop", shop.key)

    assert shop.get("/timers").status_code == 401


@pytest.mark.parametrize("source", ["restored", "lost"])
def test_a_move_ends_though_its_source_fails_while_history_follows(site, source):
    shop = site.create_app("shop", "--database", "west")
    before = site.back_up("west")
    site.run_until(STEPS["running"].says, "app", "move", "shop", "east")

    if source == "restored":
        site.restore("west", before)
        assert "xtimer app move shop east" in site.refusal("app", "recover", "shop", "east")
    else:
        site.servers["west"].kill()
        try:
            assert "xtimer app recover shop east" in site.refusal("app", "move", "shop", "east")
            site.app("recover", "shop", "east")
            assert site.query("east", "SELECT state FROM timers_home") == [("here",)]
        finally:
            site.servers["west"].start()
    site.app("move", "shop", "east")

    site.begin()
    assert shop.post("/executions/replay", {}).status_code < 300
    assert site.query("west", "SELECT 1 FROM timers_apikey") == []


def test_an_app_that_missed_new_zone_data_gets_it_on_arrival(site, receiver):
    shop = site.create_app("shop")
    site.begin()
    right = put(shop, "notice", receiver.url, {"cron": "0 10 29 2 *", "timezone": "Asia/Shanghai"})
    site.query("default", "UPDATE timers_timer SET next_due = next_due + 3600000, plan_at = next_due")
    site.query("default", "UPDATE timers_marker SET value = 'older' WHERE name = 'time data'")

    site.app("move", "shop", "east")

    assert shop.get("/timers/notice").json()["next_run_at"] == right["next_run_at"]


def test_an_installation_that_was_copied_starts_only_on_purpose(tmp_path, migrated):
    server = migrated.servers["west"]
    url, another = (server.create(name) for name in ("copied", "copied_again"))
    with closing(Embedded(tmp_path)) as old:
        old.run("migrate")
        old.run("copy-to", url)

        for command in (["up", "--port", str(old.port)], ["app", "create", "shop"], ["copy-to", another]):
            refused = old.run(*command, check=False, timeout=30)
            assert refused.returncode == 1 and "xtimer copy-to --undo" in refused.stderr
            assert "/copied," in refused.stderr and server.password not in refused.stderr
        with closing(Cluster(url, migrated.env["XTIMER_BROKER_URL"])) as new:
            new.run("app", "create", "shop")

        old.run("copy-to", "--undo")

        old.start()
        assert httpx.get(f"{old.url}/statusz", trust_env=False).status_code == 200
