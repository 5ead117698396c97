"""Tornado, made to leave bodies to the API: it would hold a huge one whole, and parse `curl -d` as a form."""

from typing import Any

from django.conf import settings
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest

# Many clients read no reply until they have sent everything, so this much is read and thrown away.
DRAIN_BYTES = 64 << 20


class _Exchange(HTTPMessageDelegate):
    def __init__(self, serve: Any, connection: Any) -> None:
        self._serve, self._connection = serve, connection
        self._request: HTTPServerRequest | None = None
        self._body, self._seen = bytearray(), 0

    def headers_received(self, start_line: Any, headers: Any) -> None:
        self._request = HTTPServerRequest(connection=self._connection, start_line=start_line, headers=headers)
        declared = headers.get("Content-Length", "")[:20]
        if declared.isdecimal() and int(declared) > DRAIN_BYTES:
            self.finish()

    def data_received(self, chunk: bytes) -> None:
        if self._seen <= settings.MAX_REQUEST_BYTES:
            self._body += chunk
        self._seen += len(chunk)
        if self._seen > DRAIN_BYTES:
            self.finish()

    def finish(self) -> None:
        if request := self._request:
            request.body, self._request = bytes(self._body), None
            self._body.clear()
            self._serve(request)


class BoundedServer(HTTPServer):
    def start_request(self, server_conn: object, request_conn: Any) -> HTTPMessageDelegate:
        return _Exchange(self.request_callback, request_conn)
