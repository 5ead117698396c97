"""What attempts sent, with its secrets masked.

No attempt stores it. It is the target that the timer had at the attempt's revision, with the execution's own
body, at the address that the endpoint had at the time.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from timers.definition import endpoints
from timers.errors import Invalid
from timers.models import Attempt, Execution, Origin
from timers.models.execution import execution_id, run_of
from timers.models.fields import spell_out, to_json
from timers.store import sql
from timers.store.firing import both_tables
from timers.targets import MASK, Target, with_extras

# No revision or instant is later, so it finds what is in force.
NOW = 1 << 62

_TARGET_AT = (
    "SELECT id, %s AS asked, COALESCE((SELECT target FROM timers_formertarget WHERE timer_id = t.id "
    "AND until_revision > %s ORDER BY until_revision LIMIT 1), t.target) AS target "
    "FROM timers_timer t WHERE id = %s"
)
_ENDPOINT = "SELECT app_id, name, %s AS asked, {} AS ends, masked FROM {} WHERE app_id = %s AND name = %s"
_FORMER_ENDPOINT = _ENDPOINT.format("replaced_at", "timers_formerendpoint")


def holder_of_extras(execution: Execution) -> str | None:
    if execution.origin == Origin.FOLLOW_UP:
        return execution_id(run_of(execution.pk), 0)
    return execution.pk if execution.origin == Origin.RUN else None


def _extras(some: Collection[Execution]) -> dict[str | None, Any]:
    ids = {pk for each in some if (pk := holder_of_extras(each))}
    rows = both_tables.fetch(f"SELECT id, extras FROM {{table}} WHERE id IN {sql.ids(ids)}") if ids else []
    return {pk: json.loads(text) for pk, text in rows if text}


def _endpoints_at(asked: Collection[tuple[int, str, int]]) -> dict[tuple[int, str, int], Any]:
    """By app, name and instant."""
    queries: list[tuple[str, Sequence[Any]]] = []
    for app, name, at in asked:
        former = f"{_FORMER_ENDPOINT} AND replaced_at > %s ORDER BY replaced_at, id LIMIT 1"
        queries += [
            (former, (at, app, name, at)),
            (_ENDPOINT.format(NOW, "timers_endpoint"), (at, app, name)),
        ]
    latest_first = sorted(sql.fetch_together(queries), key=lambda row: -row[3])
    return {(app, name, at): masked and json.loads(masked) for app, name, at, _, masked in latest_first}


def _targets(asked: Sequence[tuple[Execution, int | None, int]]) -> list[Target | None]:
    """Each execution comes with a revision of its timer, and an instant."""
    keys = {(each.timer_id, revision) for each, revision, _ in asked if revision is not None}
    rows = sql.fetch_together([(_TARGET_AT, (revision, revision, pk)) for pk, revision in keys])
    stored = {(pk, revision): json.loads(spell_out(text)) for pk, revision, text in rows}
    extras = _extras([each for each, _, _ in asked])
    found: list[Target | None] = []
    through_endpoints = {}
    for each, revision, at in asked:
        target = stored.get((each.timer_id, revision))
        if target and (own := extras.get(holder_of_extras(each))):
            try:
                target = with_extras(target, own)
            except Invalid:  # its plugin is no longer installed
                target = None
        if target and target["type"] == "http" and "endpoint" in target:
            through_endpoints[len(found)] = target, (each.app_id, target["endpoint"], at)
        found.append(target)
    settings = _endpoints_at({key for _, key in through_endpoints.values()})
    for place, (target, key) in through_endpoints.items():
        endpoint = settings.get(key)
        found[place] = endpoint and endpoints.filled_in(endpoint, target, MASK if endpoint["oauth2"] else "")
    return found


def targets_of(executions: Mapping[str, Execution], attempts: Sequence[Attempt]) -> list[Target | None]:
    """One for each attempt. It is None where too little was kept to tell."""
    return _targets([(executions[each.execution_id], each.revision, each.started_at) for each in attempts])


def next_targets(some: Sequence[Execution]) -> list[Target | None]:
    """What each would send now."""
    return _targets([(each, NOW, NOW) for each in some])


def request_of(target: Target | None, attempt: Attempt) -> dict[str, Any] | None:
    if target is None or target["type"] != "http":
        return target
    url = target.get("url")
    if attempt.tried:  # which keeps only the start of a long URL
        last = attempt.tried[-1]["url"]
        alike = [each for each in target.get("urls", ()) if each.startswith(last)]
        url = min(alike, key=len, default=last)
    body = to_json(target["json"]) if "json" in target else target.get("body", "")
    return {"method": target["method"], "url": url, "headers": target["headers"], "body": body}


def most_characters(execution: Execution) -> int:
    """About how large the request of one of its attempts can be."""
    sizes: list[tuple[str, list[Any]]] = [
        ("SELECT LENGTH(target) FROM timers_timer WHERE id = %s", [execution.timer_id]),
        ("SELECT MAX(LENGTH(target)) FROM timers_formertarget WHERE timer_id = %s", [execution.timer_id]),
    ]
    if pk := holder_of_extras(execution):
        tables = both_tables.OPEN, both_tables.PAST
        sizes += [(f"SELECT LENGTH(extras) FROM {table} WHERE id = %s", [pk]) for table in tables]
    return max((size or 0 for (size,) in sql.fetch_together(sizes)), default=0)
