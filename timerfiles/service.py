"""The two routes that timer files need."""

import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

import urllib3

from timerfiles.errors import CommandError

PAGE_SIZE = 1000
# A batch sets timers to a given state, so sending one twice does no harm.
RETRY = urllib3.Retry(
    3, backoff_factor=0.3, allowed_methods=None, status_forcelist=(429, 502, 503, 504), raise_on_status=False
)


class Refused(CommandError):
    """The service found the request invalid."""

    def __init__(self, errors: list[dict[str, Any]]) -> None:
        super().__init__("; ".join(": ".join(filter(None, (e["attr"], e["detail"]))) for e in errors))
        self.errors = errors


class Service:
    def __init__(self, environ: Mapping[str, str]) -> None:
        url = environ.get("XTIMER_URL", "").strip() or "http://localhost:8000"
        key = environ.get("XTIMER_API_KEY", "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise CommandError("Set XTIMER_API_KEY to the app's key, which `xtimer app create` printed.")
        self.url = url.rstrip("/").removesuffix("/api/v1")
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self.http = urllib3.PoolManager(
            headers=headers, retries=RETRY, timeout=urllib3.Timeout(connect=5, read=120)
        )

    def batch(self, *, dry_run: bool, **lists: list[Any]) -> list[dict[str, Any]]:
        return self._call("POST", "/batch", json.dumps({**lists, "dry_run": dry_run}))["results"]

    def timers(self, **filters: str) -> Iterator[dict[str, Any]]:
        query = urlencode({**filters, "limit": PAGE_SIZE})
        while query:
            page = self._call("GET", f"/timers?{query}")
            yield from page["results"]
            # Behind a proxy the link's host can be wrong, and the key would go there.
            query = urlsplit(page["next"] or "").query

    def _call(self, method: str, path: str, body: str | None = None) -> Any:
        try:
            response = self.http.request(method, f"{self.url}/api/v1{path}", body=body, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            raise CommandError(f"No answer from {self.url} (XTIMER_URL): {cause}") from None
        try:
            reply = response.json()
            if response.status == 200:
                return reply
            refusal = Refused(reply["errors"])
        except (ValueError, KeyError, TypeError):
            message = f"{self.url} (XTIMER_URL) answered {response.status}, but not as xtimer's API does."
            raise CommandError(message) from None
        if response.status == 400:
            raise refusal
        hint = " Check XTIMER_API_KEY." if response.status == 401 else ""
        raise CommandError(f"{self.url} answered {response.status}: {refusal}{hint}")
