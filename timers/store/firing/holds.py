"""Which calls wait for a hold.

A hold changes no execution when it is set or ends. A pull moves a due execution that it covers into its
line, a lane that acts as a throttle: paused while the hold lasts, and then at the rate of its release.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from timers.errors import Invalid
from timers.models import Endpoint, Hold, State
from timers.models.app import BY_NAME, ENDPOINT_HOST, HOST_LENGTH
from timers.store import sql
from timers.store.firing import lanes, planning, wakeups
from timers.store.firing.lanes import Route
from timers.store.firing.tickets import Ticket
from timers.targets import target_type


def is_at(destination: str, host: str) -> bool:
    """As the lists' filter: a host without a port has all ports."""
    if destination.startswith(BY_NAME) and not destination.partition(":")[2].isdigit():
        return destination == host
    return f"{destination.lower()}:".startswith(f"{host}:")


def _destinations(ticket: Ticket) -> list[str]:
    with suppress(Invalid):  # its type is not installed, which its attempt will say
        if ticket.target:
            target = json.loads(ticket.target)
            return target_type(target["type"]).alternatives(target, ticket.part_index) or [ticket.host]
    return [ticket.host]


def _strictness(hold: Hold, now: int) -> tuple[float, ...]:
    if hold.state(now) == "holding":
        return 1, hold.ends_at or math.inf, -hold.pk
    return 0, -(hold.per_second or 0), -len(hold.host or ""), -hold.pk


def _delays(hold: Hold, ticket: Ticket) -> bool:
    """Whether the call must take its turn, once the hold has ended."""
    gathered = hold.drained_at is None or ticket.ready_at <= hold.drained_at
    return bool(hold.per_second) and gathered and not ticket.released


class Holds:
    """Those of some tickets' apps. For apps that have none, this makes no query."""

    def __init__(self, some: Iterable[Ticket], now: int) -> None:
        self.now = now
        self._of_app: dict[int, list[Hold]] = defaultdict(list)
        self._covering: dict[tuple[int, str], list[Hold]] = {}
        apps, endpoints = set(), set()
        for ticket in some:
            if ticket.app_has_holds:
                apps.add(ticket.app_id)
                if ticket.host.startswith(ENDPOINT_HOST):
                    endpoints.add(ticket.host.removeprefix(ENDPOINT_HOST))
        for hold in Hold.objects.filter(app__in=apps) if apps else ():
            self._of_app[hold.app_id].append(hold)
        rows = Endpoint.objects.filter(app__in=apps, name__in=endpoints) if endpoints else None
        self._behind = {
            (app_id, ENDPOINT_HOST + name): host
            for app_id, name, host in (() if rows is None else rows.values_list("app", "name", "host"))
        }

    def _on(self, app_id: int, destination: str) -> list[Hold]:
        if (key := (app_id, destination)) not in self._covering:
            places = destination[:HOST_LENGTH], self._behind.get(key, "")
            self._covering[key] = [
                hold
                for hold in self._of_app[app_id]
                if hold.host is None or any(is_at(place, hold.host) for place in places)
            ]
        return self._covering[key]

    def _in_the_way(self, ticket: Ticket, destination: str) -> Hold | None:
        """One that lasts, or else the slowest release."""
        found = [
            hold
            for hold in self._on(ticket.app_id, destination)
            if (state := hold.state(self.now)) == "holding"
            or (state == "releasing" and _delays(hold, ticket))
        ]
        return max(found, key=lambda hold: _strictness(hold, self.now), default=None)

    def first_start(self, ticket: Ticket) -> float:
        """From when a hold may concern this ticket."""
        starts = (
            hold.starts_at or 0
            for destination in _destinations(ticket)
            for hold in self._on(ticket.app_id, destination)
            if hold.state(self.now) != "releasing" or _delays(hold, ticket)
        )
        return min(starts, default=math.inf)

    def line_for(self, ticket: Ticket) -> str | None:
        """The line in which it must wait. It also notes which of its destinations to pass over."""
        if not ticket.app_has_holds:
            return None
        ways = {each: self._in_the_way(ticket, each) for each in _destinations(ticket)}
        best = min(ways.values(), key=lambda hold: _strictness(hold, self.now) if hold else ())
        ticket.passed_over = tuple(each for each, hold in ways.items() if hold not in (None, best))
        return lanes.hold_lane(best.pk) if best else None


class Moves:
    """Locked executions that join a line or leave one, in a pull."""

    def __init__(self, due: Sequence[Ticket], now: int) -> None:
        self.now = now
        # The lanes that have more to start afterwards, each with its app.
        self.lanes: dict[str, int] = {}
        self.joined: set[str] = set()
        in_line = list({ticket.timer_id for ticket in due if lanes.hold_of(ticket.lane)})
        self._routes = {timer.id: timer.route for timer in planning.read(in_line)} if in_line else {}
        self._ids: dict[tuple[Route, str], list[str]] = defaultdict(list)

    def has_throttle(self, ticket: Ticket) -> bool:
        return lanes.throttle_of(self._routes[ticket.timer_id].lane) is not None

    def join(self, ticket: Ticket, line: str) -> None:
        oldest_first = "wake_at = CASE WHEN ready_at < wake_at THEN ready_at ELSE wake_at END"
        unheld = "reason = CASE WHEN held THEN NULL ELSE reason END, held = FALSE"
        changes = f", version = version + 1, released = NULL, announce_at = NULL, {oldest_first}, {unheld}"
        self._ids[Route(line, True), changes].append(ticket.id)
        self.lanes[line] = ticket.app_id
        self.joined.add(ticket.id)

    def leave(self, ticket: Ticket) -> None:
        """For one that this pull claims, ends or holds for another reason."""
        if lanes.hold_of(ticket.lane):
            self._ids[self._routes[ticket.timer_id], ""].append(ticket.id)

    def hand_back(self, ticket: Ticket, had_its_turn: bool) -> None:
        """To its own lane. It keeps its place in a throttle's, and in any other is not yet overdue."""
        changes = ", version = version + 1" + ", released = TRUE" * had_its_turn
        changes += "" if self.has_throttle(ticket) else f", wake_at = {self.now:d}"
        self._ids[route := self._routes[ticket.timer_id], changes].append(ticket.id)
        self.lanes[route.lane] = ticket.app_id

    def write(self) -> None:
        for (route, changes), ids in self._ids.items():
            sql.execute(
                f"UPDATE timers_execution {sql.using()} SET lane = %s, depends_on_others = %s{changes} "
                f"WHERE id IN {sql.ids(ids)}",
                route,
            )
        wakeups.add(
            [wakeups.Wakeup(State.PENDING.value, *each, self.now) for each in self.lanes.items()], self.now
        )
