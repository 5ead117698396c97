"""What Granian runs. Through its WSGI interface, a body that stalls would hold a thread, with no deadline."""

import asyncio

from granian.rsgi import HTTPProtocol, ProtocolClosed, ProtocolError, Scope

from timers.api.sizes import SMALL_REQUEST_BYTES
from xtimer_project import wsgi
from xtimer_project.roles.bodies import BODY_SECONDS, Body
from xtimer_project.roles.reception import Reception, environ_of, refusal_of

_reception = Reception(wsgi.application)


async def _receive(protocol: HTTPProtocol, body: Body, is_chunked: bool) -> None:
    try:
        async with asyncio.timeout(BODY_SECONDS):
            if not is_chunked and 0 < body.size <= SMALL_REQUEST_BYTES:  # one wait in place of two
                body.add(await protocol())
                return
            async for chunk in protocol:
                body.add(chunk)
                if not body.is_worth_reading:
                    return
    except TimeoutError:
        body.is_late = True
    except (ProtocolClosed, ProtocolError):
        body.discard()  # the view finds it cut off


async def application(scope: Scope, protocol: HTTPProtocol) -> None:
    environ = environ_of(scope.headers.items())
    environ["REQUEST_METHOD"], environ["QUERY_STRING"] = scope.method, scope.query_string
    environ["PATH_INFO"] = scope.path.encode().decode("latin-1")  # as WSGI has it
    environ["REMOTE_ADDR"] = scope.client.rpartition(":")[0].strip("[]")
    if "HTTP_HOST" not in environ:
        environ["HTTP_HOST"] = scope.authority or scope.server
    body = Body(environ.get("HTTP_AUTHORIZATION", ""), environ.get("HTTP_CONTENT_LENGTH", ""))
    is_chunked = "HTTP_TRANSFER_ENCODING" in environ
    may_have_one = body.size or is_chunked or scope.http_version == "2"
    try:
        if may_have_one and body.is_worth_reading:
            await _receive(protocol, body, is_chunked)
        body.kept.seek(0)
        environ["CONTENT_LENGTH"], environ["wsgi.input"] = str(body.size), body.kept
        protocol.response_bytes(*(refusal_of(body) or await _reception.answer(environ)))
    finally:
        body.discard()
