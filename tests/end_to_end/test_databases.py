"""Apps on three database servers, behind one address. `east` has a Redis of its own."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import httpx
import psutil
import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from faults.moves import STEPS
from rig import Missing, browser
from rig.api import Api, wait_for
from rig.cluster import Cluster
from rig.receiver import Receiver
from rig.servers import Database, Redis
from tests.tables import with_tables
from timers.store.moving import tables

HOMES = {"shop": "default", "billing": "east", "mail": "west"}
NAME = "xtimer"


def at_once(function, *arguments):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, *arguments))


@pytest.fixture(scope="module")
def site():
    with ExitStack() as stack:
        try:
            servers = dict(zip(HOMES.values(), (Database("64M") for _ in HOMES), strict=True))
            at_once(stack.enter_context, servers.values())
            shared, own = stack.enter_context(Redis()), stack.enter_context(Redis())
        except Missing as missing:
            pytest.skip(str(missing))
        urls = {name: with_tables(server, NAME) for name, server in servers.items()}
        alerts = stack.enter_context(Receiver())
        env = {
            "XTIMER_DATABASES": f"East = {urls['east']},\r\n  west={urls['west']}",
            "XTIMER_BROKERS": f"east={own.url}",
            "XTIMER_ALERT_URLS": f"json://{alerts.host}:{alerts.port}/",
        }
        cluster = Cluster(urls["default"], shared.url, dispatchers=1, workers=0, beat=True, env=env)
        cluster.workers = [
            cluster.add("work", "--database", *names) for names in (["default", "west"], ["EAST"])
        ]
        stack.enter_context(cluster)
        apis = at_once(lambda app: cluster.create_app(app, "--database", HOMES[app]), HOMES)
        cluster.apps, cluster.servers, cluster.urls = dict(zip(HOMES, apis, strict=True)), servers, urls
        cluster.alerts, cluster.redis = alerts, shared
        yield cluster


@pytest.fixture(scope="module")
def page(chromium, site):
    browser.create_superuser(site, "root")
    return browser.log_in(chromium, site.url, "root")


def put(api, name, url, schedule=None, **fields):
    timer = {"schedule": schedule or {"after": 0.3}, "target": {"url": url}, **fields}
    return api.put(f"/timers/{name}", timer).raise_for_status().json()


def rows_of(site, database, app_id):
    """How many rows of an app each table has there."""
    counts = {
        name: site.servers[database].query(f"SELECT COUNT(*) FROM {name} WHERE app_id = {app_id}", NAME)[0][0]
        for name in (table._meta.db_table for table in tables.with_an_app())
    }
    return {name: count for name, count in counts.items() if count and name != "timers_wakeup"}


def id_of(site, app):
    return site.servers["default"].query(f"SELECT id FROM timers_app WHERE name = '{app}'", NAME)[0][0]


def owners(site, app_id):
    query = f"SELECT state FROM timers_home WHERE app_id = {app_id}"
    stays = {name: server.query(query, NAME) for name, server in site.servers.items()}
    return [name for name, rows in stays.items() if rows and rows[0][0] not in ("gone", "arriving", "ready")]


def metrics(site):
    token = {"Authorization": f"Bearer {site.env['XTIMER_METRICS_TOKEN']}"}
    return httpx.get(f"{site.url}/metrics", headers=token, timeout=20, trust_env=False).text


def test_each_app_fires_from_its_own_database(site, receiver):
    for app, api in site.apps.items():
        put(api, "same-name", f"{receiver.url}/{app}", {"after": 1})
    receiver.wait(3)

    for app, api in site.apps.items():
        (call,) = receiver.find(f"/{app}")
        Webhook(api.signing_secret).verify(call.body, dict(call.headers), json_parse=False)
        wait_for(lambda api=api, call=call: api.get(f"/executions/{call.id}").json()["state"] == "succeeded")
        assert [name for name in site.servers if rows_of(site, name, id_of(site, app))] == [HOMES[app]]
        assert f'xtimer_executions_total{{app="{app}",outcome="succeeded"}} 1.0' in metrics(site)
    assert len({call.id[11:21] for call in receiver.calls}) == 3
    assert Api(site.url, "xt_unknown").get("/timers").status_code == 401
    status = site.run("status").stdout
    assert all(f"The database '{name}', with 1 app:" in status for name in site.servers)


def test_a_broker_is_granted_to_an_app_in_another_database(site):
    site.run("broker", "set", "jobs", site.redis.url.replace("/0", "/5"), "--grant", "mail")
    timer = {
        "schedule": {"after": "1h"},
        "target": {"type": "queue", "broker": "jobs", "queue": "q", "json": 1},
    }

    assert site.apps["mail"].put("/timers/queued", timer).status_code == 201
    assert site.apps["billing"].put("/timers/queued", timer).status_code == 400


def test_the_console_shows_and_changes_all_of_them(site, page, receiver):
    for app, api in site.apps.items():
        api.put(f"/throttles/of-{app}", {"per_second": 100}).raise_for_status()
        put(api, f"listed-{app}", f"{receiver.url}/?status=410", {"cron": "0 0 1 1 *"}, throttle=f"of-{app}")
        api.post(f"/timers/listed-{app}/run").raise_for_status()
    receiver.wait(3)
    wait_for(lambda: all(api.all("/executions", state="failed") for api in site.apps.values()))

    for path in (
        "timer/?q=listed",
        "execution/?state=failed",
        "auditentry/?action=timer.run",
        "throttle/",
        "app/",
    ):
        page.goto(f"/admin/timers/{path}")
        rows = page.locator("tbody tr").all_inner_texts()
        assert Counter(app for row in rows for app in HOMES if app in row) == dict.fromkeys(HOMES, 1), path
    expect(page.locator("tr", has_text="billing")).to_contain_text("east")
    page.goto("/admin/")
    assert page.locator("#troubles tr", has_text=f"{receiver.host}:{receiver.port}").count() == 3

    page.goto("/admin/timers/timer/?q=listed")
    for box in page.locator("tbody input[type=checkbox]").all():
        box.check()
    page.get_by_role("button", name="Pause", exact=True).first.click()
    expect(page.get_by_text("Timers paused: 3.")).to_be_visible()
    assert all(api.get(f"/timers/listed-{app}").json()["paused"] for app, api in site.apps.items())

    page.goto("/admin/timers/timer/add/")
    page.select_option("[name=app]", label="mail")
    page.fill("[name=schedule-after]", "1s")
    page.fill("[name=target-http-urls]", f"{receiver.url}/from-the-console")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("The timer is set.")).to_be_visible()
    (call,) = receiver.wait(path="/from-the-console")
    assert site.apps["mail"].get(f"/executions/{call.id}").status_code == 200
    page.goto(f"/admin/timers/execution/{call.id}/")
    expect(page.locator(".x-page")).to_contain_text(call.timer)


def fill(api, url):
    """Something of every kind, none of which changes by itself once this returns."""
    api.put("/calendars/work", {"country": "DE"}).raise_for_status()
    api.put("/throttles/held", {"paused": True}).raise_for_status()
    api.put("/endpoints/own", {"url": url, "headers": {"X-Token": "sealed"}}).raise_for_status()
    put(api, "after", f"{url}/after", {"manual": True})
    put(
        api,
        "yearly",
        url,
        {"cron": "0 0 * 7 *", "timezone": "UTC", "calendar": "work"},
        labels={"team": "a"},
        on_success="after",
    )
    put(api, "done", url, {"after": 0}, labels={"team": "b"})
    put(api, "failed", f"{url}/?status=410", {"after": 0})
    put(api, "retrying", f"{url}/?status=500", {"after": 0}, retry={"backoff": "1h"})
    put(api, "throttled", f"{url}/throttled", {"after": 0}, throttle="held", parts=2)
    put(api, "deleted", url, {"after": "1h"})
    api.delete("/timers/deleted")
    api.put("/timers/by-endpoint", {"schedule": {"after": "1d"}, "target": {"endpoint": "own", "path": "/e"}})
    wait_for(lambda: sum(e["attempt_count"] for e in api.all("/executions") if e["state"] != "running") == 3)


def everything(site, api, database, app_id):
    shown = {path: api.all(path) for path in ("/timers", "/calendars", "/throttles", "/endpoints")}
    audit = f"SELECT * FROM timers_auditentry WHERE app_id = {app_id} ORDER BY id"
    return shown | {
        "executions": [api.get(f"/executions/{each['id']}").json() for each in api.all("/executions")],
        "labelled": api.all("/timers", label="team:b"),
        "audit": site.servers[database].query(audit, NAME),
        "rows": {name: n for name, n in rows_of(site, database, app_id).items() if name.startswith("timers")},
    }


def test_an_app_is_the_same_after_each_move_and_its_ids_meet_no_others(site, receiver):
    api = site.create_app("nomad")
    app_id, ids = id_of(site, "nomad"), []
    fill(api, receiver.url)

    for source, target in [("default", "east"), ("east", "west"), ("west", "default")]:
        for each in (api, *site.apps.values()):
            put(each, f"before-{target}", receiver.url, {"after": "1d"})
        before = everything(site, api, source, app_id)
        assert (
            json.loads(site.run("app", "move", "nomad", target.upper(), "--json").stdout)["database"]
            == target
        )
        assert everything(site, api, target, app_id) == before
        assert owners(site, app_id) == [target]
        assert not [name for name in rows_of(site, source, app_id) if name.startswith("timers")]
    for server in site.servers.values():
        ids += server.query("SELECT id FROM timers_timer", NAME)

    assert len(ids) == len(set(ids))
    assert api.delete("/timers/done").json()["outcome"] == "already_fired"
    api.put("/throttles/held", {"paused": False})
    api.post("/timers/yearly/run")
    api.post("/timers/by-endpoint/run")
    assert len(receiver.wait(2, path="/throttled")) == 2 and receiver.wait(path="/after")
    (call,) = receiver.wait(path="/e")
    assert call.headers["X-Token"] == "sealed"
    Webhook(api.signing_secret).verify(call.body, dict(call.headers), json_parse=False)


def test_a_move_that_is_killed_leaves_one_owner_that_fires_and_can_be_run_again(site, receiver):
    def move(step):
        app, stays = f"killed-{step}", "east" if step in ("handed-over", "history") else "default"
        api, url = site.create_app(app), f"{receiver.url}/{step}"
        put(api, "ticking", url, {"every": 1})
        receiver.wait(2, path=f"/{step}")
        site.run_until(STEPS[step].says, "app", "move", app, "east")

        receiver.wait(len(receiver.find(f"/{step}")) + 2, path=f"/{step}")
        assert owners(site, id_of(site, app)) == [stays]
        put(api, "meanwhile", url, {"after": "1d"})
        site.run("app", "move", app, "east")

        assert owners(site, id_of(site, app)) == ["east"]
        assert api.delete("/timers/meanwhile").json()["outcome"] == "cancelled"
        api.post("/timers/ticking/pause").raise_for_status()
        wait_for(
            lambda: all(e["state"] == "succeeded" or e["attempt_count"] == 0 for e in api.all("/executions"))
        )
        calls = receiver.find(f"/{step}")
        dues = sorted(call.due for call in calls)
        assert [round(due - dues[0]) for due in dues] == list(range(len(dues)))
        assert {e["id"] for e in api.all("/executions", state="succeeded")} == {call.id for call in calls}

    at_once(move, ["copied", "handed-over", "history"])


def test_a_copy_that_takes_long_holds_no_lock_that_another_app_needs(site, receiver):
    """A row that comes back beside its own deleted self locks its neighbour in each unique index."""
    mover, neighbour = (site.create_app(app, "--database", "west") for app in ("returning", "next-door"))
    for api in (mover, neighbour):
        put(api, "retrying", f"{receiver.url}/?status=500", retry={"backoff": "1h"}, labels={"team": "a"})
        wait_for(lambda api=api: [e for e in api.all("/executions", state="pending") if e["attempt_count"]])
    source, target = site.servers["east"], site.servers["west"]
    waiting = "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'SELECT `id`,`execution_id`%'"

    with ThreadPoolExecutor(1) as pool, closing(target.connect(NAME)) as backup:
        backup.query("START TRANSACTION WITH CONSISTENT SNAPSHOT")  # which keeps deleted rows
        site.run("app", "move", "returning", "east")
        with closing(source.connect(NAME)) as obstacle:
            obstacle.query("LOCK TABLES timers_attempt WRITE")
            moving = pool.submit(site.run, "app", "move", "returning", "west")
            wait_for(lambda: source.query(waiting), 30)

            put(neighbour, "a-new-one", f"{receiver.url}/meanwhile")
            put(neighbour, "retrying", receiver.url, {"after": "1d"}, labels={"team": "b"})
            wait_for(lambda: neighbour.all("/executions", state="succeeded"))
            assert source.query(waiting)
        moving.result()

    assert [e["attempt_count"] for e in mover.all("/executions")] == [1]


def dispatcher_of(site, database):
    children = psutil.Process(site.dispatchers[0].pid).children()
    (child,) = [each for each in children if each.cmdline()[-1] == database]
    return child


def test_giving_a_move_up_ends_its_pause_without_a_dispatcher(site, receiver):
    dispatcher = dispatcher_of(site, "west")
    dispatcher.suspend()
    try:
        site.run_until(STEPS["copied"].says, "app", "move", "mail", "east")
        assert site.apps["mail"].delete("/timers/same-name").status_code == 503
        site.run("app", "move", "mail", "west")
        assert site.apps["mail"].delete("/timers/same-name").status_code == 200
    finally:
        dispatcher.resume()
    assert not [name for name in rows_of(site, "east", id_of(site, "mail")) if name.startswith("timers")]


def test_a_move_gives_way_to_a_call_that_does_not_end(site, receiver):
    api = site.apps["billing"]
    api.put(
        "/timers/slow",
        {"schedule": {"after": 0}, "target": {"url": f"{receiver.url}/?hang=1", "timeout": 99}},
    )
    receiver.wait(1)

    refused = site.run("app", "move", "billing", "west", "--wait", "1s", check=False)

    assert refused.returncode and "calls were still under way (1)" in refused.stderr
    put(api, "soon", f"{receiver.url}/soon")
    assert receiver.wait(path="/soon") and owners(site, id_of(site, "billing")) == ["east"]
    receiver.release()
    assert "The move of 'billing' to 'west' is not finished" in site.run("status").stdout
    site.run("app", "move", "billing", "east")
    assert site.servers["west"].query("SELECT 1 FROM timers_home WHERE state = 'arriving'", NAME) == []


def refusal(site, *command, **settings):
    other = Cluster("", "", env=site.env | {f"XTIMER_{name}": value for name, value in settings.items()})
    done = other.run(*command, check=False)
    other.close()
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


def test_a_mistake_stops_with_one_sentence_and_changes_nothing(site):
    east, west = site.urls["east"], site.urls["west"]
    fresh = site.servers["west"].create("fresh")
    twice = f"east={east} west={west} one={fresh} two={fresh.replace('127.0.0.1', '127.1')}"
    cases = [
        ("no database named 'north'", ["app", "create", "new", "--database", "north"], {}),
        ("no database named 'north'", ["work", "--database", "north"], {}),
        ("'one' and 'two' are one database", ["migrate"], {"DATABASES": twice}),
        ("given as 'east' is the one named 'west'", ["web"], {"DATABASES": f"east={west} west={east}"}),
        ("lives in the database 'west'", ["dispatch"], {"DATABASES": f"east={east}"}),
        ("lives in the database", ["migrate"], {"DATABASES": "", "BROKERS": ""}),
    ]

    said = at_once(lambda case: refusal(site, *case[1], **case[2]), cases)

    assert [
        sentence for sentence, (expected, *_) in zip(said, cases, strict=True) if expected not in sentence
    ] == []
    assert site.servers["west"].query("SHOW TABLES", "fresh") == []
    assert site.servers["default"].query("SELECT 1 FROM timers_app WHERE name = 'new'", NAME) == []


def test_a_process_for_one_database_is_replaced_when_it_dies(site):
    child = dispatcher_of(site, "west")
    parent = child.parent()

    child.kill()

    wait_for(lambda: len([each for each in parent.children() if each.pid != child.pid]) == 3)


@contextmanager
def away(site, server, how):
    getattr(server, how)()
    try:
        yield
    finally:
        server.thaw()
        server.start()
        wait_for(site.can_fire, 60)


def problems(site):
    return httpx.get(f"{site.url}/statusz", timeout=20, trust_env=False).json()["problems"]


def test_a_hung_database_is_named_everywhere_and_stops_no_other(site, page, receiver):
    with away(site, site.servers["west"], "freeze"):
        assert "The database 'west' is not available." in problems(site)
        assert "database 'west'" in site.apps["mail"].get("/timers").json()["errors"][0]["detail"]
        for app in ("shop", "billing"):
            put(site.apps[app], "while-west-hangs", receiver.url)
        assert len(receiver.wait(2)) == 2 and site.status("/readyz") == 200
        assert 'xtimer_database_up{database="west"} 0.0' in metrics(site)
        page.goto("/admin/timers/timer/?q=listed")
        expect(page.get_by_text("The database 'west' is not available.")).to_be_visible()
        assert page.locator("tbody tr").count() == 2
        title = "The database 'west' does not answer"
        wait_for(lambda: any(title in call.json()["title"] for call in site.alerts.calls), 60)


def test_the_others_go_on_and_a_role_starts_without_the_default_database(site, receiver):
    with away(site, site.servers["default"], "kill"):
        site.web.stop()
        site.web.start()
        began = time.time()
        for app in ("billing", "mail"):
            put(site.apps[app], "without-default", receiver.url)

        assert all(call.at > began for call in receiver.wait(2))
        assert site.apps["shop"].get("/timers").status_code == 503
        assert Api(site.url, "xt_unknown").get("/timers").status_code == 503
        assert problems(site) == ["The database 'default' is not available."]
