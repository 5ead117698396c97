"""A well-behaved app: timers that fire every second, batches of one-shots, and stories.

Together they use edits, pauses, holds, deletes, slow and failing receivers, a throttle, both kinds of
overlap, parts, several URLs with one down, long jobs, `fixed_delay` and follow-ups.
"""

import contextlib
import itertools
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from random import Random
from typing import Any

from faults.chains import Chains
from faults.client import Client
from faults.ledger import Promise
from faults.stories import RETRY, STORIES, Story, between, instant, ms, order
from rig.api import wait_for
from rig.receiver import Call, Receiver

STORIES_PER_SECOND = 3
MOST_STORIES = 30  # while the API is away, no more than this many pile up
MAX_IN_FLIGHT = 2
BATCH = 100
RUSH_CONNECTIONS = 16


class Workload:
    """`rate` is about the executions per second, on top of some 35 that exercise the features."""

    def __init__(self, client: Client, receiver: Receiver, seed: int, rate: int) -> None:
        self.client = client
        self.ledger = client.ledger
        self.url = receiver.url
        self.seed = seed
        self.rate = rate
        self._steady: list[tuple[Promise, int, dict[str, Any]]] = []
        self._chains = Chains(client, self.url)
        self._pool = ThreadPoolExecutor(MOST_STORIES * 2)
        self._tasks: list[Future[None]] = []
        self._stopping = threading.Event()
        self.quiet = False  # it tells no new story
        self._dead_end = socket.socket()  # bound and never listening: a server that is down
        self._dead_end.bind((receiver.host, 0))
        receiver.handlers |= {"/job": self._take_job, "/silent-job": self._take_job}

    def start(self) -> None:
        self.client.ask("PUT", "/throttles/narrow", {"max_in_flight": MAX_IN_FLIGHT})
        self._chains.start()
        random = Random(self.seed)
        steady = self._steady_timers()
        for offset in range(0, len(steady), BATCH):
            second = ms(time.time() // 1 + 3)
            batch = [
                (
                    promise,
                    second + random.randrange(0, 1000, 50),
                    {"name": promise.timer, "retry": RETRY, **timer},
                )
                for promise, timer in steady[offset : offset + BATCH]
            ]
            timers = [
                {**timer, "schedule": {"every": 1, "start": instant(start)}} for _, start, timer in batch
            ]
            reply = self.client.ask("POST", "/batch", {"put": timers})
            for promise, _, _ in batch:
                promise.owed_from = reply.answered
                self.ledger.promises[promise.timer] = promise
            self._steady += batch
        self._director = self._pool.submit(self._direct)

    def is_under_way(self) -> bool:
        """Whether the steady timers are past their second due time."""
        return any(run.due >= self._steady[-1][1] + 2000 for run in self.ledger.runs())

    def promise_up_to(self, moment: float) -> None:
        for promise, start, _ in self._steady:
            _promise_each_second(promise, start, ms(moment))

    def is_idle(self) -> bool:
        return all(task.done() for task in self._tasks)

    def set_old_backlogs(self) -> None:
        """About 12 s of work behind two throttles, due so long ago that no step of the clock postpones it."""
        due = ms(time.time() - 120)
        for throttle, limit, pace, query in [
            (f"paced-{due}", {"per_second": 4}, 0.25, ""),
            (f"single-{due}", {"max_in_flight": 1}, 3, "?delay=3"),
        ]:
            names = [f"{throttle}-{n}" for n in range(round(12 / pace))]
            timer = {
                "schedule": {"at": instant(due)},
                "target": {"url": self.url + query},
                "throttle": throttle,
            }
            self.client.ask("PUT", f"/throttles/{throttle}", limit)
            self.client.ask("POST", "/batch", {"put": [{"name": name, **timer} for name in names]})
            for name in names:
                self.ledger.promises[name] = Promise(
                    name,
                    {due},
                    throttle=throttle,
                    max_in_flight=limit.get("max_in_flight"),
                    backlog_pace=pace,
                )

    @contextlib.contextmanager
    def rush_of_orders(self) -> Iterator[None]:
        """So many at once that they share their commits."""
        client, over = Client(self.client.api, self.ledger, RUSH_CONNECTIONS), threading.Event()

        def keep_ordering(line: int) -> None:
            while not over.is_set():
                name = f"order-{line}-{time.time_ns()}"
                self._tell(order, Story(name, client, self.url, Random(name)))

        with ThreadPoolExecutor(RUSH_CONNECTIONS) as pool:
            lines = pool.map(keep_ordering, range(RUSH_CONNECTIONS))
            try:
                yield
            finally:
                over.set()
        list(lines)

    def finish(self) -> None:
        """Let the stories end, and give the steady timers an end."""
        self._stopping.set()
        self._director.result()
        self._chains.finish()
        for offset in range(0, len(self._steady), BATCH):
            batch = self._steady[offset : offset + BATCH]
            end = self.client.end_soon(
                [{**timer, "schedule": {"every": 1, "start": instant(start)}} for _, start, timer in batch]
            )
            for promise, start, _ in batch:
                _promise_each_second(promise, start, end)
        for task in self._tasks:
            task.result()

    def close(self) -> None:
        self._stopping.set()
        self.client.closed.set()
        self._pool.shutdown(cancel_futures=True)
        self._dead_end.close()

    def _steady_timers(self) -> list[tuple[Promise, dict[str, Any]]]:
        def to(query: str, **fields: Any) -> dict[str, Any]:
            return {"target": {"url": f"{self.url}/{query}"}, **fields}

        urls = ["http://{}:{}/".format(*self._dead_end.getsockname()), f"{self.url}/a", f"{self.url}/b"]
        return [
            *((Promise(f"steady-{n}"), to("")) for n in range(self.rate * 9 // 10)),
            # These keep calls in flight on every worker, whenever a fault strikes.
            *((Promise(f"slow-{n}"), to("?delay=1.5")) for n in range(5)),
            *(
                (
                    Promise(f"throttled-{n}", throttle="narrow", max_in_flight=MAX_IN_FLIGHT),
                    to("?delay=0.03", throttle="narrow"),
                )
                for n in range(3)
            ),
            (Promise("queue", overlap="queue"), to("?delay=0.05", overlap="queue")),
            (
                Promise("failing-queue", overlap="queue"),
                to("?fail=1", overlap="queue", retry={"backoff": 0.05}),
            ),
            (Promise("skip", overlap="skip"), to("?delay=1.5", overlap="skip")),
            (Promise("parts", parts=3), {"target": {"urls": urls, "route": "round_robin"}, "parts": 3}),
            (Promise("failover"), {"target": {"urls": urls, "route": "failover"}}),
            *self._chains.steady_timers(),
        ]

    def _direct(self) -> None:
        random = Random(self.seed)
        for number in itertools.count():
            if self._stopping.wait(1 / STORIES_PER_SECOND):
                return
            if self.quiet or sum(not task.done() for task in self._tasks) >= MOST_STORIES:
                continue
            tell = random.choice(STORIES)
            story = Story(f"{tell.__name__}-{number}", self.client, self.url, Random(random.random()))
            self._tasks.append(self._pool.submit(self._tell, tell, story))
            if number % STORIES_PER_SECOND == 0:
                self._tasks.append(self._pool.submit(self._set_one_shots, number, Random(random.random())))
            if number % (3 * STORIES_PER_SECOND) == 1:
                self._tasks.append(self._pool.submit(self._chains.meddle, Random(number + self.seed)))

    def _tell(self, tell: Callable[[Story], None], story: Story) -> None:
        tell(story)
        self.ledger.promises[story.name] = story.promise

    def _set_one_shots(self, number: int, random: Random) -> None:
        dues = {
            f"once-{number}-{n}": ms(time.time() + random.uniform(0, 6)) for n in range(self.rate // 10 + 1)
        }
        timers = [
            {"name": name, "schedule": {"at": instant(due)}, "target": {"url": self.url}}
            for name, due in dues.items()
        ]
        reply = self.client.ask("POST", "/batch", {"put": timers})
        for name, due in dues.items():
            self.ledger.promises[name] = Promise(name, {due}, owed_from=reply.answered)

    def _take_job(self, call: Call) -> int:
        if call.path == "/job" or call.attempt > 1:
            with contextlib.suppress(RuntimeError):  # the pool has shut down
                self._tasks.append(self._pool.submit(self._report, call))
        return 202

    def _report(self, call: Call) -> None:
        time.sleep(Random(call.timer).choice([0, 0.5]))  # 0 races with the recording of the 202
        report = {"attempt": call.attempt, "ok": True}
        reply = self.client.ask("POST", f"/executions/{call.id}/complete", report, also=(409,))
        if reply.status == 200:
            self.ledger.reports.setdefault(call.id, reply.answered)


@contextlib.contextmanager
def ready_for_a_wrong_time(workloads: list[Workload]) -> Iterator[None]:
    """Stories reckon by our clock what an edit promises, so they rest while the database's is another."""
    for workload in workloads:
        workload.quiet = True
    wait_for(lambda: all(workload.is_idle() for workload in workloads), 60)
    for workload in workloads:
        workload.set_old_backlogs()
    yield
    for workload in workloads:
        workload.quiet = False


def _promise_each_second(promise: Promise, start: int, end: int) -> None:
    dues = range(start, end + 1, 1000)
    promise.may = set(dues)
    if promise.overlap != "skip":
        promise.must = between(dues, promise.owed_from)
