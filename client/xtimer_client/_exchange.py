"""One request and its retries, without any I/O: the sync and async clients both drive this."""

import json
import os
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, Generic, TypeVar

import httpx

from .errors import ApiError, Conflict, NotFound, Problem, Unreachable, XtimerError

T = TypeVar("T")

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
PASSING_FAULTS = {500, 502, 503, 504}
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 10.0


def http_options(url: str | None, api_key: str | None) -> dict[str, Any]:
    url = url or os.environ.get("XTIMER_URL") or "http://localhost:8000"
    api_key = (api_key or os.environ.get("XTIMER_API_KEY", "")).strip()
    if not api_key:
        raise XtimerError("Pass api_key, or set XTIMER_API_KEY.")
    return {
        "base_url": url.strip().rstrip("/").removesuffix("/api/v1") + "/api/v1",
        "headers": {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"},
    }


def _encode(value: object) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


@dataclass
class Exchange(Generic[T]):
    method: str
    path: str
    read: Callable[[Any], T]
    body: Any = None
    query: Mapping[str, Any] = field(default_factory=dict)
    # Whether the service may receive it twice. If not, it is resent only when it surely had no effect.
    repeatable: bool = True
    # The result when a resent request finds that its first copy removed the thing.
    if_gone: T | None = None
    _retried: int = 0
    _may_have_landed: bool = False

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        content = None if self.body is None else json.dumps(self.body, default=_encode, allow_nan=False)
        query = {key: _encode(v) if isinstance(v, date) else v for key, v in self.query.items()}
        return http.build_request(self.method, self.path, content=content, params=query)

    def pause_before_retry(self, reply: httpx.Response | httpx.RequestError, retries: int) -> float | None:
        """Seconds to wait before sending again, or None if this reply is final."""
        response = reply if isinstance(reply, httpx.Response) else None
        no_effect = isinstance(reply, NEVER_SENT) or (response is not None and response.status_code == 429)
        unsure = not no_effect and (response is None or response.status_code in PASSING_FAULTS)
        if self._retried >= retries or not (no_effect or (unsure and self.repeatable)):
            return None
        self._may_have_landed |= unsure
        pause = FIRST_PAUSE * 2**self._retried * random.uniform(0.5, 1)
        self._retried += 1
        asked = response.headers.get("Retry-After", "") if response else ""
        return min(float(asked) if asked.isdecimal() else pause, LONGEST_PAUSE)

    def result(self, reply: httpx.Response | httpx.RequestError) -> T:
        if isinstance(reply, httpx.RequestError):
            raise Unreachable(f"No answer to {self.method} {self.path}: {reply!r}") from reply
        if reply.status_code == 404 and self._may_have_landed and self.if_gone is not None:
            return self.if_gone
        try:
            data = reply.json() if reply.status_code != 204 else None
            errors = [] if reply.is_success else data["errors"]  # type: ignore[index]
            problems = [Problem(error["attr"], error["code"], error["detail"]) for error in errors]
        except (ValueError, KeyError, TypeError):
            # A proxy's 404 must not read as "no such timer".
            foreign = Problem(
                None, "not_xtimer", f"The answer is not from xtimer's API: {reply.text[:200]!r}"
            )
            raise ApiError(reply.status_code, [foreign]) from None
        if not reply.is_success:
            raise {404: NotFound, 409: Conflict}.get(reply.status_code, ApiError)(reply.status_code, problems)
        return self.read(data)
