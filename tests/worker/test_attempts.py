import asyncio
import threading
from types import SimpleNamespace

from callbacks.worker import attempts
from timers.targets import Outcome, TargetType


class Stuck(TargetType):
    time_limit = 0.01

    def __init__(self):
        self.released, self.calls = threading.Event(), 0

    def send(self, call):
        self.calls += 1
        self.released.wait(30)
        return Outcome()


def test_a_lane_whose_calls_never_return_takes_only_so_many_threads(monkeypatch):
    monkeypatch.setattr(attempts, "MOST_BLOCKED_IN_A_LANE", 2)
    kind, made, call = Stuck(), attempts.Attempts(), SimpleNamespace(target={})

    async def errors():
        return [(await made._on_thread(kind, call, lane)).error[:9] for lane in "aaab"]

    assert asyncio.run(errors()) == ["No result", "No result", "Not tried", "No result"]
    kind.released.set()
