"""Writing results in bulk, and keeping claims alive until then."""

import logging
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from callbacks.worker import refusals
from callbacks.worker.database import IDLE_SECONDS
from timers.background import step
from timers.background.stage import LONGEST_REST_SECONDS
from timers.progress import PROBE_EVERY_SECONDS, Progress
from timers.sharing import BACKLOG, Caps, Turns
from timers.store import sql
from timers.store.clock import LocalClock
from timers.store.firing import claims, probes
from timers.store.firing.results import Result
from timers.store.firing.tickets import Ticket
from timers.store.firing.transitions import Transitions

log = logging.getLogger(__name__)

# Seconds for which results gather, so that a burst takes few transactions.
GATHER_SECONDS = 0.08
# Results that may wait to be written, and that a crash would repeat. An app with half starts no more calls.
MOST_UNRECORDED = 40_000


class Line(NamedTuple):
    app_id: int
    is_awaited: bool


class Recorder:
    """`tick`, `tick_awaited` and `renew` each have a thread. The rest is for the sender's loop."""

    def __init__(self, name: str, clock: LocalClock, on_recorded: Callable[[Transitions], None]) -> None:
        self.name, self.clock, self.on_recorded = name, clock, on_recorded
        self._lock = threading.Lock()
        self._lines: dict[Line, deque[Result]] = defaultdict(deque)
        self._turns: Turns[Line] = Turns()
        self._unrecorded = Caps(MOST_UNRECORDED)
        # When each claim was made. It is renewed until its result is written.
        self._held: dict[tuple[str, int], float] = {}
        # What the database refused, each with the time to try it again.
        self._refused: deque[tuple[float, Result]] = deque()
        self.progress = Progress("recording", probes.record)
        self.renewed_at = 0
        self._added, self._added_awaited, self._gathered = (threading.Event() for _ in range(3))

    def claimed(self, ticket: Ticket) -> None:
        self._held[ticket.id, ticket.claim] = time.monotonic()

    def add(self, result: Result) -> None:
        line = self._line_up(result)
        if not self._added.is_set():
            self._added.set()
        if self._is_urgent(line):
            self._added_awaited.set()
        elif result.ticket.holds_a_place:  # gathering would slow its throttle down
            self._gathered.set()

    def _line_up(self, result: Result) -> Line:
        line = Line(result.ticket.app_id, result.ticket.is_awaited)
        with self._lock:
            self._lines[line].append(result)
            self._turns.add(line)
            self._unrecorded.take(line.app_id)
        return line

    def _is_urgent(self, line: Line) -> bool:
        return line.is_awaited and len(self._lines.get(line, ())) <= BACKLOG

    def is_behind(self, app_id: Hashable) -> bool:
        return self._unrecorded.left_for(app_id) <= 0

    def is_empty(self) -> bool:
        return not self._unrecorded.used

    def tick(self) -> float:
        """Writes whatever has gathered."""
        self.progress.probe_if_idle()
        while self._refused and self._refused[0][0] <= time.monotonic():
            self._line_up(self._refused.popleft()[1])
        if self.is_empty() and not self._added.wait(PROBE_EVERY_SECONDS / 10):
            return 0
        self._gathered.wait(GATHER_SECONDS)
        self._added.clear()
        self._gathered.clear()
        if self._write(batch := self._next_batch(lambda _: True)) and len(batch) >= step.ROWS:
            self._gathered.set()
        return 0

    def tick_awaited(self) -> float:
        """Writes at once the few results that other executions may wait for, and no backlog with them."""
        if self._added_awaited.wait(IDLE_SECONDS):
            self._added_awaited.clear()
            self._write(self._next_batch(self._is_urgent))
        else:
            sql.disconnect()  # or the server might drop it unnoticed
        return 0

    def _next_batch(self, may_go: Callable[[Line], bool]) -> list[Result]:
        batch: list[Result] = []
        with self._lock:
            while len(batch) < step.ROWS and (line := self._turns.pop(may_go)):
                results = self._lines[line]
                batch += (part := [results.popleft() for _ in range(min(len(results), BACKLOG))])
                self._turns.charge(line, len(part))
                if results:
                    self._turns.add(line)
                else:
                    del self._lines[line]
        return batch

    def _write(self, batch: list[Result]) -> bool:
        """Returns whether it got on. What cannot be written lines up again, and so outlasts an outage."""
        written = refusals.Written(postponed=batch)
        try:
            if batch:
                with self.progress.noting_failure():
                    written = refusals.write(batch, self.clock.now())
        finally:
            self._settle(batch, written)
        return not batch or len(written.postponed) < len(batch)

    def _settle(self, batch: list[Result], written: refusals.Written) -> None:
        for result in written.postponed:
            self._line_up(result)
        self._refused += [(time.monotonic() + LONGEST_REST_SECONDS, result) for result in written.refused]
        kept = {*map(id, written.postponed), *map(id, written.refused)}
        with self._lock:
            for app_id, count in Counter(result.ticket.app_id for result in batch).items():
                self._unrecorded.give_back(app_id, count)
        for result in batch:
            if id(result) not in kept:
                self._release(result)
        if len(kept) < len(batch):
            self.progress.passed()
        for transitions in written.transitions:
            self.on_recorded(transitions)

    def _release(self, result: Result) -> None:
        ticket, outcome = result.ticket, result.outcome
        del self._held[ticket.id, ticket.claim]
        if outcome and outcome.error:
            context = {"app": ticket.app_name, "timer": ticket.name, "execution": ticket.id}
            log.info("Attempt %d failed: %s", ticket.attempt_count, outcome.error, extra=context)

    def renew(self) -> float:
        # Also with none to renew, which gets this thread its connection before the server runs out of them.
        claimed_before = time.monotonic() - claims.RENEW_EVERY / 2000
        held = [key[0] for key, at in self._held.copy().items() if at < claimed_before]
        self.renewed_at = claims.renew(held, self.name)
        return claims.RENEW_EVERY / 1000
