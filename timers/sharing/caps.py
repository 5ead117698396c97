"""Sharing what cannot be taken back once it is given, such as calls in flight, threads or memory."""

from collections import Counter
from collections.abc import Hashable


class Caps:
    """Nobody holds more than is still free.

    So a lone holder can use half of the total, several get equal parts, and some is left for a newcomer.
    """

    def __init__(self, total: int) -> None:
        self.total, self.used = total, 0
        self._held: Counter[Hashable] = Counter()

    def held_by(self, holder: Hashable) -> int:
        return self._held[holder]

    def holdings(self) -> Counter[Hashable]:
        return self._held.copy()

    def left_for(self, holder: Hashable, reserve: int = 0) -> int:
        """How much more it may take. This is negative if others have taken much since it did."""
        free = self.total - reserve - self.used
        return (free - self._held[holder]) // 2

    def take(self, holder: Hashable, amount: int = 1) -> None:
        self.used += amount
        self._held[holder] += amount
        if not self._held[holder]:
            del self._held[holder]

    def give_back(self, holder: Hashable, amount: int = 1) -> None:
        self.take(holder, -amount)
