"""What only a real cluster shows: the request on the wire, its secrets, and rotations."""

import base64
import itertools
import json
import secrets
import subprocess
from urllib.parse import urlsplit

import httpx
import pytest
from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

from rig.api import wait_for
from rig.cluster import Cluster
from rig.servers import Redis
from tests.conftest import or_skip
from tests.tables import with_tables

REDIS_PASSWORD, SENTINEL_PASSWORD = secrets.token_hex(8), secrets.token_hex(8)
numbers = itertools.count()


@pytest.fixture(scope="module")
def own(database_server):
    url = with_tables(database_server, "guards")
    with or_skip(lambda: Redis(f"requirepass {REDIS_PASSWORD}")) as redis:
        watching = [
            f"sentinel monitor mymaster 127.0.0.1 {redis.port} 1",
            f"sentinel auth-pass mymaster {REDIS_PASSWORD}",
        ]
        sentinel = Redis(*watching, f"requirepass {SENTINEL_PASSWORD}", sentinel=True)
        broker = ";".join([f"sentinel://:{REDIS_PASSWORD}@127.0.0.1:{sentinel.port}/0"] * 2)
        env = {"XTIMER_SENTINEL_PASSWORD": SENTINEL_PASSWORD}
        with sentinel, Cluster(url, broker, dispatchers=1, workers=1, flower=True, env=env) as cluster:
            cluster.redis = redis
            yield cluster


@pytest.fixture(scope="module")
def shop(own):
    return own.create_app("shop")


def set_timer(api, name=None, **target):
    name = name or f"t{next(numbers)}"
    timer = {"name": name, "schedule": {"after": 0}, "target": target, "retry": {"max_attempts": 1}}
    return api.post("/timers", timer).raise_for_status().json()["name"]


def finished(api, name):
    ended = ("succeeded", "failed")
    [found] = wait_for(
        lambda: [each for each in api.all("/executions", timer=name) if each["state"] in ended]
    )
    return api.get(f"/executions/{found['id']}").json()


def verifies(call, secret):
    try:
        Webhook(secret).verify(call.body, dict(call.headers), json_parse=False)
    except WebhookVerificationError:
        return False
    return True


def test_the_request_is_sent_exactly_as_given_and_signed(shop, receiver):
    url, exact = receiver.url, '{"z":1152921506151679042,"a":1.10}'
    targets = {
        "password": {"url": url.replace("//", "//u:p%40ss%23@")},
        "escapes": {"url": f"{url}/a%3Ab?e=a%40b"},
        "dots": {"url": f"{url}//a/../%7e%2f;x?q=a+b&&r=%zz[]#fragment"},
        "script": {"url": f"{url}/回调?q=a b"},
        "text": {"url": url, "body": "订单😀\r\n\0", "headers": {"X-Order": "订单"}},
        "number": {
            "url": url,
            "method": "put",
            "body": exact,
            "headers": {"content-type": "application/json"},
        },
        "json": {"url": url, "json": {"z": 1152921506151679042, "a": "订单"}},
        "get 订单": {"url": url, "method": "GET"},
    }
    for name, target in targets.items():
        set_timer(shop, name, **target)
    calls = {call.timer: call for call in receiver.wait(len(targets))}

    assert calls["password"].headers["Authorization"] == "Basic dTpwQHNzIw=="
    assert calls["escapes"].raw_path == "/a%3Ab?e=a%40b"
    assert calls["dots"].raw_path == "//a/../%7e%2f;x?q=a+b&&r=%25zz%5B%5D"
    assert calls["script"].raw_path == "/%E5%9B%9E%E8%B0%83?q=a%20b"
    assert (calls["text"].body.decode(), calls["text"].headers["X-Order"]) == ("订单😀\r\n\0", "订单")
    assert (calls["number"].method, calls["number"].body.decode()) == ("PUT", exact)
    assert calls["number"].headers.getall("Content-Type") == ["application/json"]
    assert calls["json"].body.decode() == '{"z":1152921506151679042,"a":"订单"}'
    assert (calls["get 订单"].method, calls["get 订单"].body) == ("GET", b"")
    assert calls["get 订单"].headers["xtimer-timer"] == "get%20%E8%AE%A2%E5%8D%95"
    assert all(verifies(call, shop.signing_secret) for call in calls.values())
    assert not verifies(calls["json"], "whsec_" + base64.b64encode(b"another").decode())


def test_a_redirect_to_a_page_that_answers_200_is_a_failed_attempt(shop, receiver):
    execution = finished(shop, set_timer(shop, url=f"{receiver.url}/?status=302&header=Location:/login"))
    assert (execution["state"], execution["attempts"][0]["status_code"]) == ("failed", 302)
    assert receiver.find("/login") == []


def test_the_web_server_and_flower_tell_the_guard_where_they_listen(own, database_server):
    rows = database_server.query("SELECT role, endpoints FROM timers_node", "guards")
    endpoints = {role: json.loads(listed) for role, listed in rows}
    assert endpoints["web"] == [["127.0.0.1", own.port]]
    assert endpoints["flower"] == [["127.0.0.1", urlsplit(own.flower_url).port]]


