"""A worker's decisions: which lane is next, and how much of it. It is handed the time, and does no I/O.

Work arrives in two ways. Tickets that were read ahead are claimed with one statement. Everything else
(rules to judge, large bodies, backlogs, lost messages) is a lane to pull from SQL. Both go in rounds of
bounded size. A lane without room leaves the line, and comes back when one of its calls ends.
"""

import heapq
import itertools
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from callbacks.worker.batches import Batch
from callbacks.worker.doubts import TRIES_FOR_AN_ANSWER, Doubts
from callbacks.worker.room import FIRST_PULL, Lane, Room
from callbacks.worker.turns import Turns
from timers.store.firing import claims, rules
from timers.store.firing.pulls import Pulled
from timers.store.firing.tickets import Ticket

ROUND, FIRST_ROUND, SMALLEST_ROUND = 500, 128, 16
SHORT_TURN = 15
# An app that holds less room than this may use the express connections, which no backlog can occupy.
LITTLE = 40
# A claim costs a disk write, so a busy lane waits this long for more room.
PATIENCE = 20
# A lane that has sent nothing for this long gives what it read ahead back to SQL.
STALLED = 2000
STALE = 30_000
# Older work in SQL goes first only if it is this much older: pulling costs more than claiming.
PULL_FIRST = 1000
SOONEST_PULL = 5
# After a call could not be made for want of something on our side.
REST = 250
# An express connection that takes this much longer than usual shows that the machines are full.
NOTICEABLE_DELAY = 20
# So many failures in a row are a flood. A lane with fewer has good calls that must not wait.
FLOOD = 100

Taken = tuple[Ticket, Batch]


class Pull(NamedTuple):
    lane: Lane
    room: int
    rescuing: bool


def may_call(ticket: Ticket, now: int) -> bool:
    """A process that was frozen since its claim may have lost it, and must not call."""
    return now - ticket.started_at < claims.CLAIM // 2 and not ticket.is_expired(now)


