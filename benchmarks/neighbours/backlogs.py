"""A neighbour with far more work than can be done at once, or with rows that cannot be had."""

import time
from contextlib import closing, suppress
from typing import Any

from benchmarks.bursts import at
from benchmarks.neighbours.scene import BYSTANDER, NEIGHBOUR, Scene, fresh_scene, prefixed
from benchmarks.receiver import Figures, Receiver, faults
from benchmarks.stage import NAME, PLAN_AHEAD, Stage, sleep_until, timer
from rig.api import wait_for

MINUTE_MS = 60_000
PARTS = 1000
# What was planned before the load began hides a stalled dispatcher, so the window outlasts it.
WINDOW = PLAN_AHEAD + 8
LOCKED_SECONDS = 3.5


def _set_back(milliseconds: str) -> dict[str, str]:
    """The columns of an interval timer that was created that long ago, and never planned."""
    moved = {
        name: f"{name} - ({milliseconds})" for name in ("anchor", "next_due", "created_at", "updated_at")
    }
    return {**moved, "plan_at": moved["next_due"]}


def _watch_draining(scene: Scene, receiver: Receiver, owed: int) -> Figures:
    began = time.time()
    receiver.wait(owed, began + WINDOW)
    calls, seconds = receiver.count(), time.time() - began
    return {**scene.close_window(began + WINDOW), "neighbour_calls": calls, "neighbour_rate": calls / seconds}


def catch_up(stage: Stage) -> Figures:
    """One-minute timers, whose rows are set back an hour."""
    count = stage.scaled(20_000)
    with Receiver("neighbour") as receiver, fresh_scene(stage) as scene:
        scene.watch()
        behind = _set_back(f"{60 * MINUTE_MS} + n * {MINUTE_MS} DIV {count}")
        stage.put_copies(timer("behind", {"every": 60}, f"{receiver.url}/fast"), count, differing=behind)
        return _watch_draining(scene, receiver, count * 60)


def parts(stage: Stage) -> Figures:
    """One batch of one-shots with 1,000 parts each, all due at once."""
    count = stage.scaled(1000)
    with Receiver("neighbour") as receiver, fresh_scene(stage) as scene:
        scene.watch()
        url = f"{receiver.url}/fast"
        scene.put([timer(f"wide-{n}", {"after": 0}, url, n, parts=PARTS) for n in range(count)])
        return _watch_draining(scene, receiver, count * PARTS)


def failures(stage: Stage) -> Figures:
    """Each runs the same follow-up. The bystander's own failure, in their midst, has one too."""
    count, manual = stage.scaled(10_000), {"manual": True}
    with Receiver("failing") as failing, Receiver("alarm") as alarm, fresh_scene(stage) as scene:
        doomed: dict[str, Any] = {"retry": {"max_attempts": 1}, "on_failure": "alarm"}
        scene.put([timer("alarm", manual, f"{alarm.url}/fast")])
        stage.put([timer("alarm", manual, f"{stage.other.url}/fast")], BYSTANDER)
        scene.watch()
        due = stage.burst_instant(count)
        stage.put_copies(timer("refund", at(due), f"{failing.url}/fail", **doomed), count)
        stage.put([timer("refund", at(due + 2), f"{failing.url}/fail", **doomed)], BYSTANDER)
        alarm.wait(count, due + 60)
        seconds, figures = time.time() - due, scene.close_window(due + PLAN_AHEAD + 1)
        figures["failed"] -= 1  # the bystander's refund was meant to fail
        beside = min((call.at for call in stage.other.take()), default=time.time()) - (due + 2)
        followed = prefixed("neighbour", faults(alarm.take(), count))
        return {**figures, **followed, "followed_seconds": seconds, "follow_up_ms": 1000 * beside}


def _next_execution(stage: Stage, timer_id: int) -> str:
    query = "SELECT id FROM timers_execution WHERE timer_id = %s AND due_at > %s ORDER BY due_at LIMIT 1"
    return wait_for(lambda: stage.sql(query, timer_id, time.time() * 1000 + 100))[0][0]


def locked_row(stage: Stage) -> Figures:
    """The neighbour's timers are due at the bystander's instants, so that they meet in every step."""
    with fresh_scene(stage) as scene, closing(stage.database.connect(NAME)) as connection:
        opened, cursor = scene.watch(), connection.cursor()
        # With the higher ids, so that a statement which waits for one of them holds the bystander's rows.
        own = scene.tick(NEIGHBOUR, stage.other)
        sleep_until(own.start)
        query = "SELECT name, id FROM timers_timer WHERE app_id = %s"
        timer_ids = dict(stage.sql(query, stage.app_id(NEIGHBOUR)))
        # A plain execution, one with `overlap: queue`, and a timer.
        for table, name in (("execution", "tick-0"), ("execution", "tick-1"), ("timer", "tick-2")):
            row = timer_ids[name] if table == "timer" else _next_execution(stage, timer_ids[name])
            cursor.execute("BEGIN")
            cursor.execute(f"SELECT id FROM timers_{table} WHERE id = %s FOR UPDATE", [row])
            time.sleep(LOCKED_SECONDS)
            cursor.execute("ROLLBACK")
            time.sleep(0.5)
        figures = scene.close_window(until := time.time() + 1)
        return {**figures, **prefixed("neighbour", own.figures(opened, until), "p100", "missing")}


def edit(stage: Stage) -> Figures:
    """A label edit, a pause and a delete, 2 s apart, of a timer with 200 due times of 1,000 parts.

    The dispatcher plans the backlog, which waits behind a paused throttle. Those that have ended are counted
    11 s after the delete.
    """
    due_times = stage.scaled(200)
    with fresh_scene(stage) as scene:
        scene.ask("PUT", "/throttles/closed", {"per_second": 50, "paused": True})
        big = timer("big", {"every": "1h"}, f"{stage.other.url}/fast", parts=PARTS, throttle="closed")
        stage.put_copies(big, 1, differing=_set_back(str((due_times * 60 + 1) * MINUTE_MS)))
        with suppress(TimeoutError):  # `waiting` then shows how far it got
            wait_for(lambda: stage.sql("SELECT runs FROM timers_timer")[0][0] >= due_times, 40, 0.2)
        waiting = scene.of_app(NEIGHBOUR, "COUNT(*)")
        scene.watch()
        times = {}
        for name, method, path, body in (
            ("edit", "PATCH", "", {"labels": {"team": "billing"}}),
            ("pause", "POST", "/pause", None),
            ("delete", "DELETE", "", None),
        ):
            began = time.time()
            times[f"{name}_ms"] = 1000 * scene.ask(method, f"/timers/big-1{path}", body)
            sleep_until(began + 2)
        figures = scene.close_window(began + PLAN_AHEAD + 1)
        cleared = waiting - scene.of_app(NEIGHBOUR, "COUNT(*)", "state IN ('pending', 'running', 'waiting')")
        return {**figures, "waiting": waiting, **times, "cleared": cleared}
