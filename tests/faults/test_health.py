"""A running cluster's health, while every process is alive and its heartbeats are written."""

from contextlib import ExitStack, closing

import httpx
import MySQLdb
import pytest

from rig.api import wait_for


def test_no_call_is_repeated_while_results_cannot_be_written_and_health_says_so(
    started, new_cluster, own_servers, receiver
):
    def statusz():
        return httpx.get(f"{cluster.url}/statusz", trust_env=False, timeout=30).json()["problems"]

    database, _ = own_servers
    cluster = started(new_cluster(dispatchers=1, workers=2))
    api = cluster.create_app("shop")
    # From here on neither a result nor a renewal is written.
    for name, change, when in [
        ("results", "INSERT ON timers_history", "TRUE"),
        ("renewals", "UPDATE ON timers_execution", "OLD.state = 'running' AND NEW.state = 'running'"),
    ]:
        refuse = f"IF {when} THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114; END IF"
        database.query(f"CREATE TRIGGER {name} BEFORE {change} FOR EACH ROW {refuse}", "xtimer")
    api.put("/timers/order", {"schedule": {"after": 0}, "target": {"url": receiver.url}})
    receiver.wait(1)

    assert wait_for(statusz, 60) == ["Recording is stuck: the results of calls are not written."]
    assert "Recording is stuck" in cluster.run("status", check=False).stderr

    for name in ("results", "renewals"):
        database.query(f"DROP TRIGGER {name}", "xtimer")
    wait_for(lambda: api.all("/executions", state="succeeded"))
    wait_for(cluster.can_fire)
    assert len(receiver.calls) == 1


def test_a_workers_first_call_is_recorded_when_others_have_taken_every_free_connection(
    started, new_cluster, own_servers, receiver
):
    database, _ = own_servers
    cluster = started(new_cluster(dispatchers=1))
    api = cluster.create_app("shop")
    api.put("/timers/order", {"schedule": {"after": 2}, "target": {"url": f"{receiver.url}/?delay=2"}})

    with closing(database.connect("xtimer")) as own, ExitStack() as taken:
        with pytest.raises(MySQLdb.OperationalError, match="Too many connections"):
            for _ in range(1000):
                taken.enter_context(closing(database.connect()))

        wait_for(lambda: own.cursor().execute("SELECT 1 FROM timers_history WHERE state = 'succeeded'"))
        assert "Too many connections" in cluster.run("status", check=False).stderr

    assert len(receiver.calls) == 1
