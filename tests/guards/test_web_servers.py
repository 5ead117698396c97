"""Large and unusual requests against both real web servers: `up`'s and a cluster's."""

import http.client
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import psutil
import pytest

from rig.api import wait_for
from rig.cluster import Embedded
from rig.process import HOST, free_port
from tests.api.support import refusal
from xtimer_project.roles.cores import share_of

MIB = 1 << 20
SECONDS = 30  # the cap on time: a request that takes longer fails its test


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    both, port = Embedded(tmp_path_factory.mktemp("data")), free_port()
    with both:
        web = both.add("web", "--port", str(port), "--processes", "2", probe=f"http://{HOST}:{port}/healthz")
        web.start(wait=False)
        api = both.create_app("shop")
        web.wait_until(web.is_ready)
        yield api, {"up": (both.web, both.port), "web": (web, port)}


@pytest.fixture(params=["up", "web"])
def server(request, deployment):
    api, servers = deployment
    process, port = servers[request.param]
    api.client.base_url = f"http://{HOST}:{port}/api/v1"
    return api, process, port


@contextmanager
def growing_at_most(process, most):
    """Of each process, since it is chance which of them gets a request."""
    parent, growth, done = psutil.Process(process.pid), [], threading.Event()
    start = {each: each.memory_info().rss for each in [parent, *parent.children(recursive=True)]}

    def read():
        growth.extend(each.memory_info().rss - rss for each, rss in start.items())

    def watch():
        while not done.wait(0.02):
            read()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    read()
    assert max(growth) < most


def spaces(mebibytes):
    return (b" " * MIB for _ in range(mebibytes))


@pytest.mark.parametrize("chunked", [False, True])
def test_a_request_of_8_mib_is_read_whole_and_one_more_byte_is_refused(server, chunked):
    api, _, _ = server

    def post(size):
        body = b'{"delete": ["a"]}'.rjust(size)
        return api.post("/batch", content=iter([body[:10], body[10:]]) if chunked else body, timeout=SECONDS)

    assert post(8 * MIB).json() == {"results": [{"name": "a", "outcome": "not_found"}]}
    assert "8 MiB" in refusal(post(8 * MIB + 1), 413)[1]


@pytest.mark.parametrize("headers", [{}, {"Content-Length": str(500 * MIB)}], ids=["chunked", "declared"])
def test_a_huge_request_is_refused_without_being_held(server, headers):
    api, process, _ = server
    with growing_at_most(process, 60 * MIB):
        response = api.post("/timers", content=spaces(500), headers=headers, timeout=SECONDS)
    assert "8 MiB" in refusal(response, 413)[1]
    assert api.get("/time").status_code == 200


def test_a_declared_size_is_refused_before_the_body_is_sent(server):
    api, _, port = server
    with closing(http.client.HTTPConnection(HOST, port, timeout=SECONDS)) as connection:
        headers = {"Authorization": f"Bearer {api.key}", "Content-Length": str(1 << 40)}
        connection.request("POST", "/api/v1/timers", headers=headers)
        assert connection.getresponse().status == 413


def test_a_chunked_body_that_breaks_off_is_not_taken_for_an_empty_one(server):
    api, _, port = server
    with closing(http.client.HTTPConnection(HOST, port, timeout=SECONDS)) as connection:
        headers = {"Authorization": f"Bearer {api.key}", "Transfer-Encoding": "chunked"}
        connection.request("POST", "/api/v1/executions/replay", b"not a chunk\r\n", headers)
        assert connection.getresponse().status == 400


def test_json_that_swells_in_memory_is_worked_on_one_request_at_a_time(server):
    api, process, _ = server
    body = b'{"unknown":[' + b'{"a":1},' * 499_000 + b"1]}"  # about 100 MB once parsed
    with growing_at_most(process, 200 * MIB), ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: api.post("/timers", content=body, timeout=SECONDS), range(3)))
    assert [refusal(answer)[0] for answer in answers] == ["unknown"] * 3


@pytest.mark.parametrize("label", ["application/x-www-form-urlencoded", "multipart/form-data"])
def test_json_that_is_labelled_a_form_is_not_read_as_one(server, receiver, label):
    api, _, _ = server
    target = {"url": receiver.url, "body": "a=%ff&" * 5000}
    body = json.dumps({"schedule": {"after": "1d"}, "target": target})
    response = api.post("/timers", content=body, headers={"Content-Type": label})
    assert response.json()["target"]["body"] == target["body"]


def test_a_name_in_any_script_survives_the_url(server):
    api, _, _ = server
    assert api.put("/throttles/%E8%AE%A2%F0%9F%98%80+%2541%3F%20", {}).json()["name"] == "订😀+%41? "


def test_the_api_answers_under_a_containers_name(server):
    api, _, _ = server
    for name in "ab":
        api.put(f"/throttles/{name}", {})
    page = api.get("/throttles?limit=1", headers={"Host": "shop_xtimer_1:8000"})
    assert page.json()["next"].startswith("http://shop_xtimer_1:8000/api/v1/throttles?")


def test_the_console_gets_its_cookies_its_form_and_its_files(server):
    with httpx.Client(base_url=f"http://{HOST}:{server[2]}", trust_env=False, timeout=SECONDS) as browser:
        token = browser.get("/admin/login/").cookies["csrftoken"]
        form = {"username": "nobody", "password": "wrong", "csrfmiddlewaretoken": token}
        assert browser.post("/admin/login/", data=form).status_code == 200
        assert browser.head("/static/console/icon.svg").content == b""
        assert "<svg" in browser.get("/static/console/icon.svg").text


def test_up_refuses_its_own_port(deployment):
    api, servers = deployment
    url = f"http://{HOST}:{servers['up'][1]}"
    response = api.post(f"{url}/api/v1/timers", {"schedule": {"after": "1d"}, "target": {"url": url}})
    assert "xtimer's own servers" in refusal(response)[1]


def test_a_client_that_reads_only_after_sending_hears_that_it_sent_too_much(server):
    api, _, port = server
    with closing(http.client.HTTPConnection(HOST, port, timeout=SECONDS)) as connection:
        connection.request("POST", "/api/v1/timers", b" " * 30 * MIB, {"Authorization": f"Bearer {api.key}"})
        assert connection.getresponse().status == 413


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux binds a process to cores")
def test_web_processes_divide_the_cores(deployment):
    web, cores = psutil.Process(deployment[1]["web"][0].pid), sorted(os.sched_getaffinity(0))

    def settled():
        found = [each for each in web.children() if os.sched_getscheduler(each.pid) == os.SCHED_BATCH]
        return len(found) == 2 and sorted(each.cpu_affinity() for each in found)

    assert wait_for(settled) == [share_of(cores, number, 2) for number in range(2)]
