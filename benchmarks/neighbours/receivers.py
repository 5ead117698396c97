"""A neighbour whose receivers are costly to reach, hang, or cannot be found."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.bursts import BURST, at
from benchmarks.neighbours.scene import HEALTHY, LEAD, NEIGHBOUR, Scene, arrivals, fresh_scene, prefixed
from benchmarks.receiver import Figures, Receiver
from benchmarks.stage import Stage, Timer, sleep_until, timer
from benchmarks.streams import GAP

# Past the default `timeout` of 10 s, so that the window holds the calls' failing and their retries.
WINDOW = 14
HUNG_CALLS = 10_000
HTTPS_PATIENCE = 15


def _to_each(urls: Sequence[str], path: str, due: float, **fields: Any) -> list[Timer]:
    return [timer(f"to-{n}", at(due), url + path, n, **fields) for n, url in enumerate(urls)]


def _hang(scene: Scene, receiver: Receiver, calls: int) -> float:
    """Shares the calls among the receiver's destinations, and returns their instant."""
    due, urls = time.time() + 2, receiver.destinations
    scene.put(_to_each(urls, "/hang", due, parts=min(1000, max(1, calls // len(urls)))))
    return due


def _hung_progress(scene: Scene, receiver: Receiver) -> Figures:
    tried = scene.of_app(NEIGHBOUR, "COUNT(DISTINCT timer_id)", "attempt_count > 0")
    return {"neighbour_calls": receiver.count(), "untried": len(receiver.destinations) - tried}


def https(stage: Stage) -> Figures:
    """The same calls twice: to one destination, and then to a hundred others.

    The certificate has an elliptic key, and comes from a throwaway CA.
    """
    count, spread = stage.scaled(5000), stage.scaled(100, least=2)
    with (
        Receiver("neighbour", 1 + spread, tls=True) as receiver,
        fresh_scene(stage, {"XTIMER_CALLBACK_CA_FILE": str(receiver.ca_file)}) as scene,
    ):
        scene.watch()
        figures: Figures = {}
        for name, urls in (("one", receiver.destinations[:1]), ("many", receiver.destinations[1:])):
            due = time.time() + LEAD + count / 4000
            scene.put([timer(f"{name}-{n}", at(due), f"{urls[n % len(urls)]}/fast", n) for n in range(count)])
            lead = {"lead_seconds": due - time.time()}
            figures |= prefixed(name, arrivals(receiver, count, due, HTTPS_PATIENCE) | lead)
        return {
            **scene.close_window(time.time() + 2.5),  # results may wait for 2 s to be recorded
            **figures,
            "times_one": figures["many_seconds"] / figures["one_seconds"],
            "neighbour_missing": figures["one_left"] + figures["many_left"],
            "neighbour_failed": scene.failed_attempts(NEIGHBOUR),
        }


def hung_destinations(stage: Stage, destinations: int) -> Figures:
    """A third, healthy app has a burst before they hang, and another while they do."""
    count = stage.scaled(BURST)
    with Receiver("neighbour", stage.scaled(destinations)) as receiver, fresh_scene(stage) as scene:
        alone = arrivals(stage.other, count, scene.store_burst("alone", count))
        scene.watch()
        due = _hang(scene, receiver, stage.scaled(HUNG_CALLS))
        sleep_until(due)
        beside = arrivals(stage.other, count, scene.store_burst("beside", count))
        return {
            **scene.close_window(due + WINDOW),
            "alone_rate": alone["rate"],
            "beside_rate": beside["rate"],
            "share_kept": beside["rate"] / alone["rate"],
            **_hung_progress(scene, receiver),
        }


def one_hung_destination(stage: Stage) -> Figures:
    """The neighbour also has timers like the bystander's, to another destination, which are timed too."""
    with Receiver("neighbour") as receiver, fresh_scene(stage) as scene:
        own = scene.tick(NEIGHBOUR, stage.other)
        opened = scene.watch()
        hung = timer("hung", at(due := opened + 2), f"{receiver.url}/hang")
        hung["target"]["timeout"] = 4  # so that the window holds three rounds of them
        stage.put_copies(hung, stage.scaled(5000))
        return {
            **scene.close_window(due + WINDOW),
            **prefixed("sibling", own.figures(opened, due + WINDOW), "p99", "p100", "missing"),
            "neighbour_calls": receiver.count(),
            "neighbour_attempts": scene.failed_attempts(NEIGHBOUR),
        }


def slow_lookups(stage: Stage) -> Figures:
    """The bystander calls an address. A third app calls a name, and so needs lookups of its own.

    `slow_names` replaces the roles' `socket.getaddrinfo` for these names, so no query is sent.
    """
    port = stage.other.port
    with fresh_scene(stage, {"PYTHONPATH": str(Path(__file__).with_name("slow_names"))}) as scene:
        named = scene.tick(HEALTHY, stage.other, f"http://healthy.invalid:{port}/fast")
        opened = scene.watch()
        urls = [f"http://host-{n}.invalid:{port}" for n in range(stage.scaled(300))]
        scene.put(_to_each(urls, "/fast", due := opened + 2))
        return {
            **scene.close_window(due + WINDOW),
            **prefixed("named", named.figures(opened, due + WINDOW), "p99", "p100", "missing"),
            "neighbour_attempts": scene.failed_attempts(NEIGHBOUR),
        }


def few_descriptors(stage: Stage) -> Figures:
    """Each of a third app's one-shots has a destination of its own, so none finds an open connection."""
    count = round((WINDOW - 2) / GAP)
    with (
        Receiver("neighbour", 5) as receiver,
        Receiver("healthy", count) as healthy,
        fresh_scene(stage, descriptors=1024) as scene,
    ):
        scene.watch()
        due = _hang(scene, receiver, stage.scaled(5000))
        once = [
            timer(f"once-{n}", at(due + 0.5 + n * GAP), f"{url}/fast", n, retry={"max_attempts": 1})
            for n, url in enumerate(healthy.destinations)
        ]
        stage.put(once, HEALTHY)
        return {
            **scene.close_window(due + WINDOW),
            "one_shots": count,
            "one_shots_failed": scene.of_app(HEALTHY, "COUNT(*)", "state = 'failed'"),
            "one_shots_missing": count - len({call.id for call in healthy.take()}),
            **_hung_progress(scene, receiver),
        }
