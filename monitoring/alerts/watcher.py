"""The two loops of the alerts: one sends, and one looks for incidents, so a slow look holds up no message.

Every role runs them for each database that it uses, and the watcher that holds the lease does the work.
They are no Celery tasks, because they must outlive the workers and Redis. What they know is in the database
and changes under one lock, so an incident is recorded once even if two believe that they lead.
"""

import logging
import threading
import time
from collections.abc import Sequence

from monitoring.alerts import conditions, deadlines, destinations, incidents, outbox
from monitoring.alerts.database_outage import Outage
from monitoring.alerts.messages import Message
from timers import process
from timers.store import clock, databases, heartbeats, leases, sql
from timers.store.queries import processes

log = logging.getLogger(__name__)

LEADER, DEPUTY = "alerts", "alerts-deputy"
# Looking takes time from a worker's calls. While one leads, any other watcher holds this to relieve it.
STANDBY = "alerts-standby"
IN_WORKER = "worker"
# The second hands a freed place on promptly.
TICK_SECONDS, TICK_WHILE_SENDING_SECONDS = heartbeats.RENEWAL / 1000, 0.2
# A look reads the counts of all apps.
LOOK_SECONDS = 4


def steady_now() -> int:
    return int(time.monotonic() * 1000)


def _machine(name: str) -> str:
    return name.partition("@")[2].partition(":")[0]


@sql.transaction
def _record(found: conditions.Found, seen: destinations.Look | None, now: int) -> list[Message]:
    incidents.lock()
    messages = [
        *conditions.judge(found, now),
        *(destinations.record(seen) if seen else ()),
        *deadlines.tell(now),
    ]
    if databases.SEVERAL:
        place = f" (database {databases.current()})"
        messages = [each if each.app_id else each._replace(title=each.title + place) for each in messages]
    outbox.add(messages, now)
    return messages


class Watcher:
    def __init__(self, in_worker: bool = False) -> None:
        self._in_worker = in_worker
        self.name = heartbeats.new_name(IN_WORKER if in_worker else "watcher")
        self._outbox = outbox.Outbox(lambda: leases.hold(LEADER, self.name, clock.now()))
        self._outage, self._checks = Outage(self.name), conditions.Checks()
        self._leads = self._deputises = False

    def send(self) -> float:
        try:
            now = clock.now()
            self._take_position(now)
        except sql.DatabaseAway:
            sql.disconnect()
            now, leads = int(time.time() * 1000), False
            message = self._outage.database_failed(self._leads or self._deputises, steady_now())
        else:
            leads, message = self._leads, self._outage.database_answered(steady_now())
        if message:
            log.warning("Alert: %s", message.title)
            self._outbox.add_unstored(message, now)
        self._outbox.send(leads, now, steady_now())
        # Not with a message under way, which the next leader would send again.
        if leads and not self.is_sending() and self._gives_way(now):
            leases.release(LEADER, self.name)
            self._leads = False
        return TICK_WHILE_SENDING_SECONDS if self.is_sending() else TICK_SECONDS

    def is_sending(self) -> bool:
        return self._outbox.sender.is_busy()

    def look(self) -> float:
        if not self._leads:
            sql.disconnect()
            return TICK_SECONDS
        found, now, seen = self._checks.run(clock.now()), clock.now(), None
        try:
            seen = destinations.look(now)
        finally:  # a stuck stage must be told even if its tables cannot be read
            for message in _record(found, seen, now):
                log.warning("Alert: %s", message.title)
        return LOOK_SECONDS

    def _take_position(self, now: int) -> None:
        leader = processes.lease_holder(LEADER, now)
        may_lead = leader == self.name or not (leader or self._gives_way(now))
        self._leads = may_lead and leases.hold(LEADER, self.name, now)
        if leader.partition("@")[0] == IN_WORKER and not self._in_worker:
            leases.hold(STANDBY, self.name, now)
        elsewhere = _machine(leader) not in ("", _machine(self.name))
        self._deputises = elsewhere and leases.hold(DEPUTY, self.name, now)

    def _gives_way(self, now: int) -> bool:
        return self._in_worker and bool(processes.lease_holder(STANDBY, now))


def start(stop: threading.Event, names: Sequence[str] = databases.NAMES, in_worker: bool = False) -> None:
    """Nothing waits for it to end: its lease runs out, and what it had yet to send is the next leader's."""
    for name in names:
        with databases.use(name):
            watcher = Watcher(in_worker)
            process.start("Sending alerts", watcher.send, stop)
            process.start("Looking for incidents", watcher.look, stop)
