"""The one route, as ASGI, WSGI and Django want it."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._registry import Handlers

# xtimer sends less. What is cut off here fails the signature's check.
LARGEST_BODY = 2**20
TEXT = "text/plain; charset=utf-8"
Channel = Callable[..., Awaitable[Any]]


async def asgi(handlers: "Handlers", scope: Any, receive: Channel, send: Channel) -> None:
    if scope["type"] != "http":
        return
    body, has_more = b"", True
    while has_more and len(body) < LARGEST_BODY:
        message = await receive()
        body, has_more = body + message.get("body", b""), message.get("more_body", False)
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    text, status = await handlers.answer_async(body, headers)
    await send(
        {"type": "http.response.start", "status": status, "headers": [(b"content-type", TEXT.encode())]}
    )
    await send({"type": "http.response.body", "body": text.encode()})


def wsgi(handlers: "Handlers", environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
    # A proxy may pass the body on in chunks, without its length.
    length = environ.get("CONTENT_LENGTH") or (LARGEST_BODY if environ.get("wsgi.input_terminated") else 0)
    body = environ["wsgi.input"].read(min(int(length), LARGEST_BODY))
    headers = {name[5:].replace("_", "-"): value for name, value in environ.items() if name[:5] == "HTTP_"}
    text, status = handlers.answer(body, headers)
    start_response(f"{status} {HTTPStatus(status).phrase}", [("Content-Type", TEXT)])
    return [text.encode()]


def django_view(handlers: "Handlers") -> Callable[[Any], Any]:
    from asgiref.sync import async_to_sync
    from django.db import connections
    from django.http import HttpRequest, HttpResponse

    def view(request: HttpRequest) -> HttpResponse:
        text, status = handlers.answer(request.body, request.headers, to_sync=async_to_sync)
        for database in connections.all(initialized_only=True):
            # Django rolls a request back only if the exception reaches it.
            if status >= 400 and database.settings_dict["ATOMIC_REQUESTS"]:
                database.set_rollback(True)
        return HttpResponse(text, TEXT, status)

    vars(view).update(csrf_exempt=True, login_required=False)  # the signature stands for both
    return view
