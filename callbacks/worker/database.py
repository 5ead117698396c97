import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from timers.process import Trouble
from timers.store import sql

T = TypeVar("T")


class DatabaseThread:
    """Runs store functions off the loop, on one connection. Returns None if the database is away."""

    def __init__(self, what: str) -> None:
        self._executor = ThreadPoolExecutor(1, what)
        self._trouble = Trouble(what)

    def _run(self, function: Callable[..., T], *args: Any) -> T | None:
        try:
            result = function(*args)
        except Exception as error:
            self._trouble.failed(error)
            sql.disconnect()
            return None
        self._trouble.passed()
        return result

    async def run(self, function: Callable[..., T], *args: Any) -> T | None:
        return await asyncio.get_running_loop().run_in_executor(self._executor, self._run, function, *args)
