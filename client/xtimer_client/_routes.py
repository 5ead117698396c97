"""Each method of the clients as the request that it makes, and whether that is safe to send twice."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, Unpack
from urllib.parse import parse_qs, quote, urlsplit
from uuid import uuid4

from . import definitions as d
from ._exchange import Exchange, Listing, T
from ._values import definition, name_of, names_of
from .callbacks import Callback
from .errors import XtimerError
from .records import Attempt, DeleteOutcome, Difference, Execution, Preview, Replay, Timer

Json = dict[str, Any]


def _path(collection: str, name: d.Name, action: str = "") -> str:
    name = name_of(name)
    # Once the URL is normalised or unescaped, these would name another route.
    if name in ("", ".", "..") or "/" in name:
        raise XtimerError(f"name: {name!r} is empty, only dots, or contains a slash.")
    return f"/{collection}/{quote(name, safe='')}/{action}".rstrip("/")


def _counts_from_now(timer: Mapping[str, Any]) -> bool:
    """A second copy of such a request would re-arm a timer that the first copy may already have fired."""
    schedule = timer.get("schedule")
    return isinstance(schedule, Mapping) and "after" in schedule


def _count(reply: Json) -> int:
    return reply["count"]


def _nothing(reply: Any) -> None:
    return None


def _on_timer(
    method: str,
    name: d.Name,
    action: str,
    read: Callable[[Any], T],
    *,
    if_match: str | None = None,
    traceparent: str | None = None,
    tracestate: str | None = None,
    repeatable: bool = True,
    **more: Any,
) -> Exchange[T]:
    if if_match == "":
        raise XtimerError("if_match: is empty. Give the `etag` of a timer from `get`, or '*'.")
    return Exchange(
        method,
        _path("timers", name, action),
        read,
        headers={"If-Match": if_match, "traceparent": traceparent, "tracestate": tracestate},
        # A second copy would take the first one's change for someone else's.
        repeatable=repeatable and if_match is None,
        hurried=True,
        tagged=True,
        **more,
    )


def _write(method: str, name: d.Name, timer: Mapping[str, Any], **more: Any) -> Exchange[Timer]:
    return _on_timer(
        method,
        name,
        "",
        Timer.from_json,
        body=definition(timer),
        repeatable=not _counts_from_now(timer),
        **more,
    )


def create(
    name: d.Name | None = None,
    *,
    schedule: d.Schedule,
    target: d.Target,
    traceparent: str | None = None,
    tracestate: str | None = None,
    **options: Unpack[d.TimerOptions],
) -> Exchange[Timer]:
    """Create a timer once. The same definition again changes nothing; another raises Conflict."""
    # Naming it here lets the service recognise a retry.
    name = uuid4().hex if name is None else name_of(name)
    timer = definition({"name": name, "schedule": schedule, "target": target, **options})
    trace = {"traceparent": traceparent, "tracestate": tracestate}
    return Exchange("POST", "/timers", Timer.from_json, timer, headers=trace, hurried=True)


def set_timer(
    name: d.Name,
    *,
    schedule: d.Schedule,
    target: d.Target,
    if_match: str | None = None,
    traceparent: str | None = None,
    tracestate: str | None = None,
    **options: Unpack[d.TimerOptions],
) -> Exchange[Timer]:
    """Create or replace a timer. `after` counts anew, which pushes a deadline back."""
    timer = {"schedule": schedule, "target": target, **options}
    return _write("PUT", name, timer, if_match=if_match, traceparent=traceparent, tracestate=tracestate)


def update(
    name: d.Name,
    *,
    if_match: str | None = None,
    traceparent: str | None = None,
    tracestate: str | None = None,
    **changes: Unpack[d.TimerChanges],
) -> Exchange[Timer]:
    """Replace the given top-level fields."""
    return _write("PATCH", name, changes, if_match=if_match, traceparent=traceparent, tracestate=tracestate)


def get(name: d.Name) -> Exchange[Timer]:
    return _on_timer("GET", name, "", Timer.from_json)


def delete(name: d.Name, *, if_match: str | None = None) -> Exchange[DeleteOutcome]:
    """Delete a timer. After "in_flight", the receiver may have acted, or may still."""
    return _on_timer(
        "DELETE", name, "", lambda reply: reply["outcome"], if_match=if_match, if_gone=lambda: "unknown"
    )


def pause(name: d.Name, *, if_match: str | None = None) -> Exchange[Timer]:
    return _on_timer("POST", name, "pause", Timer.from_json, if_match=if_match)


def resume(name: d.Name, *, if_match: str | None = None) -> Exchange[Timer]:
    return _on_timer("POST", name, "resume", Timer.from_json, if_match=if_match)


def run(
    name: d.Name,
    *,
    traceparent: str | None = None,
    tracestate: str | None = None,
    **parameters: Unpack[d.RunParameters],
) -> Exchange[Execution]:
    """Start one extra execution now. It alone sends `parameters` in place of the target's own."""
    body = parameters or None
    return _on_timer(
        "POST",
        name,
        "run",
        Execution.from_json,
        body=body,
        traceparent=traceparent,
        tracestate=tracestate,
        repeatable=False,
    )


