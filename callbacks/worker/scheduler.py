"""A worker's decisions: which lane is next, and how much of it. It is handed the time, and does no I/O.

Tickets that were read ahead are claimed with one statement. Everything else (rules to judge, large bodies,
backlogs, lost messages) is a lane to pull from SQL. Both go in rounds, for which lanes take turns by app.
A lane without room leaves the line, and comes back when a call of its app ends, or at the next `tidy`.
"""

import heapq
import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import partial
from typing import NamedTuple

from callbacks.worker.call_counts import CallCounts
from callbacks.worker.capacity import Capacity
from callbacks.worker.lane import Counted, Lane
from timers.sharing import BACKLOG, AppTurns, Window
from timers.store.firing import claims, lanes, rules
from timers.store.firing.pulls import Pulled
from timers.store.firing.tickets import Ticket

# Calls in a round. Starting them keeps the loop from the clock, and smaller rounds take more statements.
ROUND = 256
# A lane gets at least this many calls in its turn, since a pull has a subquery for each lane.
LEAST_PART = 4
# Milliseconds within which a call must end for its lane's window to grow.
PROMPT = 1000


class Pull(NamedTuple):
    lane: Lane
    room: int
    rescuing: bool


def may_call(ticket: Ticket, now: int) -> bool:
    """A process that was frozen since its claim may have lost it, and must not call."""
    return now - ticket.started_at < claims.CLAIM // 2 and not ticket.is_expired(now)


