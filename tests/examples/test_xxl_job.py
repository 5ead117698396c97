"""The plugin and its relay under a real `up`. A receiver plays the executors, and the tests send results."""

import os
import sqlite3
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from aiohttp import web

from rig.api import wait_for
from rig.cluster import SOURCE, Embedded
from tests.xxl_job import GROUP, fill
from timerfiles.cli import main

HEADER, TOKEN = "XXL-JOB-ACCESS-TOKEN", "default_token"


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder, SOURCE / "examples/xxl-job"], check=True)
    return folder


@pytest.fixture(scope="module")
def api(plugin, tmp_path_factory):
    path = os.pathsep.join(filter(None, [str(plugin), os.environ.get("PYTHONPATH")]))
    with Embedded(tmp_path_factory.mktemp("data"), env={"PYTHONPATH": path}) as running:
        yield running.create_app("jobs")


@contextmanager
def relaying(plugin, api, *options, key=None):
    env = {"XTIMER_URL": api.url, "XTIMER_API_KEY": key or api.key, "XXL_JOB_ACCESS_TOKEN": TOKEN}
    command = [plugin / "bin/xtimer-xxl-job-relay", "--port", "0", *options]
    env = os.environ | env | {"PYTHONPATH": str(plugin)}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = f"{process.stdout.readline().split()[-1]}xxl-job-admin/api/"
            yield lambda action, body, token=TOKEN: httpx.post(
                url + action, json=body, headers={HEADER: token}, trust_env=False, timeout=30
            ).json()["code"]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def relay(plugin, api):
    with relaying(plugin, api) as send:
        yield send


@pytest.fixture
def executor(receiver):
    for path in ("/run", "/a/run", "/b/run", "/api/registry", "/api/callback"):
        receiver.handlers[path] = lambda call: web.json_response({"code": 200})
    return receiver


def result(call, **fields):
    return {"logId": call.json()["logId"], "logDateTim": call.json()["logDateTime"], **fields}


def put(api, name, executor, timer=None, **fields):
    target = {"type": "xxl-job", "urls": [executor.url], "job_id": 7, "handler": "settle", "token": TOKEN}
    return api.put(f"/timers/{name}", {"schedule": {"after": 0}, "target": target | fields, **(timer or {})})


def state(api, call):
    execution = api.get(f"/executions/{call.id}").json()
    return execution["state"], execution["reason"]


def test_an_imported_job_runs_ends_by_its_result_and_starts_its_child(
    api, relay, executor, tmp_path, capsys, monkeypatch, django_db_blocker
):
    parent = {"job_desc": "对账", "schedule_type": "NONE", "child_jobid": "2", "executor_timeout": 5}
    child = {
        "trigger_status": 0,
        "glue_type": "GLUE_SHELL",
        "glue_source": "echo ${1}",
        "executor_param": "a",
    }
    with sqlite3.connect(tmp_path / "db") as database:
        fill(database.cursor(), "?", GROUP | {"address_list": f"{executor.url}/"}, [parent, child])
    env = {"XTIMER_URL": api.url, "XTIMER_API_KEY": api.key, "XXL_JOB_ACCESS_TOKEN": TOKEN}
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with django_db_blocker.unblock():
        assert main(["import", "xxl-job", f"sqlite:///{tmp_path}/db"]) == 0
    (tmp_path / "timers.yaml").write_text(capsys.readouterr().out)
    assert main(["apply", str(tmp_path / "timers.yaml")]) == 0

    api.post("/timers/对账/run", {"body": "周一"}).raise_for_status()

    [call] = executor.wait()
    expected = {"jobId": 1, "executorHandler": "settle", "executorParams": "周一", "executorTimeout": 5}
    assert (call.headers[HEADER], call.json() | expected) == (TOKEN, call.json())
    wait_for(lambda: state(api, call)[0] == "waiting")
    assert relay("callback", [result(call, handleCode=200, handleMsg="完成")]) == 200
    assert state(api, call) == ("succeeded", "完成")
    sent = executor.wait(2)[1].json()
    assert (sent["glueType"], sent["glueSource"], sent["executorParams"]) == ("GLUE_SHELL", "echo ${1}", "a")


