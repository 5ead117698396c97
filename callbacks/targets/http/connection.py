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
from callbacks.targets.http.pace import Pace

# So much of an answer is read at once. The rest takes turns with other long answers.
PROMPT_BYTES = 16 * 1024
PROMPT_READS = 8
ROOM_RECHECK_SECONDS = 0.05

CUT_OFF = {
    TimeoutError: "it had not ended when the timeout passed",
    NotHttp: "its chunks are not valid HTTP",
    EOFError: "the connection was closed",
}


class Stale(Exception):
    """A kept connection ended before any answer. Most likely it was closed before the request arrived."""


class Connection(asyncio.Protocol):
    def __init__(self, pace: Pace, destination: Hashable) -> None:
        self.reusable = False
        self.idle_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._pace, self._destination = pace, destination
        self._ended: asyncio.Future[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._was_kept = False
        # What waits for its turn to be read, and the loss of the connection if that came after it.
        self._unread = b""
        self._loss: Any = None
        self._paused = self._has_room = False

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
        self._app, self._answer, self._received, self._reads = app, answer, 0, 0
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
        if self._ended and self._allowance.left() > 0:
            self._set_alarm()
        elif self._ended:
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
        answer, self._unread = self._answer, b""
        del self._answer
        if self._has_room:
            self._has_room = False
            self._pace.release(self._app)
        if ended.done():
            return
        if answer.status:
            if not answer.is_whole:
                answer.end(CUT_OFF.get(cause, "the connection broke"), cleanly=cause is EOFError)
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
        if self._received <= PROMPT_BYTES and self._reads <= PROMPT_READS:
            self._read(data)
        elif self._unread:
            self._unread += data
        else:
            self._unread = data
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
        # A receiver that answered before it had read the request would take the rest for the next one.
        if answer.keeps_connection and self.reusable and not self._transport.get_write_buffer_size():
            self._settle()
        else:
            self.close()

    def _ask_for_turn(self) -> None:
        if self.done():
            return
        expectation = self._answer.expectation
        if expectation and expectation.keeps_body and self._received > PROMPT_BYTES and not self._has_room:
            self._has_room = self._pace.reserve(self._app)
            if not self._has_room:
                self._loop.call_later(ROOM_RECHECK_SECONDS, self._ask_for_turn)
                return
        self._pace.read(self._app, self._destination, self)

    def done(self) -> bool:
        return not self._unread

    def read_on(self) -> int:
        data, self._unread = self._unread, b""
        self._read(data)
        if self._loss:
            self._settle(self._loss)
        elif self._paused and self.reusable:
            self._paused = False
            self._transport.resume_reading()
        return len(data)
