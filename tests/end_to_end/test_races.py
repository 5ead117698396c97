"""Real connections that race for a few names, against real web processes."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from rig.cluster import Cluster
from tests.tables import with_tables

CONNECTIONS = 16
DELETED = ("cancelled", "in_flight", "already_fired")


@pytest.fixture(scope="module")
def web(database_server):
    url = with_tables(database_server, "races")
    with Cluster(url, "redis://127.0.0.1:1/0", 0, 0, web_args=("--processes", "2")) as running:
        running.key = running.create_app("shop").key
        yield running


def connect(web):
    headers = {"Authorization": f"Bearer {web.key}"}
    return httpx.Client(
        base_url=f"{web.url}/api/v1", headers=headers, timeout=60, trust_env=False, verify=False
    )


def timer(name, mark):
    return {"name": name, "schedule": {"every": "1h"}, "target": {"url": "http://127.0.0.1:1/", "json": mark}}


def is_busy(reply):
    """On a slow machine a request may not get its turn. The final state shows that it changed nothing."""
    return reply.status_code == 429 and reply.json()["errors"][0]["code"] == "busy"


def race(web, rounds, step):
    """`step` returns the name, outcome and mark of each thing that it asked for."""

    def run(number):
        chance = random.Random(number)
        with connect(web) as client:
            return [each for n in range(rounds) for each in step(client, chance, f"{number}-{n}")]

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        answers = [answer for some in pool.map(run, range(CONNECTIONS)) for answer in some]
    assert len({mark for _, _, mark in answers}) > rounds * CONNECTIONS * 0.75
    return answers


def check_against_the_final_state(web, database_server, answers):
    counts = Counter((name, "deleted" if outcome in DELETED else outcome) for name, outcome, _ in answers)
    rows = database_server.query("SELECT name, tombstone > 0 FROM timers_timer", "races")
    with connect(web) as client:
        for name in {name for name, _, _ in answers}:
            assert counts[name, "created"] == rows.count((name, 0)) + rows.count((name, 1)) > 0
            assert counts[name, "deleted"] == rows.count((name, 1))
            if (name, 0) in rows:
                mark = client.get(f"/timers/{name}").json()["target"]["json"]
                assert {(name, "created", mark), (name, "updated", mark)} & set(answers)


def test_puts_posts_and_deletes_of_one_name_get_true_answers(web, database_server):
    meanings = {
        "PUT": {201: "created", 200: "updated"},
        "POST": {201: "created", 409: "refused"},
        "DELETE": {200: "cancelled", 404: "not_found"},
    }

    def step(client, chance, mark):
        method = chance.choice(list(meanings))
        path, body = "/timers" if method == "POST" else "/timers/one", timer("one", mark)
        reply = client.request(method, path, json=None if method == "DELETE" else body)
        if is_busy(reply):
            return []
        assert reply.status_code in meanings[method], reply.text
        if method != "DELETE" and reply.is_success:
            assert reply.json()["target"]["json"] == mark
        return [("one", meanings[method][reply.status_code], mark)]

    check_against_the_final_state(web, database_server, race(web, 40, step))


def test_batches_that_put_and_delete_among_twenty_names_get_true_answers(web, database_server):
    def step(client, chance, mark):
        names = chance.sample([f"n{n}" for n in range(20)], 10)
        reply = client.post("/batch", json={"put": [timer(n, mark) for n in names[:5]], "delete": names[5:]})
        if is_busy(reply):
            return []
        assert reply.status_code == 200, reply.text
        return [(result["name"], result["outcome"], mark) for result in reply.json()["results"]]

    check_against_the_final_state(web, database_server, race(web, 10, step))


def test_waiting_for_locks_is_not_called_an_outage(web, database_server):
    names = ["held-0", "held-1", "held-2", "held-3"]
    with connect(web) as client, ThreadPoolExecutor(1) as pool:
        client.post("/batch", json={"put": [timer(name, 0) for name in names]})
        ids = database_server.query(
            "SELECT id FROM timers_timer WHERE name LIKE 'held%' ORDER BY id", "races"
        )
        holders = [database_server.connect("races") for _ in ids]
        for holder, (timer_id,) in zip(holders, ids, strict=True):
            holder.query("BEGIN")
            holder.cursor().execute("SELECT id FROM timers_timer WHERE id = %s FOR UPDATE", [timer_id])

        # No one wait runs out, but together they last longer than a hung server is waited for.
        blocked = pool.submit(client.post, "/batch", json={"delete": names})
        for holder in holders[:-1]:
            time.sleep(1.5)
            holder.close()
        with closing(holders[-1]):
            others = set()
            while not blocked.done():
                others.add(client.get("/timers/held-0").status_code)
                time.sleep(0.05)

        reply = blocked.result()
        assert (reply.status_code, reply.json()["errors"][0]["code"]) == (429, "busy")
        assert others == {200}
        assert client.post("/batch", json={"delete": names}).json()["results"][0]["outcome"] == "cancelled"