def test_a_failure_is_retried_and_its_repeat_does_not_end_the_next_attempt(api, relay, executor):
    put(api, "retried", executor, {"retry": {"max_attempts": 2, "backoff": "1ms"}})
    trace = "Wrapper" + "\n\tat a.Class.method(Class.java:1)" * 50 + "\nCaused by: No stock\n\t... 6 more\n"
    failure = result(executor.wait()[0], handleCode=500, handleMsg=trace)
    assert relay("callback", [failure]) == 200
    second = executor.wait(2)[1]

    assert (
        relay("callback", [failure, result(second, executeResult={"code": 200, "msg": "As 2.2 says"})]) == 200
    )

    execution = api.get(f"/executions/{second.id}").json()
    assert (execution["state"], execution["reason"]) == ("succeeded", "As 2.2 says")
    assert "No stock" in execution["attempts"][0]["error"]


def test_a_broadcast_gives_each_executor_its_shard(api, executor):
    urls = [f"{executor.url}/a", f"{executor.url}/b/"]
    put(api, "shards", executor, {"parts": 2}, urls=urls, route="broadcast")
    put(api, "no-parts", executor, urls=urls, route="broadcast")

    shards = {
        call.path: (call.json()["broadcastIndex"], call.json()["broadcastTotal"]) for call in executor.wait(2)
    }

    assert shards == {"/a/run": (0, 2), "/b/run": (1, 2)}
    wait_for(
        lambda: any("set parts to 2" in (e["reason"] or "") for e in api.all("/executions", timer="no-parts"))
    )


def test_an_executors_refusal_fails_the_attempt_in_its_words(api, executor):
    executor.handlers["/run"] = lambda call: web.json_response({"code": 500, "msg": "No such handler"})
    put(api, "refused", executor, {"retry": {"max_attempts": 1}})
    [call] = executor.wait()

    wait_for(lambda: state(api, call)[0] == "failed")
    assert "No such handler" in state(api, call)[1]


def test_a_result_that_was_not_recorded_is_refused_so_that_it_comes_again(plugin, api, relay, executor):
    put(api, "kept", executor)
    [call] = executor.wait()
    results = [result(call, handleCode=200)]

    with relaying(plugin, api, key="revoked") as other:
        assert other("callback", results) == 500
    assert [relay("callback", results, "wrong"), relay("callback", {"a": 1})] == [500, 500]
    assert state(api, call)[0] in ("running", "waiting")


def test_the_old_admin_still_gets_registrations_and_its_own_results(plugin, api, executor):
    theirs, ours = (
        {"logId": number, "logDateTim": 1798761600000, "handleCode": 200} for number in (9, 2**52)
    )

    with relaying(plugin, api, "--admin", executor.url) as relay:
        assert [relay("registry", {"registryKey": "orders"}), relay("callback", [ours, theirs])] == [200, 200]

    assert [call.json() for call in executor.calls] == [{"registryKey": "orders"}, [theirs]]


@pytest.mark.parametrize(
    "fields, attr",
    [
        ({"urls": ["orders:9999"]}, "target.urls.0"),
        ({"urls": ["http://user:password@orders:9999"]}, "target.urls.0"),
        ({"glue": {"type": "shell", "source": "true"}}, "target.handler"),
        ({"job_timeout": "2h"}, "target.complete_within"),
        ({"token": "********", "urls": ["http://127.0.0.1:1/"]}, "target.token"),
    ],
)
def test_a_wrong_target_is_refused_by_name(api, executor, fields, attr):
    assert put(api, "edited", executor, {"paused": True}).json()["target"]["token"] == "********"

    assert put(api, "edited", executor, **fields).json()["errors"][0]["attr"] == attr


def test_the_address_guard_holds(api, executor):
    assert "xtimer's own servers" in put(api, "own", executor, urls=[api.url]).text
