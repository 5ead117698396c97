"""Sharing what cannot be taken back once it is given, such as calls in flight, threads or memory."""

from collections import Counter
from collections.abc import Hashable


class Caps:
    """Nobody holds more than `times_free` times what is still free.

    So a lone holder can use most of the total, several get equal parts, and some is left for a newcomer.
    """

    def __init__(self, total: int, times_free: int = 1) -> None:
        self.total, self.used, self._times_free = total, 0, times_free
        self._held: Counter[Hashable] = Counter()

    def held_by(self, holder: Hashable) -> int:
        return self._held[holder]

    def left_for(self, holder: Hashable, reserve: int = 0) -> int:
        """How much more it may take. This is negative if others have taken much since it did."""
        free = self.total - reserve - self.used
        return (self._times_free * free - self._held[holder]) // (self._times_free + 1)

    def take(self, holder: Hashable, amount: int = 1) -> None:
        self.used += amount
        self._held[holder] += amount
        if not self._held[holder]:
            del self._held[holder]

    def give_back(self, holder: Hashable, amount: int = 1) -> None:
        self.take(holder, -amount)
