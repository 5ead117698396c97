"""What is said about a destination. `silence` is how long no call was made, or None if calls succeed."""

from urllib.parse import urlencode

from monitoring.alerts.messages import FAILURE, SUCCESS, WARNING, Message, counted, link, plain, span
from monitoring.models import Incident
from timers import timing
from timers.models import State


def _list_of(incident: Incident, state: State) -> str:
    listed = "retrying" if state == State.PENDING else state
    query = urlencode({"app": incident.app_id, "host": incident.host, "state": listed, "exact": "on"})
    return link(f"timers/execution/?{query}")


def alert(incident: Incident, app: str, reason: str | None) -> Message:
    host, state = plain(incident.host), State.FAILED if incident.failed else State.PENDING
    if incident.failed:
        level, title = FAILURE, f"{counted(incident.failed, 'execution')} of {app} failed for good at {host}"
    else:
        level, title = WARNING, f"Calls of {app} to {host} keep failing, and are being retried"
    lines = [
        f"Since {timing.format_instant(incident.began_at)}: "
        f"{counted(incident.failed_attempts, 'failed attempt')}, {incident.succeeded:,} succeeded.",
        *([f"For example: {plain(reason)}"] if reason else []),
        _list_of(incident, state),
    ]
    return Message(level, title, "\n".join(lines), incident.app_id)


def unfinished(incident: Incident, app: str, waiting: State, silence: int | None) -> Message:
    """Another timer's success does not do the work of the one that failed, so this is no all-clear."""
    host = plain(incident.host)
    if waiting == State.FAILED:
        title = f"Needs attention: executions of {app} failed for good at {host}"
        rest = "xtimer does not send these again by itself. Replay those that are still failed:"
    else:
        title = f"Still being retried: calls of {app} to {host}"
        rest = "These wait for their next attempt:"
    others = f"No call was made for {span(silence)}." if silence else "Other calls get through."
    page = _list_of(incident, waiting)
    return Message(WARNING, title, f"{others} {rest} {page}", incident.app_id)


def ending(incident: Incident, app: str, silence: int | None) -> Message:
    calls = f"calls of {app} to {plain(incident.host)}"
    title = f"Closed: {calls} have stopped" if silence else f"Recovered: {calls} succeed again"
    body = (
        f"In {span(incident.seen_at - incident.began_at)}, {counted(incident.failed_attempts, 'attempt')} "
        f"failed and {counted(incident.failed, 'execution')} failed for good."
    )
    if silence:
        body += f" None has failed or succeeded for {span(silence)}."
    return Message(WARNING if silence else SUCCESS, title, body, incident.app_id)


def nothing_waits(incident: Incident, app: str) -> Message:
    title = f"Recovered: no failure of {app} at {plain(incident.host)} waits any more"
    return Message(SUCCESS, title, link(), incident.app_id)
