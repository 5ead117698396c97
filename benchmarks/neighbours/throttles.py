"""A neighbour with many throttles, or with one that many requests use."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.bursts import at
from benchmarks.neighbours.scene import ROUND_TRIP_MS, Scene, arrivals, fresh_scene, prefixed
from benchmarks.receiver import Figures, Receiver
from benchmarks.stage import Stage, sleep_until, timer

PER_SECOND = 50
RATE_SECONDS = 6
CLIENTS, MOST_FOR_A_CLIENT = 8, 2000


def _one_on_each(scene: Scene, prefix: str, count: int, due: float, url: str) -> None:
    names = [f"{prefix}-{n + 1}" for n in range(count)]
    scene.put([timer(name, at(due), url, throttle=name) for name in names])


def _delivered_rate(stage: Stage, since: float) -> float:
    """Counted at the receiver, while calls are waiting."""
    sleep_until(since + RATE_SECONDS)
    return sum(since <= call.at < since + RATE_SECONDS for call in stage.other.take()) / RATE_SECONDS


def paused(stage: Stage) -> Figures:
    """First 200 of them, and then 2,000. At the end one is resumed."""
    few, url = stage.scaled(200), f"{stage.other.url}/fast"
    with fresh_scene(stage) as scene:
        scene.watch()
        loads: Figures = {}
        for prefix, count, seconds in (("few", few, 3), ("all", 9 * few, 8)):
            scene.add_throttles(prefix, count, per_second=PER_SECOND, paused=True)
            _one_on_each(scene, prefix, count, time.time() + 1, url)
            time.sleep(2)
            loads |= prefixed(prefix, scene.load(seconds))
        leaked, resumed_at = len(stage.other.take()), time.time()
        scene.ask("PUT", "/throttles/all-1", {"per_second": PER_SECOND, "paused": False})
        stage.other.wait(1, resumed_at + 5)
        resumed = min((call.at for call in stage.other.take()), default=time.time()) - resumed_at
        return {**scene.close_window(0), **loads, "leaked": leaked, "resumed_ms": 1000 * resumed}


def distant(stage: Stage) -> Figures:
    """First one throttle with a backlog, and then 200 with one call each."""
    count, url = stage.scaled(200), f"{stage.other.url}/fast"
    with fresh_scene(stage, round_trip=ROUND_TRIP_MS) as scene:
        scene.add_throttles("own", count, per_second=PER_SECOND)
        scene.ask("PUT", "/throttles/fifty", {"per_second": PER_SECOND})
        due = scene.watch() + 1.5
        backlog = PER_SECOND * (RATE_SECONDS + 1)
        scene.put([timer(f"queued-{n}", at(due), url, n, throttle="fifty") for n in range(backlog)])
        with Receiver("neighbour") as receiver:
            together = due + RATE_SECONDS + 2
            _one_on_each(scene, "own", count, together, f"{receiver.url}/fast")
            rate = _delivered_rate(stage, due + 0.5)
            burst = arrivals(receiver, count, together)
            figures = scene.close_window(together + 4)
        return {
            **figures,
            "delivered_rate": rate,
            "neighbour_seconds": burst["seconds"],
            "neighbour_missing": burst["left"],
        }


def busy(stage: Stage) -> Figures:
    """Clients create timers, due at once, as fast as they are answered."""
    url = f"{stage.other.url}/fast"
    with fresh_scene(stage) as scene, ThreadPoolExecutor(CLIENTS) as pool:
        scene.ask("PUT", "/throttles/fifty", {"per_second": PER_SECOND})
        opened = scene.watch()
        until = opened + 2 + RATE_SECONDS

        def create(client: int) -> None:
            for n in range(MOST_FOR_A_CLIENT):
                if time.time() > until:
                    return
                scene.ask("POST", "/timers", timer(f"sms-{client}-{n}", {"after": 0}, url, throttle="fifty"))

        clients = pool.map(create, range(CLIENTS))
        rate = _delivered_rate(stage, opened + 2)
        list(clients)
        figures = scene.close_window(until)
        return {**figures, "delivered_rate": rate, "created_rate": figures["requests"] / (until - opened)}
