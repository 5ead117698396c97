"""Jobs imported from XXL-JOB's tables run on unchanged executors, whose results the relay brings back."""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from rig.api import wait_for
from rig.cluster import SOURCE, Embedded
from rig.installing import install
from rig.process import HOST
from rig.servers import Server
from tests.xxl_job import GROUP, JOB, fill

TOKEN = "default_token"
JARS = sorted(Path(os.environ["TRIALS"]).glob("executor-*/target/executor.jar"))
JOBS = [
    {"job_desc": "对账", "executor_param": "周一", "child_jobid": "2", "schedule_type": "FIX_RATE"},
    {"job_desc": "child", "executor_param": "child", "trigger_status": 0},
    {"job_desc": "fails", "executor_handler": "fail", "child_jobid": "4"},
    {"job_desc": "orphan"},
    {"job_desc": "too slow", "executor_handler": "sleep", "executor_param": "60000", "executor_timeout": 1},
    {"job_desc": "unknown", "executor_handler": "nobody"},
    {"job_desc": "shell", "glue_type": "GLUE_SHELL", "glue_source": 'exit "$1"', "executor_param": "0"},
    {"job_desc": "shards", "executor_route_strategy": "SHARDING_BROADCAST", "executor_param": "all"},
    {"job_desc": "many", "executor_route_strategy": "ROUND"},
]


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return install(SOURCE / "examples/xxl-job", tmp_path_factory.mktemp("plugin"))


@pytest.fixture(scope="module")
def xtimer(plugin, tmp_path_factory):
    with Embedded(tmp_path_factory.mktemp("data"), {"PYTHONPATH": str(plugin)}) as running:
        yield running


@pytest.fixture(scope="module", params=JARS, ids=lambda jar: jar.parts[-3])
def jar(request):
    return request.param


@pytest.fixture(scope="module")
def api(xtimer, jar):
    api = xtimer.create_app(jar.parts[-3].replace(".", "-"))
    xtimer.env |= {"XTIMER_URL": api.url, "XTIMER_API_KEY": api.key, "XXL_JOB_ACCESS_TOKEN": TOKEN}
    return api


@pytest.fixture(scope="module")
def relay(xtimer, api, plugin):
    server = Server("relay")
    server.command = [sys.executable, str(plugin / "bin/xtimer-xxl-job-relay"), "--port", str(server.port)]
    server.env = dict(xtimer.env)
    with server:
        yield server


@pytest.fixture(scope="module", autouse=True)
def executor(xtimer, api, relay, jar):
    server = Server("executor")
    settings = {
        "admin-addresses": f"http://{HOST}:{relay.port}/xxl-job-admin",
        "appname": "orders",
        "access-token": TOKEN,
        "ip": HOST,
        "port": server.port,
        "log-path": server.directory / "logs",
    }
    options = [f"--xxl.{name}={value}" for name, value in settings.items()]
    options.append("--spring.main.keep-alive=true")  # as a web server would
    server.command = ["java", "-XX:TieredStopAtLevel=1", "-jar", str(jar), *options]
    tables, file = server.directory / "xxl_job", server.directory / "timers.yaml"
    with server:
        # The address that is registered is of an executor that has gone.
        group = GROUP | {"address_type": 0, "address_list": f"http://{HOST}:9/"}
        with closing(sqlite3.connect(tables)) as database, database:
            fill(database.cursor(), "?", group, JOBS, JOB | {"schedule_type": "NONE", "schedule_conf": "2"})
        stable = [f"--executor=orders=http://{host}:{server.port}/" for host in (HOST, "localhost")]
        file.write_text(xtimer.run("import", "xxl-job", f"sqlite:///{tables}", *stable).stdout)
        xtimer.run("apply", str(file))
        yield server
        print(server.log, relay.log)


def ended(api, timer, count=1, timeout=30):
    """The state and reason of the timer's first executions, once they have ended."""

    def found():
        done = [
            each for each in api.all("/executions", timer=timer) if each["state"] in ("succeeded", "failed")
        ]
        return len(done) >= count and [(each["state"], each["reason"]) for each in done[::-1][:count]]

    return wait_for(found, timeout, 0.2)


def test_a_job_runs_on_its_schedule_and_its_result_and_its_child_come_through(api, executor, relay):
    assert ended(api, "对账") == [("succeeded", "settled 周一 0/1")]
    assert ended(api, "child") == [("succeeded", "settled child 0/1")]
    api.post("/timers/对账/pause")
    assert "Did not take" not in relay.log and "registry fail" not in executor.log


@pytest.mark.parametrize(
    ("timer", "said"), [("fails", "No stock"), ("too slow", "timeout"), ("unknown", "[nobody] not found")]
)
def test_a_failure_comes_through_in_the_executors_words(api, timer, said):
    api.post(f"/timers/{timer}/run")
    [(state, reason)] = ended(api, timer)

    assert (state, api.all("/executions", timer="orphan")) == ("failed", [])
    assert said in reason


def test_glue_code_runs_with_its_parameter(api):
    api.post("/timers/shell/run")
    api.post("/timers/shell/run", {"body": "3"})

    assert sorted(state for state, _ in ended(api, "shell", 2)) == ["failed", "succeeded"]


def test_a_broadcast_gives_each_address_its_shard(api):
    api.post("/timers/shards/run")

    assert sorted(ended(api, "shards", 2)) == [("succeeded", f"settled all {n}/2") for n in (0, 1)]


def test_each_of_many_runs_gets_its_own_result(api):
    api.patch("/timers/many", {"overlap": "allow"})
    for number in range(100):
        api.post("/timers/many/run", {"body": str(number)})

    assert set(ended(api, "many", 100, 90)) == {("succeeded", f"settled {n} 0/1") for n in range(100)}


def test_a_result_outlasts_the_relay(api, relay):
    assert relay.stop() == 0
    run = api.post("/timers/orphan/run", {"body": "kept"}).json()
    wait_for(lambda: api.get(f"/executions/{run['id']}").json()["state"] == "waiting")
    relay.start()

    assert ended(api, "orphan", timeout=90) == [("succeeded", "settled kept 0/1")]
