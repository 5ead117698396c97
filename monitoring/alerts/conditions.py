"""Incidents that last as long as something is so, such as a missing role or overdue timers."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from monitoring import broker, health
from monitoring.alerts import incidents
from monitoring.alerts.messages import FAILURE, SUCCESS, WARNING, Message, counted, link, plain, span
from monitoring.models import Incident
from timers.process import Trouble
from timers.store import databases, leases, sql
from timers.store.queries import backlog, processes, upcoming
from timers.timing.durations import DAY, MINUTE, SECOND

# A restart is no incident.
LASTED = 10 * SECOND
# A burst is worked off sooner than this.
OVERDUE = 30 * SECOND
# Executions of each app. A database that is behind must not be slowed by counting.
OVERDUE_COUNTED = 5000
# Time for a lost machine to be replaced. After it, the cluster is taken to have shrunk.
DEATH_REMEMBERED = 10 * MINUTE

# For each kind that could be checked: its alerts, by app.
Found = dict[str, dict[int | None, Message]]


def _none_alive(role: str, loss: str, now: int) -> Iterator[Message]:
    if not any(node.role == role for node in processes.recent_nodes(now)):
        yield Message(FAILURE, f"No {role} is alive", f"{loss} until one starts. Nothing is lost.\n{link()}")


def _dead(role: str, now: int) -> Iterator[Message]:
    own = [node for node in processes.recent_nodes(now - DEATH_REMEMBERED) if node.role == role]
    if dead := [node for node in own if node.alive_until <= now]:
        first_death = min(node.alive_until for node in dead) - leases.LEASE
        if sum(node.started_at > first_death for node in own) < len(dead):
            names = plain(", ".join(node.name.partition("@")[2] for node in dead))
            body = f"Died: {names}. The work goes on with {counted(len(own) - len(dead), role)}.\n{link()}"
            yield Message(WARNING, f"A {role} died and was not replaced", body)


def _stuck(now: int) -> Iterator[Message]:
    if stages := health.first_stuck_stage(processes.recent_nodes(now)):
        yield Message(FAILURE, "A stage is stuck", f"{' '.join(stages)} The log has the cause.\n{link()}")


def _broker_away(now: int) -> Iterator[Message]:
    if databases.current() in broker.one_database_of_each() and broker.problem():
        body = "Timers still fire, from the database, up to a second late. Housekeeping waits."
        yield Message(WARNING, "Redis does not answer", f"{body} 'xtimer status' names the cause.\n{link()}")


def _overdue(now: int) -> Iterator[Message]:
    overdue = backlog.overdue(now - OVERDUE, OVERDUE_COUNTED)
    for app_id, app in incidents.app_names(overdue).items():
        late, page = overdue[app_id], link(f"timers/execution/?app={app_id}&state=pending")
        title = (
            f"{counted(late.number, 'execution')}{' or more' * late.at_least} of {app} should have started"
        )
        yield Message(
            FAILURE, title, f"The oldest is {span(now - (late.since or now))} overdue.\n{page}", app_id
        )


def _unplannable(now: int) -> Iterator[Message]:
    timers = upcoming.unplannable(now)
    numbers, examples = Counter(each.app_id for each in timers), {each.app_id: each for each in timers}
    for app_id, app in incidents.app_names(numbers).items():
        timer, page = examples[app_id], link(f"timers/timer/?app={app_id}")
        body = f"For example {plain(timer.name)}: {plain(timer.error)}\n{page}"
        yield Message(
            FAILURE, f"{counted(numbers[app_id], 'timer')} of {app} cannot be planned", body, app_id
        )


def _no_holiday_data(now: int) -> Iterator[Message]:
    examples = upcoming.without_holiday_data(now)
    for app_id, app in incidents.app_names(examples).items():
        timer, warning = examples[app_id]
        body = f"For example {plain(timer)}: {warning}\n{link(f'timers/calendar/?app={app_id}')}"
        yield Message(WARNING, f"Holiday data is missing for timers of {app}", body, app_id)


class Condition(NamedTuple):
    check: Callable[[int], Iterator[Message]]
    ending: str
    # While one of these kinds is found, this one is not told as well, and does not end.
    follows_from: Sequence[str] = ()
    # For a check that reads much, and whose answer changes slowly.
    checked_every: int = 0
    remind_after: int = incidents.REMIND_AFTER


CONDITIONS = {
    "no worker": Condition(
        partial(_none_alive, "worker", "No call is made"), "Recovered: a worker is alive again"
    ),
    "no dispatcher": Condition(
        partial(_none_alive, "dispatcher", "No new due time is planned"),
        "Recovered: a dispatcher is alive again",
    ),
    **{
        f"dead {role}": Condition(
            partial(_dead, role),
            f"Closed: the {role} that died was replaced, or is no longer waited for",
            follows_from=[f"no {role}"],
        )
        for role in ("worker", "dispatcher")
    },
    "stuck": Condition(
        _stuck, "Recovered: work passes through every stage again", ["no worker", "no dispatcher"]
    ),
    "broker": Condition(_broker_away, "Recovered: Redis answers again"),
    "overdue": Condition(
        _overdue, "Recovered: the timers of {app} are on time again", ["no worker", "no dispatcher"]
    ),
    "unplannable": Condition(
        _unplannable, "Recovered: every timer of {app} can be planned again", checked_every=30 * SECOND
    ),
    # It may last for months, and the cure is up to the data's publishers.
    "holiday data": Condition(
        _no_holiday_data,
        "Recovered: no timer of {app} lacks holiday data",
        checked_every=10 * MINUTE,
        remind_after=7 * DAY,
    ),
}


class Checks:
    """They run outside any transaction. One that fails holds up no other."""

    def __init__(self) -> None:
        self._found: Found = {}
        self._checked_at = Counter[str]()
        self._troubles = {kind: Trouble(f"The check for '{kind}'") for kind in CONDITIONS}

    def run(self, now: int) -> Found:
        for kind, condition in CONDITIONS.items():
            if abs(now - self._checked_at[kind]) >= condition.checked_every:
                self._checked_at[kind] = now
                try:
                    self._found[kind] = {alert.app_id: alert for alert in condition.check(now)}
                    self._troubles[kind].passed()
                except Exception as error:
                    self._found.pop(kind, None)
                    self._troubles[kind].failed(error)
                    sql.disconnect()
        return self._found


def judge(found: Found, now: int) -> Iterator[Message]:
    known = {(each.kind, each.app_id): each for each in incidents.of_kinds(list(found))}
    present = {(kind, app_id): alert for kind in found for app_id, alert in found[kind].items()}
    lasting, over = [], []
    for key in {**known, **present}:
        kind, app_id = key
        incident = known.get(key) or Incident(kind=kind, app_id=app_id, began_at=now, seen_at=now)
        explained = any(found.get(cause) for cause in CONDITIONS[kind].follows_from)
        if key in present and not explained:
            lasting.append(incident)
            yield from _continue(incident, present[key], now)
        elif incident.told_at is None or (not explained and now - incident.seen_at >= incidents.QUIET):
            over.append(incident)
    apps = incidents.app_names(each.app_id for each in over)
    for each in over:
        if each.told_at is not None:
            title = CONDITIONS[each.kind].ending.format(app=apps.get(each.app_id or 0, ""))
            yield Message(
                SUCCESS, title, f"It lasted {span(each.seen_at - each.began_at)}.\n{link()}", each.app_id
            )
    incidents.write(lasting, over)


def _continue(incident: Incident, alert: Message, now: int) -> Iterator[Message]:
    if incident.told_at is None:
        if now - incident.seen_at > 2 * LASTED:  # nobody was looking, so it may have passed in between
            incident.began_at = now
        if now - incident.began_at >= LASTED:
            incident.told_at = now
            yield alert
    elif now - incident.told_at >= CONDITIONS[incident.kind].remind_after:
        incident.told_at = now
        yield alert.as_reminder()
    incident.seen_at = now


def retold(told: Sequence[Incident], now: int) -> Iterator[Message]:
    """For an app's address that was added after these were told."""
    for each in told:
        if each.kind in CONDITIONS:
            yield from (alert for alert in CONDITIONS[each.kind].check(now) if alert.app_id == each.app_id)
