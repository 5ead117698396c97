import subprocess
import sys

# In a process of its own, since a Celery worker changes much global state.
RUN_TASKS_WITHOUT_COLLECTING = """
import gc, os, sys, threading, time, weakref
import django
from celery import signals

django.setup()
from timers.dispatcher.publisher import RING_TASK
from xtimer_project.roles import work

requests, ran = [], threading.Semaphore(0)
signals.task_received.connect(lambda request, **_: requests.append(weakref.ref(request)), weak=False)
signals.task_postrun.connect(lambda **_: ran.release(), weak=False)
work.app.conf.update(broker_url=sys.argv[1], broker_transport_options={}, task_default_queue="freed")
work.app.loader.import_default_modules()
for _ in range(600):
    work.app.send_task(RING_TASK, args=[["id"]], countdown=0.1)
gc.disable()
threading.Thread(target=work._consume, args=["worker@test"], daemon=True).start()
# Left to itself, Celery starts ten ETA tasks a second, and so would need a minute.
deadline = time.monotonic() + 30
started = sum(ran.acquire(timeout=max(deadline - time.monotonic(), 0)) for _ in range(600))
deadline = time.monotonic() + 5
while (kept := sum(request() is not None for request in requests)) > 1 and time.monotonic() < deadline:
    time.sleep(0.05)
print(started, kept, flush=True)
os._exit(0)
"""


def test_a_bursts_messages_all_start_and_are_freed_without_the_garbage_collector(redis_server, pytestconfig):
    command = [sys.executable, "-c", RUN_TASKS_WITHOUT_COLLECTING, redis_server.url]
    output = subprocess.check_output(command, cwd=pytestconfig.rootpath, timeout=120)
    started, kept = map(int, output.split())

    assert started == 600
    assert kept <= 1  # Celery's loop may still name the last
