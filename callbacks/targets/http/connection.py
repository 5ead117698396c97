"""One HTTP/1.1 connection. Whatever a receiver does on it costs bounded time and memory.

A full client library spends several times as much on each call, and at thousands a second that would be
most of a worker's work.
"""

import asyncio
import math
from collections.abc import Hashable
from typing import Any

from callbacks.targets.allowance import Allowance
from callbacks.targets.http.answer import Answer, NotHttp
from callbacks.targets.http.answer_memory import AnswerMemory
from callbacks.targets.http.loop_budget import LoopBudget
from timers.messages import Message as _

# So much of an answer is read at once, which is all of a usual one. The rest takes turns, in such pieces.
PIECE_BYTES = 16 * 1024
# A usual answer arrives in fewer parts. One that drips costs a read for each byte, so it takes turns too.
PROMPT_READS = 8
# Waiting for so many turns, which is 16 MiB, is no part of the timeout. Later waits are, or an endless answer
# would never end: it always waits for xtimer.
UNTIMED_TURNS = 1024

CUT_OFF = {
    TimeoutError: _("it had not ended when the timeout passed"),
    NotHttp: _("its chunks are not valid HTTP"),
    EOFError: _("the connection was closed"),
}


class Stale(Exception):
    """A kept connection ended before any answer. Most likely it was closed before the request arrived."""


class Connection(asyncio.Protocol):
    def __init__(self, budget: LoopBudget, memory: AnswerMemory, destination: Hashable) -> None:
        self.reusable = False
        self.idle_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._budget, self._memory, self._lane = budget, memory, (destination, "answers")
        self._ended: asyncio.Future[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._was_kept = False
        # What waits for its turn to be read, and the loss of the connection if that came after it.
        self._unread = bytearray()
        self._loss: Any = None
        self._paused = False
        self._reservation: asyncio.Future[None] | None = None
        # What was left of the allowance when a wait began that is no part of it.
        self._left_before_wait: float | None = None

    def connection_made(self, transport: Any) -> None:
        self._transport, self.reusable = transport, True

    def exchange(
        self, app: str, request: bytes, answer: Answer, allowance: Allowance
    ) -> "asyncio.Future[None]":
        """Done when `answer` has ended.

        Fails with Stale, TimeoutError, NotHttp, EOFError or OSError unless its head arrives in time.
        """
        if not self.reusable:
            raise Stale if self._was_kept else EOFError
        self._app, self._answer, self._received, self._reads, self._turns = app, answer, 0, 0, 0
        self._transport.write(request)
        self._allowance = allowance
        if allowance.deadline < self._alarm_at:
            self._set_alarm()
        self._ended = self._loop.create_future()
        return self._ended

    def _set_alarm(self) -> None:
        """Calls that follow each other share one, as setting it costs a tenth of a call."""
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = self._allowance.deadline
        self._alarm = self._loop.call_later(self._allowance.left(), self._ring)

    def _ring(self) -> None:
        self._alarm_at = math.inf
        if not self._ended or self._left_before_wait is not None:
            return
        if self._allowance.left() > 0:
            self._set_alarm()
        else:
            self.close(TimeoutError)

    def close(self, cause: Any = EOFError) -> None:
        self.reusable = False
        self._transport.abort()
        self._settle(cause)

    def _settle(self, cause: Any = None) -> None:
        if self._alarm and not self.reusable:
            self._alarm.cancel()
        ended, self._ended = self._ended, None
        if ended is None:
            return
        answer = self._answer
        del self._answer
        if self._unread:
            self._unread.clear()
        if self._reservation:
            self._memory.release(self._app, self._reservation)
            self._reservation = None
        if ended.done():
            return
        if answer.status:
            if not answer.is_whole:
                answer.end(CUT_OFF.get(cause, _("the connection broke")), cleanly=cause is EOFError)
            ended.set_result(None)
        elif self._was_kept and not self._received and cause is not TimeoutError:
            stale = Stale()
            stale.__cause__ = cause if isinstance(cause, OSError) else None
            ended.set_exception(stale)
        else:
            ended.set_exception(cause)
        self._was_kept = True

    def connection_lost(self, error: Exception | None) -> None:
        self.reusable = False
        self._loss = error if isinstance(error, OSError) else EOFError
        if not self._unread:
            self._settle(self._loss)

    def data_received(self, data: bytes) -> None:
        if self._ended is None:  # what nobody asked for must not be taken for the next call's answer
            self.close()
            return
        self._received += len(data)
        self._reads += 1
        if self._received <= PIECE_BYTES and self._reads <= PROMPT_READS:
            self._read(data)
        elif self._unread:
            self._unread += data
        else:
            self._unread += data
            self._ask_for_turn()
            if self._unread and not self._paused:
                self._paused = True
                self._transport.pause_reading()

    def _read(self, data: bytes) -> None:
        answer = self._answer
        try:
            answer.feed(data)
        except NotHttp:
            self.close(NotHttp)
            return
        if not answer.is_whole:
            return
        # The rest of the request, or what follows the answer, would be taken for part of the next call.
        has_rest = self._transport.get_write_buffer_size() or self._unread
        if answer.keeps_connection and self.reusable and not has_rest:
            self._settle()
        else:
            self.close()

    def _ask_for_turn(self) -> None:
        self._turns += 1
        if self._turns <= UNTIMED_TURNS:
            self._left_before_wait = self._allowance.left()
        expectation = self._answer.expectation
        if expectation and expectation.keeps_body and self._received > PIECE_BYTES and not self._reservation:
            self._reservation = self._memory.reserve(self._app)
            self._reservation.add_done_callback(self._join_queue)
        else:
            self._join_queue()

    def _join_queue(self, _: object = None) -> None:
        self._budget.run(self._app, self._lane, self._read_piece)

    def _read_piece(self) -> int:
        if not self._unread:  # the call has ended meanwhile
            return 0
        if self._left_before_wait is not None:
            self._allowance.deadline += self._left_before_wait - self._allowance.left()
            self._left_before_wait = None
            if self._alarm_at == math.inf:  # it rang during the wait
                self._set_alarm()
        piece = bytes(self._unread[:PIECE_BYTES])
        del self._unread[:PIECE_BYTES]
        self._read(piece)
        if self._unread:
            self._ask_for_turn()
        elif self._loss:
            self._settle(self._loss)
        elif self._paused and self.reusable:
            self._paused = False
            self._transport.resume_reading()
        return 1
