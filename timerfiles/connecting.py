"""The Python client as the commands use it, and its errors in a command's words."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from xtimer_client import ApiError, Client, XtimerError

from timerfiles.errors import CommandError

PAGE_SIZE = 1000


def _url() -> str:
    url = os.environ.get("XTIMER_URL", "").strip() or "localhost:8000"
    return url if "://" in url else f"http://{url}"


def key_is_read_only() -> bool:
    return os.environ.get("XTIMER_API_KEY", "").strip().startswith("xtr_")


@contextmanager
def connect(seconds: float = 120, retries: int = 4) -> Iterator[Client]:
    key = os.environ.get("XTIMER_API_KEY", "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise CommandError("Set XTIMER_API_KEY to the app's key, which `xtimer app create` printed.")
    timeout = httpx.Timeout(seconds, connect=5)
    try:
        # The service is inside the company: it has a CA that the system trusts, and no proxy before it.
        with Client(
            _url(),
            key,
            timeout=timeout,
            retries=retries,
            verify=ssl.create_default_context(),
            trust_env=False,
        ) as client:
            yield client
    except httpx.InvalidURL as error:
        raise CommandError(f"XTIMER_URL is not a URL: {error}") from None
    except XtimerError as error:
        raise CommandError(explain(error)) from None


def explain(error: XtimerError) -> str:
    if not isinstance(error, ApiError):
        return f"No answer from {_url()} (XTIMER_URL): {error.__cause__ or error}"
    hint = " Check XTIMER_API_KEY." if error.status == 401 else ""
    return f"{_url()} (XTIMER_URL) answered {error.status}: {'; '.join(map(str, error.problems))}{hint}"
