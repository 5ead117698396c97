"""An app's timers, as someone would write them in a file."""

from typing import Any

from timerfiles import variables

MASK = "********"
NOT_FOR_FILES = {"state", "next_run_at", "created_at", "updated_at", "source"}
# `paused: false` has to go, not just for brevity: applying it would resume a timer paused by hand since.
DEFAULTS = {
    "paused": False,
    "keep_finished": False,
    "catch_up": "all",
    "overlap": "allow",
    "labels": {},
    "retry": {},
}
SECTION_DEFAULTS: dict[str, dict[str, Any]] = {
    "schedule": {"timezone": "UTC"},
    "retry": {"max_attempts": 30, "backoff": 1, "max_backoff": 7200, "stop_on": [410]},
}
HTTP_DEFAULTS = {"type": "http", "method": "POST", "timeout": 10, "headers": {}}


def for_file(timer: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in timer.items() if key not in NOT_FOR_FILES}
    for section, defaults in SECTION_DEFAULTS.items():
        kept[section] = _without(kept[section], defaults)
    if kept["target"]["type"] == "http":
        # Not `_without`: `json: null` is a body.
        kept["target"] = {k: v for k, v in kept["target"].items() if (k, v) not in HTTP_DEFAULTS.items()}
    return variables.escape(_without(kept, DEFAULTS))


def _without(fields: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None and value != defaults.get(key)}
