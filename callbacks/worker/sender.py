"""The loop that keeps the exact time: it wakes at each due instant, and does what the scheduler says."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from callbacks.worker.attempts import Attempts
from callbacks.worker.batches import Batch
from callbacks.worker.database import DatabaseThread
from callbacks.worker.loader import Loader
from callbacks.worker.recorder import Recorder
from callbacks.worker.reporter import Reporter
from callbacks.worker.room import Room
from callbacks.worker.scheduler import Pull, Scheduler, Taken, may_call
from timers.progress import Progress
from timers.store.clock import LocalClock
from timers.store.firing import claims, lanes, probes, pulls
from timers.store.firing.results import Result
from timers.store.firing.tickets import Ticket
from timers.store.firing.wakeups import Wakeup

# A claim costs a disk write, so under load they are spaced.
CLAIM_SPACING = 0.004
LONGEST_LEAD = 500
# Tidying looks at every lane, so with thousands it is done less often.
TIDYING_SHARE, LONGEST_UNTIDY = 0.005, 2


class Connection(DatabaseThread):
    def __init__(self, what: str, express: bool) -> None:
        super().__init__(what)
        self.express, self.has_work = express, asyncio.Event()
        self._quickest = math.inf

    def delay_since(self, began: float) -> int:
        """The milliseconds that express work took beyond what the distance to the database explains."""
        took = 1000 * (time.monotonic() - began)
        self._quickest = min(took, self._quickest * 1.01)
        return round(took - 3 * self._quickest) if self.express else 0


class Sender:
    """Every method runs on the loop."""

    def __init__(
        self, name: str, clock: LocalClock, room: Room, recorder: Recorder, reporter: Reporter
    ) -> None:
        self.name, self.clock, self.recorder, self.reporter = name, clock, recorder, reporter
        self.scheduler = Scheduler(room)
        self.loader = Loader(clock, self._keep)
        self.progress = Progress("claiming", probes.claim)
        self.rescued_at = -math.inf
        self._attempts = Attempts()
        # The express ones wake first, so that a few calls share no statement with a backlog if they need not.
        self._claimers = [Connection("Claiming", express) for express in (True, False)]
        self._pullers = [Connection("Pulling", express) for express in (True, False, False)]
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at: int | None = None
        # How long pulls have taken lately, in milliseconds.
        self._pull_time = 0.0
        self._tidy_at = 0.0
        self._calls: set[asyncio.Task[None]] = set()
        self._stopping = self._will_wake = False
        # Replaced and never changed, so that the safety net's thread may read it.
        self.backlogs: Mapping[str, int] = {}

    async def run(self, grace: float, on_ready: Callable[[], None]) -> None:
        """Until `stop`; then calls in flight get `grace` seconds to end."""
        await self._attempts.open()
        on_ready()
        loading = asyncio.create_task(self.loader.run())
        await asyncio.gather(*map(self._claim_loop, self._claimers), *map(self._pull_loop, self._pullers))
        loading.cancel()
        if self._calls:
            await asyncio.wait(self._calls, timeout=grace)
        await self._attempts.close()

    def stop(self) -> None:
        self._stopping = True
        for each in (*self._claimers, *self._pullers):
            each.has_work.set()

    def recorded(self, freed_lanes: Mapping[str, int], now: int) -> None:
        for name, app_id in freed_lanes.items():
            self.scheduler.want_pull(name, app_id, now)
        self._wake()

    def rescue(self, overdue: Iterable[Wakeup]) -> None:
        """The safety net's round, which is also the time to tidy up."""
        self.rescued_at = time.monotonic()
        for database in (self.loader.database, *self._claimers, *self._pullers):
            database.keep_connected()
        for _, name, app_id, since in overdue:
            # A throttle's backlog is meant to be late, so draining it is no rescue.
            self.scheduler.want_pull(name, app_id, since, rescuing=lanes.throttle_of(name) is None)
        if (began := time.monotonic()) >= self._tidy_at:
            self.scheduler.tidy(self.clock.now())
            self.backlogs = self.scheduler.backlogs()
            self._tidy_at = began + min((time.monotonic() - began) / TIDYING_SHARE, LONGEST_UNTIDY)
        self._ring()

    def clock_stepped(self) -> None:
        self.scheduler.forget_times(self.clock.now())
        self._ring()

    def _keep(self, ready: list[Ticket], to_pull: list[Ticket], batch: Batch) -> int:
        kept = self.scheduler.accept(ready, to_pull, batch)
        self._wake()
        return kept

    def _ring(self) -> None:
        self._alarm_at = None
        self.scheduler.advance(self.clock.now())
        self._wake()

    def _wake(self) -> None:
        self._will_wake = False
        for turns, connections in (
            (self.scheduler.to_claim, self._claimers),
            (self.scheduler.to_pull, self._pullers),
        ):
            for each in connections if turns else ():
                each.has_work.set()
        self._set_alarm()

    async def _work_for(self, connection: Connection) -> bool:
        if not self._stopping:
            await connection.has_work.wait()
            connection.has_work.clear()
        return not self._stopping

    def _set_alarm(self) -> None:
        if (at := self.scheduler.next_time()) is not None and at != self._alarm_at:
            if self._alarm:
                self._alarm.cancel()
            self._alarm_at = at
            self._alarm = asyncio.get_running_loop().call_later((at - self.clock.now()) / 1000, self._ring)

    async def _claim_loop(self, database: Connection) -> None:
        while await self._work_for(database):
            now, began, idle = self.clock.now(), time.monotonic(), not self.scheduler.to_pull
            if taken := self.scheduler.next_claims(now, self.recorder.apps_behind(), database.express):
                won = await database.run(claims.claim, [ticket for ticket, _ in taken], self.name, now)
                if won is None:
                    self.progress.failed()
                self.scheduler.note_delay(database.delay_since(began), self.clock.now())
                self._start(self.scheduler.claimed(taken, won or []))
            if taken or (idle and self.scheduler.to_pull):
                self._wake()
            self._set_alarm()
            if (taken or self.scheduler.to_claim) and (rest := began + CLAIM_SPACING - time.monotonic()) > 0:
                await asyncio.sleep(rest)

    async def _pull_loop(self, database: Connection) -> None:
        while await self._work_for(database):
            if some := self.scheduler.next_pulls(
                self.clock.now(), self.recorder.apps_behind(), database.express
            ):
                self._wake()  # another connection may have work too
                await self._pull(database, some)
                self._wake()
            self._set_alarm()

    async def _pull(self, database: Connection, some: list[Pull]) -> None:
        began, rooms = time.monotonic(), {pull.lane.name: pull.room for pull in some}
        lead = int(min(2 * self._pull_time, LONGEST_LEAD))
        if (pulled := await database.run(pulls.pull, rooms, self.name, lead)) is None:
            self.progress.failed()
            pulled = pulls.Pulled()
        self._pull_time = max((time.monotonic() - began) * 1000, self._pull_time * 0.8)
        self.scheduler.note_delay(database.delay_since(began), self.clock.now())
        self.scheduler.pulled(some, pulled, self.clock.now())
        self.reporter.failed(pulled.failures)
        sending: list[Taken] = []
        for rescued in (False, True):
            if claimed := [ticket for ticket in pulled.claimed if ticket.rescued == rescued]:
                batch = Batch(len(claimed), self.reporter.pull_reporter(rescued))
                sending += [(ticket, batch) for ticket in claimed]
        self._start(sending)

    def _start(self, sending: list[Taken]) -> None:
        of_lane, began = Counter(ticket.lane for ticket, _ in sending), time.monotonic()
        for ticket, batch in sorted(sending, key=lambda each: of_lane[each[0].lane]):
            self.recorder.claimed(ticket)
            self._calls.add(task := asyncio.create_task(self._send(ticket, batch)))
            task.add_done_callback(self._calls.discard)
        if sending:
            self.progress.passed()
            asyncio.get_running_loop().call_soon(
                lambda: self.scheduler.note_lag(len(sending), (time.monotonic() - began) * 1000)
            )

    async def _send(self, ticket: Ticket, batch: Batch) -> None:
        if ticket.delay:
            await asyncio.sleep(ticket.delay / 1000)
        now, began, outcome = self.clock.now(), time.monotonic(), None
        if may_call(ticket, now):
            now = max(now, ticket.started_at)
            if outcome := await self._attempts.make(ticket, now):
                now, began = now + outcome.waited, began + outcome.waited / 1000
        ticket.target = ticket.secrets = None
        duration, ended = max(0, round((time.monotonic() - began) * 1000)), self.clock.now()
        self.recorder.add(Result(ticket, outcome, now, duration))
        batch.count(fared := "left_in_sql" if outcome is None else "failed" if outcome.error else "succeeded")
        self.reporter.calls[fared] += 1
        self.scheduler.call_ended(ticket, duration if outcome else None, ended, fared == "failed")
        if not self._will_wake:  # once for all the calls that end in this turn of the loop
            self._will_wake = True
            asyncio.get_running_loop().call_soon(self._wake)
