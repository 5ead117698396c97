"""One suite for the three clients: a small service in each language, against the real xtimer."""

import json
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID, uuid4

import httpx
import pytest
from aiohttp import web
from xtimer_client import Client, verify
from xtimer_client.testing import sign

from rig import Missing
from rig.api import wait_for
from rig.process import free_port
from tests.handlers.services import MANUAL, RECIPES, Service, blocks

LANGUAGES = ["django", "spring", "express"]
ORDER = str(UUID(int=7, version=4))
VALUES = {
    "id": str(UUID(int=1)),
    "amount": "0.10",
    "at": "2030-01-02T03:04:05.678Z",
    "count": 2**53 + 1,
    "text": "订单",
}
GONE = (404, {"errors": [{"attr": None, "code": "not_found", "detail": "No such timer."}]})


@pytest.fixture(scope="module")
def api(embedded):
    return embedded.create_app(f"handlers-{uuid4().hex[:8]}")


@pytest.fixture(scope="module")
def timers(api):
    with Client(api.url, api.key, timeout=30) as client:
        yield client


@pytest.fixture(scope="module")
def starting(api, tmp_path_factory):
    """Each is built and started at once, side by side."""

    def start(name, folder):
        service = Service(name, folder, api)
        RECIPES[name](service)
        running.callback(service.kill)
        service.start()
        return service

    with ExitStack() as running, ThreadPoolExecutor(len(RECIPES)) as threads:
        yield {name: threads.submit(start, name, tmp_path_factory.mktemp(name) / "shop") for name in RECIPES}


@pytest.fixture
def started(starting):
    def service(name):
        try:
            return starting[name].result()
        except Missing as missing:
            pytest.skip(str(missing))

    return service


@pytest.fixture(params=RECIPES)
def service(request, started):
    return started(request.param)


@pytest.fixture(params=LANGUAGES)
def language(request, started):
    return started(request.param)


def succeeded(timers, name):
    return wait_for(lambda: next(timers.executions(timer=name, state="succeeded"), None))


