"""What an app has, as someone would write it in a file."""

import re
import zlib
from typing import Any

from timerfiles import variables
from timerfiles.variables import MASK

NOT_FOR_FILES = {"state", "next_run_at", "created_at", "updated_at", "source", "certificate_expires_at"}
# `paused: false` has to go, not just for brevity: applying it would resume what was paused by hand since.
DEFAULTS = {
    "paused": False,
    "keep_finished": False,
    "catch_up": "all",
    "overlap": "allow",
    "labels": {},
    "retry": {},
    "headers": {},
    "off": [],
    "on": [],
}
SECTION_DEFAULTS: dict[str, dict[str, Any]] = {
    "schedule": {"timezone": "UTC"},
    "retry": {"max_attempts": 30, "backoff": 1, "max_backoff": 7200, "stop_on": [410]},
    "oauth2": {},
}
HTTP_DEFAULTS = {"type": "http", "method": "POST", "timeout": 10, "headers": {}}


def for_file(kind: str, item: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in item.items() if key not in NOT_FOR_FILES}
    for section, defaults in SECTION_DEFAULTS.items():
        if kept.get(section):
            kept[section] = _without(kept[section], defaults)
    if kind == "timers" and kept["target"]["type"] == "http":
        # Not `_without`: `json: null` is a body.
        kept["target"] = {k: v for k, v in kept["target"].items() if (k, v) not in HTTP_DEFAULTS.items()}
    return _with_variables(variables.escape(_without(kept, DEFAULTS)), (kind[:-1], item["name"]))


def _with_variables(value: Any, path: tuple[str, ...]) -> Any:
    """Each mask becomes a variable, which falls back on it: the file then applies here without any."""
    if isinstance(value, dict):
        return {key: _with_variables(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_variables(item, (*path, str(index))) for index, item in enumerate(value)]
    if isinstance(value, str) and (value == MASK or f":{MASK}@" in value):
        steps = [step.lower().replace("_", "-") for step in path[2:] if step != "target"]
        name = "__".join(map(_word, [*path[:2], *steps, *(["password"] if value != MASK else [])]))
        return value.replace(MASK, f"${{{name}:-{MASK}}}", 1)
    return value


def _word(name: str) -> str:
    """A checksum keeps apart the names that a variable cannot spell, such as 订单 and 退款."""
    words = re.findall(r"[A-Za-z0-9]+", name)
    checksum = [] if "-".join(words).lower() == name else [f"{zlib.crc32(name.encode()):08x}"]
    return "_".join(words + checksum).upper()


def _without(fields: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None and value != defaults.get(key)}
