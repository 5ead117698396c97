"""The console in Chromium, behind nginx with TLS, on MariaDB and Redis with two web processes."""

import json
import ssl
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from aiohttp import web
from playwright.sync_api import expect
from redis import Redis as Client

from rig import browser
from rig.api import wait_for
from rig.certificates import certify
from rig.cluster import Cluster
from rig.process import HOST, free_port
from rig.servers import Redis
from rig.webservers import Nginx
from tests.conftest import or_skip
from tests.tables import with_tables
from tests.targets.test_queues import stream, users_worker

DATABASE = "console"


@pytest.fixture(scope="module")
def redis():
    with or_skip(Redis) as running:
        yield running


@pytest.fixture(scope="module")
def site(chromium, database_server, redis, tmp_path_factory):
    """The proxy takes pages from one web process, and sends their forms to the other."""
    keys, tls_port, port = tmp_path_factory.mktemp("tls"), free_port(), free_port()
    certify([HOST], keys / "ca.pem", keys / "server.pem")
    env = {"XTIMER_PUBLIC_URL": f"https://{HOST}:{tls_port}"}
    cluster = Cluster(with_tables(database_server, DATABASE), redis.url, dispatchers=1, flower=True, env=env)
    cluster.public_url, cluster.ca_file = env["XTIMER_PUBLIC_URL"], keys / "ca.pem"
    cluster.web_urls = [cluster.url, f"http://{HOST}:{port}"]
    cluster.add("web", "--port", str(port), "--processes", "1", probe=f"{cluster.web_urls[1]}/healthz")
    settings = (
        f"listen {HOST}:{tls_port} ssl;",
        f"ssl_certificate {keys}/server.pem; ssl_certificate_key {keys}/server.pem;",
        "proxy_set_header X-Forwarded-Proto $scheme;",
        "proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;",
        "location / {",
        f"if ($request_method = POST) {{ proxy_pass {cluster.web_urls[1]}; }}",
        f"proxy_pass {cluster.web_urls[0]}; }}",
    )
    with cluster, or_skip(lambda: Nginx(*settings)):
        browser.create_superuser(cluster, "root")
        yield cluster


@pytest.fixture(scope="module")
def shop(site):
    return site.create_app("shop")


@pytest.fixture(scope="module")
def page(chromium, site, shop):
    return browser.log_in(chromium, site.public_url, "root")


def open_timer(page, name):
    page.goto(f"/admin/timers/timer/?q={name}")
    page.get_by_role("link", name=name, exact=True).click()


def test_flowers_figures_are_the_receivers_after_a_mixed_burst(chromium, site, shop, receiver):
    def figures():
        login = ("admin", site.env["XTIMER_FLOWER_PASSWORD"])
        workers = httpx.get(f"{site.flower_url}/workers?json=1", auth=login, trust_env=False).json()["data"]
        return [(each.get("task-succeeded", 0), each.get("task-failed", 0)) for each in workers]

    wait_for(lambda: len(figures()) == 2)
    assert figures() == [(0, 0)] * 2, "This test must be the first to make calls."
    shop.put("/throttles/pace", {"max_in_flight": 5}).raise_for_status()
    retry = {"max_attempts": 2, "backoff": "100ms"}
    kinds = [("", {}), ("status=410", {}), ("fail=1", {}), ("status=503", {}), ("", {"throttle": "pace"})]
    timers = [
        {"name": f"burst-{n}", "schedule": {"after": 1 + n / 20}, "parts": 12, "retry": retry, **fields}
        | {"target": {"url": f"{receiver.url}/?{query}"}}
        for n, (query, fields) in enumerate(kinds * 5)
    ]
    shop.post("/batch", {"put": timers}).raise_for_status()
    wait_for(lambda: [each["state"] for each in shop.all("/timers")] == ["finished"] * len(timers))
    answered = Counter(call.status == 200 for call in receiver.calls)
    assert answered[True] >= 180 and answered[False] >= 240

    login = {"username": "admin", "password": site.env["XTIMER_FLOWER_PASSWORD"]}
    flower = chromium.new_page(http_credentials=login)
    flower.goto(site.flower_url)

    expect(flower.locator("#workers-online")).to_have_text("2")
    expect(flower.locator("#workers-succeeded")).to_have_text(str(answered[True]))
    expect(flower.locator("#workers-failed")).to_have_text(str(answered[False]))
    assert all(sum(of_one_worker) for of_one_worker in figures())
    flower.close()