def backfill(
    name: d.Name, *, start: d.InstantOrDate, end: d.InstantOrDate, dry_run: bool = False
) -> Exchange[int]:
    """Run past due times, and give their number."""
    body = {"start": start, "end": end, "dry_run": dry_run}
    return Exchange("POST", _path("timers", name, "backfill"), _count, body, repeatable=dry_run)


def batch(
    *,
    put: Iterable[d.TimerDefinition] = (),
    patch: Iterable[d.TimerPatch] = (),
    delete: d.Name | Iterable[d.Name] = (),
    dry_run: bool = False,
) -> Exchange[dict[str, str]]:
    """Set, change and delete up to 1,000 timers, all or nothing. Gives each name's outcome."""
    put, patch = list(map(definition, put)), list(map(definition, patch))
    return Exchange(
        "POST",
        "/batch",
        lambda reply: {result["name"]: result["outcome"] for result in reply["results"]},
        {"put": put, "patch": patch, "delete": names_of(delete), "dry_run": dry_run},
        repeatable=dry_run or not any(map(_counts_from_now, [*put, *patch])),
    )


def bulk(
    action: Literal["pause", "resume", "delete"],
    *,
    all: bool = False,
    dry_run: bool = False,
    **filters: Unpack[d.BulkFilters],
) -> Exchange[int]:
    """Act on every matching timer, and give the number that changed. It needs a filter, or `all`."""
    labels = {"label": names_of(filters["label"])} if filters.get("label") else {}
    return Exchange(
        "POST",
        "/bulk",
        _count,
        {**definition(filters), **labels, "action": action, "all": all, "dry_run": dry_run},
    )


def compare(timers: Iterable[d.TimerDefinition]) -> Exchange[list[Difference]]:
    """What setting up to 1,000 timers would change, field by field. Nothing is changed."""
    body = {"put": list(map(definition, timers)), "dry_run": True}
    return Exchange("POST", "/batch", lambda reply: list(map(Difference.from_json, reply["results"])), body)


def timers(**filters: Unpack[d.TimerFilters]) -> Listing[Timer]:
    """Every matching timer, fetched `limit` at a time."""
    return Listing("/timers", Timer.from_json, filters)


def executions(**filters: Unpack[d.ExecutionFilters]) -> Listing[Execution]:
    """Every matching execution, fetched `limit` at a time."""
    return Listing("/executions", Execution.from_json, filters)


def execution(execution_id: str) -> Exchange[Execution]:
    """One execution with its latest 100 attempts."""
    return Exchange("GET", _path("executions", execution_id), Execution.from_json)


def attempts(execution_id: str, *, limit: int = 100) -> Listing[Attempt]:
    """Every attempt of an execution, the first one first, fetched `limit` at a time."""
    return Listing(_path("executions", execution_id, "attempts"), Attempt.from_json, {"limit": limit})


def retry(execution_id: str) -> Exchange[Execution]:
    """Send a finished execution again, under its old id."""
    return Exchange("POST", _path("executions", execution_id, "retry"), Execution.from_json, repeatable=False)


def cancel(execution_id: str) -> Exchange[Execution]:
    """End an unfinished execution. A call that is under way ends by itself."""
    return Exchange(
        "POST", _path("executions", execution_id, "cancel"), Execution.from_json, repeatable=False
    )


def replay(*, dry_run: bool = False, **options: Unpack[d.ReplayOptions]) -> Exchange[int]:
    """Send failed executions again or, with `retrying`, those that wait for a retry. Gives their number."""
    return Exchange("POST", "/executions/replay", _count, {**options, "dry_run": dry_run}, repeatable=dry_run)


