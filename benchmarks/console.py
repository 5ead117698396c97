"""How long the console's pages take with much stored, and what a large purge does to them and to a timer.

python -m benchmarks.console [--timers 1000000] [--executions 2000000] [--expired 600000] [--beside DIR]
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import MySQLdb
from playwright.sync_api import Page

from benchmarks import history
from rig import browser
from rig.api import Api
from rig.cluster import Cluster
from rig.receiver import Receiver
from rig.servers import Database, Redis

TARGET_SECONDS = 1.0
ON_TIME_SECONDS = 0.25
PURGE_LIMIT_SECONDS = 1800
TRIES = 3
EXECUTIONS_FOR_A_RETRY = 40
COMPARED, TURNS, SLOWER_AT_MOST = 4, 7, 1.1
APPS = ("shop", "billing", "mail")
FAILURES = "timers/execution/?state=failed"
HOST = history.HOSTS[0].partition(":")[0]


def query(database_url: str, statement: str) -> Any:
    """The first value of the result, if there is one."""
    url = urlsplit(database_url)
    login = {"host": url.hostname, "port": url.port, "user": url.username, "password": url.password}
    with closing(MySQLdb.connect(**login, database=url.path[1:], autocommit=True)) as connection:
        cursor = connection.cursor()
        cursor.execute(statement)
        return (cursor.fetchone() or [None])[0]


def _stage_an_outage(url: str, retries: int) -> None:
    """The latest successes at one host now wait for a retry, which is a day away. One replay is running."""
    later = int(time.time() * 1000) + history.DAY
    latest = f"FROM timers_history WHERE state = 'succeeded' AND host = '{history.HOSTS[0]}' ORDER BY id DESC"
    kept = "id, app_id, timer_id, origin, version, due_at, attempt_count, started_at"
    query(
        url,
        f"INSERT INTO timers_execution ({kept}, state, shard, lane, failures, ready_at, wake_at) "
        f"SELECT {kept}, 'pending', 0, CONCAT(app_id, ':', host), 1, {later}, {later} "
        f"{latest} LIMIT {retries}",
    )
    query(url, f"DELETE {latest} LIMIT {retries}")
    selection = {"apps": [1], "state": "failed", "retrying": False, "host": "elsewhere", "besides": []}
    selection |= {"timer": None, "as_of": 0}
    query(
        url,
        "INSERT INTO timers_replay (app_id, started_by, selection, per_second, total, sent, done_through, "
        "next_start_at, leader, leader_attempts, started_at, step_at, stopped_by) "
        f"VALUES (1, 'admin', '{json.dumps(selection)}', 1, 100, 40, '', 0, '', 0, 0, {later}, '')",
    )


@contextmanager
def filled_cluster(timers: int, executions: int, expired: int) -> Iterator[tuple[Cluster, str, Api]]:
    with ExitStack() as stack:
        url = stack.enter_context(Database(buffer_pool="2G")).create("console")
        cluster = stack.enter_context(
            Cluster(url, stack.enter_context(Redis()).url, dispatchers=1, workers=1)
        )
        apis = [cluster.create_app(name) for name in APPS]
        browser.create_superuser(cluster, "admin")
        history.fill(url, timers, executions, expired)
        query(
            url,
            "INSERT INTO timers_auditentry (at, app_id, actor, action, subject, detail) "
            "SELECT created_at, app_id, 'key xt_00000000', 'timer.create', name, '' FROM timers_timer "
            "ORDER BY created_at",
        )
        _stage_an_outage(url, executions // EXECUTIONS_FOR_A_RETRY)
        apis[0].put("/calendars/workdays", {"country": "CN"}).raise_for_status()
        apis[0].put("/throttles/gentle", {"per_second": 5}).raise_for_status()
        yield cluster, url, apis[0]


def paths(url: str) -> tuple[list[str], list[str]]:
    """The pages that an operator of the first app has, and those that only a superuser has."""
    timer = query(url, "SELECT MIN(id) FROM timers_timer WHERE app_id = 1")
    name = query(url, f"SELECT name FROM timers_timer WHERE id = {timer}")
    execution = query(url, f"SELECT MAX(id) FROM timers_history WHERE timer_id = {timer}")
    yesterday = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 86400))
    lists = {
        "timers/timer/": (
            *("", "q=order-9", "q=nowhere", "label=tenant:t7", "label=tenant:t7&state=paused"),
            *("state=active", "state=paused", "state=finished", "state=deleted"),
        ),
        "timers/execution/": (
            *("", "state=failed", "state=succeeded", "state=pending", "state=skipped", f"timer={name}"),
            *(
                f"host={HOST}&state=failed",
                *("host=nowhere", "state=retrying", "timer=order-9", "timer=nowhere"),
                f"since={yesterday}&until={yesterday}&state=failed",
            ),
        ),
        "timers/execution/replay/": (
            *("", f"host={HOST}", f"since={yesterday}", "timer=-9"),
            *("state=retrying", f"state=retrying&app=1&host={HOST}"),
        ),
        "timers/auditentry/": (
            *("", f"subject={name}", "actor=nobody", "subject=nowhere", "show=one_shots&subject=nowhere"),
            f"since={yesterday}&until={yesterday}",
        ),
        "": ("", "period=24h", "destinations=all"),
    }
    shared = [f"{path}?{each}".rstrip("?") for path, filters in lists.items() for each in filters]
    shared += [f"timers/timer/{page}/" for page in ("add", timer, f"{timer}/change", f"{timer}/backfill")]
    shared += [f"timers/execution/{execution}/", "timers/app/", "timers/app/1/", "preferences/"]
    shared += [f"timers/{kind}/{page}" for kind in ("calendar", "throttle") for page in ("", "1/change/")]
    own = [f"{kind}/{page}" for kind in ("timers/broker", "auth/user") for page in ("", "add/")]
    return shared, [*own, "timers/app/add/", "django_celery_beat/periodictask/"]


def open_page(page: Page, path: str) -> tuple[float, float]:
    """Seconds until the HTML has arrived, and until Chromium has loaded the whole page."""
    response = page.goto(f"/admin/{path}")
    if not response or response.status != 200 or "/login/" in page.url:
        raise RuntimeError(f"/admin/{path} did not open")
    page.wait_for_function("performance.getEntriesByType('navigation')[0].loadEventEnd > 0")
    timing = page.evaluate("performance.getEntriesByType('navigation')[0].toJSON()")
    return timing["responseEnd"] / 1000, timing["loadEventEnd"] / 1000


def time_pages(page: Page, who: str, some: list[str]) -> float:
    slowest = 0.0
    for path in some:
        served, loaded = map(max, zip(*(open_page(page, path) for _ in range(TRIES)), strict=True))
        print(f"{served:6.2f} {loaded:6.2f}  {who:9}  /admin/{path}", flush=True)
        slowest = max(slowest, loaded)
    return slowest


def time_purge(cluster: Cluster, url: str, api: Api, page: Page) -> bool:
    """Beat starts retention, as it does in production, while a timer rings every second."""
    cutoff = int(time.time() * 1000) - (history.EXPIRED_DAYS - 1) * history.DAY
    expired = f"FROM timers_history WHERE id < '{cutoff:011x}'"
    count = query(url, f"SELECT COUNT(*) {expired}")
    opens: list[float] = []
    with Receiver() as receiver:
        api.put(
            "/timers/tick", {"schedule": {"every": 1}, "target": {"url": receiver.url}}
        ).raise_for_status()
        receiver.wait(2)
        query(url, "UPDATE django_celery_beat_periodictask SET last_run_at = '2020-01-01'")
        cluster.add("beat").start()
        began = time.monotonic()
        while not opens or query(url, f"SELECT 1 {expired} LIMIT 1"):
            if time.monotonic() - began > PURGE_LIMIT_SECONDS:
                raise TimeoutError("The purge did not end.")
            opens.append(open_page(page, FAILURES)[1])
            time.sleep(1)
        took, calls = time.monotonic() - began, receiver.find()
        api.delete("/timers/tick")
    dues = {round(call.due - calls[0].due) for call in calls}
    missed, lateness = max(dues) + 1 - len(dues), [call.lateness for call in calls]
    print(
        f"Purged {count:,} executions in {took:.0f} s. Meanwhile the failure list loaded {len(opens)} times, "
        f"median {statistics.median(opens):.2f} s, slowest {max(opens):.2f} s.\n"
        f"The timer rang {len(calls)} times and missed {missed}; "
        f"lateness median {statistics.median(lateness):.3f} s, worst {max(lateness):.3f} s."
    )
    return max(opens) <= TARGET_SECONDS and not missed and max(lateness) <= ON_TIME_SECONDS


def measure(cluster: Cluster, url: str, api: Api) -> bool:
    """Fails if a page takes over 1 s, or if the timer misses a run or is over 250 ms late in the purge.

    Each page is opened three times, as a superuser and as an operator of one of three apps.
    """
    shared, own = paths(url)
    with browser.chromium() as chromium:
        admin = browser.log_in(chromium, cluster.url, "admin")
        browser.add_person(admin, "operator", "operator", APPS[0])
        operator = browser.log_in(chromium, cluster.url, "operator")
        print(f"served loaded  (seconds, the slowest of {TRIES} tries)")
        slowest = max(time_pages(admin, "superuser", shared + own), time_pages(operator, "operator", shared))
        print(f"The slowest page loaded in {slowest:.2f} s.")
        return time_purge(cluster, url, api, admin) and slowest <= TARGET_SECONDS


def _served(page: Page, path: str) -> float:
    began = time.perf_counter()
    if page.request.get(f"/admin/{path}", max_redirects=0).status != 200:
        raise RuntimeError(f"/admin/{path} did not open")
    return time.perf_counter() - began


def compare(cluster: Cluster, url: str, source: Path) -> bool:
    """The same pages from another checkout's web process and from ours, on the same data, in turns.

    Fails if our slowest page is over 10% slower than the other's.
    """
    same = {name: cluster.env[name] for name in ("XTIMER_SECRET_KEY", "XTIMER_BROKER_URL")}
    other = Cluster(url, same["XTIMER_BROKER_URL"], dispatchers=0, workers=0, env=same, source=source)
    with closing(other), browser.chromium() as chromium:
        other.start()  # without migrating
        both = [browser.log_in(chromium, each.url, "admin") for each in (other, cluster)]
        served = {}
        print(f"theirs   ours  (seconds until the HTML has arrived, the best of {TRIES} turns)")
        for path in sum(paths(url), []):
            turns = [[_served(page, path) for page in both] for _ in range(TRIES)]
            served[path] = [min(times) for times in zip(*turns, strict=True)]
            print(f"{served[path][0]:6.3f} {served[path][1]:6.3f}  /admin/{path}", flush=True)
        print(f"The slowest of each in Chromium, until fully loaded, the median of {TURNS} turns:")
        rankings = [sorted(served, key=lambda path: served[path][side]) for side in (0, 1)]
        loaded = []
        for path in sorted({path for ranking in rankings for path in ranking[-COMPARED:]}):
            turns = [[open_page(page, path)[1] for page in both] for _ in range(TURNS)]
            loaded.append([statistics.median(times) for times in zip(*turns, strict=True)])
            print(f"{loaded[-1][0]:6.3f} {loaded[-1][1]:6.3f}  /admin/{path}", flush=True)
    theirs, ours = map(max, zip(*loaded, strict=True))
    print(f"Our slowest page takes {ours / theirs:.2f} times as long as theirs.")
    return ours <= theirs * SLOWER_AT_MOST


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timers", type=int, default=1_000_000)
    parser.add_argument("--executions", type=int, default=2_000_000)
    parser.add_argument("--expired", type=int, default=600_000, help="of the executions")
    parser.add_argument("--beside", type=Path, help="only compare the pages with those of this checkout")
    asked = parser.parse_args()
    with filled_cluster(asked.timers, asked.executions, asked.expired) as (cluster, url, api):
        met = compare(cluster, url, asked.beside.resolve()) if asked.beside else measure(cluster, url, api)
    print("Every target is met." if met else "A target is missed.")
    sys.exit(not met)


if __name__ == "__main__":
    main()