def test_a_login_behind_the_proxy_never_travels_without_tls(page, site):
    assert page.url == f"{site.public_url}/admin/"
    cookies = {cookie["name"]: cookie["secure"] for cookie in page.context.cookies()}
    assert cookies["sessionid"] and cookies["csrftoken"]
    trusting = ssl.create_default_context(cafile=site.ca_file)
    through = httpx.get(f"{site.public_url}/admin/login/", verify=trusting, trust_env=False)
    assert through.status_code == 200 and "strict-transport-security" in through.headers
    assert httpx.get(f"{site.url}/admin/login/", trust_env=False).headers["location"].startswith("https://")


def test_a_form_that_reaches_both_web_processes_at_once_is_carried_out_once(page, site, shop, receiver):
    shop.put("/timers/refund", {"schedule": {"every": "1d"}, "target": {"url": receiver.url}})
    open_timer(page, "refund")
    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_text("shop / refund")).to_be_visible()
    form = page.locator("#content form").evaluate("form => Object.fromEntries(new FormData(form))")
    cookie = "; ".join(f"{each['name']}={each['value']}" for each in page.context.cookies())
    headers = {"Cookie": cookie, "Origin": site.public_url, "X-Forwarded-Proto": "https"}
    addresses = [page.url.replace(site.public_url, url) for url in site.web_urls * 2]

    with httpx.Client(headers=headers, trust_env=False, timeout=30) as client, ThreadPoolExecutor() as pool:
        answers = pool.map(lambda url: client.post(url, data={**form, "confirmed": ""}), addresses)
        assert [answer.status_code for answer in answers] == [302] * 4
    page.get_by_role("button", name="Yes, go ahead").dblclick()

    expect(page.get_by_text("This is done already")).to_be_visible()
    expect(page.locator("#history .x-badge")).to_have_text(["Succeeded"])
    assert len(receiver.calls) == 1


def test_timers_from_the_form_reach_a_celery_worker_and_a_queue(page, receiver, tmp_path):
    def set_timer(kind, **fields):
        page.goto("/admin/timers/timer/add/")
        page.get_by_label("Delay", exact=True).fill("0")
        page.get_by_label("Type", exact=True).select_option(kind)
        for key, typed in {"broker": "orders", **fields}.items():
            page.locator(f"[name=target-{kind}-{key}]").fill(typed)
        page.get_by_role("button", name="Save").click()

    with Redis() as theirs:
        worker = users_worker(theirs, receiver, tmp_path, "tasks")
        worker.start(wait=False)
        try:
            set_timer("queue", queue="events", json='{"order": "订单"}')
            expect(page.locator(".x-field.wrong")).to_contain_text("orders")
            page.goto("/admin/timers/broker/add/")
            page.get_by_label("Name").fill("orders")
            page.get_by_label("URL").fill(theirs.url)
            page.get_by_label("shop", exact=True).check()
            page.get_by_role("button", name="Save").click()
            expect(page.get_by_text("Saved.")).to_be_visible()

            set_timer("celery", task="shop.cancel", queue="tasks", args="[1042]", kwargs='{"why": "late"}')
            expect(page.locator("#history .x-badge")).to_have_text("Succeeded")
            set_timer("queue", queue="events", json='{"order": "订单"}')
            expect(page.locator("#history .x-badge")).to_have_text("Succeeded")
            (task,) = [call.json() for call in receiver.wait()]
        finally:
            worker.kill()
        (message,) = stream(theirs, "events")

    assert (task["args"], task["kwargs"]) == ([1042], {"why": "late"})
    assert json.loads(message["body"]) == {"order": "订单"}


def test_an_oauth2_endpoint_and_a_timer_that_uses_it_are_set_in_their_forms(page, receiver):
    receiver.handlers["/token"] = lambda call: web.json_response(
        {"access_token": "t0k", "token_type": "Bearer"}
    )
    typed = {"name": "Ledger", "url": f"{receiver.url}/api", "token_url": f"{receiver.url}/token"}
    page.goto("/admin/timers/endpoint/add/")
    for name, text in {**typed, "client_id": "xtimer", "client_secret": "s3cret"}.items():
        page.locator(f"[name={name}]").fill(text)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved.")).to_be_visible()

    page.goto("/admin/timers/timer/add/")
    page.get_by_label("Delay", exact=True).fill("0")
    page.get_by_label("Endpoint").select_option("Ledger")
    page.get_by_label("Path").fill("/refund")
    page.get_by_role("button", name="Save").click()

    expect(page.locator("#history .x-badge")).to_have_text("Succeeded")
    assert receiver.find("/api/refund")[0].headers["Authorization"] == "Bearer t0k"


