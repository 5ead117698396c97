"""The loop that keeps the exact time: it wakes at each due instant, and does what the scheduler says."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping

from callbacks.worker.attempts import Attempts
from callbacks.worker.call_counts import CallCounts
from callbacks.worker.capacity import Capacity
from callbacks.worker.database import DatabaseThread
from callbacks.worker.lane import Counted, Lane
from callbacks.worker.loader import Loader
from callbacks.worker.recorder import Recorder
from callbacks.worker.reporter import Reporter
from callbacks.worker.scheduler import Scheduler, may_call
from timers.progress import Progress
from timers.sharing import AppTurns
from timers.store.clock import LocalClock
from timers.store.firing import claims, lanes, probes, pulls
from timers.store.firing.results import Result
from timers.store.firing.tickets import Ticket
from timers.store.firing.wakeups import Wakeup, Workload

# Seconds from one round of a connection to its next. A claim costs a disk write, so calls gather meanwhile.
COOLDOWN_SECONDS = 0.005
# Milliseconds of a throttle's calls that a pull takes ahead at most. A pause no longer stops those.
LONGEST_LEAD = 500


class Connection(DatabaseThread):
    def __init__(self, what: str, only_light: bool) -> None:
        super().__init__(what)
        self.only_light, self.has_work = only_light, asyncio.Event()
        self.last_round_seconds = 0.0


class Sender:
    """Every method runs on the loop."""

    def __init__(
        self, name: str, clock: LocalClock, capacity: Capacity, recorder: Recorder, reporter: Reporter
    ) -> None:
        self.name, self.clock, self.recorder, self.reporter = name, clock, recorder, reporter
        self.scheduler = Scheduler(capacity, recorder.is_behind)
        self.loader = Loader(clock, self._keep)
        self.progress = Progress("claiming", probes.claim)
        self.rescued_at = -math.inf
        self._attempts = Attempts()
        # Those for light apps wake first, so that a few calls share no statement with a backlog.
        self._claimers = [Connection("Claiming", only_light) for only_light in (True, False)]
        self._pullers = [Connection("Pulling", only_light) for only_light in (True, False, False)]
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at: int | None = None
        self._calls: set[asyncio.Task[None]] = set()
        self._stopping = self._will_wake = False
        # Replaced and never changed, so that the safety net's thread may read it.
        self.workload = Workload()

    async def run(self, grace: float, on_ready: Callable[[], None]) -> None:
        """Until `stop`; then calls in flight get `grace` seconds to end."""
        await self._attempts.open()
        on_ready()
        loading = asyncio.create_task(self.loader.run())
        await asyncio.gather(
            *(self._keep_busy(each, self._claim) for each in self._claimers),
            *(self._keep_busy(each, self._pull) for each in self._pullers),
        )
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
        is_busy = self.scheduler.has_backlog()
        self.workload = Workload(self.name, self.scheduler.tidy(), is_busy)
        for _, name, app_id, since in overdue:
            # A throttle's or a hold's backlog is meant to be late, so draining it is no rescue.
            self.scheduler.want_pull(name, app_id, since, rescuing=not lanes.is_paced(name))
        self._ring()

    def clock_stepped(self) -> None:
        self.scheduler.forget_times(self.clock.now())
        self._ring()

    def _keep(self, ready: list[Ticket], to_pull: list[Ticket], counts: CallCounts) -> int:
        kept = self.scheduler.accept(ready, to_pull, counts)
        self._wake()
        return kept

    def _ring(self) -> None:
        self._alarm_at = None
        self.scheduler.advance(self.clock.now())
        self._wake()

    def _wake(self) -> None:
        self._will_wake = False
        self._offer(self.scheduler.to_claim, self._claimers)
        self._offer(self.scheduler.to_pull, self._pullers)
        self._set_alarm()

    def _offer(self, turns: AppTurns[Lane], connections: list[Connection]) -> None:
        for each in connections if turns else ():
            each.has_work.set()

    def _set_alarm(self) -> None:
        if (at := self.scheduler.next_time()) is not None and at != self._alarm_at:
            if self._alarm:
                self._alarm.cancel()
            self._alarm_at = at
            self._alarm = asyncio.get_running_loop().call_later((at - self.clock.now()) / 1000, self._ring)

    async def _keep_busy(
        self, database: Connection, do_round: Callable[[Connection], Awaitable[bool]]
    ) -> None:
        while await database.has_work.wait() and not self._stopping:
            database.has_work.clear()
            began = time.monotonic()
            if await do_round(database):
                database.last_round_seconds = time.monotonic() - began
                self._wake()
                await asyncio.sleep(COOLDOWN_SECONDS - database.last_round_seconds)

    async def _claim(self, database: Connection) -> bool:
        """One round. Returns whether there was one."""
        now = self.clock.now()
        taken = self.scheduler.next_claims(now, database.only_light)
        self._offer(self.scheduler.to_pull, self._pullers)
        if taken:
            won = await database.run(claims.claim, [ticket for ticket, _ in taken], self.name, now)
            if won is None:
                self.progress.failed()
            self._start(self.scheduler.claimed(taken, won or []))
        return bool(taken)

    async def _pull(self, database: Connection) -> bool:
        if not (some := self.scheduler.next_pulls(database.only_light)):
            return False
        self._wake()  # another connection may have work too
        # Far from the database, a throttle keeps its rate only if each pull covers the time until the next.
        lead = min(int(2000 * database.last_round_seconds), LONGEST_LEAD)
        pulled = await database.run(pulls.pull, {pull.lane.name: pull.room for pull in some}, self.name, lead)
        if pulled is None:
            self.progress.failed()
            pulled = pulls.Pulled()
        self.scheduler.pulled(some, pulled)
        self.recorded(pulled.fed_lanes, self.clock.now())
        self.reporter.failed(pulled.failures)
        for rescued in (False, True):
            if claimed := [ticket for ticket in pulled.claimed if ticket.rescued == rescued]:
                counts = CallCounts(len(claimed), self.reporter.pull_reporter(rescued))
                self._start([(ticket, counts) for ticket in claimed])
        return True

    def _start(self, sending: list[Counted]) -> None:
        for ticket, counts in sending:
            self.recorder.claimed(ticket)
            self._calls.add(task := asyncio.create_task(self._send(ticket, counts)))
            task.add_done_callback(self._calls.discard)
        if sending:
            self.progress.passed()

    async def _send(self, ticket: Ticket, counts: CallCounts) -> None:
        if ticket.delay:
            await asyncio.sleep(ticket.delay / 1000)
        now, began, outcome = self.clock.now(), time.monotonic(), None
        if may_call(ticket, now):
            now = max(now, ticket.started_at)
            if outcome := await self._attempts.make(ticket, now):
                now, began = now + outcome.waited, began + outcome.waited / 1000
        ticket.target = ticket.secrets = None
        duration = max(0, round((time.monotonic() - began) * 1000))
        self.recorder.add(Result(ticket, outcome, now, duration))
        counts.count(
            fared := "left_in_sql" if outcome is None else "failed" if outcome.error else "succeeded"
        )
        self.reporter.calls[fared] += 1
        self.scheduler.call_ended(ticket, duration if outcome else None)
        if not self._will_wake:  # once for all the calls that end in this turn of the loop
            self._will_wake = True
            asyncio.get_running_loop().call_soon(self._wake)
