"""One transaction's worth of background work, shared by every app that has some."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from timers.sharing import AppTurns

# A step takes no further item after this long, so that one of each stage fits into the promised second.
SECONDS = 0.1
# Nor after writing this many rows, which takes the database about as long.
ROWS = 2000
# Nor after this many bytes, which bounds memory and the database's log.
BYTES = 2 << 20
# Items that one query looks for. Planning fills a step from two.
BATCH = ROWS // 2
# Rows that are cheaper to take along than to ask about or to take turns for.
FEW = 12
ROW_BYTES = BYTES // ROWS

# Anything with an `app_id` and an `id`.
Thing = TypeVar("Thing", bound=Any)


class Item(NamedTuple):
    app_id: int
    id: Any
    # Bytes for each of its rows, if they may be large.
    row_bytes: int = 0


class Step:
    def __init__(self, items: Sequence[Item] = (), turns: AppTurns[Hashable] | None = None) -> None:
        self._turns = AppTurns[Hashable]() if turns is None else turns
        self._began = monotonic()
        self.begin(items)

    def begin(self, items: Sequence[Item]) -> None:
        """Also when its transaction is tried again."""
        self.items = items
        # The ids of the items that had their turn, and of those that need another.
        self.taken: list[Any] = []
        self.left: set[Any] = set()
        # The id of the item whose turn it is. It is to blame for an error.
        self.in_hand: Any = None
        self.rows = self._bytes = 0
        self._deadline = self._own_seconds = 0.0
        self._rows_of = Counter[tuple[Hashable, Hashable]]()

    @property
    def ids(self) -> list[Any]:
        return [item.id for item in self.items]

    def spend(self, rows: int, size: int = 0) -> None:
        """For the item whose turn it is. A step that spends nothing has got nowhere."""
        self.rows += rows
        self._bytes += size

    def is_full(self) -> bool:
        return self.rows >= ROWS or self._bytes >= BYTES or monotonic() > self._deadline

    def in_turns(
        self, things: Iterable[Thing], lane: Callable[[Thing], Hashable] = lambda _: ""
    ) -> Iterator[Thing]:
        """Until the step is full. Each app pays for the time that the caller spends on its things."""
        lines: dict[tuple[Hashable, Hashable], deque[Thing]] = defaultdict(deque)
        for thing in things:
            lines[thing.app_id, lane(thing)].append(thing)
        for key in lines:
            self._turns.add(*key)
        self._deadline = monotonic() + SECONDS
        while lines and not (self.taken and self.is_full()):
            if (found := self._turns.pop()) and found in lines:  # others were left by an earlier step
                yield from self._turn(found, lines[found])
                if lines[found]:
                    self._turns.add(*found)
                else:
                    del lines[found]
        self.left.update(thing.id for line in lines.values() for thing in line)

    def _turn(self, key: tuple[Hashable, Hashable], line: deque[Thing]) -> Iterator[Thing]:
        began, rows, size = monotonic(), self.rows, self._bytes
        while line:
            self.in_hand = line[0].id
            self.taken.append(self.in_hand)
            yield line.popleft()
            self.in_hand = None
            if self.rows - rows >= FEW or self.is_full():
                break
        self._turns.charge(*key, seconds := monotonic() - began)
        self._own_seconds += seconds
        self._rows_of[key] += self.rows - rows + (self._bytes - size) // ROW_BYTES

    def charge_shared_time(self) -> None:
        """What the statements for all took, by how much each had in them."""
        per_row = (monotonic() - self._began - self._own_seconds) / max(self._rows_of.total(), 1)
        for key, rows in self._rows_of.items():
            self._turns.charge(*key, rows * per_row)