class Scheduler:
    def __init__(self, capacity: Capacity, is_behind: Callable[[Hashable], bool]) -> None:
        """An app `is_behind` while too many of its results have yet to be written."""
        self.capacity, self._is_behind = capacity, is_behind
        self.to_claim: AppTurns[Lane] = AppTurns()
        self.to_pull: AppTurns[Lane] = AppTurns()
        self._lanes: dict[str, Lane] = {}
        # What is to be done at later times, the soonest first.
        self._agenda: list[tuple[int, int, Callable[[], None]]] = []
        self._tickets_at: dict[tuple[int, Lane], list[Counted]] = {}
        # By app, the lanes that have left the line for want of room.
        self._without_room: dict[Hashable, OrderedDict[Lane, None]] = defaultdict(OrderedDict)
        # The apps that have a backlog in some lane. They are not light, even with no call in flight.
        self._backlogged: set[Hashable] = set()
        self._order = itertools.count()

    def _lane(self, name: str, app_id: int) -> Lane:
        if name not in self._lanes:
            self._lanes[name] = Lane(name, app_id, Window(self.capacity.lane_calls))
        return self._lanes[name]

    def _at(self, instant: int, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (instant, next(self._order), action))

    def _line_up(self, lane: Lane) -> None:
        if len(lane.due) >= BACKLOG:
            self._backlogged.add(lane.app_id)
        if lane.pull_is_next():
            self.to_pull.add(lane.app_id, lane)
        elif lane.due:
            self.to_claim.add(lane.app_id, lane)

    def _free(self, lane: Lane, weight: int) -> None:
        """The room is as much that of the app's other lanes, of which as many come back as could use it."""
        self.capacity.free(lane, weight)
        others = self._without_room[lane.app_id]
        for _ in range(min(weight, len(others))):
            self._line_up(others.popitem(last=False)[0])

    # What comes in

    def accept(self, ready: Iterable[Ticket], to_pull: Iterable[Ticket], counts: CallCounts) -> int:
        """Tickets that were read ahead. Returns how many are kept."""
        kept, pulls = 0, {(t.ready_at, t.lane, t.app_id) for t in to_pull}
        for ticket in ready:
            if self.capacity.try_to_keep(lane := self._lane(ticket.lane, ticket.app_id), ticket):
                if not (together := self._tickets_at.setdefault((ticket.ready_at, lane), [])):
                    self._at(ticket.ready_at, partial(self._fall_due, ticket.ready_at, lane))
                together.append((ticket, counts))
                kept += 1
            else:
                pulls.add((ticket.ready_at, ticket.lane, ticket.app_id))
        for at, name, app_id in pulls:
            self._at(at, partial(self.want_pull, name, app_id, at))
        return kept

    def _fall_due(self, at: int, lane: Lane) -> None:
        lane.due.extend(self._tickets_at.pop((at, lane)))
        self._line_up(lane)

    def want_pull(self, name: str, app_id: int, since: int, rescuing: bool = False) -> None:
        lane = self._lane(name, app_id)
        lane.rescuing = rescuing and (lane.rescuing or lane.pull_since is None)
        lane.pull_since = min(since, lane.pull_since or since)
        self._line_up(lane)

    def _pull_later(self, lane: Lane, at: int | None) -> None:
        if at and (lane.pull_at is None or at < lane.pull_at):
            lane.pull_at = at
            self._at(at, partial(self._pull_again, lane, at))

    def _pull_again(self, lane: Lane, at: int) -> None:
        if lane.pull_at == at:
            lane.pull_at = None
            self.want_pull(lane.name, lane.app_id, at)

    def advance(self, now: int) -> None:
        """Line up what has fallen due."""
        while self._agenda and self._agenda[0][0] <= now:
            heapq.heappop(self._agenda)[2]()

    def next_time(self) -> int | None:
        return self._agenda[0][0] if self._agenda else None

    def has_backlog(self) -> bool:
        return bool(self._backlogged)

    def tidy(self) -> dict[str, int]:
        """Lines up the lanes that waited for room which others held. Returns since when each has waited."""
        self.capacity.allow_growth()
        self._backlogged.clear()
        for lane in list(self._lanes.values()):
            lane.is_resting = False
            if lane.is_idle():
                self._forget(lane)
        waiting = {lane: at for lane in self._lanes.values() if (at := lane.waits_since()) is not None}
        # There may be room for only a few: first those with no call in flight that can still be on time.
        for lane in sorted(waiting, key=lambda lane: (lane.busy, -waiting[lane])):
            if self.capacity.left_for(lane) > 0:
                self._line_up(lane)
        return {lane.name: at for lane, at in waiting.items()}

    def _forget(self, lane: Lane) -> None:
        del self._lanes[lane.name]
        self.to_claim.forget(lane.app_id, lane)
        self.to_pull.forget(lane.app_id, lane)
        self._without_room[lane.app_id].pop(lane, None)

    def forget_times(self, now: int) -> None:
        """The clock has stepped, so no lane should wait for a time that was reckoned before."""
        for lane in self._lanes.values():
            if lane.pull_at is not None:
                lane.pull_at = None
                self.want_pull(lane.name, lane.app_id, now)

    def _round(self, turns: AppTurns[Lane], serve: Callable[[Lane, int], int], only_light: bool) -> None:
        """Gives lanes equal parts of a round. `serve` says how much of its part it has used."""

        def may_go(app_id: Hashable) -> bool:
            is_light = self.capacity.calls.held_by(app_id) < BACKLOG and app_id not in self._backlogged
            return (is_light or not only_light) and not self._is_behind(app_id)

        left, served = BACKLOG if only_light else ROUND, []
        while left > 0 and (found := turns.pop(may_go)):
            app_id, lane = found
            part = min(max(left // turns.rivals(app_id), LEAST_PART), self.capacity.left_for(lane))
            if part <= 0:
                self._without_room[app_id][lane] = None
            elif not lane.is_resting:
                self.capacity.occupy(lane, used := serve(lane, part))
                turns.charge(app_id, lane, used)
                served.append(lane)
                left -= used
        for lane in served:
            self._line_up(lane)

    # Claiming what was read ahead

    def next_claims(self, now: int, only_light: bool = False) -> list[Counted]:
        """One round. Its room is taken until `claimed` or `call_ended` frees it."""
        taken: list[Counted] = []

        def serve(lane: Lane, part: int) -> int:
            weight = 0
            while lane.due and weight < part and not lane.pull_is_next():
                ticket, counts = each = lane.due.popleft()
                self.capacity.let_go(lane, ticket)
                if rules.may_start_alone(ticket, now):
                    taken.append(each)
                    weight += ticket.weight
                else:
                    self._leave_in_sql(ticket, counts)
            return weight

        self._round(self.to_claim, serve, only_light)
        return taken

    def _leave_in_sql(self, ticket: Ticket, counts: CallCounts) -> None:
        counts.count("left_in_sql")
        self.want_pull(ticket.lane, ticket.app_id, ticket.ready_at)

    def claimed(self, taken: Iterable[Counted], won: Iterable[Ticket]) -> list[Counted]:
        """Returns those to send. The others have changed since they were read, or someone else has them."""
        winners, sending = set(map(id, won)), []
        for each in taken:
            if id(ticket := each[0]) in winners:
                sending.append(each)
            else:
                self._free(self._lanes[ticket.lane], ticket.weight)
                self._leave_in_sql(*each)
        return sending

    # Pulling

    def next_pulls(self, only_light: bool = False) -> list[Pull]:
        """One round. Its room is taken until `pulled` frees it."""
        pulls: list[Pull] = []

        def serve(lane: Lane, part: int) -> int:
            if not lane.pull_is_next():
                return 0
            lane.is_locked = lanes.throttle_of(lane.name) is not None
            if not lane.is_locked:  # what falls due in this lane meanwhile must not wait for the pull
                part -= part // LEAST_PART
            pulls.append(Pull(lane, part, lane.rescuing))
            lane.pull_since, lane.rescuing = None, False
            return part

        self._round(self.to_pull, serve, only_light)
        return pulls

    def pulled(self, pulls: Collection[Pull], pulled: Pulled) -> None:
        for lane, room, was_rescuing in pulls:
            lane.is_locked = False
            self._free(lane, room)
            if lane.name not in pulled.more_since:
                self._pull_later(lane, pulled.again_at.get(lane.name))
            else:
                self.want_pull(lane.name, lane.app_id, pulled.more_since[lane.name], was_rescuing)
                if not was_rescuing:
                    self._backlogged.add(lane.app_id)
            self._line_up(lane)
        rescuing = {pull.lane.name for pull in pulls if pull.rescuing}
        for ticket in pulled.claimed:
            ticket.rescued = ticket.lane in rescuing
            self.capacity.occupy(self._lanes[ticket.lane], ticket.weight)

    # Calls

    def call_ended(self, ticket: Ticket, duration: int | None) -> None:
        """`duration` is None if no call was made."""
        lane = self._lanes[ticket.lane]
        self._free(lane, ticket.weight)
        if duration is None:
            lane.is_resting = True
        elif duration < PROMPT:
            lane.window.answered()
        else:
            lane.window.stayed_silent()
        self._line_up(lane)