def call(service, body, secret, path="/xtimer", content_type="application/json"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = sign(body, secret, part="a") | {"Content-Type": content_type}
    return httpx.post(service.url + path, content=body, headers=headers, timeout=30, trust_env=False)


def test_the_manuals_order_is_set_cancelled_in_time_and_fired(service, timers):
    paid, unpaid = str(uuid4()), str(uuid4())
    assert [service.ask("place", order) for order in (paid, unpaid, unpaid)] == ["done"] * 3
    assert [service.ask("pay", paid) for _ in range(2)] == ["cancelled", "not_found"]

    timer = timers.get(f"cancel_order:{unpaid}")
    assert round((timer.next_run_at - timer.updated_at) / timedelta(minutes=1)) == 15
    assert (timer.target["endpoint"], timer.source) == (service.name, None)
    assert timer.target["json"] == {"handler": "cancel_order", "args": {"order_id": unpaid}}
    timers.update(timer.name, schedule={"after": 0})
    succeeded(timers, timer.name)
    assert f"Cancelling, unless it is paid: {unpaid}" in service.log and paid not in service.log
    assert service.ask("pay", unpaid) == "already_fired"


def test_the_recipes_reminder_is_the_same_in_each_language(language, timers):
    assert language.ask("remind", str(language.port), "Asia/Tokyo") == "done"
    timer = timers.get(f"remind:{language.port}")

    assert (timer.next_run_at.hour, timer.expires_after) == (0, 7200)
    assert timer.target["json"]["args"] == {"user_id": language.port}
    timers.run(timer.name)
    succeeded(timers, timer.name)


def test_the_recipes_series_is_the_same_in_java(started, timers):
    for key, name in [("1", "django"), ("2", "spring")]:
        assert started(name).ask("bill", key, "Asia/Tokyo") == "done"

    assert timers.get("chase:1").schedule == timers.get("chase:2").schedule


@pytest.mark.parametrize(
    ("action", "timer"), [("give", f"refund:{ORDER}"), ("bill", "chase:3"), ("edit", "reindex:3")]
)
def test_the_other_recipes_are_set_and_called(started, timers, action, timer):
    assert started("fastapi").ask(action, timer.partition(":")[2], "Asia/Tokyo") == "done"
    timers.run(timer)
    succeeded(timers, timer)


def test_the_recipe_for_a_laptop(started, timers, api):
    shop, [script] = started("fastapi"), [each for each in blocks(MANUAL, "sh") if each.startswith("curl")]
    script = script.replace("localhost:8000", api.url).replace("http://127.0.0.1:8080", shop.url)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shop.build("env", f"PATH={path}", "sh", "-ec", script.replace("endpoints/shop", "endpoints/fastapi"))

    succeeded(timers, "remind:7")
    assert timers.get("remind:7").state == "active"


def test_a_timer_that_one_language_sets_runs_the_handler_of_another(language, service, timers):
    key = f"{language.name} → {service.name} +%41?#:"
    assert language.ask("echo", key, service.name) == "done"
    execution = succeeded(timers, f"echo:{key}")

    sent = timers.get(execution.timer).target["json"]["args"]
    assert sent | {"at": sent["at"].replace("000Z", "Z")} == VALUES
    seen = f"{VALUES['id']}|0.10|1893553445678|9007199254740993|订单|echo:{key}|1|0|1|东 +"
    assert f"{execution.id} {int(execution.scheduled_for.timestamp())} {seen}\n" in service.log


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"handler": "cancel_order", "args": {"order_id": ORDER}}, 204),
        ({"handler": "daily_report"}, 204),
        ({"handler": "export", "args": {}}, 202),
        ({"handler": "newer", "args": {}}, 404),
        ({"handler": "constructor", "args": {}}, 404),
        ({"handler": "cancel_order", "args": {}}, 422),
        ({"handler": "cancel_order", "args": {"order_id": None}}, 422),
        ({"handler": "cancel_order", "args": {"order_id": ""}}, 422),
        ({"handler": "cancel_order", "args": {"order_id": 7}}, 422),
        ({"handler": "cancel_order", "args": {"order_id": ORDER, "more": 1}}, 422),
        ({"handler": "echo", "args": VALUES | {"count": 1.5}}, 422),
        ({"handler": "echo", "args": VALUES | {"count": "1"}}, 422),
        ({"handler": "echo", "args": VALUES | {"text": 1}}, 422),
        ({"handler": "daily_report", "args": []}, 422),
        ({"args": {}}, 422),
        (None, 422),
        (b"no JSON", 422),
        (b"", 422),
        ({"handler": "fail", "args": {"for_good": False}}, 500),
        ({"handler": "fail", "args": {"for_good": True}}, 410),
    ],
)
def test_every_route_gives_the_same_answers(service, api, body, status):
    answer = call(service, body, api.signing_secret)

    assert answer.status_code == status, answer.text
    assert "password" not in answer.text and (answer.text == "没有用") == (status == 410)
    assert status != 500 or "password" in service.log


def test_a_bad_signature_runs_nothing(service, api, time_machine):
    body = json.dumps({"handler": "cancel_order", "args": {"order_id": (order := str(uuid4()))}}).encode()
    good = sign(body, api.signing_secret)
    time_machine.move_to(datetime.now(UTC) - timedelta(minutes=6))
    stale = sign(body, api.signing_secret)
    wrong = [sign(body, "whsec_b3RoZXI="), good | {"webhook-id": "b"}, good | {"webhook-signature": "v1"}]

    for headers in [{}, stale, *wrong, good | {"webhook-timestamp": "x"}, good | {"xtimer-attempt": "x"}]:
        answer = httpx.post(f"{service.url}/xtimer", content=body, headers=headers, trust_env=False)
        assert answer.status_code == 401
    assert order not in service.log


def test_a_long_job_reports_its_end(service, timers):
    assert service.ask("export", service.name) == "done"
    [attempt] = timers.execution(succeeded(timers, f"export:{service.name}").id).attempts

    assert timers.get(f"export:{service.name}").target["complete_within"] == 60
    assert attempt.response == "exported"


def test_threads_and_forked_workers_each_get_their_own_answers(service, timers):
    def order(number):
        id = str(uuid4())
        assert number % 2 or service.ask("place", id) == "done"
        assert service.ask("echo", f"many {service.name} {number}", service.name) == "done"
        return service.ask("pay", id)

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(order, range(18))) == ["cancelled", "not_found"] * 9
    for number in range(18):
        execution = succeeded(timers, f"echo:many {service.name} {number}")
        [line] = [line for line in service.log.splitlines() if line.startswith(execution.id)]
        assert f"|{execution.timer}|" in line


