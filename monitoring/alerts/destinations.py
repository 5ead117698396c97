"""Incidents of an app's calls to one destination: attempts keep failing, or executions fail for good.

Both are one incident, which is told again only when it gets much worse. A look takes up only those that
have new counts, or whose time to be judged has come. It reads without a lock, and is recorded only if no
other look was recorded meanwhile.
"""

import secrets
from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from monitoring.alerts import destination_messages, incidents, tally_changes
from monitoring.alerts.incidents import MARKER, QUIET, REMIND_AFTER
from monitoring.alerts.messages import Message
from monitoring.alerts.tally_changes import TALLIES_READ, Counts
from monitoring.models import Incident
from timers.models import Marker, State
from timers.store import sql
from timers.store.queries import failures
from timers.store.queries.tallies import Destination
from timers.timing.durations import DAY, HOUR, MINUTE, SECOND

# A burst is told when it has settled, so that the alert has its whole count.
SETTLED, SETTLED_AT_LATEST = 4 * SECOND, 20 * SECOND
# A receiver's restart takes less time, and one bad request fewer attempts.
KEEPS_FAILING_FOR, KEEPS_FAILING_ATTEMPTS = 30 * SECOND, 3
# A failure this soon after the last is the same trouble.
RELAPSE_WITHIN = 30 * MINUTE
# Longer than the default longest backoff: by then nothing is being retried.
QUIET_TO_FORGET = 3 * HOUR
# What nobody has replayed by the next day is not waited for.
RECHECKED_FOR = DAY
# An old, small incident must not hide a large one, nor a growing one be told at each look.
WORSE_FACTOR, WORSE_AFTER = 10, 5 * MINUTE


class Look(NamedTuple):
    at: int
    marker: str
    messages: list[Message]
    changed: list[Incident]
    over: list[Incident]
    tallies: list[tally_changes.Row]
    outdated_readings: list[int]


def _begin(destination: Destination, previous: Incident | None, now: int) -> Incident:
    # A timer that fails once a minute among good ones must not alert and recover once a minute.
    gap = now - previous.seen_at if previous else 0
    quiet = max(QUIET, 2 * gap if gap <= RELAPSE_WITHIN else 0)
    app_id, host = destination
    pk = previous.pk if previous else None
    return Incident(
        pk=pk,
        kind=incidents.DESTINATION,
        app_id=app_id,
        host=host,
        began_at=now,
        seen_at=now,
        quiet_needed=quiet,
    )


def _add(incident: Incident, gained: Counts, now: int) -> None:
    failed, failed_attempts, succeeded = gained
    if failed or failed_attempts:
        incident.seen_at = now
        incident.failed += failed
        incident.failed_attempts += failed_attempts
    if failed and incident.first_failed_at is None:
        incident.first_failed_at = now
    if succeeded:
        incident.succeeded += succeeded
        incident.succeeded_at = now


def _with_gains(
    known: dict[Destination, Incident], gains: dict[Destination, Counts], now: int
) -> list[Incident]:
    for destination, gained in gains.items():
        incident = known.get(destination)
        if incident is None or incident.ended_at is not None:
            if not (gained.failed or gained.failed_attempts):
                continue
            incident = known[destination] = _begin(destination, incident, now)
            # These successes may be older than the first failure.
            gained = gained._replace(succeeded=0)
        _add(incident, gained, now)
    return list(known.values())


def _alert_at(incident: Incident) -> float:
    if incident.first_failed_at is not None and not incident.failed_when_told:
        return min(incident.seen_at + SETTLED, incident.first_failed_at + SETTLED_AT_LATEST)
    if incident.told_at is None and incident.failed_attempts >= KEEPS_FAILING_ATTEMPTS:
        return incident.began_at + KEEPS_FAILING_FOR
    return inf


def _reminder_at(incident: Incident) -> float:
    much_worse = incident.failed >= WORSE_FACTOR * incident.failed_when_told > 0
    return (
        inf if incident.told_at is None else incident.told_at + (WORSE_AFTER if much_worse else REMIND_AFTER)
    )


def _recovery_at(incident: Incident) -> float:
    return incident.seen_at + incident.quiet_needed if incident.succeeded_at >= incident.seen_at else inf


def _end_at(incident: Incident) -> float:
    return (
        inf if incident.told_at is None else min(_recovery_at(incident), incident.seen_at + QUIET_TO_FORGET)
    )


def _next_judged_at(incident: Incident, now: int) -> int:
    if incident.ended_at is not None:
        return incident.recheck_at or incident.seen_at + RELAPSE_WITHIN + 1
    times = [_alert_at(incident), _reminder_at(incident), _end_at(incident)]
    if incident.told_at is None:
        # When to ask whether its retries are gone, as they are without a success if their timer is deleted.
        asked_at = (incident.began_at + KEEPS_FAILING_FOR, incident.seen_at + TALLIES_READ)
        times += [*(at for at in asked_at if at > now), incident.seen_at + QUIET_TO_FORGET]
    return int(min(times))


