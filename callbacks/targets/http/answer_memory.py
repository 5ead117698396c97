"""Memory for the long answers that `expect.json` needs whole, with a cap for each app."""

import asyncio
from collections import deque

from callbacks.targets.http.expectation import MOST_BYTES
from timers.sharing import Caps, Turns

# Small beside a worker, and enough that answers wait for each other only if dozens stall.
TOTAL_BYTES = 48 * MOST_BYTES


class AnswerMemory:
    """An answer gets all that it may need at once. Otherwise each could wait for the others to end."""

    def __init__(self) -> None:
        self._bytes = Caps(TOTAL_BYTES)
        self._apps: Turns[str] = Turns()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    def reserve(self, app: str) -> asyncio.Future[None]:
        """Done when there is room. It must be released, also if it never was done."""
        reservation = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(app, deque()).append(reservation)
        self._apps.add(app)
        self._hand_out()
        return reservation

    def release(self, app: str, reservation: asyncio.Future[None]) -> None:
        if not reservation.cancel():
            self._bytes.give_back(app, MOST_BYTES)
            self._hand_out()

    def _has_room(self, app: str) -> bool:
        return self._bytes.left_for(app) >= MOST_BYTES

    def _hand_out(self) -> None:
        while (app := self._apps.pop(self._has_room)) is not None:
            if not (reservation := self._waiting[app].popleft()).cancelled():
                self._bytes.take(app, MOST_BYTES)
                reservation.set_result(None)
            if self._waiting[app]:
                self._apps.add(app)
            else:
                del self._waiting[app]
