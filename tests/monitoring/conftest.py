import time

import pytest

from monitoring.alerts import outbox
from monitoring.alerts.watcher import Watcher
from timers import timing
from timers.store import nodes


def address(receiver, path="/alerts"):
    return receiver.url.replace("http", "json", 1) + path


def titles(receiver, path="/alerts"):
    taken = [call for call in receiver.find(path) if call.status == 200]
    return [call.json()["title"].removeprefix("xtimer: ") for call in taken]


class Watch:
    """Two watchers, stepped by hand, and the roles that they see alive."""

    def __init__(self, clock, receiver):
        self.clock, self.receiver = clock, receiver
        self.watchers = [Watcher(), Watcher()]
        self.alive = ["worker@a:1:0", "dispatcher@a:2:0"]
        self._read = 0

    def step(self):
        for name in self.alive:
            nodes.heartbeat(name, self.clock.now)
        for watcher in self.watchers:
            watcher.tick()
            while watcher.is_sending():
                while watcher.is_sending():
                    time.sleep(0.005)
                watcher.tick()

    def during(self, duration, each=lambda: None, every="4s"):
        """The titles of the alerts that arrive in this time."""
        end = self.clock.now + timing.parse_duration(duration)
        while self.clock.now < end:
            each()
            self.step()
            self.clock.advance(every)
        arrived, before = titles(self.receiver), self._read
        self._read = len(arrived)
        return arrived[before:]

    @property
    def last_body(self):
        return self.receiver.calls[-1].json()["message"]


@pytest.fixture
def watch(db, clock, receiver, settings, monkeypatch):
    settings.ALERT_URLS, settings.PUBLIC_URL = [address(receiver)], "https://timers.example"
    monkeypatch.setattr(outbox, "FIRST_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(outbox, "LONGEST_RETRY_SECONDS", 0.05)
    return Watch(clock, receiver)
