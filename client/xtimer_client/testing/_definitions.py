"""Timers and endpoints as the fake reads them from a request, and its two ways of saying no."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from . import _timing as timing

Json = dict[str, Any]

RETRY = {"max_attempts": 30, "backoff": 1, "max_backoff": 7200, "stop_on": [410]}
FOLLOW_UPS = ("on_success", "on_failure")
BODIES = ("json", "body")
LIMITS = ("timeout", "complete_within")
DEFAULTS: Json = {"paused": False, "retry": RETRY, "expires_after": None, "labels": {}, "source": None}
DEFAULTS |= dict.fromkeys(FOLLOW_UPS) | {"keep_finished": False, "succeed_within": None}
KEPT = ("paused", "source", "keep_finished")  # by a PUT that leaves them out
# Taken only with these values.
FIXED = {"catch_up": "all", "overlap": "allow", "throttle": None, "parts": None}
MASK = "********"


class NotImitated(NotImplementedError):
    """The fake does not know what xtimer would do. As no XtimerError, it escapes the code under test."""

    def __init__(self, what: str) -> None:
        super().__init__(f"FakeXtimer does not imitate {what}. Test that against `xtimer up`.")


class Refusal(Exception):
    """What the service would answer with a 4xx."""

    def __init__(self, status: int, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.status, self.field = status, field


def require_imitated(given: Iterable[str], imitated: Iterable[str], within: str = "") -> None:
    if others := sorted(set(given) - set(imitated)):
        raise NotImitated(f"'{within}{others[0]}' (it knows {', '.join(imitated) or 'nothing'} there)")


@contextmanager
def within(place: str) -> Iterator[None]:
    """What is refused in here is a field of `place`."""
    try:
        yield
    except (Refusal, timing.TimingError) as error:
        raise Refusal(400, str(error), ".".join(filter(None, [place, error.field]))) from None


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[^/\x00-\x1f\x7f-\x9f]{1,200}", name) or name in (".", ".."):
        raise Refusal(400, "Has 1 to 200 characters, without '/' or control characters.", "name")


def draft(name: str, stored: Json, given: Json, whole: bool, now: int) -> Json:
    """The fields that a timer would have after a PUT, if `given` is whole, or else after a PATCH."""
    _check_name(name)
    unneeded = [("name", given.get("name")), *FIXED.items()]
    given = dict(item for item in given.items() if item not in unneeded)
    require_imitated(given, ["schedule", "target", *DEFAULTS])
    cleaners: dict[str, Any] = {
        "schedule": lambda schedule: _schedule(schedule, stored.get("schedule"), now),
        "target": lambda target: _unmasked(_target(target), stored.get("target", {})),
        "retry": _retry,
        "expires_after": _seconds,
        "succeed_within": _seconds,
        "labels": lambda labels: {key: str(value) for key, value in labels.items()},
    }
    fields = DEFAULTS | {key: value for key, value in stored.items() if key in KEPT or not whole}
    for key, value in given.items():
        with within(key):
            fields[key] = DEFAULTS.get(key) if value is None else cleaners.get(key, lambda same: same)(value)
    for key in ("schedule", "target"):
        if fields.get(key) is None:
            raise Refusal(400, "This field is required.", key)
    return fields


def _schedule(raw: Json, stored: Json | None, now: int) -> Json:
    reading = timing.read_schedule(raw, now)
    if "calendar" in reading.stored:
        raise NotImitated("'schedule.calendar'")
    if objection := timing.objection(reading, schedule := timing.Schedule.load(reading.stored, now), now):
        raise objection
    if reading.stored != stored and schedule.first_due(now) is None and not schedule.manual:
        raise Refusal(400, schedule.why_never(now))
    return reading.stored


def _seconds(duration: Any) -> float:
    return timing.to_seconds(timing.parse_duration(duration))


def _url(url: Any) -> str:
    if not re.match(r"(?i)https?://[^/]", str(url)):
        raise Refusal(400, "Must begin with http:// or https://.", "url")
    if "@" in url.split("/")[2]:
        raise NotImitated("a login in a URL")
    return str(url)


def _given(raw: Json) -> Json:
    return {key: value for key, value in raw.items() if value is not None or key == "json"}


def clean_body(raw: Json) -> Json:
    require_imitated(body := _given(raw), BODIES)
    if len(body) > 1:
        raise Refusal(400, "Give either 'json' or 'body'.", "body")
    return body


def _target(raw: Json) -> Json:
    target: Json = {"type": "http", "method": "POST", "headers": {}, "timeout": 10} | _given(raw)
    if target["type"] != "http":
        raise NotImitated(f"targets of the type {target['type']!r}")
    address = ["endpoint", "path"] if "endpoint" in target else ["url"]
    require_imitated(target, ["type", *address, "method", "headers", *BODIES, *LIMITS], "target.")
    if "endpoint" not in target:
        _url(target.get("url"))
    elif not re.fullmatch(r"(/[\w-]+)*/?", target.get("path", ""), re.ASCII):
        raise NotImitated("a 'path' other than a plain one, such as /orders/1042/cancel")
    clean_body({key: target[key] for key in BODIES if key in target})
    target |= {key: _seconds(target[key]) for key in LIMITS if key in target}
    return target | {"method": str(target["method"]).upper()}


def clean_endpoint(name: str, raw: Json, stored: Json) -> Json:
    _check_name(name)
    require_imitated(given := _given(raw), ["name", "url", "headers"], "endpoint.")
    if "?" in _url(given.get("url")):
        raise NotImitated("a query in an endpoint's URL")
    unused = dict.fromkeys(["client_certificate", "oauth2", "certificate_expires_at"])
    return _unmasked({"headers": {}, **given, "name": name, **unused}, stored)


def _retry(raw: Json) -> Json:
    require_imitated(raw, RETRY, "retry.")
    retry: Json = RETRY | _given(raw)
    retry |= {key: _seconds(retry[key]) for key in ("backoff", "max_backoff")}
    if retry["backoff"] > retry["max_backoff"]:
        raise Refusal(400, "Is less than 'backoff'.", "max_backoff")
    return retry


def masked(target: Json) -> Json:
    """A target or an endpoint. Beside an endpoint, a target's own headers are no secrets."""
    return target if "endpoint" in target else target | {"headers": dict.fromkeys(target["headers"], MASK)}


def _unmasked(target: Json, stored: Json) -> Json:
    given, kept = target["headers"], stored.get("headers", {})
    return target | {"headers": given | {key: kept[key] for key in kept if given.get(key) == MASK}}
