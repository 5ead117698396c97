"""Calls to the servers that apps really run."""

import asyncio
from collections import Counter
from contextlib import closing

import pytest

from rig.api import wait_for
from rig.webservers import Apache, Gunicorn, Nginx, Uwsgi
from tests.conftest import or_skip
from tests.guards.support import call_to, send, with_target

pytestmark = [pytest.mark.usefixtures("names"), pytest.mark.timeout(120)]

# Each job goes on for longer than a second after its first line, and dies if its caller hangs up.
PHP = {
    "job/index.php": """<?php
        for ($step = 1; $step <= 8; $step++) {
            echo "step $step\\n"; flush(); usleep(200000);
        }
        file_put_contents("../done", $_SERVER["REQUEST_METHOD"] . "\\n", FILE_APPEND);
        echo "DONE";""",
    "stock.php": """<?php
        http_response_code(500); header("Content-Type: text/plain; charset=GBK");
        echo "\\xbf\\xe2\\xb4\\xe6\\xb2\\xbb\\xd7\\xe3";""",
    "xxl.php": '<?php echo json_encode(["code" => (int) $_GET["code"], "msg" => "no such handler"]);',
}
WSGI = """
import os, time

def job(log):
    print("began", file=log, flush=True)
    for step in range(1, 9):
        yield b"step %d\\n" % step
        time.sleep(0.2)
    print("ended", file=log, flush=True)
    yield b"DONE"

def dies():
    yield b"step 1\\n"
    os._exit(1)

def application(environ, start_response):
    if environ["PATH_INFO"] == "/count":
        with open("count", "a") as log:
            log.write(".")
        start_response("200 OK", [("Content-Length", "2")])
        return [b"ok"]
    start_response("200 OK", [])
    return dies() if environ["PATH_INFO"] == "/dies" else job(open(environ["PATH_INFO"][1:], "a"))
"""
STEPS = "".join(f"step {step}\n" for step in range(1, 9)) + "DONE"


@pytest.fixture(scope="module")
def apache():
    with or_skip(lambda: Apache(PHP)) as server:
        yield server


@pytest.fixture(scope="module")
def gunicorn():
    with or_skip(lambda: Gunicorn(WSGI, workers=3)) as server:
        yield server


@pytest.fixture(scope="module")
def nginx(gunicorn):
    settings = (
        "keepalive_requests 3;",
        "location = /ok { return 200 ok; }",
        "location = /moved { return 308 /ok; }",
        f"location / {{ proxy_pass {gunicorn.url}; proxy_http_version 1.1; proxy_buffering off; }}",
    )
    with or_skip(lambda: Nginx(*settings)) as server:
        yield server


def test_a_php_job_behind_a_redirect_does_all_of_its_work_once(apache):
    refused = send(f"{apache.url}/job")
    assert (refused.status_code, refused.error.endswith(f"Location: {apache.url}/job/")) == (301, True)

    outcome = send(f"{apache.url}/job", timeout=300, follow_redirects=True, expect={"text": "DONE"})

    assert (outcome.error, outcome.response) == ("", STEPS)
    assert (apache.files / "done").read_text() == "GET\n"


def test_an_answer_is_decoded_by_its_charset(apache):
    assert send(f"{apache.url}/stock.php").response == "库存不足"


def test_an_error_code_in_a_200_fails_under_expect(apache):
    expect = {"json": {"code": 200}}

    assert send(f"{apache.url}/xxl.php?code=500").error == ""
    assert send(f"{apache.url}/xxl.php?code=200", expect=expect).error == ""
    assert 'its "code" is 500, not 200' in send(f"{apache.url}/xxl.php?code=500", expect=expect).error


def test_a_job_that_prints_its_progress_is_read_to_its_end(gunicorn, nginx):
    calls = [call_to(f"{server.url}/{server.name}", timeout=300) for server in (gunicorn, nginx)]

    outcomes = with_target(lambda kind: asyncio.gather(*map(kind.send, calls)))

    assert [(each.error, each.note, each.response) for each in outcomes] == [("", "", STEPS)] * 2


@pytest.mark.parametrize("through", ["gunicorn", "nginx"])
def test_a_job_that_dies_half_way_is_cut_off(request, through):
    url = f"{request.getfixturevalue(through).url}/dies"

    assert "cut off" in send(url, timeout=60).error
    assert "cut off" in send(url, timeout=60, expect={"complete": False}).note


def test_a_job_that_outlasts_its_timeout_fails_and_starts_no_follow_up(embedded, gunicorn, receiver):
    with closing(embedded.create_app("outlasting")) as api:
        api.put("/timers/next", {"schedule": {"manual": True}, "target": {"url": receiver.url}})
        job = {"schedule": {"after": 0}, "target": {"url": f"{gunicorn.url}/slow", "timeout": 1}}
        api.put("/timers/job", {**job, "on_success": "next", "retry": {"max_attempts": 1}}).raise_for_status()
        wait_for(lambda: api.get("/timers/job").json()["state"] == "finished")

        assert [each["state"] for each in api.all("/executions")] == ["failed"]


def test_a_job_that_prints_and_then_works_does_not_overlap_itself(embedded, gunicorn):
    log = gunicorn.files / "overlap"
    with closing(embedded.create_app("real-servers")) as api:
        timer = {"schedule": {"every": 1}, "overlap": "skip", "target": {"url": f"{gunicorn.url}/overlap"}}
        api.put("/timers/job", timer).raise_for_status()
        wait_for(lambda: log.exists() and len(log.read_text().split()) >= 3, timeout=60)
        api.delete("/timers/job")

    assert log.read_text().split()[:3] == ["began", "ended", "began"]


def in_a_stream(url, count, **fields):
    """Several callers, each of which makes its next call as soon as its last has ended."""
    call = call_to(url, timeout=60, **fields)

    async def caller(kind):
        return [(await kind.send(call)).error for _ in range(count // 10)]

    errors = with_target(lambda kind: asyncio.gather(*(caller(kind) for _ in range(10))))
    return Counter(error for each in errors for error in each)


def test_a_server_that_closes_without_saying_so_fails_no_call_and_gets_each_once():
    with or_skip(lambda: Uwsgi(WSGI)) as uwsgi:
        assert in_a_stream(f"{uwsgi.url}/count", 1000) == {"": 1000}
        assert len((uwsgi.files / "count").read_text()) == 1000


def test_a_server_that_ends_kept_connections_fails_no_call(nginx):
    assert in_a_stream(f"{nginx.url}/moved", 200, follow_redirects=True, expect={"text": "ok"}) == {"": 200}