class Scheduler:
    def __init__(self, room: Room) -> None:
        self.room = room
        self.to_claim, self.to_pull = Turns(), Turns()
        self._lanes: dict[str, Lane] = {}
        # What is not due yet, by time: tickets, a lane to pull, or a lane whose rest ends.
        self._ahead: list[tuple[int, int, Lane, list[Taken] | bool]] = []
        self._tickets_at: dict[tuple[int, Lane], list[Taken]] = {}
        self._order = itertools.count()
        self._round = ROUND
        self._answering_backlog_at = 0
        self._doubts = Doubts()
        self._eased_until = self._may_ease_at = 0

    def _lane(self, name: str, app_id: int) -> Lane:
        return self._lanes.get(name) or self._lanes.setdefault(name, Lane(name, app_id))

    def _later(self, at: int, lane: Lane, what: list[Taken] | bool) -> None:
        heapq.heappush(self._ahead, (at, next(self._order), lane, what))

    def _line_up(self, lane: Lane, fresh: bool = False) -> None:
        if lane.due:
            self.to_claim.add(lane, fresh)
        if lane.pull_since is not None:
            self.to_pull.add(lane, fresh)

    def _rest(self, lane: Lane, until: int) -> None:
        if until > lane.rests_until:
            lane.rests_until = until
            self._later(until, lane, False)

    # What comes in

    def accept(self, ready: Iterable[Ticket], to_pull: Iterable[Ticket], batch: Batch) -> int:
        """Tickets that were read ahead. Returns how many are kept."""
        kept, pulls = 0, {(t.ready_at, t.lane, t.app_id) for t in to_pull}
        for ticket in ready:
            if self.room.try_to_hold(lane := self._lane(ticket.lane, ticket.app_id), ticket):
                if not (together := self._tickets_at.setdefault((ticket.ready_at, lane), [])):
                    self._later(ticket.ready_at, lane, together)
                together.append((ticket, batch))
                kept += 1
            else:
                pulls.add((ticket.ready_at, ticket.lane, ticket.app_id))
        for at, name, app_id in pulls:
            self._later(at, self._lane(name, app_id), True)
        return kept

    def want_pull(
        self, name: str, app_id: int, since: int, rescuing: bool = False, fresh: bool = True
    ) -> None:
        lane = self._lane(name, app_id)
        lane.rescuing = rescuing and (lane.rescuing or lane.pull_since is None)
        fresh = fresh and lane.pull_since is None
        lane.pull_since = min(since, lane.pull_since or since)
        self.to_pull.add(lane, fresh)

    def advance(self, now: int) -> None:
        """Line up what has fallen due."""
        while self._ahead and self._ahead[0][0] <= now:
            at, _, lane, what = heapq.heappop(self._ahead)
            if what is True:
                lane.pull_at = None if lane.pull_at == at else lane.pull_at
                self.want_pull(lane.name, lane.app_id, at)
            elif what is False:
                self._line_up(lane)
            else:
                if not lane.due:
                    self.to_claim.add(lane, fresh=True)
                lane.due.extend(self._tickets_at.pop((at, lane)))

    def next_time(self) -> int | None:
        return self._ahead[0][0] if self._ahead else None

    def tidy(self, now: int) -> None:
        """A few times a second. The lanes that wait for room which others hold get their chance here."""
        self._lanes = {name: lane for name, lane in self._lanes.items() if not lane.is_idle()}
        self.to_claim.age()
        self.to_pull.age()
        doubtful = []
        for lane in self._lanes.values():
            if lane.due:
                self._give_back_if_stalled(lane, now)
            if lane.waits_since() is not None and self.room.left_for(lane) > 0:
                self._line_up(lane)
                if self._is_doubtful(lane):
                    doubtful.append(lane)
        self._doubts.begin_period(doubtful)

    def forget_times(self, now: int) -> None:
        """The clock has stepped, so no lane should wait for a time that was reckoned before."""
        self._eased_until = self._may_ease_at = 0
        for lane in self._lanes.values():
            lane.claimed_at, lane.rests_until, lane.patient = 0, 0, False
            if lane.pull_at is not None:
                self.want_pull(lane.name, lane.app_id, now)
                lane.pull_at = None

    def backlogs(self) -> dict[str, int]:
        """The lanes that have due work, and since when it has waited."""
        return {name: at for name, lane in self._lanes.items() if (at := lane.waits_since()) is not None}

    def note_lag(self, started: int, milliseconds: float) -> None:
        """How long the loop took to come round after some calls were started.

        A call that falls due needs several such turns. So while other lanes may have one, rounds shrink until
        the turns are short, whatever it is that makes the calls dear.
        """
        if len(self._lanes) == 1:
            self._round = ROUND
        elif milliseconds > SHORT_TURN:
            self._round = max(SMALLEST_ROUND, int(self._round * max(0.5, SHORT_TURN / milliseconds)))
        else:
            # It grows only by being used, so that a burst beside others begins with small rounds.
            self._round = min(ROUND, max(2 * started, FIRST_ROUND), self._round + SMALLEST_ROUND)

    def note_delay(self, milliseconds: int, now: int) -> None:
        """A failure costs several successes, so floods of them rest while others wait, but never for long."""
        if milliseconds > NOTICEABLE_DELAY and now >= self._may_ease_at:
            self._eased_until = now + (rest := min(3 * milliseconds, REST))
            self._may_ease_at = self._eased_until + rest // 4

    def _give_back_if_stalled(self, lane: Lane, now: int) -> None:
        oldest = lane.due[0][0].ready_at
        if now - max(oldest, lane.claimed_at) > STALLED or now - oldest > STALE:
            while lane.due and now - lane.due[0][0].ready_at > STALLED:
                self.room.take(lane)[1].count("left_in_sql")
            self.want_pull(lane.name, lane.app_id, oldest, fresh=False)

    def _room_now(self, lane: Lane, wanted: int, now: int) -> int:
        if lane.failures_in_a_row >= FLOOD and now < self._eased_until:
            self._rest(lane, self._eased_until)
        room = self.room.left_for(lane)
        if room <= 0 or now < lane.rests_until:
            return 0
        if room < min(wanted, lane.busy) and now - lane.claimed_at < PATIENCE:
            if not lane.patient:
                lane.patient = True
                self._later(lane.claimed_at + PATIENCE, lane, False)
            return 0
        lane.patient = False
        return min(room, wanted)

    def _is_doubtful(self, lane: Lane) -> bool:
        return not lane.answers and self.room.holds_much(lane.app_id)

    def _must_give_way(self, lane: Lane, now: int) -> bool:
        """An app that holds much adds no calls to those that hang while a lane that answers has a backlog."""
        return self.room.holds_much(lane.app_id) and 0 <= now - self._answering_backlog_at < REST

    def _serve(self, lane: Lane, part: int, serve: Callable[[Lane, int], int], now: int) -> int:
        """Returns how much of the round it has cost."""
        if (cost := lane.cost()) > 1 and self._must_give_way(lane, now):
            return 0
        part = max(part // cost, 1)
        if not self._is_doubtful(lane):
            used = serve(lane, part)
        elif tries := self._doubts.tries_of(lane, now):
            self._doubts.spend(lane, used := serve(lane, min(part, tries)))
        else:
            return 0
        if used and lane.earned > 1 and lane.due:
            self._answering_backlog_at = now
        return cost * used

    def _offer(
        self,
        turns: Turns,
        serve: Callable[[Lane, int], int],
        now: int,
        held_back: Collection[int],
        express: bool,
    ) -> None:
        def may_go(app_id: int) -> bool:
            if app_id in held_back or (express and self.room.held_by(app_id) >= LITTLE):
                return False
            return self.room.of_app(app_id) > 0

        size = min(self._round, LITTLE) if express else self._round
        turns.round(size, may_go, lambda lane, part: self._serve(lane, part, serve, now))

    # Claiming what was read ahead

    def next_claims(self, now: int, held_back: Collection[int] = (), express: bool = False) -> list[Taken]:
        """One round. Its room is taken until `claimed` or `call_ended` frees it."""
        taken: list[Taken] = []
        served: list[Lane] = []

        def serve(lane: Lane, part: int) -> int:
            if not lane.due or (lane.pull_since or now) < lane.due[0][0].ready_at - PULL_FIRST:
                return 0
            if not (room := self._room_now(lane, min(part, len(lane.due)), now)):
                return 0
            weight = 0
            while lane.due and weight < room:
                ticket, batch = each = self.room.take(lane)
                if rules.may_start_alone(ticket, now):
                    taken.append(each)
                    weight += ticket.weight
                else:
                    batch.count("left_in_sql")
                    self.want_pull(lane.name, lane.app_id, ticket.ready_at)
            self.room.occupy(lane, weight)
            lane.claimed_at = now
            served.append(lane)
            return weight

        self._offer(self.to_claim, serve, now, held_back, express)
        for lane in served:
            self._line_up(lane)
        return taken

    def claimed(self, taken: Iterable[Taken], won: Iterable[Ticket]) -> list[Taken]:
        """Returns those to send. The others have changed since they were read, or someone else has them."""
        winners, sending = set(map(id, won)), []
        for each in taken:
            if id(ticket := each[0]) in winners:
                sending.append(each)
            else:
                self.room.occupy(self._lanes[ticket.lane], -ticket.weight)
                each[1].count("left_in_sql")
                self.want_pull(ticket.lane, ticket.app_id, ticket.ready_at)
        return sending

    # Pulling

    def next_pulls(self, now: int, held_back: Collection[int] = (), express: bool = False) -> list[Pull]:
        """One round. Its room is taken until `pulled` frees it."""
        pulls: list[Pull] = []

        def serve(lane: Lane, part: int) -> int:
            if lane.pull_since is None or (lane.due and lane.due[0][0].ready_at <= lane.pull_since):
                return 0
            if room := self._room_now(lane, min(part, lane.pull_size), now):
                room -= room // 4  # what falls due meanwhile must not wait for this
                pulls.append(Pull(lane, room, lane.rescuing))
                lane.pull_since, lane.rescuing = None, False
                self.room.occupy(lane, room)
            return room

        self._offer(self.to_pull, serve, now, held_back, express)
        return pulls

    def pulled(self, pulls: Collection[Pull], pulled: Pulled, now: int) -> None:
        rescuing = set()
        for lane, room, was_rescuing in pulls:
            self.room.occupy(lane, -room)
            rescuing |= {lane.name} if was_rescuing else set()
            if lane.name in pulled.more_since:
                lane.pull_size = min(4 * lane.pull_size, ROUND)
                self.want_pull(
                    lane.name, lane.app_id, pulled.more_since[lane.name], was_rescuing, fresh=False
                )
            elif lane.name in pulled.again_at:
                at = max(pulled.again_at[lane.name], now + SOONEST_PULL)
                if lane.pull_at is None or at < lane.pull_at:
                    lane.pull_at = at
                    self._later(at, lane, True)
            else:
                lane.pull_size = max(lane.pull_size // 4, FIRST_PULL)
            self._line_up(lane)
        for ticket in pulled.claimed:
            lane = self._lanes[ticket.lane]
            ticket.rescued, lane.claimed_at = ticket.lane in rescuing, now
            self.room.occupy(lane, ticket.weight)

    # Calls

    def call_ended(self, ticket: Ticket, duration: int | None, now: int, failed: bool = False) -> None:
        """`duration` is None if no call was made."""
        lane = self._lanes[ticket.lane]
        self.room.occupy(lane, -ticket.weight)
        if duration is None:
            self._rest(lane, now + REST)
        else:
            was_doubtful = self._is_doubtful(lane)
            self.room.note_call(lane, duration, failed)
            if was_doubtful and lane.answers:
                for other in self._doubts.allow(TRIES_FOR_AN_ANSWER):
                    self._line_up(other)
        self._line_up(lane)
