"""Seeded histories of edits, outages and crashes, judged against a model that knows only the contract."""

import random

import pytest

from tests.stepping import ERROR, OK, URL


@pytest.mark.parametrize("seed", range(6))
def test_each_due_time_outside_a_pause_succeeds_exactly_once(api, clock, service, seed):
    chance = random.Random(seed)
    api.set("tick", {"every": "1s"}, overlap=chance.choice(["allow", "queue"]), retry={"max_backoff": "2s"})
    paused, owed, under_way, succeeded = False, [], [], []

    def finish(outcome):
        for ticket in under_way:
            service.record([ticket], outcome)
            if outcome is OK:
                succeeded.append(ticket.scheduled_for)
        under_way.clear()

    for step in range(120):
        action = chance.choice(
            ["wait", "wait", "plan", "claim", "claim", "ok", "fail", "crash", "pause", "edit"]
        )
        if action in ("wait", "crash"):
            before = clock.now
            clock.now += chance.randrange(1, 1500) + (9000 if action == "crash" and under_way else 0)
            if not paused:
                owed += range(before // 1000 * 1000 + 1000, clock.now + 1, 1000)
            if action == "crash":
                under_way.clear()
                service.reap()
        elif action == "plan":
            service.plan()
        elif action == "claim":
            claimed = service.claim()
            assert not (paused and claimed) and all(ticket.scheduled_for <= clock.now for ticket in claimed)
            under_way += claimed
        elif action == "pause":
            paused = not paused
            api.patch("/timers/tick", {"paused": paused})
        elif action == "edit":
            api.patch("/timers/tick", {"target": {"url": URL, "json": step}})
        else:
            finish(OK if action == "ok" else ERROR)

    finish(OK)
    api.set("tick", {"cron": "0 0 1 1 *"}, paused=False, overlap="queue")
    clock.advance("1m")
    succeeded += [ticket.scheduled_for for ticket in service.fire()]
    assert sorted(succeeded) == owed
