"""Writing results in bulk, and keeping claims alive until then."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from itertools import islice

from callbacks.worker import refusals
from timers.progress import Progress
from timers.store import sql
from timers.store.clock import LocalClock
from timers.store.firing import claims, probes
from timers.store.firing.results import Result
from timers.store.firing.tickets import Ticket
from timers.store.firing.transitions import Transitions

log = logging.getLogger(__name__)

BATCH = 2000
# A longer line is written apart from the short ones, whose timers would stay locked for as long as it takes.
SHORT_LINE = 100
GATHER_SECONDS = 0.08
EXPRESS_REST_SECONDS = 0.03
EXPRESS_IDLE_SECONDS = 10
LOCKED_REST_SECONDS = 0.01
MOST_UNRECORDED = 20_000
REFUSED_REST_SECONDS = 30

Part = tuple[deque[Result], list[Result]]


def _equal_parts(shortest_first: list[deque[Result]]) -> list[Part]:
    room, parts = BATCH, []
    for position, line in enumerate(shortest_first):
        parts.append((line, list(islice(line.copy(), max(1, room // (len(shortest_first) - position))))))
        room -= len(parts[-1][1])
    return parts


class Recorder:
    """`tick`, `tick_express` and `renew` each have a thread. The rest is for the sender's loop."""

    def __init__(self, name: str, clock: LocalClock, on_recorded: Callable[[Transitions], None]) -> None:
        self.name, self.clock, self.on_recorded = name, clock, on_recorded
        # By app, and by whether another execution may be waiting for these to end. The lines take turns.
        self._lines: dict[tuple[int, bool], deque[Result]] = defaultdict(deque)
        self._held: dict[tuple[str, int], float] = {}
        # Each with the time to try it again. Their claims are kept, so that their calls are not repeated.
        self._refused: deque[tuple[float, Result]] = deque()
        self.progress = Progress("recording", probes.record)
        self.renewed_at = 0
        self._added, self._urgent = threading.Event(), threading.Event()
        self._writing_short, self._writing_long = threading.Lock(), threading.Event()
        self._long_lines: list[deque[Result]] = []

    def claimed(self, ticket: Ticket) -> None:
        self._held[ticket.id, ticket.claim] = time.monotonic()

    def add(self, result: Result) -> None:
        self._lines[result.ticket.app_id, result.ticket.depends_on_others].append(result)
        if not self._added.is_set():
            self._added.set()
        if result.ticket.depends_on_others:
            self._urgent.set()

    def apps_behind(self) -> set[int]:
        """Those that must start nothing until more of their results are written."""
        if len(self._held) <= MOST_UNRECORDED:
            return set()
        sizes = [(app_id, len(line)) for (app_id, _), line in self._lines.items() if line]
        if sum(size for _, size in sizes) <= MOST_UNRECORDED:
            return set()
        return {app_id for app_id, size in sizes if size * len(sizes) > MOST_UNRECORDED}

    def _waiting(self) -> list[deque[Result]]:
        return sorted(filter(None, list(self._lines.values())), key=len)

    def _count(self) -> int:
        return sum(map(len, self._waiting()))

    def is_empty(self) -> bool:
        return not self._waiting()

    def tick(self) -> float:
        self.progress.probe_if_idle()
        while self._refused and self._refused[0][0] <= time.monotonic():
            self.add(self._refused.popleft()[1])
        if self.is_empty() and not self._added.wait(0.5):
            return 0
        if self._count() < BATCH:
            self._urgent.wait(GATHER_SECONDS)
        self._added.clear()
        self._urgent.clear()
        with self._writing_short:
            rest = self._write(self._short_lines())
            self._long_lines = [line for line in self._waiting() if len(line) > SHORT_LINE]
        if not self._long_lines:
            return rest
        self._writing_long.set()
        try:
            return max(rest, self._write(self._long_lines))
        finally:
            self._writing_long.clear()
            self._long_lines = []

    def tick_express(self) -> float:
        """Writes the short lines while `tick` is busy with long ones."""
        if not self._writing_long.wait(EXPRESS_IDLE_SECONDS):
            sql.disconnect()  # or the server might drop it unnoticed
            return 0
        with self._writing_short:
            self._write(self._short_lines())
        return EXPRESS_REST_SECONDS

    def _short_lines(self) -> list[deque[Result]]:
        taken = set(map(id, self._long_lines))
        return [line for line in self._waiting() if id(line) not in taken and len(line) <= SHORT_LINE]

    def _write(self, lines: list[deque[Result]]) -> float:
        """One batch. Results leave their line only once written, so they outlast a database that is away."""
        if not (parts := _equal_parts(lines)):
            return 0
        batch = [result for _, part in parts for result in part]
        with self.progress.noting_failure():
            written = refusals.write(batch, self.clock.now())
        again, refused = set(map(id, written.postponed)), set(map(id, written.refused))
        if len(again) + len(refused) < len(batch):
            self.progress.passed()
        for line, part in parts:
            for result in part:
                if id(result) in again:
                    line.append(result)
                elif id(result) in refused:
                    self._refused.append((time.monotonic() + REFUSED_REST_SECONDS, result))
                else:
                    self._release(result)
                line.popleft()
        for transitions in written.transitions:
            self.on_recorded(transitions)
        if again:
            self._urgent.set()
        return LOCKED_REST_SECONDS if again else 0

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