def replays() -> Listing[Replay]:
    """The replays that are running, and then the latest 100 others."""
    return Listing("/replays", Replay.from_json, {})


def stop_replay(replay_id: int) -> Exchange[Replay]:
    """What it has not sent stays as it was."""
    return Exchange("POST", _path("replays", replay_id, "stop"), Replay.from_json, repeatable=False)


def complete(callback: Callback, *, ok: bool = True, message: str = "") -> Exchange[None]:
    """Report the end of a job that was answered with 202."""
    body = {"attempt": callback.attempt, "ok": ok, "message": message}
    return Exchange("POST", _path("executions", callback.id, "complete"), _nothing, body)


def heartbeat(callback: Callback, *, message: str = "") -> Exchange[None]:
    """Restart the job's `complete_within`."""
    body = {"attempt": callback.attempt, "message": message}
    return Exchange("POST", _path("executions", callback.id, "heartbeat"), _nothing, body)


def describe(schedule: d.Schedule, *, after: d.Instant | None = None, count: int = 5) -> Exchange[Preview]:
    """A schedule's next due times, with its meaning in words and any warnings."""
    body = {"schedule": definition(schedule), "count": count} | ({} if after is None else {"from": after})
    return Exchange("POST", "/schedules/preview", Preview.from_json, body)


def preview(
    schedule: d.Schedule, *, after: d.Instant | None = None, count: int = 5
) -> Exchange[list[datetime]]:
    """A schedule's next due times."""
    asked = describe(schedule, after=after, count=count)
    return Exchange(asked.method, asked.path, lambda reply: asked.read(reply).next, asked.body)


def now() -> Exchange[datetime]:
    """The time by the clock that decides what is due."""
    return Exchange("GET", "/time", lambda reply: datetime.fromisoformat(reply["now"]))


def app() -> Exchange[Json]:
    """The key's app: its `name`, and the `retention` in seconds for which a finished timer is kept."""
    return Exchange("GET", "/app", dict)


def _remove(collection: str, name: d.Name) -> Exchange[None]:
    return Exchange("DELETE", _path(collection, name), _nothing, if_gone=lambda: None)


def set_calendar(name: d.Name, **fields: Unpack[d.Calendar]) -> Exchange[Json]:
    return Exchange("PUT", _path("calendars", name), dict, fields)


def calendar(name: d.Name) -> Exchange[Json]:
    return Exchange("GET", _path("calendars", name), dict)


def calendars() -> Listing[Json]:
    return Listing("/calendars", dict, {})


def delete_calendar(name: d.Name) -> Exchange[None]:
    """Raises Conflict while a timer uses it."""
    return _remove("calendars", name)


def set_throttle(name: d.Name, **fields: Unpack[d.Throttle]) -> Exchange[Json]:
    return Exchange("PUT", _path("throttles", name), dict, fields)


def throttle(name: d.Name) -> Exchange[Json]:
    return Exchange("GET", _path("throttles", name), dict)


def throttles() -> Listing[Json]:
    return Listing("/throttles", dict, {})


def delete_throttle(name: d.Name) -> Exchange[None]:
    """Raises Conflict while a timer uses it."""
    return _remove("throttles", name)


def set_endpoint(name: d.Name, **fields: Unpack[d.Endpoint]) -> Exchange[Json]:
    """Create or replace it. A secret given as "********" keeps its stored value."""
    return Exchange("PUT", _path("endpoints", name), dict, fields)


def endpoint(name: d.Name) -> Exchange[Json]:
    return Exchange("GET", _path("endpoints", name), dict)


def endpoints() -> Listing[Json]:
    return Listing("/endpoints", dict, {})


def delete_endpoint(name: d.Name) -> Exchange[None]:
    """Raises Conflict while a timer uses it."""
    return _remove("endpoints", name)


def request(method: str, path: str, body: Any = None) -> Exchange[Any]:
    """Any route, with its answer as the API gives it: `request("GET", "/time")`."""
    url = urlsplit(path)
    query = parse_qs(url.query)
    return Exchange(method, url.path, lambda reply: reply, body, query, repeatable=method.upper() == "GET")


def items(path: str, **filters: Any) -> Listing[Json]:
    """Every item of any list, as the API gives it: `items("/timers", prefix="report")`."""
    return Listing(path, dict, filters)
