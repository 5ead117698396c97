"""Each method of the clients as the request that it makes, and whether that is safe to send twice."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from operator import itemgetter
from typing import Any, Literal, Unpack
from urllib.parse import parse_qs, quote, urlsplit
from uuid import uuid4

from . import definitions as d
from ._exchange import Exchange, Listing, T
from ._methods import Route
from ._values import definition, name_of, names_of
from .callbacks import Callback
from .errors import XtimerError
from .records import (
    Attempt,
    AuditEntry,
    DeleteOutcome,
    Difference,
    DueTime,
    Execution,
    Preview,
    Replay,
    Timer,
)

Json = dict[str, Any]

HEADERS = {"if_match": "If-Match", "traceparent": "traceparent", "tracestate": "tracestate"}
_count = itemgetter("count")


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


def _on_timer(method: str, path: str, /, **fields: Any) -> Exchange[Any]:
    """A call on a single timer. Some of its keywords are headers, and the rest is its body."""
    headers = {header: text for key, header in HEADERS.items() if (text := fields.pop(key, None)) is not None}
    if headers.get("If-Match") == "":
        raise XtimerError("if_match: is empty. Give the `etag` of a timer from `get`, or '*'.")
    # With If-Match, a second copy would take the first one's change for someone else's.
    is_safe = "If-Match" not in headers and (method == "POST" or not _counts_from_now(fields))
    body = definition(fields) if fields or method == "PATCH" else None
    return Exchange(method, path, Timer.from_json, body, headers=headers, repeatable=is_safe, on_timer=True)


def _once(path: str, read: Callable[[Any], T]) -> Exchange[T]:
    return Exchange("POST", path, read, repeatable=False)


def _remove(collection: str, name: d.Name) -> Exchange[None]:
    return Exchange("DELETE", _path(collection, name), _nothing, if_gone=lambda: None)


def _describe(schedule: d.Schedule, after: d.Instant | None, count: int) -> Exchange[Any]:
    body = {"schedule": definition(schedule), "count": count} | ({} if after is None else {"from": after})
    return Exchange("POST", "/schedules/preview", Preview.from_json, body)


def _outcomes(reply: Json) -> dict[str, str]:
    return {result["name"]: result["outcome"] for result in reply["results"]}


def _differences(reply: Json) -> list[Difference]:
    return list(map(Difference.from_json, reply["results"]))


def _nothing(reply: Any) -> None:
    return None


class Routes:
    @Route
    def create(
        self,
        name: d.Name | None = None,
        *,
        schedule: d.Schedule,
        target: d.Target,
        **options: Unpack[d.CreateOptions],
    ) -> Exchange[Timer]:
        """Create a timer once. The same definition again changes nothing; another raises Conflict."""
        # Naming it here lets the service recognise a retry.
        name = uuid4().hex if name is None else name_of(name)
        return _on_timer("POST", "/timers", name=name, schedule=schedule, target=target, **options)

    @Route
    def set(
        self, name: d.Name, *, schedule: d.Schedule, target: d.Target, **options: Unpack[d.SetOptions]
    ) -> Exchange[Timer]:
        """Create or replace a timer. `after` counts anew, which pushes a deadline back."""
        return _on_timer("PUT", _path("timers", name), schedule=schedule, target=target, **options)

    @Route
    def update(self, name: d.Name, **changes: Unpack[d.UpdateOptions]) -> Exchange[Timer]:
        """Replace the given top-level fields."""
        return _on_timer("PATCH", _path("timers", name), **changes)

    @Route
    def get(self, name: d.Name) -> Exchange[Timer]:
        return _on_timer("GET", _path("timers", name))

    @Route
    def delete(self, name: d.Name, *, if_match: str | None = None) -> Exchange[DeleteOutcome]:
        """Delete a timer. After "in_flight", the receiver may have acted, or may still."""
        deletion = _on_timer("DELETE", _path("timers", name), if_match=if_match)
        return replace(deletion, read=itemgetter("outcome"), if_gone=lambda: "unknown")

    @Route
    def pause(self, name: d.Name, *, if_match: str | None = None) -> Exchange[Timer]:
        return _on_timer("POST", _path("timers", name, "pause"), if_match=if_match)

    @Route
    def resume(self, name: d.Name, *, if_match: str | None = None) -> Exchange[Timer]:
        return _on_timer("POST", _path("timers", name, "resume"), if_match=if_match)

    @Route
    def run(self, name: d.Name, **parameters: Unpack[d.RunParameters]) -> Exchange[Execution]:
        """Start one extra execution now. It alone sends `parameters` in place of the target's own."""
        start = _on_timer("POST", _path("timers", name, "run"), **parameters)
        return replace(start, read=Execution.from_json, repeatable=False)

    @Route
    def backfill(
        self, name: d.Name, *, start: d.InstantOrDate, end: d.InstantOrDate, dry_run: bool = False
    ) -> Exchange[int]:
        """Run past due times, and give their number."""
        body = {"start": start, "end": end, "dry_run": dry_run}
        return Exchange("POST", _path("timers", name, "backfill"), _count, body, repeatable=dry_run)

    @Route
    def batch(
        self,
        *,
        put: Iterable[d.TimerDefinition] = (),
        patch: Iterable[d.TimerPatch] = (),
        delete: d.Name | Iterable[d.Name] = (),
        dry_run: bool = False,
    ) -> Exchange[dict[str, str]]:
        """Set, change and delete up to 1,000 timers, all or nothing. Gives each name's outcome."""
        put, patch = list(map(definition, put)), list(map(definition, patch))
        body = {"put": put, "patch": patch, "delete": names_of(delete), "dry_run": dry_run}
        repeatable = dry_run or not any(map(_counts_from_now, [*put, *patch]))
        return Exchange("POST", "/batch", _outcomes, body, repeatable=repeatable)

    @Route
    def bulk(
        self,
        action: Literal["pause", "resume", "delete"],
        *,
        all: bool = False,
        dry_run: bool = False,
        **filters: Unpack[d.BulkFilters],
    ) -> Exchange[int]:
        """Act on every matching timer, and give the number that changed. It needs a filter, or `all`."""
        body = {**definition(filters), "action": action, "all": all, "dry_run": dry_run}
        if filters.get("label"):
            body["label"] = names_of(filters["label"])
        return Exchange("POST", "/bulk", _count, body)

    @Route
    def compare(self, timers: Iterable[d.TimerDefinition]) -> Exchange[list[Difference]]:
        """What setting up to 1,000 timers would change, field by field. Nothing is changed."""
        body = {"put": list(map(definition, timers)), "dry_run": True}
        return Exchange("POST", "/batch", _differences, body)

    @Route
    def plan(
        self,
        *,
        endpoints: Iterable[Json] = (),
        throttles: Iterable[Json] = (),
        calendars: Iterable[Json] = (),
        timers: Iterable[Json] = (),
    ) -> Exchange[list[Difference]]:
        """As `compare`, with what the timers name, each with its `name`. A read-only key is enough."""
        lists = {"endpoints": endpoints, "throttles": throttles, "calendars": calendars, "timers": timers}
        body = {kind: list(items) for kind, items in lists.items()}
        return Exchange("POST", "/plan", _differences, body)

    @Route
    def timers(self, **filters: Unpack[d.TimerFilters]) -> Listing[Timer]:
        """Every matching timer, fetched `limit` at a time."""
        return Listing("/timers", Timer.from_json, filters)

    @Route
    def upcoming(self, **filters: Unpack[d.UpcomingFilters]) -> Listing[DueTime]:
        """The due times of active timers in order, up to 31 days ahead."""
        return Listing("/upcoming", DueTime.from_json, filters)

    @Route
    def executions(self, **filters: Unpack[d.ExecutionFilters]) -> Listing[Execution]:
        """Every matching execution, fetched `limit` at a time."""
        return Listing("/executions", Execution.from_json, filters)

    @Route
    def execution(self, execution_id: str) -> Exchange[Execution]:
        """One execution with its latest 100 attempts."""
        return Exchange("GET", _path("executions", execution_id), Execution.from_json)

    @Route
    def attempts(self, execution_id: str, *, limit: int = 100) -> Listing[Attempt]:
        """Every attempt of an execution, the first one first, fetched `limit` at a time."""
        return Listing(_path("executions", execution_id, "attempts"), Attempt.from_json, {"limit": limit})

    @Route
    def retry(self, execution_id: str) -> Exchange[Execution]:
        """Send a finished execution again, under its old id."""
        return _once(_path("executions", execution_id, "retry"), Execution.from_json)

    @Route
    def cancel(self, execution_id: str) -> Exchange[Execution]:
        """End an unfinished execution. A call that is under way ends by itself."""
        return _once(_path("executions", execution_id, "cancel"), Execution.from_json)

    @Route
    def replay(self, *, dry_run: bool = False, **options: Unpack[d.ReplayOptions]) -> Exchange[int]:
        """Send failed executions again or, with `retrying`, those that await a retry. Gives their number."""
        body = {**options, "dry_run": dry_run}
        if options.get("label"):
            body["label"] = names_of(options["label"])
        return Exchange("POST", "/executions/replay", _count, body, repeatable=dry_run)

    @Route
    def replays(self) -> Listing[Replay]:
        """The replays that are running, and then the latest 100 others."""
        return Listing("/replays", Replay.from_json, {})

    @Route
    def stop_replay(self, replay_id: int) -> Exchange[Replay]:
        """What it has not sent stays as it was."""
        return _once(_path("replays", replay_id, "stop"), Replay.from_json)

    @Route
    def audit(self, **filters: Unpack[d.AuditFilters]) -> Listing[AuditEntry]:
        """Who changed what, the latest first."""
        return Listing("/audit", AuditEntry.from_json, filters)

    @Route
    def complete(self, callback: Callback, *, ok: bool = True, message: str = "") -> Exchange[None]:
        """Report the end of a job that was answered with 202."""
        body = {"attempt": callback.attempt, "ok": ok, "message": message}
        return Exchange("POST", _path("executions", callback.id, "complete"), _nothing, body)

    @Route
    def heartbeat(self, callback: Callback, *, message: str = "") -> Exchange[None]:
        """Restart the job's `complete_within`."""
        body = {"attempt": callback.attempt, "message": message}
        return Exchange("POST", _path("executions", callback.id, "heartbeat"), _nothing, body)

    @Route
    def describe(
        self, schedule: d.Schedule, *, after: d.Instant | None = None, count: int = 5
    ) -> Exchange[Preview]:
        """A schedule's next due times, with its meaning in words and any warnings."""
        return _describe(schedule, after, count)

    @Route
    def preview(
        self, schedule: d.Schedule, *, after: d.Instant | None = None, count: int = 5
    ) -> Exchange[list[datetime]]:
        """A schedule's next due times."""
        asked = _describe(schedule, after, count)
        return replace(asked, read=lambda reply: asked.read(reply).next)

    @Route
    def now(self) -> Exchange[datetime]:
        """The time by the clock that decides what is due."""
        return Exchange("GET", "/time", lambda reply: datetime.fromisoformat(reply["now"]))

    @Route
    def app(self) -> Exchange[Json]:
        """The key's app: its `name`, and the `retention` in seconds for which a finished timer is kept."""
        return Exchange("GET", "/app", dict)

    @Route
    def set_calendar(self, name: d.Name, **fields: Unpack[d.Calendar]) -> Exchange[Json]:
        return Exchange("PUT", _path("calendars", name), dict, fields)

    @Route
    def calendar(self, name: d.Name) -> Exchange[Json]:
        return Exchange("GET", _path("calendars", name), dict)

    @Route
    def calendars(self) -> Listing[Json]:
        return Listing("/calendars", dict, {})

    @Route
    def delete_calendar(self, name: d.Name) -> Exchange[None]:
        """Raises Conflict while a timer uses it."""
        return _remove("calendars", name)

    @Route
    def set_throttle(self, name: d.Name, **fields: Unpack[d.Throttle]) -> Exchange[Json]:
        return Exchange("PUT", _path("throttles", name), dict, fields)

    @Route
    def throttle(self, name: d.Name) -> Exchange[Json]:
        return Exchange("GET", _path("throttles", name), dict)

    @Route
    def throttles(self) -> Listing[Json]:
        return Listing("/throttles", dict, {})

    @Route
    def delete_throttle(self, name: d.Name) -> Exchange[None]:
        """Raises Conflict while a timer uses it."""
        return _remove("throttles", name)

    @Route
    def set_endpoint(self, name: d.Name, **fields: Unpack[d.Endpoint]) -> Exchange[Json]:
        """Create or replace it. A secret given as "********" keeps its stored value."""
        return Exchange("PUT", _path("endpoints", name), dict, fields)

    @Route
    def endpoint(self, name: d.Name) -> Exchange[Json]:
        return Exchange("GET", _path("endpoints", name), dict)

    @Route
    def endpoints(self) -> Listing[Json]:
        return Listing("/endpoints", dict, {})

    @Route
    def delete_endpoint(self, name: d.Name) -> Exchange[None]:
        """Raises Conflict while a timer uses it."""
        return _remove("endpoints", name)

    @Route
    def set_hold(
        self,
        name: d.Name,
        *,
        host: str | None = None,
        all: bool = False,
        from_: d.Instant | None = None,
        until: d.Instant | None = None,
        release_per_second: float | None = None,
        reason: str | None = None,
    ) -> Exchange[Json]:
        """Keep the calls to `host`, or all of the app's, from starting. They wait and use no attempt."""
        calls, span = {"host": host, "all": all}, {"from": from_, "until": until}
        body = {**calls, **span, "release_per_second": release_per_second, "reason": reason}
        return Exchange("PUT", _path("holds", name), dict, body)

    @Route
    def hold(self, name: d.Name) -> Exchange[Json]:
        return Exchange("GET", _path("holds", name), dict)

    @Route
    def holds(self) -> Listing[Json]:
        return Listing("/holds", dict, {})

    @Route
    def release_hold(self, name: d.Name, *, at_once: bool = False) -> Exchange[None]:
        """End it. What has gathered starts at the hold's rate, or `at_once`."""
        query = {"at_once": "true"} if at_once else {}
        return Exchange("DELETE", _path("holds", name), _nothing, query=query)

    @Route
    def request(self, method: str, path: str, body: Any = None) -> Exchange[Any]:
        """Any route, with its answer as the API gives it: `request("GET", "/time")`."""
        url, is_safe = urlsplit(path), method.upper() == "GET"
        return Exchange(method, url.path, lambda reply: reply, body, parse_qs(url.query), repeatable=is_safe)

    @Route
    def items(self, path: str, **filters: Any) -> Listing[Json]:
        """Every item of any list, as the API gives it: `items("/timers", prefix="report")`."""
        return Listing(path, dict, filters)
