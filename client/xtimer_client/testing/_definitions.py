"""A timer as the fake reads it from a request."""

import re
from datetime import datetime, timedelta
from typing import Any

from ._values import NotImitated, Refusal, instant, require_imitated, seconds, written

Json = dict[str, Any]

RETRY = {"max_attempts": 30, "backoff": 1, "max_backoff": 7200, "stop_on": [410]}
FOLLOW_UPS = ("on_success", "on_failure")
BODIES = ("json", "body")
DEFAULTS: Json = {"paused": False, "retry": RETRY, "expires_after": None, "labels": {}, "source": None}
DEFAULTS |= dict.fromkeys(FOLLOW_UPS) | {"keep_finished": False}
# Taken only with these values.
FIXED = {"catch_up": "all", "overlap": "allow", "throttle": None, "parts": None}
MASK = "********"


def check_name(name: str) -> None:
    if not re.fullmatch(r"[^/\x00-\x1f\x7f-\x9f]{1,200}", name) or name in (".", ".."):
        raise Refusal(400, "Has 1 to 200 characters, without '/' or control characters.", "name")


def clean(raw: Json, now: datetime) -> Json:
    """The fields that are given, in the form in which they read back."""
    fields = {
        key: value for key, value in raw.items() if (key, value) not in (("name", value), *FIXED.items())
    }
    require_imitated(fields, ["schedule", "target", *DEFAULTS])
    cleaners: dict[str, Any] = {
        "schedule": lambda schedule: _schedule(schedule, now),
        "target": _target,
        "retry": _retry,
        "expires_after": lambda value: seconds(value, "expires_after"),
        "labels": lambda labels: {key: str(value) for key, value in labels.items()},
    }
    return {
        key: DEFAULTS.get(key) if value is None else cleaners.get(key, lambda same: same)(value)
        for key, value in fields.items()
    }


def _schedule(raw: Json, now: datetime) -> Json:
    require_imitated(raw, ["at", "after", "every", "fixed_delay", "manual"], "schedule.")
    if len(raw) != 1:
        raise Refusal(400, "Needs exactly one kind, such as 'at', 'after' or 'every'.", "schedule")
    [(kind, value)] = raw.items()
    field = f"schedule.{kind}"
    if kind == "after":
        kind, value = "at", written(now + timedelta(seconds=seconds(value, field)))
    elif kind == "at":
        value = written(instant(value, field))
    elif kind != "manual" and (value := seconds(value, field)) < 1:
        raise Refusal(400, "Must be at least 1s.", field)
    return {kind: value, "timezone": "UTC"}


def _url(url: Any, field: str) -> str:
    if not re.match(r"(?i)https?://[^/]", str(url)):
        raise Refusal(400, "Must begin with http:// or https://.", field)
    if "@" in url.split("/")[2]:
        raise NotImitated("a login in a URL")
    return str(url)


def _given(raw: Json) -> Json:
    return {key: value for key, value in raw.items() if value is not None or key == "json"}


def clean_body(raw: Json, within: str = "") -> Json:
    require_imitated(body := _given(raw), BODIES, within)
    if len(body) > 1:
        raise Refusal(400, "Give either 'json' or 'body'.", f"{within}body")
    return body


def _target(raw: Json) -> Json:
    target: Json = {"type": "http", "method": "POST", "headers": {}, "timeout": 10} | _given(raw)
    if target["type"] != "http":
        raise NotImitated(f"targets of the type {target['type']!r}")
    address = ["endpoint", "path"] if "endpoint" in target else ["url"]
    require_imitated(target, ["type", *address, "method", "headers", *BODIES, "timeout"], "target.")
    if "endpoint" not in target:
        _url(target.get("url"), "target.url")
    elif not re.fullmatch(r"(/[\w-]+)*/?", target.get("path", ""), re.ASCII):
        raise NotImitated("a 'path' other than a plain one, such as /orders/1042/cancel")
    clean_body({key: target[key] for key in BODIES if key in target}, "target.")
    timeout = seconds(target["timeout"], "target.timeout")
    return target | {"method": str(target["method"]).upper(), "timeout": timeout}


def clean_endpoint(name: str, raw: Json) -> Json:
    check_name(name)
    require_imitated(given := _given(raw), ["name", "url", "headers"], "endpoint.")
    if "?" in (url := _url(given.get("url"), "url")):
        raise NotImitated("a query in an endpoint's URL")
    unused = dict.fromkeys(["client_certificate", "oauth2", "certificate_expires_at"])
    return {"name": name, "url": url, "headers": given.get("headers", {}), **unused}


def _retry(raw: Json) -> Json:
    require_imitated(raw, RETRY, "retry.")
    retry: Json = RETRY | {key: value for key, value in raw.items() if value is not None}
    retry |= {key: seconds(retry[key], f"retry.{key}") for key in ("backoff", "max_backoff")}
    if retry["backoff"] > retry["max_backoff"]:
        raise Refusal(400, "Is less than 'backoff'.", "retry.max_backoff")
    return retry


def masked(target: Json) -> Json:
    """A target or an endpoint. Beside an endpoint, a target's own headers are no secrets."""
    return target if "endpoint" in target else target | {"headers": dict.fromkeys(target["headers"], MASK)}


def unmasked(target: Json, previous: Json) -> Json:
    kept = previous.get("headers", {})
    headers = {
        key: kept.get(key, value) if value == MASK else value for key, value in target["headers"].items()
    }
    return target | {"headers": headers}
