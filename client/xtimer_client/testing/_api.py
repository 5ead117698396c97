"""The routes that the fake answers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import httpx

from ._definitions import Json, clean, clean_body, clean_endpoint, masked, unmasked
from ._store import FakeStore
from ._timers import FakeExecution, FakeTimer
from ._values import NotImitated, Refusal, instant, require_imitated, written

TIMER_FILTERS = ["state", "prefix", "label", "source", "endpoint"]


def answer(store: FakeStore, method: str, path: list[str], query: httpx.QueryParams, body: Json) -> Json:
    match method, *path:
        case "GET", "time":
            return {"now": written(store.now)}
        case "GET", "timers":
            require_imitated(query, [*TIMER_FILTERS, "limit"], "?")
            found = _timers(store, {**query, "label": query.get_list("label")})
            return {"results": [timer.shown() for timer in found]}
        case "POST", "timers":
            return store.create(_checked(store, body.get("name") or uuid4().hex, body)).shown()
        case "PUT", "timers", name:
            return store.replace(_checked(store, name, body), body).shown()
        case "PATCH", "timers", name:
            timer, changes = store.timer(name), clean(body, store.now)
            store.check_references(name, {name: changes})
            return store.change(timer, changes).shown()
        case "GET", "timers", name:
            return store.timer(name).shown()
        case "DELETE", "timers", name:
            store.check_unused([name], {})
            return {"outcome": store.delete(store.timer(name))}
        case "POST", "timers", name, "pause" | "resume" as action:
            return store.change(store.timer(name), {"paused": action == "pause"}).shown()
        case "POST", "timers", name, "run":
            run = FakeExecution(store.timer(name), store.now, store.now, by_hand=True, body=clean_body(body))
            return store.add(run).shown()
        case "POST", "batch":
            return {"results": _batch(store, body)}
        case "POST", "bulk":
            return {"count": _bulk(store, body)}
        case "GET", "executions":
            return {"results": _executions(store, query)}
        case "GET", "executions", id:
            return store.execution(id).in_full()
        case "GET", "executions", id, "attempts":
            return {"results": store.execution(id).attempts}
        case "POST", "executions", id, "retry" | "cancel" as action:
            (store.retry if action == "retry" else store.cancel)(store.execution(id))
            return store.execution(id).in_full()
        case "GET", "endpoints":
            return {"results": [masked(store.endpoints[name]) for name in sorted(store.endpoints)]}
        case "PUT", "endpoints", name:
            store.endpoints[name] = unmasked(clean_endpoint(name, body), store.endpoints.get(name, {}))
            return masked(store.endpoints[name])
        case "GET", "endpoints", name:
            return masked(store.endpoint(name))
        case "DELETE", "endpoints", name:
            store.delete_endpoint(name)
            return {}
    raise NotImitated(f"{method} /{'/'.join(path)}")


def _checked(store: FakeStore, name: str, raw: Json) -> FakeTimer:
    timer = store.draft(name, raw)
    store.check_references(name, {name: timer.fields})
    return timer


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        refusal.problem["attr"] = f"{place}.{refusal.problem['attr']}"
        raise


def _batch(store: FakeStore, body: Json) -> list[Json]:
    require_imitated([key for key, value in body.items() if value], ["put", "patch", "delete"], "batch.")
    deleted = dict.fromkeys(body.get("delete", []))
    items = [(key, at, raw) for key in ("put", "patch") for at, raw in enumerate(body.get(key, []))]
    if len(items) + len(deleted) > 1000:
        raise Refusal(400, "With 'patch' and 'delete', at most 1,000 items.", "put")
    # All or nothing, so everything is checked first.
    changed: dict[str, Json] = {}
    for key, at, raw in items:
        with _within(f"{key}.{at}"):
            if "name" not in raw:
                raise NotImitated("a timer without a name in a batch")
            if (name := raw["name"]) in changed or name in deleted:
                raise Refusal(400, "This name is in the batch twice.", "name")
            fields = store.draft(name, raw).fields if key == "put" else clean(raw, store.now)
            if key == "put" or name in store.timers:
                changed[name] = fields
    for key, at, raw in items:
        with _within(f"{key}.{at}"):
            if raw["name"] in changed:
                store.check_references(raw["name"], changed, deleted)
    store.check_unused(deleted, changed)
    outcomes = {}
    for key, _, raw in items:
        name = raw["name"]
        before = store.timers[name].fields if name in store.timers else None
        if key == "put":
            store.replace(store.draft(name, raw), raw)
        elif before:
            store.change(store.timers[name], changed[name])
        is_same = before and before == store.timers[name].fields
        outcome = "unchanged" if is_same else "updated" if before else "created"
        outcomes[name] = outcome if name in changed else "not_found"
    for name in deleted:
        outcomes[name] = store.delete(store.timers[name]) if name in store.timers else "not_found"
    return [{"name": name, "outcome": outcome} for name, outcome in outcomes.items()]


def _bulk(store: FakeStore, body: Json) -> int:
    filters = {key: value for key, value in body.items() if key not in ("action", "all", "dry_run")}
    require_imitated(filters, TIMER_FILTERS, "bulk.")
    if (action := body.get("action")) not in ("pause", "resume", "delete"):
        raise Refusal(400, "Is pause, resume or delete.", "action")
    for key, value in (filters or {"all": body.get("all")}).items():
        if not value:
            raise Refusal(400, "Give filters that are not empty, or all.", key)
    found = _timers(store, filters)
    if action == "delete":
        store.check_unused({timer.name for timer in found}, {})
    elif action == "pause":
        found = [timer for timer in found if timer.state == "active"]
    else:
        found = [timer for timer in found if timer.fields["paused"]]
    for timer in () if body.get("dry_run") else found:
        if action == "delete":
            store.delete(timer)
        else:
            store.change(timer, {"paused": action == "pause"})
    return len(found)


def _timers(store: FakeStore, filters: Json) -> list[FakeTimer]:
    def matches(timer: FakeTimer) -> bool:
        labels = {f"{key}:{value}" for key, value in timer.fields["labels"].items()}
        endpoint = timer.fields["target"].get("endpoint")
        return (
            _has(filters, state=timer.state, source=timer.fields["source"], endpoint=endpoint)
            and timer.name.startswith(filters.get("prefix", ""))
            and labels.issuperset(filters.get("label", ()))
        )

    return [store.timers[name] for name in sorted(store.timers) if matches(store.timers[name])]


def _executions(store: FakeStore, query: httpx.QueryParams) -> list[Json]:
    require_imitated(query, ["timer", "state", "since", "until", "limit"], "?")
    found = sorted(store.executions.values(), key=lambda each: each.scheduled_for)[::-1]
    if "since" in query:
        found = [each for each in found if each.scheduled_for >= instant(query["since"], "since")]
    if "until" in query:
        found = [each for each in found if each.scheduled_for <= instant(query["until"], "until")]
    return [each.shown() for each in found if _has(query, timer=each.timer.name, state=each.state)]


def _has(filters: Mapping[str, Any], **values: Any) -> bool:
    return all(filters.get(key, value) == value for key, value in values.items())
