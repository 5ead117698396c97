"""Loads of awkward shapes for the background stages, beside a bystander that depends on those stages."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from benchmarks.neighbours.cluster import add_apps
from benchmarks.neighbours.scene import BYSTANDER, NEIGHBOUR, Scene, fresh_scene
from benchmarks.receiver import Figures, Receiver, lateness
from benchmarks.stage import PLAN_AHEAD, Stage, Timer, timer
from rig.api import wait_for

WINDOW = PLAN_AHEAD + 4
MANUAL, NOW = {"manual": True}, {"after": 0}


@contextmanager
def _watched(scene: Scene, figures: Figures) -> Iterator[None]:
    """The bystander also has a `fixed_delay` with a follow-up, and asks for a timer ten times a second."""
    stage = scene.stage
    with Receiver("delayed") as delayed, Receiver("following") as following, ThreadPoolExecutor() as pool:
        chain = timer("sync", {"fixed_delay": 1}, f"{delayed.url}/fast", on_success="next")
        stage.put([timer("next", MANUAL, f"{following.url}/fast"), chain], BYSTANDER)
        until = scene.watch() + WINDOW

        def ask() -> float:
            began = time.time()
            stage.send("GET", "/timers/sync", app=BYSTANDER)
            return time.time() - began

        def slowest_request() -> float:
            waits = []
            while time.time() < until:
                waits.append(ask())
                time.sleep(0.1)
            return max(waits)

        requests = pool.submit(slowest_request)
        yield
        figures |= scene.close_window(until)
        calls, now = [call.at for call in delayed.take()], time.time()
        follow_ups = [call.at for call in following.take()] + [now] * len(calls)
        figures["delay_ms"] = 1000 * max(later - earlier - 1 for earlier, later in pairwise([*calls, now]))
        figures["follow_up_ms"] = 1000 * max(b - a for a, b in zip(calls, follow_ups, strict=False))
        figures["request_ms"] = 1000 * requests.result()


def _put_in_each_app(scene: Scene, timers: list[Timer]) -> None:
    def put(app: int) -> None:
        key = {"Authorization": f"Bearer {scene.stage.api.key}{app}"}
        scene.ask("POST", "/batch", {"put": [timers[app - 1]]}, headers=key)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, range(1, len(timers) + 1)))


def small_apps(stage: Stage) -> Figures:
    apps, figures = stage.scaled(100), Figures()
    with Receiver("neighbour") as receiver, fresh_scene(stage, round_trip=15) as scene:
        add_apps(scene, apps)
        _put_in_each_app(scene, [timer("sync", {"fixed_delay": 2}, f"{receiver.url}/fast")] * apps)
        with _watched(scene, figures):
            receiver.take()
        calls = receiver.take()
        return {**figures, "neighbour_calls": len(calls), "neighbour_p100": lateness(calls)["p100"]}


def slow_apps(stage: Stage) -> Figures:
    """Each has 40 calls, which hang for its `timeout` of 2 to 9 s."""
    apps, figures = stage.scaled(250), Figures()
    with Receiver("neighbour") as receiver, fresh_scene(stage) as scene:
        add_apps(scene, apps)
        timers = [timer("slow", {"after": 2}, f"{receiver.url}/hang", parts=40) for _ in range(apps)]
        for number, each in enumerate(timers):
            each["target"]["timeout"] = 2 + number % 8
        with _watched(scene, figures):
            _put_in_each_app(scene, timers)
        return {**figures, "neighbour_calls": receiver.count()}


def dear_plans(stage: Stage) -> Figures:
    """The runs of 1,000 days off in a row all move to today."""
    count, figures = stage.scaled(150), Figures()
    with Receiver("neighbour") as receiver, fresh_scene(stage) as scene:
        days = [str(datetime.now(UTC).date() + timedelta(days)) for days in range(-1, 1002)]
        scene.ask("PUT", "/calendars/closed", {"on": days[:3], "off": days[3:]})
        schedule = {"every": "1m", "calendar": "closed", "on_day_off": "previous"}
        soon = {"next_due": f"{time.time() * 1000 + 15_000:.0f}"}
        with _watched(scene, figures):
            dear = timer("dear", schedule, f"{receiver.url}/fast")
            stage.put_copies(dear, count, differing={**soon, "plan_at": soon["next_due"]})
        return {**figures, "neighbour_planned": scene.of_app(NEIGHBOUR, "COUNT(DISTINCT timer_id)")}


def _lengthen_histories(stage: Stage, executions: int, attempts: int) -> None:
    """Each execution has failed once, and waits for its retry. It gets copies of that attempt."""
    first = "SELECT id FROM timers_attempt WHERE status_code = 503"
    wait_for(lambda: len(stage.sql(first)) >= executions, 60, 0.2)
    for (attempt,) in stage.sql(first):
        stage.copy_row("attempt", attempt, attempts - 1, {"number": "n + 1"})
    stage.sql("UPDATE timers_execution SET attempt_count = %s WHERE failures = 1", attempts)


def long_histories(stage: Stage) -> Figures:
    """Timers with 100 long URLs and 30 failed attempts each succeed, and have a follow-up."""
    count, figures = stage.scaled(100), Figures()
    with Receiver("neighbour") as receiver, Receiver("alarm") as alarm, fresh_scene(stage) as scene:
        fields: dict[str, Any] = {"retry": {"backoff": "1h"}, "on_success": "done"}
        urls = [f"{receiver.url}/fail?{n}{'x' * 1000}" for n in range(100)]
        scene.put([timer("done", MANUAL, f"{alarm.url}/fast")])
        for n in range(count):
            scene.put([timer(f"wide-{n}", NOW, "", **fields) | {"target": {"urls": urls}}])
        _lengthen_histories(stage, count, 30)
        mended = {"urls": [f"{receiver.url}/fast", *urls[1:]]}
        sooner = {"backoff": 1, "max_backoff": 1}
        with _watched(scene, figures):
            for n in range(count):
                scene.ask("PATCH", f"/timers/wide-{n}", {"target": mended, "retry": sooner})
        return {**figures, "neighbour_missing": count - alarm.count()}


def retention(stage: Stage) -> Figures:
    """Housekeeping meets old executions with 5,000 attempts each."""
    count, figures = stage.scaled(500), Figures()
    with Receiver("neighbour") as receiver, fresh_scene(stage, {"XTIMER_RETENTION": "1s"}) as scene:
        scene.put([timer("long", NOW, f"{receiver.url}/fail", parts=count, retry={"backoff": "1h"})])
        _lengthen_histories(stage, count, 5000)
        scene.ask("DELETE", "/timers/long")
        start = "from xtimer_project.celery_app import app; app.send_task('xtimer.retention')"
        with _watched(scene, figures):
            stage.cluster.run("shell", "-c", start)
        left = stage.sql("SELECT COUNT(*) FROM timers_attempt WHERE status_code = 503")[0][0]
        return {**figures, "deleted": count * 5000 - left}


def wide_follow_ups(stage: Stage) -> Figures:
    figures = Figures()
    with Receiver("failing") as failing, Receiver("alarm") as alarm, fresh_scene(stage) as scene:
        doomed: dict[str, Any] = {"retry": {"max_attempts": 1}, "on_failure": "alarm"}
        scene.put([timer("alarm", MANUAL, f"{alarm.url}/fast", parts=1000)])
        with _watched(scene, figures):
            scene.put([timer(f"refund-{n}", NOW, f"{failing.url}/fail", **doomed) for n in range(10)])
        return {**figures, "neighbour_missing": 10_000 - alarm.count()}