def test_flower_is_closed_without_its_password(own):
    for path in ("/", "/tasks", "/broker", "/api/workers", "/api/tasks", "/metrics"):
        for auth in (None, ("admin", "wrong")):
            status = httpx.get(own.flower_url + path, auth=auth, trust_env=False).status_code
            assert status == 401 or (path, status) == ("/metrics", 404)


def test_no_secret_shows_in_logs_flower_replies_or_a_dump(own, shop, receiver, database_server):
    token, password = secrets.token_hex(8), secrets.token_hex(8)
    basic = base64.b64encode(f"u:{password}".encode()).decode()
    url, headers = receiver.url.replace("//", f"//u:{password}@"), {"X-Token": token}
    receiver.handlers["/echo"] = lambda call: web.Response(status=500, text=str(dict(call.headers)))
    names = [set_timer(shop, url=each, headers=headers) for each in (url, f"{url}/echo", f"https{url[4:]}")]
    seen = {"replies": str([finished(shop, name) for name in names]) + shop.get("/timers").text}
    assert "X-Token': '********" in seen["replies"].replace("\\", "")

    login = ("admin", own.env["XTIMER_FLOWER_PASSWORD"])
    with httpx.Client(base_url=own.flower_url, auth=login, trust_env=False, timeout=30) as flower:
        wait_for(lambda: names[1] in flower.get("/api/tasks").text)
        [worker] = wait_for(lambda: flower.get("/api/workers?refresh=1").json())
        wait_for(lambda: "broker_url" in flower.get("/api/workers").text)
        pages = ["/", "/workers?json=1", f"/worker/{worker}", "/broker", "/api/workers", "/api/tasks"]
        pages += [f"/task/{each}" for each in flower.get("/api/tasks").json()]
        seen |= {page: flower.get(page).raise_for_status().text for page in pages}

    own.redis.kill()  # errors are where a URL gets logged
    logged = len(own.workers[0].log)
    finished(shop, set_timer(shop, url=url))
    wait_for(lambda: len(own.workers[0].log) > logged)
    own.redis.start()
    seen["logs"] = own.log
    server = ["--no-defaults", "-h127.0.0.1", f"-P{database_server.port}", f"-u{database_server.user}"]
    dump = [
        database_server.tool("mysqldump"),
        *server,
        f"-p{database_server.password}",
        "--single-transaction",
    ]
    seen["dump"] = subprocess.run([*dump, "guards"], capture_output=True, check=True).stdout.decode()
    assert names[0] in seen["dump"]

    hidden = [token, password, basic, shop.key[11:], shop.signing_secret[6:], REDIS_PASSWORD, login[1]]
    hidden += [
        SENTINEL_PASSWORD,
        database_server.password,
        own.env["XTIMER_SECRET_KEY"],
        own.env["XTIMER_METRICS_TOKEN"],
    ]
    assert [(place, n) for place, text in seen.items() for n, each in enumerate(hidden) if each in text] == []


def test_the_signing_secret_is_rotated_with_no_call_that_a_receiver_cannot_verify(own, shop, receiver):
    def call():
        return receiver.wait(timer=set_timer(shop, url=receiver.url))[0]

    old = shop.signing_secret
    new = shop.signing_secret = own.run("app", "rotate-secret", "shop").stdout.split()[-1]
    during = call()
    own.run("app", "retire-secret", "shop")
    after = call()
    assert [verifies(each, secret) for each in (during, after) for secret in (old, new)] == [
        True,
        True,
        False,
        True,
    ]


def test_the_secret_key_is_rotated_with_no_failed_call_and_a_wrong_one_stops_startup(own, shop, receiver):
    old, new = own.env["XTIMER_SECRET_KEY"], secrets.token_urlsafe(48)
    target = {"url": receiver.url, "headers": {"X-Token": "kept"}}
    shop.put("/timers/steady", {"schedule": {"every": 1}, "target": target}).raise_for_status()

    def restart(roles, key, fallback):
        for env in (own.env, *(role.env for role in roles)):
            env.update(XTIMER_SECRET_KEY=key, XTIMER_SECRET_KEY_FALLBACKS=fallback)
        for role in roles:
            role.kill() if role is own.web else role.stop()
            role.start(wait=False)
        own.start()

    own.env["XTIMER_SECRET_KEY"] = new
    [line] = own.run("work", check=False).stderr.splitlines()
    assert "XTIMER_SECRET_KEY cannot decrypt" in line

    # The middle of a rolling change: the worker has made the first step, and the web server the second.
    restart(own.workers, old, new)
    restart([own.web], new, old)
    assert finished(shop, set_timer(shop, **target))["state"] == "succeeded"
    own.run("rekey")
    restart(own.workers, new, "")
    receiver.wait(len(receiver.find(timer="steady")) + 2, timer="steady")
    shop.post("/timers/steady/pause")

    assert {each["state"] for each in shop.all("/executions", timer="steady")} <= {
        "succeeded",
        "pending",
        "running",
    }
    dues = sorted(round(call.due * 1000) for call in receiver.find(timer="steady"))
    assert dues == list(range(dues[0], dues[-1] + 1, 1000))
    assert all(call.headers["X-Token"] == "kept" and call.attempt == 1 for call in receiver.calls)
    assert all(verifies(call, shop.signing_secret) for call in receiver.calls)
