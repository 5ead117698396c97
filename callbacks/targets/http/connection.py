"""One HTTP/1.1 connection. Whatever a receiver does on it costs bounded time and memory.

httptools parses the answers. A full client library spends several times as much on each call, and at
thousands a second that would be most of a worker's work.
"""

import asyncio
from typing import Any, NamedTuple

import httptools

RESPONSE_BYTES = 1024
# A longer answer is not read to its end, so its connection is not used again.
MOST_BYTES = 64 * 1024
# The status decides the attempt, so the body that is shown beside it gets only this long.
BODY_SECONDS = 1


class Answer(NamedTuple):
    status: int
    retry_after: bytes
    body: bytes


class NotHttp(Exception):
    pass


class Connection(asyncio.Protocol):
    """The `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self.reusable = False
        self.idle_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[Answer] | None = None

    def connection_made(self, transport: Any) -> None:
        self._transport, self.reusable = transport, True

    def exchange(self, request: bytes, seconds: float) -> "asyncio.Future[Answer]":
        """Fails with TimeoutError, NotHttp, EOFError or OSError unless a status arrives in time."""
        if not self.reusable:
            raise EOFError
        self._status, self._retry_after, self._body, self._received = 0, b"", b"", 0
        self._headers_only, self._reading_body = request.startswith(b"HEAD "), False
        self._transport.write(request)
        self._deadline = self._loop.call_later(seconds, self.close, TimeoutError)
        self._answer = self._loop.create_future()
        return self._answer

    def close(self, cause: Any = EOFError) -> None:
        self.reusable = False
        self._transport.abort()
        self._settle(cause)

    def _settle(self, cause: Any = None) -> None:
        answer, self._answer = self._answer, None
        if answer is None or answer.done():
            return
        self._deadline.cancel()
        if self._status:
            answer.set_result(Answer(self._status, self._retry_after, self._body))
        else:
            answer.set_exception(cause)

    def connection_lost(self, error: Exception | None) -> None:
        self.reusable = False
        del self._parser  # it refers back to this, so both would wait for the garbage collector
        self._settle(error if isinstance(error, OSError) else EOFError)

    def data_received(self, data: bytes) -> None:
        if self._answer is None:  # what nobody asked for must not be taken for the next call's answer
            self.close()
            return
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close(NotHttp)
        if self._answer is None:
            return
        if self._received > MOST_BYTES:
            self.close(NotHttp)
        elif self._status and not self._reading_body:
            self._reading_body = True
            self._deadline.cancel()
            self._deadline = self._loop.call_later(BODY_SECONDS, self.close)

    def on_message_begin(self) -> None:
        if self._answer is None:
            self.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self._retry_after = value

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200 or status == 101:  # the other 1xx only announce the real answer
            self._status = status
            if self._headers_only or status == 101:  # the parser would wait for a body
                self.close()

    def on_body(self, data: bytes) -> None:
        self._body += data[: RESPONSE_BYTES - len(self._body)]

    def on_message_complete(self) -> None:
        if not self._status:
            return
        # A receiver that answered before it had read the request would take the rest for the next one.
        if self._parser.should_keep_alive() and not self._transport.get_write_buffer_size():
            self._settle()
        else:
            self.close()
