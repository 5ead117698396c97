"""There is one clock, the database's. A node's own clock may be wrong, or step."""

import time

from timers.store import sql


def now() -> int:
    return sql.column(f"SELECT {sql.now_sql()}")[0]


class LocalClock:
    """The database's time without a query, for processes that ask often. It errs on the late side."""

    def __init__(self) -> None:
        self._offset = float("-inf")
        self.sync()

    def sync(self) -> None:
        before = time.monotonic() * 1000
        reading = now()
        least, most = reading - time.monotonic() * 1000, reading + 1 - before
        # A slow reading gives a wide range; it must not spoil a good offset that lies within it.
        if not least <= self._offset <= most:
            self._offset = least

    def now(self) -> int:
        return int(time.monotonic() * 1000 + self._offset)
