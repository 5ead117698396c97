"""On a cluster with two dispatchers and two workers, judged by the receiver."""

import time
from collections import Counter

import httpx
from standardwebhooks import Webhook

from rig.api import wait_for
from timers.store.firing import claims


def put(app, name, schedule, url, **fields):
    response = app.put(f"/timers/{name}", {"schedule": schedule, "target": {"url": url}, **fields})
    assert response.status_code in (200, 201), response.text


def wait_until_finished(app, name):
    wait_for(lambda: app.get(f"/timers/{name}").json()["state"] == "finished")


def test_each_due_time_is_called_once_signed_and_never_early(shop, receiver):
    start, target = time.time() + 2, {"url": receiver.url, "json": {"order": 1042}}
    timers = [
        {"name": f"once-{n}", "schedule": {"at": start + n / 200}, "target": target} for n in range(400)
    ]
    timers += [
        {"name": f"once-every-{n}", "schedule": {"every": 1, "max_runs": 3}, "target": target}
        for n in range(50)
    ]
    shop.post("/batch", {"put": timers}).raise_for_status()
    wait_for(lambda: not shop.all("/timers", state="active", prefix="once-"))

    assert Counter(Counter((call.timer, call.due) for call in receiver.calls).values()) == {1: 550}
    assert min(call.lateness for call in receiver.calls) >= 0
    for call in receiver.calls:
        assert Webhook(shop.signing_secret).verify(call.body, dict(call.headers)) == {"order": 1042}


def test_retries_keep_their_webhook_id(shop, receiver):
    put(shop, "flaky", {"after": 0}, f"{receiver.url}/?fail=2", retry={"backoff": "200ms"})
    wait_until_finished(shop, "flaky")

    (execution_id,) = {call.id for call in receiver.calls}
    assert [call.attempt for call in receiver.calls] == [1, 2, 3]
    attempts = shop.get(f"/executions/{execution_id}").json()["attempts"]
    assert [attempt["status_code"] for attempt in attempts] == [500, 500, 200]


def test_changes_shortly_before_the_due_time_win_over_it(shop, receiver):
    due = round(time.time() + 4)
    for name in ("deleted", "moved", "edited", "resumed", "paused"):
        put(shop, name, {"at": due}, f"{receiver.url}/old")
    time.sleep(max(0, due - 1.8 - time.time()))  # by now the workers hold them

    assert shop.delete("/timers/deleted").json() == {"outcome": "cancelled"}
    shop.patch("/timers/moved", {"schedule": {"at": due + 1}})
    shop.patch("/timers/edited", {"target": {"url": f"{receiver.url}/new"}})
    for path in ("resumed/pause", "resumed/resume", "paused/pause"):
        shop.post(f"/timers/{path}")
    for name in ("moved", "edited", "resumed"):
        wait_until_finished(shop, name)

    assert sorted((call.timer, call.path, call.due - due) for call in receiver.calls) == [
        ("edited", "/new", 0),
        ("moved", "/old", 1),
        ("resumed", "/old", 0),
    ]
    assert min(call.lateness for call in receiver.calls) >= 0


def test_one_app_can_neither_see_nor_change_anothers_timers(cluster, shop, receiver):
    put(shop, "private", {"after": 2}, receiver.url)
    other = cluster.create_app("neighbour")

    assert other.delete("/timers/private").status_code == 404
    (call,) = receiver.wait()
    assert other.get(f"/executions/{call.id}").status_code == 404
    assert other.all("/timers") == other.all("/executions") == []


def test_flower_shows_batches_with_their_counts_and_each_final_failure(cluster, shop, receiver):
    login = ("admin", cluster.env["XTIMER_FLOWER_PASSWORD"])
    put(shop, "doomed", {"after": 3}, f"{receiver.url}/?status=410")
    (call,) = receiver.wait()

    def tasks(name):
        url = f"{cluster.flower_url}/api/tasks?taskname={name}"
        return httpx.get(url, auth=login, trust_env=False).json().values()

    failure = wait_for(
        lambda: [t for t in tasks("xtimer.execution") if call.id in t["args"] and t["exception"]]
    )
    assert failure[0]["state"] == "FAILURE" and "410" in failure[0]["exception"]
    wait_for(lambda: any("'failed': 1" in (task["result"] or "") for task in tasks("xtimer.ring")))
    assert httpx.get(cluster.flower_url, trust_env=False).status_code == 401


def test_beat_has_the_workers_run_retention(cluster, cluster_server, shop, receiver):
    put(shop, "expired", {"after": 0}, receiver.url)
    wait_until_finished(shop, "expired")
    timer = "timer_id = (SELECT id FROM timers_timer WHERE name = 'expired')"
    cluster_server.query(
        f"UPDATE timers_history SET finished_at = 0, id = CONCAT('0', SUBSTR(id, 2)) WHERE {timer}", "cluster"
    )
    every_second = (
        "from django_celery_beat.models import PeriodicTask\n"
        "interval = PeriodicTask.objects.get(task='xtimer.retention').interval\n"
        "interval.every = {}; interval.save()"
    )
    cluster.run("shell", "-c", every_second.format(1))
    try:
        wait_for(lambda: not cluster_server.query(f"SELECT 1 FROM timers_history WHERE {timer}", "cluster"))
    finally:
        cluster.run("shell", "-c", every_second.format(60))


def test_a_call_that_outlasts_its_claim_has_it_renewed_and_is_made_once(shop, receiver, cluster_server):
    seconds = claims.CLAIM / 1000 + 3
    target = {"url": f"{receiver.url}/?delay={seconds}", "timeout": "1m"}
    shop.put("/timers/long", {"schedule": {"after": 0}, "target": target}).raise_for_status()

    (call,) = receiver.wait()
    lasts = f"SELECT wake_at - started_at FROM timers_execution WHERE id = '{call.id}'"

    assert wait_for(
        lambda: (cluster_server.query(lasts, "cluster")[0][0] or 0) > claims.CLAIM + 3000, seconds, 0.5
    )
    wait_for(
        lambda: len(receiver.calls) > 1 or shop.get("/timers/long").json()["state"] == "finished", 60, 0.5
    )
    assert [call.attempt for call in receiver.calls] == [1]
