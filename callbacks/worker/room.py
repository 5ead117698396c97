"""How a worker's calls in flight and its memory are shared out.

A call that hangs cannot be taken back, so fairness has to come from not giving everything away: nobody gets
more than a share of what is still free. A lone app can use most of a worker, and some is always left.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from callbacks.worker.batches import Batch
from timers.store.firing.tickets import Ticket

# What is read ahead must fit here. The rest stays in SQL, and is pulled when there is room to send it.
WORKER_BYTES = 110 << 20
TICKET_BYTES = 1400
FULL_LANES_PER_WORKER = 16
# A call that ends within this many milliseconds shows that its lane does not hang.
PROMPT = 1000
FIRST_PULL = 16
UNANSWERED_COST = 4


def size_of(ticket: Ticket) -> int:
    return TICKET_BYTES + len(ticket.target or "") + len(ticket.secrets or "")


@dataclass(eq=False)
class Lane:
    """What one worker holds for a lane."""

    name: str
    app_id: int
    # Read ahead, due now, and waiting for room.
    due: deque[tuple[Ticket, Batch]] = field(default_factory=deque)
    bytes_held: int = 0
    # The weight of the calls that are in flight or being claimed.
    busy: int = 0
    # How much of the reserve it may use. This grows with each prompt call.
    earned: int = 1
    # False if its last call failed after a long wait, and None until one has ended.
    answers: bool | None = None
    failures_in_a_row: int = 0
    claimed_at: int = 0
    # Set while SQL is thought to hold due work that is not in `due`: the time that it has waited since.
    pull_since: int | None = None
    rescuing: bool = False
    # How much the next pull asks for. It grows while pulls leave something behind.
    pull_size: int = FIRST_PULL
    # When it is to be pulled again, and until when it starts nothing.
    pull_at: int | None = None
    rests_until: int = 0
    # It has a little room, and waits for more.
    patient: bool = False

    def cost(self) -> int:
        """Of one call, in a round. While none has come back, each needs a connection of its own."""
        return UNANSWERED_COST if self.busy and self.earned == 1 else 1

    def waits_since(self) -> int | None:
        return self.due[0][0].ready_at if self.due else self.pull_since

    def is_idle(self) -> bool:
        return not (self.bytes_held or self.busy) and self.pull_since is None and self.pull_at is None


class Room:
    """Counted in small HTTP calls: see a timer's `weight`."""

    def __init__(self, of_lane: int, sockets: int) -> None:
        self.of_lane, self.total = of_lane, min(of_lane * FULL_LANES_PER_WORKER, sockets)
        self.busy = self.bytes_held = 0
        self._busy: dict[int, int] = defaultdict(int)
        self._bytes: dict[int, int] = defaultdict(int)

    def held_by(self, app_id: int) -> int:
        return self._busy[app_id]

    def holds_much(self, app_id: int) -> bool:
        return self._busy[app_id] > self.total // 8

    def of_app(self, app_id: int) -> int:
        """An app holds at most three times as much as is still free."""
        return (3 * (self.total - self.busy) - self._busy[app_id]) // 4

    def left_for(self, lane: Lane) -> int:
        """Any lane may use the common room. The reserve beyond it is for lanes that have not hung."""
        held, most = self._busy[lane.app_id], self.of_app(lane.app_id)
        common = (self.total * 3 // 4 - self.busy - held) // 2
        earned = min(lane.earned, 1 + (most + lane.busy) // 4) - lane.busy
        first_calls = (self.total - self.busy) // 32 - held
        return min(self.of_lane - lane.busy, most, max(common, earned, first_calls))

    def occupy(self, lane: Lane, weight: int) -> None:
        lane.busy += weight
        self._busy[lane.app_id] += weight
        self.busy += weight

    def note_call(self, lane: Lane, duration: int, failed: bool) -> None:
        lane.answers = not failed or duration < PROMPT
        lane.failures_in_a_row = lane.failures_in_a_row + 1 if failed else 0
        lane.earned = min(lane.earned + 1, self.of_lane) if duration < PROMPT else (lane.earned + 1) // 2

    def try_to_hold(self, lane: Lane, ticket: Ticket) -> bool:
        size = size_of(ticket)
        if self._bytes[lane.app_id] + size > 3 * (WORKER_BYTES - self.bytes_held - size):
            return False
        self._hold(lane, size)
        return True

    def take(self, lane: Lane) -> tuple[Ticket, Batch]:
        ticket, batch = lane.due.popleft()
        self._hold(lane, -size_of(ticket))
        return ticket, batch

    def _hold(self, lane: Lane, size: int) -> None:
        lane.bytes_held += size
        self._bytes[lane.app_id] += size
        self.bytes_held += size
