"""Announcements on their way from a dispatcher to a worker's loop."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from callbacks.worker import database, received
from callbacks.worker.worker import POOL_THREADS, Worker
from timers import timing
from timers.dispatcher import publisher
from timers.dispatcher.publisher import BATCH_IDS, LEAD, Publisher, messages
from timers.sharing import BACKLOG
from timers.store.firing.announcing import Announcement


def announcements(number, app=1, host="a", at=0):
    return [Announcement(at, f"{app}-{host}-{n}", f"{app}:{host}", app) for n in range(number)]


def shapes(some, now=0):
    return sorted((app, lane, len(batch)) for app, lane, batch in messages(some, now))


def test_a_message_is_bounded():
    assert shapes(announcements(BATCH_IDS + 1)) == [(1, "1:a", 1), (1, "1:a", BATCH_IDS)]


def test_a_backlog_shares_no_message_with_other_lanes_or_apps():
    some = announcements(BACKLOG) + announcements(2, host="b") + announcements(3, 2) + announcements(4, 3)

    assert shapes(some) == [(0, "", 7), (1, "", 2), (1, "1:a", BACKLOG)]


def test_one_id_stands_for_a_lane_that_is_long_overdue():
    assert shapes(announcements(1000), now=60_000) == [(0, "", 1)]


def test_a_task_starts_ahead_of_its_time_or_at_once():
    etas, now = [], int(time.time() * 1000)
    sending = Publisher(SimpleNamespace(send_task=lambda *_, eta, **__: etas.append(eta)))
    for at in (now + 60_000, now + 1):
        sending.publish(announcements(1, at=at), now)
    sending.close()

    assert etas == [timing.to_datetime(now + 60_000 - LEAD), None]


def test_a_hung_broker_holds_up_no_planning_and_few_messages_wait_for_it(monkeypatch):
    monkeypatch.setattr(publisher, "MOST_WAITING", 3)
    is_back, sent = threading.Event(), []
    sending = Publisher(SimpleNamespace(send_task=lambda *_, **__: sent.append(is_back.wait(30))))
    for _ in range(10):
        sending.publish(announcements(1), 0)
    is_back.set()
    sending.close()

    assert sent in ([True] * 3, [True] * 4)


def test_tasks_that_wait_for_their_counts_leave_threads_for_new_messages(db, monkeypatch):
    monkeypatch.setattr(Worker, "running", None)
    worker, loaded = Worker(None), []
    worker._loop.close()
    worker._loop = SimpleNamespace(call_soon_threadsafe=lambda *args: loaded.append(args[-1]))
    with ThreadPoolExecutor(POOL_THREADS) as pool:
        tasks = [pool.submit(worker.ring, ["id"], 1, "1:a") for _ in range(POOL_THREADS + 1)]
        while len(loaded) < len(tasks):
            time.sleep(0.01)
        for counts in loaded:
            counts.count("succeeded")

    assert 0.4 < sum(task.result()["succeeded"] for task in tasks) / POOL_THREADS < 0.6


def test_a_worker_that_stops_hands_back_what_is_not_yet_due(monkeypatch):
    handed, seconds, heard = [], [0], received.Received()
    monkeypatch.setattr(received.announcing, "again", handed.extend)
    monkeypatch.setattr(received, "time", SimpleNamespace(monotonic=lambda: seconds[0]))
    for seconds[0], ids in ((0, ["past"]), (9, ["soon"]), (18, ["later"])):
        heard.add(ids)

    heard.hand_back()
    heard.hand_back()

    assert handed == ["soon", "later"]


def test_a_connection_is_used_before_a_proxy_would_drop_it(monkeypatch):
    asked, seconds, thread = [], [0], database.DatabaseThread("Testing")
    monkeypatch.setattr(database.clock, "now", lambda: asked.append(True))
    monkeypatch.setattr(database, "time", SimpleNamespace(monotonic=lambda: seconds[0]))
    for seconds[0] in range(1, 25):
        thread.keep_connected()
    thread._executor.shutdown()

    assert len(asked) == 3
