import base64
import json
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from urllib.parse import unquote

import httpx

from .._values import plain
from ..async_client import AsyncClient
from ..client import Client
from ..definitions import Duration, Instant
from ..handlers import Answer, Handlers
from ._api import answer
from ._definitions import BODIES, Json, Refusal
from ._signing import Call, sign
from ._store import FakeStore
from ._timers import FakeExecution, FakeTimer
from ._timing import parse_duration, parse_instant, to_datetime

CODES = {400: "invalid", 404: "not_found", 409: "conflict", 412: "precondition_failed"}


class FakeXtimer:
    """One app's xtimer, in memory. Nothing is called, and no time passes, until `advance`.

    `receiver` is given each call and returns its status; without one, every call succeeds. While `down` is
    true, the clients raise Unreachable.

    A field or route that it does not imitate raises NotImitated. Beyond that, it refuses only the commonest
    mistakes, and words errors and reasons differently. It adds no jitter, and nothing random to a backoff. It
    lists an execution only once it is due, and attempts have no `request`. It passes on no trace context, and
    stores `succeed_within` without judging it, so `missed_deadline` is then None.
    """

    def __init__(self, receiver: Callable[[Call], int] | None = None, *, now: Instant | None = None) -> None:
        self.receiver = receiver
        self.signing_secret = f"whsec_{base64.b64encode(secrets.token_bytes(24)).decode()}"
        self.calls: list[Call] = []
        self.down = False
        self._attached: dict[str, Handlers] = {}
        self._store = FakeStore(parse_instant(plain(datetime.now(UTC) if now is None else now)))

    def client(self) -> Client:
        transport = httpx.MockTransport(self._answer)
        return Client("http://xtimer.invalid", "fake", deadline=None, retries=0, transport=transport)

    def async_client(self) -> AsyncClient:
        transport = httpx.MockTransport(self._answer)
        return AsyncClient("http://xtimer.invalid", "fake", deadline=None, retries=0, transport=transport)

    def attach(self, handlers: Handlers) -> None:
        """From now on their timers are set here, and `advance` runs them."""
        handlers.client, handlers.async_client = self.client(), self.async_client()
        handlers.signing_secret = self.signing_secret
        handlers.client.set_endpoint(handlers.endpoint, url="http://handlers.invalid/")
        self._attached[handlers.endpoint] = handlers

    @property
    def now(self) -> datetime:
        return to_datetime(self._store.now)

    def advance(self, duration: Duration = 0) -> list[Call]:
        """Move the clock, and give the calls made on the way. A receiver's exception is raised here."""
        return self.advance_to(to_datetime(self._store.now + parse_duration(plain(duration))))

    def advance_to(self, moment: Instant) -> list[Call]:
        end, made = parse_instant(plain(moment)), len(self.calls)
        if end < self._store.now:
            raise ValueError(f"The clock cannot go back from {self.now} to {to_datetime(end)}.")
        while execution := self._next_by(end):
            self._store.now = max(self._store.now, execution.ready_at)
            try:
                self._attempt(execution)
            finally:
                self._store.follow_up(execution)
        self._store.now = max(self._store.now, end)
        return self.calls[made:]

    def _next_by(self, end: int) -> FakeExecution | None:
        timers = self._store.timers.values()
        times: dict[FakeExecution | FakeTimer, int] = {
            each: each.ready_at
            for timer in timers
            for each in timer.unfinished
            if each.may_start or each.state == "waiting"
        }
        times |= {timer: timer.next_due for timer in timers if timer.next_due and not timer.fields["paused"]}
        if (first := min(times, key=times.__getitem__, default=None)) is None or times[first] > end:
            return None
        return self._store.add(first.plan()) if isinstance(first, FakeTimer) else first

    def _attempt(self, execution: FakeExecution) -> None:
        now = self._store.now
        if execution.state == "waiting":
            return execution.end_attempt("The job gave no report in time.", now)
        if execution.has_expired(now):
            return execution.finish("failed" if execution.attempts else "skipped", "It expired.", now)
        self.calls.append(call := self._call(execution))
        execution.state, execution.report, status = "running", None, 500
        try:
            reply = self._receive(call, execution.timer.fields["target"].get("endpoint"))
            if not isinstance(reply, int):
                raise TypeError(f"The receiver must return a status, such as 200, and not {reply!r}.")
            status = reply
        finally:
            execution.record(status, self._store.now)

    def _receive(self, call: Call, endpoint: str) -> int:
        if endpoint not in self._attached:
            return self.receiver(call) if self.receiver else 200
        if isinstance(job := self._attached[endpoint]._serve(call.body, call.headers), Answer):
            return job.status
        if job.error:
            raise job.error
        return job.answer.status

    def _target(self, execution: FakeExecution) -> Json:
        target: Json = execution.timer.fields["target"]
        if "endpoint" in target:
            endpoint = self._store.endpoints[target["endpoint"]]
            url = endpoint["url"].rstrip("/") + target["path"] if target.get("path") else endpoint["url"]
            target = target | {"url": url, "headers": endpoint["headers"] | target["headers"]}
        if execution.body:
            return {key: value for key, value in target.items() if key not in BODIES} | execution.body
        if execution.event and target.keys().isdisjoint(BODIES):
            return target | {"json": execution.event}
        return target

    def _call(self, execution: FakeExecution) -> Call:
        name, target = execution.timer.name, self._target(execution)
        body, headers = b"", {}
        if "json" in target:
            body = json.dumps(target["json"], separators=(",", ":"), ensure_ascii=False).encode()
            headers["content-type"] = "application/json"
        elif "body" in target:
            body, headers["content-type"] = target["body"].encode(), "text/plain; charset=utf-8"
        headers |= {key.lower(): value for key, value in target["headers"].items()}
        headers |= sign(
            body,
            self.signing_secret,
            timer=name,
            id=execution.id,
            attempt=len(execution.attempts) + 1,
            scheduled_for=to_datetime(execution.scheduled_for),
        )
        return Call(name, target["method"], target["url"], headers, body)

    def _answer(self, request: httpx.Request) -> httpx.Response:
        if self.down:
            raise httpx.ConnectError("The fake is down.")
        path = [unquote(step) for step in request.url.raw_path.decode().partition("?")[0].split("/")[3:]]
        name, condition = path[1] if path[0] == "timers" and path[1:] else "", request.headers.get("If-Match")
        timers = self._store.timers
        try:
            if condition and (name not in timers or condition not in ("*", timers[name].etag)):
                raise Refusal(412, "The timer has changed, or is gone.")
            body = json.loads(request.content or "{}")
            reply = answer(self._store, request.method, path, request.url.params, body)
        except Refusal as refusal:
            problem = {"code": CODES[refusal.status], "attr": refusal.field, "detail": str(refusal)}
            return httpx.Response(refusal.status, json={"errors": [problem]})
        is_tagged = name in timers and (request.method != "PUT" or condition)
        return httpx.Response(200, json=reply, headers={"ETag": timers[name].etag} if is_tagged else {})
