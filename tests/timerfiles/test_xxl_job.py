import sqlite3
from datetime import UTC, datetime

import pytest

from tests.xxl_job import GROUP, JOB, fill
from timerfiles.reading import read_file

A, B = "http://10.0.0.1:9999/", "http://10.0.0.2:9999/"
TWO = {"address_list": f"{A}, {B},"}


@pytest.fixture(autouse=True)
def _own_database(django_db_blocker):
    with django_db_blocker.unblock():  # the importer reads through Django's drivers
        yield


@pytest.fixture
def imported(xtimer, tmp_path):
    """Imports jobs that differ from the usual one as given. Returns timers by job id, and the notes."""

    def run(*jobs, group=None, usual=JOB, options=()):
        with sqlite3.connect(tmp_path / "db") as database:
            fill(database.cursor(), "?", GROUP | {"address_list": A} | (group or {}), jobs, usual)
        status, out, err = xtimer("import", "xxl-job", f"sqlite:///{tmp_path}/db", *options)
        assert status == 0, err
        entries = read_file(out, {"XXL_JOB_ACCESS_TOKEN": "t"}).entries
        return {entry.fields["target"]["job_id"]: entry.fields for entry in entries}, err

    return run


def test_a_job_keeps_its_schedule_parameter_timeout_and_retries(imported):
    job = {"job_desc": "对账/日", "executor_param": "day=${DAY}\n010", "executor_timeout": 60}
    timers, _ = imported(job | {"executor_fail_retry_count": 2}, options=["--timezone", "Asia/Shanghai"])

    assert timers[1] == {
        "name": "对账-日",
        "schedule": {"cron": "0 0 2 * * ?", "dialect": "quartz", "timezone": "Asia/Shanghai"},
        "target": {
            "type": "xxl-job",
            "urls": [A],
            "route": "failover",
            "job_id": 1,
            "handler": "settle",
            "body": "day=${DAY}\n010",
            "job_timeout": 60,
            "complete_within": 360,
            "token": "t",
        },
        "overlap": "queue",
        "catch_up": "latest",
        "retry": {"max_attempts": 3, "backoff": 10, "max_backoff": 10},
        "labels": {"executor": "orders", "author": "billing"},
    }


def test_other_schedules_routes_and_strategies(imported):
    timers, notes = imported(
        {"schedule_type": "FIX_RATE", "schedule_conf": "90", "trigger_next_time": 1798761607000},
        {"schedule_type": "NONE", "trigger_status": 0, "executor_route_strategy": "LAST"},
        {"trigger_status": 0, "executor_route_strategy": "SHARDING_BROADCAST"},
        {"executor_block_strategy": "DISCARD_LATER", "executor_route_strategy": "BUSYOVER"},
        {"executor_block_strategy": "COVER_EARLY", "glue_type": "GLUE_SHELL", "glue_source": "echo ${1}"},
        group=TWO,
    )

    assert timers[1]["schedule"] == {"every": 90, "start": "2027-01-01T00:00:07.000Z"}
    assert (timers[2]["schedule"], timers[2]["target"]["urls"]) == ({"manual": True}, [B, A])
    assert [id for id, timer in timers.items() if timer.get("paused")] == [3]
    assert (timers[3]["parts"], timers[3]["target"]["route"]) == (2, "broadcast")
    assert [timers[id]["overlap"] for id in (4, 5)] == ["skip", "allow"]
    assert timers[5]["target"]["block"] == "COVER_EARLY"
    assert timers[5]["target"]["glue"] == {"type": "SHELL", "source": "echo ${1}"}
    assert "Job 4: BUSYOVER becomes round_robin." in notes
    assert "Jobs 1, 3, 4, 5: after an outage" in notes


def test_a_child_is_on_success_and_each_that_cannot_be_is_named(imported):
    timers, notes = imported(
        {"child_jobid": "9, 2,3"}, {"child_jobid": "3"}, {"child_jobid": "1,3,x", "trigger_status": 0}
    )

    assert {id: timer.get("on_success") for id, timer in timers.items()} == {1: "job-2", 2: "job-3", 3: None}
    assert (timers[3]["schedule"], "paused" in timers[3]) == ({"manual": True}, False)
    for note in (
        "Job 1: child 9 is not run, because no such job",
        "Job 1: child 3 is not run, because a timer has only one",
        "Job 3: child 1 is not run, because that would make a cycle",
        "Job 3: child 3 is not run, because that would make a cycle",
        "Job 3: child x is not run",
        "Job 3: stopped, but run as a child",
    ):
        assert note in notes


@pytest.mark.parametrize(
    "job, group, reason",
    [
        ({"schedule_conf": "0 0 25 * * ?"}, {}, "25"),
        ({"schedule_type": "FIX_DELAY"}, {}, "no schedule FIX_DELAY"),
        ({"executor_handler": ""}, {}, "no handler"),
        ({"job_group": 7}, {}, "executor has been deleted"),
        ({}, {"address_list": None}, "orders has no address"),
        ({}, {"address_list": "10.0.0.1:9999"}, "before 2.2"),
    ],
)
def test_a_job_that_is_left_out_is_listed_with_the_reason(imported, job, group, reason):
    timers, notes = imported(job, group=group)

    assert timers == {}
    assert notes.startswith("Job 1 (job): not imported: ")
    assert reason in notes
    assert notes.endswith("0 imported, 1 not.\n")


@pytest.mark.parametrize("zone, doubted", [("Asia/Shanghai", False), ("UTC", True)])
def test_the_zone_is_checked_against_the_run_that_xxl_job_has_planned(imported, zone, doubted):
    two_in_shanghai = int(datetime(2027, 1, 1, 18, tzinfo=UTC).timestamp() * 1000)

    _, notes = imported({"trigger_next_time": two_in_shanghai}, options=["--timezone", zone])

    assert ("Check --timezone" in notes) == doubted


def test_the_table_of_2_2_has_only_cron(imported):
    old = {key: value for key, value in JOB.items() if not key.startswith(("schedule_", "misfire_"))}

    timers, _ = imported({}, usual=old | {"job_cron": "0 5 * * * ?"})

    assert timers[1]["schedule"]["cron"] == "0 5 * * * ?"


@pytest.mark.parametrize(
    "url, words",
    [("jdbc:mysql://db/xxl_job", "Write the JDBC URL as"), ("sqlite:////none", "XXL-JOB's tables")],
)
def test_a_wrong_database_is_refused_in_words(xtimer, url, words):
    status, out, err = xtimer("import", "xxl-job", url)

    assert (status, out, words in err) == (1, "", True)


@pytest.mark.parametrize("registered", [None, A])
def test_an_executor_takes_an_address_that_stays(imported, registered):
    jobs = [{}, {"executor_route_strategy": "SHARDING_BROADCAST"}]
    group = {"address_type": 0, "address_list": registered}

    timers, notes = imported(*jobs, group=group, options=["--executor", "orders = http://orders:9999/"])

    assert timers[1]["target"]["urls"] == ["http://orders:9999/"]
    assert "registered now" not in notes and "Job 2: with one address, the broadcast" in notes


def test_an_address_for_an_unknown_executor_is_refused(imported):
    with pytest.raises(AssertionError, match="XXL-JOB has no order. It has orders."):
        imported({}, options=["--executor", f"order={A}"])
