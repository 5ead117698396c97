"""Places that are asked for one at a time, such as threads or connections: a cap for each, and fair turns."""

from collections import deque
from collections.abc import Hashable
from typing import Generic, TypeVar

from timers.sharing.caps import Caps
from timers.sharing.turns import Turns

Waiter = TypeVar("Waiter")


class Places(Generic[Waiter]):
    def __init__(self, total: int) -> None:
        self._caps = Caps(total)
        self._turns: Turns[Hashable] = Turns()
        self._lines: dict[Hashable, deque[Waiter]] = {}

    @property
    def taken(self) -> int:
        return self._caps.used

    def _has_room(self, owner: Hashable) -> bool:
        return self._caps.left_for(owner) > 0

    def ask(self, owner: Hashable, waiter: Waiter) -> bool:
        """Whether it has a place at once. If not, it waits until `leave` returns it."""
        if self._has_room(owner):
            self._caps.take(owner)
            return True
        self._lines.setdefault(owner, deque()).append(waiter)
        self._turns.add(owner)
        return False

    def withdraw(self, owner: Hashable, waiter: Waiter) -> bool:
        """False if it has got its place meanwhile."""
        if waiter not in self._lines.get(owner, ()):
            return False
        self._lines[owner].remove(waiter)
        return True

    def leave(self, owner: Hashable) -> list[Waiter]:
        """Gives one place back, and returns those who now have one."""
        self._caps.give_back(owner)
        admitted = []
        while (following := self._turns.pop(self._has_room)) is not None:
            if line := self._lines[following]:
                admitted.append(line.popleft())
                self._caps.take(following)
            if line:
                self._turns.add(following)
            else:
                del self._lines[following]
        return admitted
