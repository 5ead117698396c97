"""The whole cluster, with many apps that all wait, or with its database far away."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from benchmarks.bursts import BURST
from benchmarks.neighbours.scene import LEAD, NEIGHBOUR, ROUND_TRIP_MS, Scene, arrivals, fresh_scene
from benchmarks.receiver import Figures, Receiver
from benchmarks.stage import Stage, timer
from rig.api import wait_for

DESTINATIONS_OF_APP, THROTTLES_OF_APP = 10, 4
# The alerts take up each failing destination again after 30 s.
WATCHED_SECONDS = 60
NTH_APP = "(SELECT a.id FROM timers_app a WHERE a.name = CONCAT('tenant-', n))"


def add_apps(scene: Scene, count: int) -> None:
    """Copies of the neighbour. The key of app `n` is the neighbour's, and then `n`."""
    stage, original = scene.stage, scene.stage.app_id(NEIGHBOUR)
    stage.copy_row("app", original, count, {"name": "CONCAT('tenant-', n)"})
    key = stage.sql("SELECT id FROM timers_apikey WHERE app_id = %s", original)[0][0]
    digest = f"SHA2(CONCAT('{stage.api.key}', n), 256)"
    stage.copy_row("apikey", key, count, {"app_id": NTH_APP, "digest": digest})


def waiting(stage: Stage) -> Figures:
    """Each destination has failed once, and is retried in an hour. Each throttle holds a due execution."""
    apps = stage.scaled(500)
    with Receiver("neighbour", apps * DESTINATIONS_OF_APP) as receiver, fresh_scene(stage) as scene:
        add_apps(scene, apps)
        for n in range(THROTTLES_OF_APP):
            scene.add_throttles(f"closed{n}", apps, {"app_id": NTH_APP}, per_second=50, paused=True)

        def fill(app: int) -> None:
            urls = receiver.destinations[app - 1 :: apps]
            timers = [
                timer(f"retried-{n}", {"after": 0}, f"{url}/fail", retry={"backoff": "1h"})
                for n, url in enumerate(urls)
            ] + [
                timer(f"held-{n}", {"after": 0}, f"{urls[n]}/fast", throttle=f"closed{n}-{app}")
                for n in range(THROTTLES_OF_APP)
            ]
            key = {"Authorization": f"Bearer {stage.api.key}{app}"}
            scene.ask("POST", "/batch", {"put": timers}, headers=key)

        def failed_once() -> int:
            return stage.sql("SELECT COUNT(*) FROM timers_attempt WHERE status_code = 503")[0][0]

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fill, range(1, apps + 1)))
        with suppress(TimeoutError):  # `untried` then shows it
            wait_for(lambda: failed_once() >= len(receiver.destinations), 20, 0.5)
        time.sleep(3)
        state = {"untried": len(receiver.destinations) - failed_once(), "waiting": stage.count("pending")}
        return {**scene.load(WATCHED_SECONDS), **state, **scene.totals()}


def distant_burst(stage: Stage) -> Figures:
    """A burst on new roles, first without and then with a round trip to the database."""
    count = stage.scaled(BURST)
    figures: Figures = {}
    for name in ("near", "far"):
        with fresh_scene(stage, round_trip=ROUND_TRIP_MS * (name == "far")) as scene:
            burst = arrivals(stage.other, count, scene.store_burst(name, count, 2 * LEAD), 20)
            figures |= {f"{name}_rate": burst["rate"], f"{name}_left": burst["left"], **scene.totals()}
    return {**figures, "share_kept": figures["far_rate"] / figures["near_rate"]}
