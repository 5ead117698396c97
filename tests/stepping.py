"""xtimer in the test's own process, at times that the test chooses, stepped by hand."""

from tests.local_api import URL, LocalApi  # noqa: F401
from timers import timing
from timers.background import step
from timers.dispatcher.stages import Stages
from timers.models import OpenExecution, State, Uptime
from timers.store import sql
from timers.store.firing import announcing, claims, horizon, pulls, results
from timers.targets import Outcome

START = "2027-01-01T00:00:00Z"
OK = Outcome("", 200)
ERROR = Outcome("orders:8000 answered 500.", 500)


class Clock:
    """Stands in for the database's clock, and for the one by which steps time themselves."""

    def __init__(self, monkeypatch):
        self.set(START)
        monkeypatch.setattr(sql, "now_sql", lambda: str(self.now))
        monkeypatch.setattr(step, "monotonic", lambda: self.now / 1000)

    def set(self, instant):
        self.now = timing.parse_instant(instant)

    def advance(self, duration):
        self.now += timing.parse_duration(duration)


def _raise(error):
    raise error


def finish(*stages):
    for stage in stages:
        while stage.step():
            pass


class Service:
    """A dispatcher and a worker, without the threads, the broker or the network."""

    def __init__(self, clock):
        self.clock, self.up_since = clock, clock.now

    def sight(self, lookahead=10_000):
        return horizon.Sight(range(64), self.clock.now, self.clock.now + lookahead)

    def stages(self, lookahead=10_000, publish=lambda *_: None):
        """A dispatcher's, but they raise what a dispatcher would set aside."""
        return Stages(lambda: self.sight(lookahead), publish, check=_raise)

    def follow(self):
        stages = self.stages()
        finish(stages.delays, stages.follow_ups)

    def plan(self, lookahead=10_000):
        """All that a dispatcher has to do. Returns what it would announce, but for follow-ups."""
        sight, announced = self.sight(lookahead), []
        self.follow()
        stages = self.stages(lookahead, lambda announcements, _: announced.extend(announcements))
        finish(stages.planning, stages.edits, stages.replays, stages.holds, stages.deadlines)
        while taken := announcing.take(sight):
            announced += taken
        return announced

    def read_ahead(self):
        """Plan, and return the tickets that a worker would keep."""
        return claims.preload([each.id for each in self.plan()], self.clock.now)[0]

    def claim(self, room=256):
        """Everything that may start now."""
        claimed = []
        lanes = set(OpenExecution.objects.filter(state=State.PENDING).values_list("lane", flat=True))
        while lanes:
            pulled = pulls.pull(dict.fromkeys(sorted(lanes), room), "worker@test")
            claimed += pulled.claimed
            lanes = {*pulled.more_since, *pulled.fed_lanes}
        return claimed

    def claim_as_read(self, tickets):
        return claims.claim(tickets, "worker@test", self.clock.now)

    def be_away(self, duration):
        """The API too. At all other times it counts as served."""
        self._note_uptime()
        self.clock.advance(duration)
        self.up_since = self.clock.now

    def _note_uptime(self):
        Uptime.objects.update_or_create(since=self.up_since, defaults={"until": self.clock.now})

    def record(self, tickets, outcome=OK):
        now = self.clock.now
        return results.record(
            [results.Result(ticket, outcome, ticket.started_at, 1) for ticket in tickets], now
        )

    def reap(self):
        self._note_uptime()
        results.reap(State.RUNNING)
        results.reap(State.WAITING)

    def fire(self, outcome=OK):
        """Plan, and make every call that is due. Returns their tickets."""
        self.plan()
        fired = []
        while tickets := self.claim():
            self.record(tickets, outcome)
            fired += tickets
        return fired

    def fire_at(self, instant, outcome=OK):
        """The due times that are called at this instant."""
        self.clock.set(instant)
        return [timing.format_instant(ticket.scheduled_for) for ticket in self.fire(outcome)]
