"""xtimer's REST API as one app sees it."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import httpx

T = TypeVar("T")


def wait_for(predicate: Callable[[], T | None], timeout: float = 30, interval: float = 0.05) -> T:
    """The predicate's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{getattr(predicate, '__qualname__', predicate)} not true in {timeout} s")
        time.sleep(interval)
    return value


class Api:
    """Paths are under /api/v1; a full URL, such as a list's `next`, is used as it is."""

    def __init__(self, url: str, key: str, signing_secret: str = "", timeout: float = 30) -> None:
        self.url = url
        self.key = key
        self.signing_secret = signing_secret
        self.client = httpx.Client(
            base_url=f"{url}/api/v1",
            headers={"Authorization": f"Bearer {key}"},
            timeout=timeout,
            trust_env=False,
        )

    def request(self, method: str, path: str, body: Any = None, **options: Any) -> httpx.Response:
        return self.client.request(method, path, **{"json": body, **options})

    def get(self, path: str, **options: Any) -> httpx.Response:
        return self.request("GET", path, **options)

    def post(self, path: str, body: Any = None, **options: Any) -> httpx.Response:
        return self.request("POST", path, body, **options)

    def put(self, path: str, body: Any = None, **options: Any) -> httpx.Response:
        return self.request("PUT", path, body, **options)

    def patch(self, path: str, body: Any = None, **options: Any) -> httpx.Response:
        return self.request("PATCH", path, body, **options)

    def delete(self, path: str, **options: Any) -> httpx.Response:
        return self.request("DELETE", path, **options)

    def all(self, path: str, **filters: Any) -> list[dict[str, Any]]:
        """Every page of a list."""
        page = self.get(path, params={"limit": 1000, **filters}).raise_for_status().json()
        results = page["results"]
        while page["next"]:
            page = self.get(page["next"]).raise_for_status().json()
            results += page["results"]
        return results

    def close(self) -> None:
        self.client.close()
