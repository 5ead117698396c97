"""What the sync and async clients share: their options and their routes."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import httpx

from ._routes import Routes
from .errors import XtimerError

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)

DEADLINE = 5.0
TIMEOUT = 30.0
# None is no limit, as in httpx.
NOT_GIVEN: Any = object()


class BaseClient(Routes, Generic[Http]):
    _http_type: type[Http]

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float | httpx.Timeout | None = NOT_GIVEN,
        deadline: float | None = NOT_GIVEN,
        retries: int = 4,
        **httpx_options: Any,
    ) -> None:
        """`timeout` is httpx's, for each try. `deadline` bounds all the tries of a call on a single timer."""
        url = url or os.environ.get("XTIMER_URL") or "http://localhost:8000"
        api_key = (api_key or os.environ.get("XTIMER_API_KEY", "")).strip()
        if not api_key:
            raise XtimerError("Pass api_key, or set XTIMER_API_KEY.")
        if deadline is NOT_GIVEN:
            deadline = DEADLINE if timeout is NOT_GIVEN else None
        self._retries, self._deadline = retries, deadline
        headers = httpx.Headers(httpx_options.pop("headers", None))
        headers.update({"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"})
        # A caller's transport cannot be made anew for each process or loop, so it may keep no connection.
        self._shares_transport = bool(httpx_options.get("transport") or httpx_options.get("mounts"))
        if self._shares_transport:
            headers["Connection"] = "close"
        else:  # loading certificates is slow, and every new loop would do it again
            tls = {key: httpx_options.pop(key) for key in ("verify", "cert") if key in httpx_options}
            trust_env = httpx_options.get("trust_env", True)
            httpx_options["verify"] = httpx.create_ssl_context(**tls, trust_env=trust_env)
        self._open: Callable[[], Http] = partial(
            self._http_type,
            base_url=url.strip().rstrip("/").removesuffix("/api/v1") + "/api/v1",
            headers=headers,
            timeout=TIMEOUT if timeout is NOT_GIVEN else timeout,
            **httpx_options,
        )
        self._http: Http = self._open()
        self._pid = os.getpid()
        self._kept: dict[Any, Any] = {}  # by an async client, for each loop
