"""One request and its retries, without any I/O: the sync and async clients both drive this."""

import json
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qs, urlsplit

import httpx

from ._values import plain
from .errors import ApiError, Conflict, NotFound, PreconditionFailed, Problem, Unreachable

T = TypeVar("T")
Reply = httpx.Response | httpx.RequestError | TimeoutError

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
PASSING_FAULTS = {500, 502, 503, 504}
ERRORS = {404: NotFound, 409: Conflict, 412: PreconditionFailed}
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 10.0
SHORTEST_TRY = 0.1


@dataclass
class Exchange(Generic[T]):
    method: str
    path: str
    read: Callable[[Any], T]
    body: Any = None
    query: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    # Whether the service may receive it twice. If not, it is resent only when it surely had no effect.
    repeatable: bool = True
    # A call on a single timer has a deadline, since a customer may be waiting, and reads the ETag as `etag`.
    on_timer: bool = False
    # Gives the result when a resent request finds that its first copy removed the thing.
    if_gone: Callable[[], T] | None = None
    _retries: int = 0
    _ends_at: float | None = None
    _retried: int = 0
    _may_have_landed: bool = False

    def begin(self, retries: int, deadline: float | None) -> None:
        self._retries = retries
        self._ends_at = time.monotonic() + deadline if self.on_timer and deadline is not None else None

    def left(self) -> float | None:
        return None if self._ends_at is None else max(self._ends_at - time.monotonic(), 0)

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        content = None if self.body is None else json.dumps(plain(self.body), allow_nan=False)
        query, limits = plain(self.query), http.timeout.as_dict()
        if (left := self.left()) is not None:  # so that an abandoned request lets go of its connection
            limits = {step: min(limit or left, left) for step, limit in limits.items()}
        timeout = httpx.Timeout(**limits)
        return http.build_request(
            self.method, self.path, content=content, params=query, headers=self.headers, timeout=timeout
        )

    def pause_before_retry(self, reply: Reply) -> float | None:
        """Seconds to wait before sending again, or None if this reply is final."""
        response = reply if isinstance(reply, httpx.Response) else None
        no_effect = isinstance(reply, NEVER_SENT) or (response is not None and response.status_code == 429)
        unsure = not no_effect and (response is None or response.status_code in PASSING_FAULTS)
        if self._retried >= self._retries or not (no_effect or (unsure and self.repeatable)):
            return None
        pause = FIRST_PAUSE * 2**self._retried * random.uniform(0.5, 1)
        asked = response.headers.get("Retry-After", "") if response else ""
        pause = min(float(asked) if asked.isdecimal() else pause, LONGEST_PAUSE)
        if (left := self.left()) is not None and pause + SHORTEST_TRY > left:
            return None
        self._may_have_landed |= unsure
        self._retried += 1
        return pause

    def result(self, reply: Reply) -> T:
        if isinstance(reply, Exception):
            cause = "The deadline has passed." if isinstance(reply, TimeoutError) else repr(reply)
            raise Unreachable(f"No answer to {self.method} {self.path}: {cause}") from reply
        if reply.status_code == 404 and self._may_have_landed and self.if_gone is not None:
            return self.if_gone()
        try:
            data = reply.json() if reply.status_code != 204 else None
            errors = [] if reply.is_success else data["errors"]  # type: ignore[index]
            problems = [Problem(error["attr"], error["code"], error["detail"]) for error in errors]
        except (ValueError, KeyError, TypeError):
            # A proxy's 404 must not read as "no such timer".
            detail = f"The answer is not from xtimer's API: {reply.text[:200]!r}"
            raise ApiError(reply.status_code, [Problem(None, "not_xtimer", detail)]) from None
        if not reply.is_success:
            raise ERRORS.get(reply.status_code, ApiError)(reply.status_code, problems)
        return self.read({**data, "etag": reply.headers.get("ETag", "")} if self.on_timer and data else data)


@dataclass
class Listing(Generic[T]):
    path: str
    read: Callable[[Any], T]
    # For the next page; None after the last.
    query: Mapping[str, Any] | None

    def next_page(self) -> Exchange[list[T]] | None:
        return None if self.query is None else Exchange("GET", self.path, self._read_page, query=self.query)

    def _read_page(self, reply: Any) -> list[T]:
        # Only the link's query is used: behind a proxy its host can be wrong, and the key would go there.
        self.query = parse_qs(urlsplit(reply["next"]).query) if reply.get("next") else None
        return [self.read(item) for item in reply["results"]]
