"""The sender with a real database and a real receiver, and a clock that the test moves."""

import asyncio
from types import SimpleNamespace

import pytest

from callbacks.worker.call_counts import CallCounts
from callbacks.worker.capacity import Capacity
from callbacks.worker.recorder import Recorder
from callbacks.worker.reporter import Reporter
from callbacks.worker.sender import Sender
from timers.store import sql
from timers.store.firing import claims

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize(("frozen_for", "calls"), [("3s", 1), ("5s", 0)])
def test_a_worker_that_froze_after_its_claim_makes_no_call(
    api, clock, service, receiver, monkeypatch, frozen_for, calls
):
    api.set("order", {"after": 0}, target={"url": receiver.url})
    ids, local = [each.id for each in service.plan()], SimpleNamespace(now=lambda: clock.now)
    recorder, real_claim = Recorder("worker@test", local, lambda _: None), claims.claim

    def claim_and_freeze(*args):
        won = real_claim(*args)
        clock.advance(frozen_for)
        return won

    async def send():
        sender = Sender("worker@test", local, Capacity(256, 1000), recorder, Reporter(None, "worker@test"))
        running = asyncio.create_task(sender.run(1, lambda: sender.loader.add(ids, 0, "", batch)))
        assert await asyncio.to_thread(batch.done.wait, 60)
        sender.stop()
        await running
        for database in (*sender._claimers, *sender._pullers, sender.loader.database):
            await database.run(sql.disconnect)

    monkeypatch.setattr(claims, "claim", claim_and_freeze)
    batch = CallCounts(1)
    asyncio.run(send())
    recorder.tick()

    assert len(receiver.calls) == calls
    assert [(each["state"], each["attempt_count"]) for each in api.executions()] == [
        ("succeeded" if calls else "pending", calls)
    ]
