"""Pulling lanes: judging what is due in them under locks, and claiming what may start.

One transaction serves many lanes with the same few statements, so their number costs no round trips.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from timers.messages import Message as _
from timers.store import sql
from timers.store.firing import claims, edit_propagation, lanes, rules, throttles, tickets
from timers.store.firing.holds import Holds, Moves
from timers.store.firing.throttles import Allowance
from timers.store.firing.tickets import Ticket
from timers.store.firing.transitions import Failure, Transitions

# A throttle's lane gives a few more than may start, since some will be skipped or held.
SPARE = 8


@dataclass
class Pulled:
    claimed: list[Ticket] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    # The lanes in which more may be due right away, and the time that it has waited since, at most.
    more_since: dict[str, int] = field(default_factory=dict)
    # The lanes that are worth another pull at a known time.
    again_at: dict[str, int] = field(default_factory=dict)
    # The lanes to which it has moved due executions, each with its app.
    fed_lanes: dict[str, int] = field(default_factory=dict)


def _lock_due(limits: Mapping[str, int]) -> tuple[list[str], int]:
    """The lanes' most overdue executions that no one else is looking at, and the time."""
    due = f"state = 'pending' AND wake_at <= {sql.now_sql()}"
    lock, if_locked = sql.for_update(skip_locked=True), ""
    if sql.is_mariadb():  # its locking scan would also hold the row after the range: the next to fall due
        row = f"timers_execution {sql.using()} WHERE id = e.id AND lane = e.lane AND {due}"
        lock, if_locked = "", f"AND (SELECT 1 FROM {row} {lock}) = 1"
    query = (
        f"SELECT id, {sql.now_sql()} FROM timers_execution e {sql.using('execution_by_state')} "
        f"WHERE lane = %s AND {due} {if_locked} ORDER BY wake_at, id LIMIT %s {lock}"
    )
    rows = sql.fetch_together([(query, pair) for pair in limits.items()])
    return [row[0] for row in rows], rows[-1][1] if rows else 0


def _load_what_fits(ids: list[str], rooms: Mapping[str, int]) -> tuple[list[Ticket], dict[str, list[Ticket]]]:
    """The tickets whose weight fits, and by lane all that were found. Both are in due order."""
    found: dict[str, list[Ticket]] = defaultdict(list)
    left, fitting = dict(rooms), []
    for ticket in sorted(claims.load(ids, f"{tickets.WEIGHT} = 1"), key=lambda ticket: ticket.wake_at):
        found[ticket.lane].append(ticket)
        if left[ticket.lane] > 0:
            left[ticket.lane] -= ticket.weight
            fitting.append(ticket)
    heavy = {t.id: t for t in tickets.load([t.id for t in fitting if t.target is None], "TRUE")}
    return [heavy.get(ticket.id, ticket) for ticket in fitting], found


def _choose(
    due: list[Ticket], allowances: Mapping[str, Allowance], lead: int, changes: Transitions, moves: Moves
) -> list[Ticket]:
    """Those that may start. The others are ended, held or moved, or stay in line."""
    edit_propagation.follow([ticket for ticket in due if ticket.outdated], changes)
    due = [ticket for ticket in due if not ticket.outdated]
    judge, holds, starting = rules.Judge(due, changes), Holds(due, changes.now), []
    opened = {ticket.id for ticket in claims.open_secrets(due)}
    for ticket in due:
        allowance, is_in_line = allowances.get(ticket.lane), lanes.hold_of(ticket.lane)
        if not judge.admits(ticket):
            moves.leave(ticket)
        elif (line := holds.line_for(ticket)) and line != ticket.lane:
            moves.join(ticket, line)
        elif is_in_line and not line:
            moves.hand_back(ticket, had_its_turn=False)
        elif ticket.id not in opened:
            changes.hold(ticket, _("Held: a worker's XTIMER_SECRET_KEY cannot decrypt its secrets."), 2000)
        elif allowance is None or allowance.count(lead):
            if allowance:
                ticket.delay, ticket.holds_a_place = allowance.spend(), allowance.places < math.inf
            if is_in_line and moves.has_throttle(ticket):
                moves.hand_back(ticket, had_its_turn=True)
            else:
                moves.leave(ticket)
                judge.note_start(ticket)
                starting.append(ticket)
    return starting


@sql.transaction
def pull(rooms: Mapping[str, int], worker: str, lead: int = 0) -> Pulled:
    """Claim as much of each lane as the worker has room for.

    A throttle also gives the calls of the next `lead` milliseconds, each with its delay. So its rate holds
    however long the next pull takes.
    """
    pulled = Pulled()
    if clogged := _pull(rooms, worker, lead, SPARE, pulled):
        _pull({lane: rooms[lane] for lane in clogged}, worker, lead, max(rooms.values()), pulled)
    return pulled


def _pull(rooms: Mapping[str, int], worker: str, lead: int, spare: int, pulled: Pulled) -> list[str]:
    """Returns the throttled lanes that gave only calls for a hold. Their other calls may be far behind."""
    allowances, contended = throttles.lock(rooms)
    limits = {lane: room for lane, room in rooms.items() if lane not in contended}
    for lane, allowance in allowances.items():
        limits[lane] = int(min(rooms[lane], (count := allowance.count(lead)) and count + spare))
    ids, now = _lock_due({lane: limit for lane, limit in limits.items() if limit})
    due, found = _load_what_fits(ids, rooms)
    # Waiting for a timer's lock here could deadlock with an edit, so its executions wait instead.
    ordered = {ticket.timer_id for ticket in due if rules.looks_at_siblings(ticket)}
    busy = ordered - tickets.lock_timers(ordered, skip_locked=True)
    changes, moves = Transitions(now), Moves(due, now)
    starting = _choose([t for t in due if t.timer_id not in busy], allowances, lead, changes, moves)
    moves.write()
    pulled.claimed += claims.claim(starting, worker, now, are_held=True)
    throttles.save(allowances)
    changes.write()
    pulled.failures += changes.failures
    pulled.fed_lanes |= moves.lanes

    claimed = {ticket.id for ticket in pulled.claimed}
    blocked = contended | {t.lane for t in due if t.timer_id in busy}
    blocked |= {ticket.lane for ticket in starting if ticket.id not in claimed}
    for lane in rooms:
        in_lane, throttle = found[lane], allowances.get(lane)
        if throttle and not throttle.count(lead):
            if (in_lane or not limits[lane]) and (at := throttle.renewed_at(lead)):
                pulled.again_at[lane] = at
        elif lane in blocked:
            # A millisecond for each row read in vain, or a locked backlog would be read over and over.
            pulled.again_at[lane] = now + throttles.STEP + sum(t.timer_id in busy for t in in_lane)
        elif in_lane and (len(in_lane) == limits[lane] or any(t.id not in claimed for t in in_lane)):
            pulled.more_since[lane] = in_lane[-1].wake_at
    full = [lane for lane in allowances if 0 < len(found[lane]) == limits[lane] < rooms[lane]]
    return [lane for lane in full if moves.joined.issuperset(ticket.id for ticket in found[lane])]
