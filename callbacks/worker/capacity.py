"""How many more calls a lane may start in this worker, and how much may be read ahead.

A call that hangs cannot be taken back, so each app has a cap. Half of the worker is open to any call. The
other half is a reserve for an app's first few calls, and for lanes within their window. Calls that start
together also time out together, so an app's calls to lanes that have not answered mount up only gradually.
"""

from callbacks.worker.lane import Lane
from timers.sharing import Caps
from timers.store.firing.tickets import Ticket

# How many lanes can be full at once. It bounds the sockets and the memory that hung calls take.
FULL_LANES = 24
# Calls that an app may always start. Those of 500 apps that all hang still leave some of the reserve.
FIRST_CALLS = 4
# Calls by which an app that fills two lanes may grow between two looks of the safety net. Each that hangs
# costs about a millisecond when it times out.
GROWTH = 64
# Bytes of tickets that are read ahead. One app gets half, and the rest stays in SQL until it is due.
READ_AHEAD_BYTES = 160 << 20
# Bytes of a ticket without its target, as measured.
TICKET_BYTES = 1400


def _size_of(ticket: Ticket) -> int:
    return TICKET_BYTES + len(ticket.target or "") + len(ticket.secrets or "")


class Capacity:
    """Calls are counted in small HTTP calls: see a timer's `weight`."""

    def __init__(self, lane_calls: int, sockets: int) -> None:
        self.lane_calls = lane_calls
        self.calls = Caps(min(lane_calls * FULL_LANES, sockets))
        self.memory = Caps(READ_AHEAD_BYTES)
        self._held_before = self.calls.holdings()

    def left_for(self, lane: Lane) -> int:
        held = self.calls.held_by(lane.app_id)
        growth = max(self._held_before[lane.app_id] + GROWTH, 2 * self.lane_calls) - held
        outside_the_reserve = min(self.calls.left_for(lane.app_id, reserve=self.calls.total // 2), growth)
        in_its_window = lane.window.size - lane.busy
        if lane.window.size == 1:  # nothing shows that it answers
            in_its_window = min(in_its_window, growth)
        allowed = max(outside_the_reserve, in_its_window, FIRST_CALLS - held)
        return min(allowed, self.lane_calls - lane.busy, self.calls.left_for(lane.app_id))

    def allow_growth(self) -> None:
        self._held_before = self.calls.holdings()

    def occupy(self, lane: Lane, weight: int) -> None:
        lane.busy += weight
        self.calls.take(lane.app_id, weight)

    def free(self, lane: Lane, weight: int) -> None:
        self.occupy(lane, -weight)

    def try_to_keep(self, lane: Lane, ticket: Ticket) -> bool:
        if (size := _size_of(ticket)) > self.memory.left_for(lane.app_id):
            return False
        self.memory.take(lane.app_id, size)
        lane.kept += 1
        return True

    def let_go(self, lane: Lane, ticket: Ticket) -> None:
        self.memory.give_back(lane.app_id, _size_of(ticket))
        lane.kept -= 1