def test_a_host_an_endpoint_and_a_broker_are_each_replayed_from_their_row(page, site, shop, receiver):
    def set_broker(url):
        site.shell(
            "from timers.models import App\n"
            "from timers.store.accounts.brokers import set_broker\n"
            f"set_broker('Mail', {url!r}, App.objects.all(), 'a test')"
        )

    def states():
        return {name: shop.all("/executions", timer=name)[0]["state"] for name in targets}

    receiver.handlers["/"] = lambda call: web.Response(status=503)
    shop.put("/endpoints/Orders", {"url": f"{receiver.url}/"}).raise_for_status()
    rows = {
        "direct": receiver.url.removeprefix("http://"),
        "named": "endpoint:Orders",
        "queued": "broker:Mail",
    }
    targets = {"direct": {"url": f"{receiver.url}/"}, "named": {"endpoint": "Orders"}}
    targets["queued"] = {"type": "queue", "broker": "Mail", "queue": "mails", "body": "hello"}
    with Redis() as theirs, Client.from_url(theirs.url, protocol=2) as client:
        set_broker(theirs.url)
        client.set("mails", "no stream")
        for name, target in targets.items():
            timer = {"schedule": {"after": 0}, "target": target, "retry": {"max_attempts": 1}}
            shop.put(f"/timers/{name}", timer).raise_for_status()
        wait_for(lambda: all(shop.all("/executions", timer=name, state="failed") for name in targets))
        client.delete("mails")
        del receiver.handlers["/"]

        expected = dict.fromkeys(targets, "failed")
        for name, host in rows.items():
            page.goto("/admin/")
            page.locator("#troubles tr", has=page.get_by_role("link", name=host, exact=True)).get_by_role(
                "link", name="Replay"
            ).click()
            page.get_by_role("button", name="Replay 1", exact=True).click()
            expected[name] = "succeeded"
            wait_for(lambda: states() == expected)
        assert [message["body"] for message in stream(theirs, "mails")] == ["hello"]


def test_a_timer_that_cannot_be_planned_is_pointed_out_until_it_is_mended(
    page, shop, database_server, receiver
):
    timer = {"schedule": {"every": "2s", "timezone": "Europe/Berlin"}, "target": {"url": receiver.url}}
    shop.put("/timers/stranded", timer).raise_for_status()
    # As if new time zone data had dropped its zone.
    gone = "JSON_SET(schedule, '$.timezone', 'Europe/Atlantis')"
    database_server.query(f"UPDATE timers_timer SET schedule = {gone} WHERE name = 'stranded'", DATABASE)
    banner = page.locator(".x-note", has_text="cannot be planned")

    wait_for(lambda: page.goto("/admin/") and banner.count(), interval=0.5)
    banner.get_by_role("link", name="stranded").click()
    expect(page.locator("#obstacles")).to_contain_text("Europe/Atlantis")
    page.get_by_role("link", name="Edit").click()
    page.locator("[name=schedule-timezone]").fill("Europe/Berlin")
    page.get_by_role("button", name="Save").click()

    expect(page.get_by_text("Saved.")).to_be_visible()
    expect(banner).to_have_count(0)
    page.goto("/admin/")
    expect(banner).to_have_count(0)
    shop.delete("/timers/stranded").raise_for_status()


def test_the_banners_name_the_role_that_is_missing(page, site, shop, receiver):
    def says(banner, obstacles):
        wait_for(lambda: page.goto("/admin/") and banner in page.inner_text(".x-status"), interval=0.5)
        open_timer(page, "nightly")
        expect(page.locator("#obstacles p")).to_have_text(obstacles)

    shop.put("/timers/nightly", {"schedule": {"every": "1d"}, "target": {"url": receiver.url}})
    for worker in site.workers:
        worker.stop()
    says("Timers cannot fire. No worker is alive.", ["No worker is alive."])

    site.workers[0].start(wait=False)
    site.dispatchers[0].kill()
    says(
        "Timers cannot fire. 64 of 64 shards have no dispatcher.",
        ["No dispatcher is looking after this timer."],
    )

    site.start()
    says("Timers can fire", [])
