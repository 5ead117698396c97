import time

import pytest

from monitoring.alerts import watcher as watching
from monitoring.alerts.watcher import Watcher
from tests.console.support import Person, filled
from timers import timing
from timers.store import heartbeats, sql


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
        self.stuck, self._read = [], 0

    def beat(self):
        for name in self.alive:
            heartbeats.heartbeat(name, self.clock.now, stuck=self.stuck)

    def look_and_send(self):
        """Without waiting for any answer."""
        self.beat()
        for loop in (self.watchers[0].send, self.watchers[0].look, self.watchers[0].send):
            loop()
        self.clock.advance("4s")

    def step(self):
        self.beat()
        for watcher in self.watchers:
            watcher.send()
            watcher.look()
            watcher.send()
            while watcher.is_sending():
                time.sleep(0.005)
                watcher.send()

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
    monkeypatch.setattr(watching, "steady_now", lambda: clock.now)
    # A watcher that does not lead would end the test's own transaction.
    monkeypatch.setattr(sql, "disconnect", lambda: None)
    return Watch(clock, receiver)


@pytest.fixture
def press(api):
    operator = Person("olga", "operator", api.app)

    def press(button, **typed):
        form = filled(operator.get(f"timers/app/{api.app.pk}/"), button, typed)
        return operator.client.post(*form, follow=True)

    return press
