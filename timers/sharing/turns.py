"""Fair turns: whoever has been served least goes next. This is start-time fair queuing.

Each pays for its turn with what that cost, in any unit. Nobody saves up while idle, so a newcomer goes ahead
of every backlog once, and is then one of them.
"""

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

# Accounts that are kept, which bounds memory. Forgetting them all costs one round of fairness.
MOST_ACCOUNTS = 100_000


def _everyone(_: object) -> bool:
    return True


class Turns(Generic[Key]):
    def __init__(self) -> None:
        self._waiting: set[Key] = set()
        self._heap: list[tuple[float, int, Key]] = []
        self._arrivals = itertools.count()
        self._paid: dict[Key, float] = {}
        # What the one whose turn it last was had paid by then. Nobody counts as having paid less.
        self._level = 0.0

    def __len__(self) -> int:
        return len(self._waiting)

    def __contains__(self, key: object) -> bool:
        return key in self._waiting

    def _account(self, key: Key) -> float:
        return max(self._paid.get(key, 0), self._level)

    def add(self, key: Key) -> None:
        """One that waits already keeps its place."""
        if key not in self._waiting:
            self._waiting.add(key)
            heapq.heappush(self._heap, (self._account(key), next(self._arrivals), key))

    def pop(self, may_go: Callable[[Key], bool] = _everyone) -> Key | None:
        """It leaves the line, and must be added again if it has more. Those passed over keep their places."""
        passed_over, found = [], None
        while self._heap and found is None:
            paid, arrival, key = entry = heapq.heappop(self._heap)
            if self._paid.get(key, 0) > paid:  # it was charged while it waited
                heapq.heappush(self._heap, (self._paid[key], arrival, key))
            elif may_go(key):
                self._waiting.remove(key)
                self._level, found = max(self._level, paid), key
            else:
                passed_over.append(entry)
        for entry in passed_over:
            heapq.heappush(self._heap, entry)
        return found

    def charge(self, key: Key, cost: float) -> None:
        if len(self._paid) >= MOST_ACCOUNTS:
            self._paid.clear()
        self._paid[key] = self._account(key) + cost

    def forget(self, key: Key) -> None:
        self._paid.pop(key, None)


class AppTurns(Generic[Key]):
    """Apps take turns, and an app's lanes take turns within its own. So many lanes gain an app nothing."""

    def __init__(self) -> None:
        self._apps: Turns[Hashable] = Turns()
        self._lanes: dict[Hashable, Turns[Key]] = defaultdict(Turns)

    def __bool__(self) -> bool:
        return bool(self._apps)

    def add(self, app: Hashable, lane: Key) -> None:
        self._apps.add(app)
        self._lanes[app].add(lane)

    def pop(self, may_go: Callable[[Hashable], bool] = _everyone) -> tuple[Hashable, Key] | None:
        if (app := self._apps.pop(may_go)) is None or (lane := self._lanes[app].pop()) is None:
            return None
        if self._lanes[app]:
            self._apps.add(app)
        return app, lane

    def charge(self, app: Hashable, lane: Key, cost: float) -> None:
        self._apps.charge(app, cost)
        self._lanes[app].charge(lane, cost)

    def forget(self, app: Hashable, lane: Key) -> None:
        self._lanes[app].forget(lane)

    def rivals(self, app: Hashable) -> int:
        """Into how many parts a round falls for a lane that has just been popped, if all have plenty."""
        return (len(self._apps) + (app not in self._apps)) * (len(self._lanes[app]) + 1)


class FairQueue(Generic[Item]):
    """Items wait in order within their lane, and the lanes take turns by app."""

    def __init__(self) -> None:
        self._turns: AppTurns[Hashable] = AppTurns()
        self._lines: dict[tuple[Hashable, Hashable], deque[Item]] = {}

    def __bool__(self) -> bool:
        return bool(self._lines)

    def waiting_in(self, app: Hashable, lane: Hashable) -> int:
        return len(self._lines.get((app, lane), ()))

    def add(self, app: Hashable, lane: Hashable, item: Item) -> None:
        self._lines.setdefault((app, lane), deque()).append(item)
        self._turns.add(app, lane)

    def pop(self, cost: Callable[[Item], float] = lambda _: 1) -> Item | None:
        if not (found := self._turns.pop()):
            return None
        self._turns.charge(*found, cost(item := self._lines[found].popleft()))
        if self._lines[found]:
            self._turns.add(*found)
        else:
            del self._lines[found]
        return item

    def charge(self, app: Hashable, lane: Hashable, cost: float) -> None:
        """For a cost that is known only afterwards."""
        self._turns.charge(app, lane, cost)
