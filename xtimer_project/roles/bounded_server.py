"""The server of `up`. Left to itself, Tornado would hold a huge body whole, and parse `curl -d` as a form."""

import asyncio
from http.client import responses
from io import BytesIO
from typing import Any
from urllib.parse import unquote

from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPMessageDelegate, HTTPServerRequest, ResponseStartLine
from tornado.ioloop import IOLoop

from xtimer_project.roles.bodies import BODY_SECONDS, Body
from xtimer_project.roles.reception import Reception, Reply, environ_of, refusal_of


def _send(request: Any, reply: Reply) -> None:
    headers = HTTPHeaders()
    for name, value in reply.headers:
        headers.add(name, value)
    start_line = ResponseStartLine("HTTP/1.1", reply.status, responses[reply.status])
    request.connection.write_headers(start_line, headers, b"" if request.method == "HEAD" else reply.content)
    request.connection.finish()


async def pass_on(reception: Reception, request: HTTPServerRequest) -> None:
    environ = environ_of(request.headers.get_all()) | {
        "REQUEST_METHOD": request.method,
        "PATH_INFO": unquote(request.path, "latin-1"),
        "QUERY_STRING": request.query,
        "REMOTE_ADDR": request.remote_ip,
        "HTTP_HOST": request.host,
        "CONTENT_LENGTH": request.headers["Content-Length"],
        "wsgi.input": BytesIO(request.body),
    }
    _send(request, await reception.answer(environ))


class _Exchange(HTTPMessageDelegate):
    def __init__(self, serve: Any, connection: Any) -> None:
        self._serve, self._connection = serve, connection
        # While the body is arriving.
        self._deadline: asyncio.TimerHandle | None = None

    def headers_received(self, start_line: Any, headers: Any) -> None:
        self._request = HTTPServerRequest(connection=self._connection, start_line=start_line, headers=headers)
        self._body = Body(headers.get("Authorization", ""), headers.get("Content-Length", ""))
        self._deadline = asyncio.get_running_loop().call_later(BODY_SECONDS, self._give_up)
        if not self._body.is_worth_reading:
            self.finish()

    def data_received(self, chunk: bytes) -> None:
        if self._deadline:
            self._body.add(chunk)
            if not self._body.is_worth_reading:
                self.finish()

    def _give_up(self) -> None:
        self._body.is_late = True
        self.finish()

    def on_connection_close(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._body.discard()

    def finish(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
            IOLoop.current().spawn_callback(self._answer)

    async def _answer(self) -> None:
        request = self._request
        request.body, request.headers["Content-Length"] = self._body.kept.getvalue(), str(self._body.size)
        try:
            if refusal := refusal_of(self._body):
                _send(request, refusal)
            elif answering := self._serve(request):
                await answering
        finally:
            request.body = b""
            self._body.discard()


class BoundedServer(HTTPServer):
    def start_request(self, server_conn: object, request_conn: Any) -> HTTPMessageDelegate:
        return _Exchange(self.request_callback, request_conn)
