"""A worker's real loop, scheduler and loader on a virtual clock, with a modelled database and receivers."""

import asyncio
import selectors
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, fields
from itertools import count
from types import SimpleNamespace

from callbacks.worker import sender as sender_module
from callbacks.worker.attempts import Attempts
from callbacks.worker.call_counts import CallCounts
from callbacks.worker.capacity import Capacity
from callbacks.worker.database import DatabaseThread
from callbacks.worker.reporter import Reporter
from callbacks.worker.sender import Sender
from timers.dispatcher.publisher import LEAD, messages
from timers.store.firing import claims, pulls, wakeups
from timers.store.firing.announcing import Announcement
from timers.store.firing.throttles import Allowance
from timers.store.firing.tickets import Ticket
from timers.targets import Outcome

NEVER = float("inf")
TIMEOUT = 10_000
# Milliseconds, near what two shared cores take: of the loop for a call, and of the database for a row.
CALL_COST, ROW_COST, COMMIT_COST = 0.1, {"preload": 0.04, "claim": 0.05, "pull": 0.4}, 1
STATEMENTS = {"preload": 1, "claim": 1, "pull": 8}

BLANK = dict.fromkeys((field.name for field in fields(Ticket)), 0)
RETRY = '{"max_attempts": 2, "backoff": 1, "max_backoff": 1, "stop_on": []}'
numbers = count()


def ticket(app, host, at, **values):
    usual = {"id": str(next(numbers)), "app_id": app, "lane": f"{app}:{host}", "weight": 1, "retry": RETRY}
    usual |= {
        "due_at": at,
        "ready_at": at,
        "expires_after": None,
        "held_from": NEVER,
        "target": "{}",
        "secrets": "",
    }
    return Ticket(**{**BLANK, "state": "pending", **usual, **values})


class VirtualLoop(asyncio.SelectorEventLoop):
    """Where it would wait, its clock jumps."""

    def __init__(self):
        self.seconds = 0.0
        selector = selectors.SelectSelector()
        selector.select = self._jump
        super().__init__(selector)

    def _jump(self, timeout):
        self.seconds += timeout
        return []

    def time(self):
        return self.seconds


@dataclass
class Call:
    ticket: Ticket
    started_at: int

    @property
    def lateness(self):
        return self.started_at - self.ticket.ready_at