def test_a_mistake_is_refused_before_anything_is_sent(language):
    assert (language.ask("misfit", "a"), language.ask("echo", "a/b", "django")) == ("mistake", "mistake")
    assert (language.ask("echo", "", "django"), language.ask("echo", "a", "none")) == (
        "mistake",
        "refused 400",
    )


def test_each_signer_signs_as_xtimer_does(language, api):
    signed = verify(b"{}", json.loads(language.ask("sign", api.signing_secret)), api.signing_secret)

    assert (signed.timer, signed.attempt) == ("订单 +", 2)
    assert signed.scheduled_for == datetime.fromisoformat(VALUES["at"])


def test_the_deployment_command_touches_only_its_own_recurring_timers(language, timers):
    yearly = {"schedule": {"cron": "0 0 1 1 *"}, "target": {"url": "http://127.0.0.1:9/"}}
    sources = {"old": f"handlers:{language.name}", "daily_report": "handlers:other", "by_hand": None}
    timers.batch(put=[{"name": name, "source": source, **yearly} for name, source in sources.items()])
    refused = language.run(*language.sync)
    assert refused.returncode == 1 and "daily_report belongs to handlers:other" in refused.stderr
    assert {name: timers.get(name).source for name in sources} == sources

    timers.delete("daily_report")
    done = language.run(*language.sync)
    assert done.returncode == 0 and "daily_report: created\nold: removed\n" in done.stdout
    [report] = timers.timers(source=sources["old"])
    assert (report.name, report.target["json"]) == ("daily_report", {"handler": "daily_report", "args": {}})
    assert (report.schedule["cron"], report.schedule["timezone"]) == ("0 9 * * *", "Europe/Berlin")
    assert timers.get("by_hand").source is None


@pytest.mark.parametrize(
    ("action", "replies", "result"),
    [
        ("get", [503, 429, (200, {"name": "a"})], "done"),
        ("get", [500, 502, 503], "refused 503"),
        ("get", [(200, "no JSON")], "refused 200"),
        ("get", [(429, {}, "10")], "refused 429"),  # that pause would pass the deadline
        ("set", [429, 504], "refused 504"),
        ("delete", [504, GONE], "unknown"),
        ("delete", [429, GONE], "not_found"),
        ("delete", [404], "refused 404"),  # a proxy's
    ],
)
def test_every_client_retries_by_the_same_rules(language, receiver, action, replies, result):
    def reply(status, body="", wait="0"):
        text = body if isinstance(body, str) else json.dumps(body)
        return web.Response(status=status, text=text, headers={"Retry-After": wait})

    queue = [reply(*each) if isinstance(each, tuple) else reply(each) for each in replies]
    receiver.handlers["/api/v1/timers/a"] = lambda call: queue.pop(0)

    assert (language.ask(action, "a", receiver.url), len(receiver.calls)) == (result, len(replies))


def in_all(started, *question):
    services = [started(name) for name in LANGUAGES]
    with ThreadPoolExecutor() as threads:
        return list(threads.map(lambda service: service.ask(*question), services))


def test_with_xtimer_hung_each_client_gives_up(started, embedded):
    assert in_all(started, "set", "a", f"http://127.0.0.1:{free_port()}") == ["unreachable"] * 3
    embedded.web.freeze()
    try:
        assert in_all(started, "place", ORDER) == ["unreachable"] * 3
    finally:
        embedded.web.thaw()


def test_the_deadline_covers_an_answer_that_trickles(started):
    def trickle():
        with suppress(OSError), server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
            while not over.wait(0.05):
                connection.sendall(b" ")

    over = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        for _ in LANGUAGES:
            threading.Thread(target=trickle, daemon=True).start()
        answers = in_all(started, "get", "a", f"http://127.0.0.1:{server.getsockname()[1]}")
        over.set()

    assert answers == ["unreachable"] * 3


def test_what_is_typescripts_own(started, api):
    express, body = started("express"), {"handler": "daily_report"}

    assert express.ask("rounded", "a", "express") == "mistake"
    assert "before express.json()" in call(express, body, api.signing_secret, "/too-late").text
    for secret, status in [(api.signing_secret, 204), ("whsec_b3RoZXI=", 401)]:
        assert call(express, body, secret, "/fetch", "text/plain").status_code == status
