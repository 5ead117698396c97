"""Between either web server's loop and the views: a request gets a thread once its body is whole.

Each key has a cap on threads, and what it sends beyond that waits without one.
"""

import asyncio
import logging
import threading
from collections.abc import Iterable
from contextlib import closing
from queue import SimpleQueue
from typing import Any, NamedTuple
from wsgiref.types import WSGIApplication

from django.http import HttpResponse

from timers.api.errors import plain_error
from timers.api.outage import busy
from timers.sharing import Places
from xtimer_project.roles.bodies import BODY_SECONDS, Body

log = logging.getLogger(__name__)

# One key gets half. Most wait for a commit that they share, so that is also the size of the largest group.
THREADS = 128
PROBES = ("/healthz", "/readyz", "/statusz", "/metrics")

Environ = dict[str, Any]


class Reply(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    content: bytes


def _last_reply(response: HttpResponse) -> Reply:
    headers = [*response.items(), ("Content-Length", str(len(response.content))), ("Connection", "close")]
    return Reply(response.status_code, headers, response.content)


def _call_view(application: Any, environ: Environ) -> Reply:
    started: list[Any] = []
    chunks = application(environ, lambda *status_and_headers: started.extend(status_and_headers))
    if isinstance(chunks, list):
        return Reply(int(started[0][:3]), started[1], b"".join(chunks))
    with closing(chunks):
        # Django starts a Set-Cookie value with a space, which Tornado refuses to send.
        return Reply(int(started[0][:3]), [(k, v.strip()) for k, v in started[1]], b"".join(chunks))


class _Job(NamedTuple):
    owner: str
    environ: Environ
    reply: asyncio.Future[Reply]


class _Threads:
    """They start as they are needed. Only the loop counts them, so that takes no lock."""

    def __init__(self, application: WSGIApplication) -> None:
        self._application = application
        self._places: Places[_Job] = Places(THREADS)
        self._admitted: SimpleQueue[_Job] = SimpleQueue()
        self._count = 0

    def answer(self, owner: str, environ: Environ) -> asyncio.Future[Reply]:
        job = _Job(owner, environ, asyncio.get_running_loop().create_future())
        if self._places.ask(owner, job):
            self._start(job)
        return job.reply

    def _start(self, job: _Job) -> None:
        self._admitted.put(job)
        if self._count < self._places.taken:
            threading.Thread(target=self._serve, name="Web", daemon=True).start()
            self._count += 1

    def _serve(self) -> None:
        while True:
            self._work_on(self._admitted.get())

    def _work_on(self, job: _Job) -> None:
        try:
            reply = _call_view(self._application, job.environ)
        except Exception:
            log.exception("A request failed.")
            reply = _last_reply(HttpResponse(status=500))
        job.reply.get_loop().call_soon_threadsafe(self._finish, job, reply)

    def _finish(self, job: _Job, reply: Reply) -> None:
        if not job.reply.cancelled():
            job.reply.set_result(reply)
        for following in self._places.leave(job.owner):
            self._start(following)


class Reception:
    def __init__(self, application: WSGIApplication) -> None:
        # The console and the probes have threads of their own, however many keys there are.
        self._for_api, self._for_others = _Threads(application), _Threads(application)

    def answer(self, environ: Environ) -> asyncio.Future[Reply]:
        if (path := environ["PATH_INFO"]).startswith("/api/v1/"):
            return self._for_api.answer(environ.get("HTTP_AUTHORIZATION", ""), environ)
        return self._for_others.answer(path if path in PROBES else "console", environ)


def environ_of(headers: Iterable[tuple[str, str]]) -> Environ:
    environ: Environ = {"wsgi.url_scheme": "http"}
    for name, value in headers:
        if "_" in name:  # it would pass for the header with a hyphen
            continue
        name = "HTTP_" + name.upper().replace("-", "_")
        if name in environ:
            value = environ[name] + ("; " if name == "HTTP_COOKIE" else ",") + value
        environ[name] = value
    environ["CONTENT_TYPE"] = environ.pop("HTTP_CONTENT_TYPE", "")
    return environ


def refusal_of(body: Body) -> Reply | None:
    if body.is_late:
        return _last_reply(plain_error(408, "timeout", f"The body did not arrive within {BODY_SECONDS} s."))
    if body.found_no_room:
        return _last_reply(busy("Too many large requests are arriving at once. Send this one again."))
    return None
