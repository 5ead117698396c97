"""What one worker knows of one lane."""

from collections import deque
from dataclasses import dataclass, field

from callbacks.worker.call_counts import CallCounts
from timers.sharing import Window
from timers.store.firing.tickets import Ticket

# A ticket, with the counts that Flower shows for the message or the pull that brought it.
Counted = tuple[Ticket, CallCounts]


@dataclass(eq=False)
class Lane:
    name: str
    app_id: int
    window: Window
    # How many of its tickets were read ahead, and those of them that are due.
    kept: int = 0
    due: deque[Counted] = field(default_factory=deque)
    # The weight of the calls that are in flight or being claimed.
    busy: int = 0
    # Set while SQL is thought to hold due work that is not in `due`: the time that it has waited since.
    pull_since: int | None = None
    # Only the safety net knows of that work.
    rescuing: bool = False
    # A pull holds its throttle, so another would be in vain.
    is_locked: bool = False
    # When it is to be pulled again.
    pull_at: int | None = None
    # The worker lacked something of its own for a call, such as a socket. It starts nothing until `tidy`.
    is_resting: bool = False

    def waits_since(self) -> int | None:
        return self.due[0][0].ready_at if self.due else self.pull_since

    def pull_is_next(self) -> bool:
        """A lane is served in due order, whether its oldest work is in SQL or was read ahead."""
        if self.pull_since is None or self.is_locked:
            return False
        return not (self.due and self.due[0][0].ready_at <= self.pull_since)

    def is_idle(self) -> bool:
        return not (self.kept or self.busy) and self.pull_since is None and self.pull_at is None
