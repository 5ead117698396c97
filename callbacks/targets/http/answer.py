"""One answer, taken apart as it arrives.

The head is read here, because HTTP parsers refuse some that curl accepts, and a refusal runs the job again.
"""

import re
from functools import lru_cache
from typing import Any

import httptools
import webencodings

from callbacks.targets.http.expectation import Expectation

KEPT_BYTES = 1024
MOST_HEAD_BYTES = 100 * 1024

END_OF_HEAD = re.compile(rb"\n\r?\n")
HEAD = re.compile(rb"HTTP/(\d(?:\.\d)?) +([1-9]\d\d)(?!\d).*+\n(?:(?:[^\n:]*+:|[ \t]).*+\n)*+\r?\n")
# In a head in lower case.
ABOUT_THE_BODY = re.compile(
    rb"\n(con(?:tent-(?:length|type)|nection)|transfer-encoding):(.*+(?:\n[ \t].*+)*+)"
)
VALUE = re.compile(rb".*+(?:\n[ \t].*+)*+")  # with any folded lines
CHARSET = re.compile(rb"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


class NotHttp(Exception):
    pass


class Ended(Exception):
    """Stops the parser at bytes that follow the answer."""


@lru_cache(maxsize=100)
def _encoding(content_type: bytes) -> Any:
    declared = CHARSET.search(content_type)
    return (declared and webencodings.lookup(declared[1].decode())) or webencodings.UTF8


def _length(declared: bytes) -> int:
    """It may be given several times, if always alike."""
    declared, *others = {each.strip() for each in declared.split(b",")}
    if others or not declared.isdigit() or len(declared) > 19:
        raise NotHttp
    return int(declared)


class Answer:
    """The `on_` methods are also the callbacks of the parser of chunks."""

    __slots__ = (
        *("_chunks", "_head", "_head_bytes", "_headers_only", "_left", "_type"),
        *("cut_off", "expectation", "is_whole", "keeps_connection", "start", "status", "was_resent"),
    )

    def __init__(self, headers_only: bool, expectation: Expectation | None) -> None:
        self._headers_only, self.expectation = headers_only, expectation
        self.status = self._head_bytes = 0  # there is no status until the head is whole
        self._head = self.start = b""  # `start` is that of the body
        self.is_whole = self.keeps_connection = False
        self.cut_off = ""  # how, if it has ended without being whole
        self.was_resent = False  # an earlier copy of the request got no answer
        self._left: int | None = None
        self._chunks: httptools.HttpResponseParser | None = None

    def header(self, name: bytes) -> bytes:
        """The first of this name, which is given in lower case."""
        found = self._head.lower().find(b"\n" + name + b":")
        return b"" if found < 0 else VALUE.match(self._head, found + len(name) + 2)[0].strip()  # type: ignore[index]

    def text(self) -> str:
        return _encoding(self._type).codec_info.decode(self.start, "replace")[0] if self.start else ""

    def feed(self, data: bytes) -> None:
        """Raises NotHttp."""
        while data and not self.status:
            data = self._feed_head(data)
        if not data:
            return
        if self.is_whole:
            self.keeps_connection = False
        elif self._chunks:
            self._feed_chunks(self._chunks, data)
        elif self._left is None:
            self.on_body(data)
        else:
            self.on_body(data[: self._left])
            self._left -= len(data)
            if self._left <= 0:
                self.keeps_connection &= self._left == 0
                self.on_message_complete()

    def end(self, how: str, cleanly: bool = False) -> None:
        """Nothing more will come."""
        if cleanly and self._left is None and not self._chunks:
            self.on_message_complete()
        else:
            self.cut_off = how
        self._chunks = None

    def _feed_head(self, data: bytes) -> bytes:
        """Returns what follows the head."""
        found = None if self._head else HEAD.match(data)
        if found is None:  # it comes in pieces, or is no head
            searched, joined = len(self._head), self._head + data
            data = self._head = joined.lstrip(b"\r\n")
            self._head_bytes += len(joined) - len(data)
            if not END_OF_HEAD.search(data, searched and searched - 2):
                if self._head_bytes + len(data) > MOST_HEAD_BYTES or not b"HTTP/".startswith(data[:5]):
                    raise NotHttp
                return b""
            found, self._head = HEAD.match(data), b""
            if found is None:
                raise NotHttp
        head, status = found[0], int(found[2])
        self._head_bytes += len(head)
        if self._head_bytes > MOST_HEAD_BYTES or 0 in head:
            raise NotHttp
        if status >= 200 or status == 101:  # the other 1xx only announce the real answer
            self._begin_body(head, found[1], status)
        return data[len(head) :]

    def _begin_body(self, head: bytes, version: bytes, status: int) -> None:
        self._head = head
        fields: dict[bytes, bytes] = {}
        for name, value in ABOUT_THE_BODY.findall(head.lower()):
            fields[name] = fields[name] + b"," + value if name in fields else value
        self._type = fields.get(b"content-type", b"")[:200]
        connection = fields.get(b"connection", b"")
        keeps = connection.find(b"close") < 0 if version == b"1.1" else b"keep-alive" in connection
        if self._headers_only or status == 101:
            self._left, keeps = 0, False
        elif status in (204, 304):
            self._left = 0
            keeps &= (
                fields.get(b"content-length", b"0").strip() == b"0" and b"transfer-encoding" not in fields
            )
        elif b"transfer-encoding" in fields and b"chunked" in fields[b"transfer-encoding"]:
            self._expect_chunks()
        elif b"content-length" in fields:
            length = fields[b"content-length"].strip()
            self._left = int(length) if length.isdigit() and len(length) < 20 else _length(length)
        else:
            keeps = False
        self.status, self.keeps_connection = status, keeps
        if self.expectation and status < 300:
            self.expectation.begin(_encoding(self._type))
        else:
            self.expectation = None
        if self._left == 0:
            self.on_message_complete()

    def _expect_chunks(self) -> None:
        self._chunks = httptools.HttpResponseParser(self)
        self._chunks.set_dangerous_leniencies(
            lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._chunks.feed_data(CHUNKED)

    def _feed_chunks(self, parser: httptools.HttpResponseParser, data: bytes) -> None:
        try:
            parser.feed_data(data)
        except httptools.HttpParserError:
            self.keeps_connection = False
            if not self.is_whole:
                raise NotHttp from None

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise Ended

    def on_body(self, data: bytes) -> None:
        if len(self.start) < KEPT_BYTES:
            self.start += data[: KEPT_BYTES - len(self.start)]
        if self.expectation:
            self.expectation.feed(data)

    def on_message_complete(self) -> None:
        self.is_whole, self._chunks = True, None  # the parser refers back to this
        if self.expectation:
            self.expectation.judge()