class Simulation:
    """Times are in milliseconds from its start."""

    def __init__(self, monkeypatch, round_trip=0, sockets=100_000):
        self.loop, self.round_trip, self.sockets = VirtualLoop(), round_trip, sockets
        self.rows, self.lanes, self.answers_after, self.throttles = {}, defaultdict(deque), {}, {}
        self.calls, self.in_flight, self.most_in_flight, self.statements = [], 0, 0, Counter()
        monkeypatch.setattr(sender_module, "time", SimpleNamespace(monotonic=self.loop.time))
        monkeypatch.setattr(DatabaseThread, "run", lambda _, *asked: self._query(*asked))
        monkeypatch.setattr(DatabaseThread, "keep_connected", lambda _: None)
        monkeypatch.setattr(Attempts, "open", lambda _: asyncio.sleep(0))
        monkeypatch.setattr(Attempts, "make", lambda _, each, now: self._call(each))

    def now(self):
        return int(self.loop.seconds * 1000)

    def add(self, app, host, at, number=1, answers_after=1, has_rules=False, per_second=None):
        """Executions with rules are not read ahead, and their lane is pulled."""
        for _ in range(number):
            row = ticket(app, host, at, depends_on_others=has_rules or bool(per_second))
            self.rows[row.id], self.answers_after[row.lane] = row, answers_after
        if per_second:
            self.throttles[row.lane] = Allowance(interval=1000 / per_second, next_start_at=at)

    def lateness(self, app, host=None):
        own = [
            c for c in self.calls if c.ticket.app_id == app and host in (None, c.ticket.lane.split(":")[1])
        ]
        return sorted(call.lateness for call in own)

    # The receivers

    async def _call(self, row):
        self.loop.seconds += CALL_COST / 1000
        self.calls.append(Call(row, self.now()))
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        await asyncio.sleep(min(self.answers_after[row.lane], TIMEOUT) / 1000)
        self.in_flight -= 1
        return Outcome("" if self.answers_after[row.lane] < TIMEOUT else "No answer.")

    # The database

    async def _query(self, function, *arguments):
        modelled = {claims.preload: self._preload, claims.claim: self._claim, pulls.pull: self._pull}
        name, (result, rows) = function.__name__, modelled[function](*arguments)
        self.statements[name] += 1
        await asyncio.sleep((STATEMENTS[name] * self.round_trip + rows * ROW_COST[name] + COMMIT_COST) / 1000)
        return result

    def _preload(self, ids, now):
        rows = [self.rows[pk] for pk in ids]
        return ([r for r in rows if not r.depends_on_others], [r for r in rows if r.depends_on_others]), len(
            rows
        )

    def _claim(self, asked, worker, now):
        won = [row for row in asked if row.state == "pending" and row.ready_at <= self.now()]
        for row in won:
            row.state, row.started_at = "running", now
        return won, len(asked)

    def _head(self, lane):
        while self.lanes[lane] and self.lanes[lane][0].state != "pending":
            self.lanes[lane].popleft()
        return self.lanes[lane][0] if self.lanes[lane] else None

    def _pull(self, rooms, worker, lead):
        pulled, now = pulls.Pulled(), self.now()
        for lane, room in rooms.items():
            if throttle := self.throttles.get(lane):
                throttle.now, throttle.next_start_at = now, max(throttle.next_start_at, now)
            while room and (row := self._head(lane)) and row.ready_at <= now:
                if throttle and not throttle.count(lead):
                    pulled.again_at[lane] = throttle.renewed_at(lead)
                    break
                row.delay, room = throttle.spend() if throttle else 0, room - 1
                pulled.claimed += self._claim([row], worker, now)[0]
                if not room:
                    pulled.more_since[lane] = row.ready_at
        return pulled, len(pulled.claimed) + len(rooms)

    # The dispatcher and the safety net

    def _announce(self, sender):
        announcements = [Announcement(r.ready_at, r.id, r.lane, r.app_id) for r in self.rows.values()]
        for app_id, lane, some in messages(announcements, 0):
            ids = [each.id for each in some]
            eta = max(some[0].at - LEAD, 0) / 1000
            self.loop.call_at(eta, sender.loader.add, ids, app_id, lane, CallCounts(len(ids)))

    async def _safety_net(self, sender):
        while True:
            heads = filter(None, map(self._head, self.lanes))
            late = [row for row in heads if row.ready_at <= self.now() - wakeups.OVERDUE]
            sender.rescue([wakeups.Wakeup("pending", r.lane, r.app_id, r.ready_at) for r in late])
            await asyncio.sleep(0.2)

    async def _run(self, milliseconds):
        recorder = SimpleNamespace(is_behind=lambda _: False, claimed=lambda _: None, add=lambda _: None)
        sender = Sender("worker", self, Capacity(256, self.sockets), recorder, Reporter(None, "worker"))
        self._announce(sender)
        running = asyncio.gather(sender.run(0, lambda: None), self._safety_net(sender))
        await asyncio.wait([running], timeout=milliseconds / 1000)
        assert not running.done(), running.exception()
        for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(running, *others, return_exceptions=True)

    def run(self, milliseconds):
        for row in sorted(self.rows.values(), key=lambda row: row.ready_at):
            self.lanes[row.lane].append(row)
        self.loop.run_until_complete(self._run(milliseconds))
        self.loop.close()
        assert len({call.ticket.id for call in self.calls}) == len(self.calls), "A call was repeated"
        assert min(call.lateness for call in self.calls) >= 0, "A call was early"