def _forgettable(judged: Sequence[Incident], now: int) -> set[Destination]:
    """Those that retries have mended before anyone was told, and those that ended long ago."""
    over, doubtful = set(), set()
    for each in judged:
        quiet = now - each.seen_at
        if each.ended_at is not None:
            if each.recheck_at is None and quiet > RELAPSE_WITHIN:
                over.add(each.destination)
        elif each.told_at is None and not each.failed:
            if (
                each.succeeded_at > each.seen_at
                or each.succeeded >= each.failed_attempts
                or quiet >= QUIET_TO_FORGET
            ):
                over.add(each.destination)
            elif now - each.began_at >= KEEPS_FAILING_FOR:
                doubtful.add(each.destination)
    # Tallies cannot show that a failure and its successful retry both came between two looks.
    return over | (doubtful - failures.retry_reasons(doubtful).keys())


def _alerts(told: Sequence[Incident]) -> list[Message]:
    apps = incidents.app_names(each.app_id for each in told)
    reasons = failures.failure_reasons({each.destination for each in told if each.failed})
    reasons |= failures.retry_reasons({each.destination for each in told if not each.failed})
    return [
        destination_messages.alert(each, apps.get(each.destination[0], ""), reasons.get(each.destination))
        for each in told
    ]


def retold(told: Sequence[Incident]) -> list[Message]:
    """For an address that was added after these were told."""
    return _alerts([each for each in told if each.kind == incidents.DESTINATION])


def _tell(told: Sequence[Incident], now: int) -> Iterator[Message]:
    for incident, alert in zip(told, _alerts(told), strict=True):
        yield alert if now >= _alert_at(incident) else alert.as_reminder()
        incident.told_at, incident.failed_when_told = now, incident.failed


def _left_waiting(ending: Sequence[Incident]) -> dict[Destination, State]:
    """The state of what has failed at each destination and is not yet made good."""
    counts = failures.counts_at({each.destination for each in ending})
    failed = {
        each.destination: State.FAILED
        for each in ending
        # Its own may lie beyond the search.
        if counts[each.destination].number or (counts[each.destination].at_least and each.failed)
    }
    return dict.fromkeys(failures.retry_reasons(counts.keys() - failed.keys()), State.PENDING) | failed


def _end(ending: Sequence[Incident], now: int) -> Iterator[Message]:
    """Ends those that are open, and looks again at what the others left waiting."""
    apps, left = incidents.app_names(each.app_id for each in ending), _left_waiting(ending)
    for incident in ending:
        app, waiting = apps.get(incident.destination[0], ""), left.get(incident.destination)
        if incident.ended_at is None:
            incident.ended_at = now
            silence = None if now >= _recovery_at(incident) else QUIET_TO_FORGET
            yield (
                destination_messages.unfinished(incident, app, waiting, silence)
                if waiting
                else destination_messages.ending(incident, app, silence)
            )
        elif not waiting:
            yield destination_messages.nothing_waits(incident, app)
        age = now - incident.ended_at
        # Ever more rarely, because some failures are never replayed.
        recheck_at = now + min(QUIET + age // 10, 5 * MINUTE)
        incident.recheck_at = recheck_at if waiting and age <= RECHECKED_FOR else None


def _judge(judged: Sequence[Incident], now: int) -> list[Message]:
    told, ending = [], []
    for incident in judged:
        if incident.ended_at is not None:
            if now >= (incident.recheck_at or inf):
                ending.append(incident)
        elif now >= min(_alert_at(incident), _reminder_at(incident)):
            told.append(incident)
        elif now >= _end_at(incident):
            ending.append(incident)
    messages = [*_tell(told, now), *_end(ending, now)]
    for incident in judged:
        incident.judge_at = _next_judged_at(incident, now)
    return messages


def look(now: int) -> Look:
    marker = Marker.objects.filter(name=MARKER).values_list("value", flat=True).first() or ""
    changed, totals = tally_changes.find(now, incidents.MOST_AT_ONCE)
    # Counts are read for both, so that none is judged without its latest failures.
    chosen = {*changed, *incidents.due(now, incidents.MOST_AT_ONCE)}
    gains, tallies = tally_changes.read(chosen, now)
    judged = _with_gains(incidents.at(chosen), gains, now)
    forgettable = _forgettable(judged, now)
    kept = [each for each in judged if each.destination not in forgettable]
    over = [each for each in judged if each.destination in forgettable]
    return Look(now, marker, _judge(kept, now), kept, over, totals + tallies, tally_changes.outdated(now))


@sql.transaction
def record(seen: Look) -> list[Message]:
    """The messages to send: none if another look came in between, which the next one makes up for."""
    if not (seen.changed or seen.over or seen.tallies or seen.outdated_readings):
        return []
    if (marker := incidents.lock()).value != seen.marker:
        return []
    incidents.write(seen.changed, seen.over)
    tally_changes.note(seen.tallies, seen.outdated_readings, seen.at)
    marker.value = secrets.token_hex(8)
    marker.save()
    return seen.messages
