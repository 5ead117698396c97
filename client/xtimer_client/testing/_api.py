"""The routes that the fake answers."""

from uuid import uuid4

import httpx

from ._definitions import (
    Json,
    NotImitated,
    Refusal,
    clean_body,
    clean_endpoint,
    draft,
    masked,
    require_imitated,
)
from ._store import Edit, FakeStore
from ._timers import FakeExecution, FakeTimer
from ._timing import format_instant, parse_instant

TIMER_FILTERS = ["state", "prefix", "label", "source", "endpoint"]


def answer(store: FakeStore, method: str, path: list[str], query: httpx.QueryParams, body: Json) -> Json:
    match method, *path:
        case "GET", "time":
            return {"now": format_instant(store.now)}
        case "GET", "timers":
            require_imitated(query, [*TIMER_FILTERS, "limit"], "?")
            found = _timers(store, {**query, "label": query.get_list("label")})
            return {"results": [timer.shown() for timer in found]}
        case "POST", "timers":
            return _create(store, body.get("name") or uuid4().hex, body)
        case "PUT" | "PATCH", "timers", name:
            return _write(store, Edit(name, body, whole=method == "PUT"))
        case "GET", "timers", name:
            return store.timers[name].shown()
        case "DELETE", "timers", name:
            return {"outcome": store.write(deleted=[store.timers[name].name])[name]}
        case "POST", "timers", name, "pause" | "resume" as action:
            return _write(store, Edit(name, {"paused": action == "pause"}))
        case "POST", "timers", name, "run":
            run = FakeExecution(store.timers[name], store.now, by_hand=True, body=clean_body(body))
            return store.add(run).shown()
        case "POST", "batch":
            return {"results": _batch(store, body)}
        case "POST", "bulk":
            return {"count": _bulk(store, body)}
        case "GET", "executions":
            return {"results": _executions(store, query)}
        case "GET", "executions", id:
            return store.executions[id].in_full()
        case "GET", "executions", id, "attempts":
            return {"results": store.executions[id].attempts}
        case "POST", "executions", id, "retry" | "cancel" as action:
            getattr(store.executions[id], action)(store.now)
            return store.executions[id].in_full()
        case "POST", "executions", id, "complete" | "heartbeat":
            store.executions[id].hear(body, store.now)
            store.follow_up(store.executions[id])
            return store.executions[id].in_full()
        case "GET", "endpoints":
            return {"results": [masked(store.endpoints[name]) for name in sorted(store.endpoints)]}
        case "PUT", "endpoints", name:
            store.endpoints[name] = clean_endpoint(name, body, store.endpoints.get(name, {}))
            return masked(store.endpoints[name])
        case "GET", "endpoints", name:
            return masked(store.endpoints[name])
        case "DELETE", "endpoints", name:
            if _timers(store, {"endpoint": store.endpoints[name]["name"]}):
                raise Refusal(409, "A timer uses it.")
            return masked(store.endpoints.pop(name))
    raise NotImitated(f"{method} /{'/'.join(path)}")


def _write(store: FakeStore, edit: Edit) -> Json:
    store.write([edit])
    return store.timers[edit.name].shown()


def _create(store: FakeStore, name: str, given: Json) -> Json:
    if not (stored := store.timers.get(name)):
        return _write(store, Edit(name, given, whole=True))
    # Read as of the first time, the same `after` gives the same instant.
    if draft(name, {}, given | {"paused": stored.fields["paused"]}, True, stored.armed_at) != stored.fields:
        raise Refusal(409, "This name holds another definition.", "name")
    return stored.shown()


def _batch(store: FakeStore, body: Json) -> list[Json]:
    require_imitated(filter(body.get, body), ["put", "patch", "delete"], "batch.")
    edits = [
        Edit(given.get("name") or uuid4().hex, given, key == "put", f"{key}.{at}")
        for key in ("put", "patch")
        for at, given in enumerate(body.get(key, []))
    ]
    if len(edits) + len(deleted := dict.fromkeys(body.get("delete", []))) > 1000:
        raise Refusal(400, "With 'patch' and 'delete', at most 1,000 items.", "put")
    return [{"name": name, "outcome": outcome} for name, outcome in store.write(edits, deleted).items()]


def _bulk(store: FakeStore, filters: Json) -> int:
    action, everything, dry_run = (filters.pop(key, None) for key in ("action", "all", "dry_run"))
    require_imitated(filters, TIMER_FILTERS, "bulk.")
    if action not in ("pause", "resume", "delete"):
        raise Refusal(400, "Is pause, resume or delete.", "action")
    for key, value in (filters or {"all": everything}).items():
        if not value:
            raise Refusal(400, "Give filters that are not empty, or all.", key)
    names = [
        timer.name
        for timer in _timers(store, filters)
        if {"delete": True, "pause": timer.state == "active", "resume": timer.fields["paused"]}[action]
    ]
    if action == "delete" and not dry_run:
        store.write(deleted=set(names))
    elif not dry_run:
        store.write([Edit(name, {"paused": action == "pause"}) for name in names])
    return len(names)


def _timers(store: FakeStore, filters: Json) -> list[FakeTimer]:
    return [timer for _, timer in sorted(store.timers.items()) if timer.matches(filters)]


def _executions(store: FakeStore, query: httpx.QueryParams) -> list[Json]:
    require_imitated(query, ["timer", "state", "since", "until", "limit"], "?")
    since, until = parse_instant(query.get("since", 0)), parse_instant(query.get("until", store.now / 1000))
    return [
        each.shown()
        for each in sorted(store.executions.values(), key=lambda each: each.scheduled_for)[::-1]
        if since <= each.scheduled_for <= until
        and query.get("timer") in (None, each.timer.name)
        and query.get("state") in (None, each.state)
    ]
