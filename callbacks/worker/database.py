import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from timers.process import Trouble
from timers.store import clock, sql

T = TypeVar("T")

# Seconds for which a connection may idle. Proxies drop them after 30 or more.
IDLE_SECONDS = 10.0


class DatabaseThread:
    """Runs store functions off the loop, on one connection. Returns None if the database is away."""

    def __init__(self, what: str) -> None:
        self._executor = ThreadPoolExecutor(1, what)
        self._trouble = Trouble(what)
        self._used_at = -IDLE_SECONDS

    def _run(self, function: Callable[..., T], *args: Any) -> T | None:
        for _ in range(2):  # the first try may only find out that the server has restarted
            try:
                result = function(*args)
            except Exception as error:
                self._trouble.failed(error)
                sql.disconnect()
            else:
                self._trouble.passed()
                return result
        return None

    async def run(self, function: Callable[..., T], *args: Any) -> T | None:
        self._used_at = time.monotonic()
        return await asyncio.get_running_loop().run_in_executor(self._executor, self._run, function, *args)

    def keep_connected(self) -> None:
        """Servers and proxies drop idle connections, and that must not be found out at a due instant."""
        if time.monotonic() - self._used_at > IDLE_SECONDS:
            self._used_at = time.monotonic()
            self._executor.submit(self._run, clock.now)
