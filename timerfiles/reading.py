"""A timer file, read into definitions in the API's form."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from timerfiles import variables, yamltree
from timerfiles.errors import FileError
from timerfiles.yamltree import List, Map, Plain

TOP_KEYS = ("timers", "source")
SOURCE = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,100}")
# Here, and below here, an unquoted value stays as typed. Elsewhere it is read as JSON would read it.
TEXT_FIELDS = {
    *("name", "labels", "throttle", "catch_up", "overlap", "on_success", "on_failure"),
    *(f"schedule.{name}" for name in ("cron", "timezone", "dialect", "calendar")),
    *(f"target.{name}" for name in ("url", "urls", "headers", "body", "broker", "task", "queue")),
    *("target.endpoint", "target.path"),
}
NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(?P<fraction>(\.[0-9]+)?([eE][-+]?[0-9]+)?)$")
NULLS = {"", "~", "null", "Null", "NULL"}
BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass
class Entry:
    """One timer of a file."""

    line: int
    node: Map
    timer: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)  # the environment variables that it uses

    def line_of(self, path: Sequence[str]) -> int:
        return self._nearest(path)[1]

    def uses_variable(self, path: Sequence[str]) -> bool:
        node = self._nearest(path)[0]
        return node is not self.node and any(f"${{{name}}}" in repr(node) for name in self.secrets)

    def hide_secrets(self, text: str) -> str:
        for name, value in sorted(self.secrets.items(), key=lambda pair: -len(pair[1])):
            text = text.replace(value, f"${{{name}}}")
        return text

    def _nearest(self, path: Sequence[str]) -> tuple[Any, int]:
        """A field as written, with its line; or the nearest thing around it that the file has."""
        node: Any = self.node
        line = self.line
        for step in path:
            if isinstance(node, Map) and step in node:
                node, line = node[step], node.lines[step]
            elif isinstance(node, List) and step.isdecimal() and int(step) < len(node):
                node, line = node[int(step)], node.lines[int(step)]
            else:
                break
        return node, line


class TimerFile(NamedTuple):
    entries: list[Entry]
    source: str | None


def read_file(text: str, environ: Mapping[str, str]) -> TimerFile:
    """Raises FileError with every mistake that shows without asking the service."""
    document = _document(text)
    return TimerFile(_entries(document, environ), _source(document, environ))


def check_source(source: object) -> str:
    if not (isinstance(source, str) and source.strip() and SOURCE.fullmatch(source)):
        raise ValueError("must be a name of 1 to 100 characters, on one line")
    return source


def _source(document: Map, environ: Mapping[str, str]) -> str | None:
    if "source" not in document:
        return None
    node = document["source"]
    try:
        is_text = isinstance(node, str) and not (isinstance(node, Plain) and node in NULLS)
        return check_source(variables.expand(str(node), environ, {}) if is_text else None)
    except ValueError as error:
        raise FileError.at(document.lines["source"], f"source: {error}") from None


def _entries(document: Map, environ: Mapping[str, str]) -> list[Entry]:
    entries, mistakes = [], []
    first_use: dict[str, int] = {}
    for line, node in _items(document):
        if not isinstance(node, Map):
            mistakes.append((line, "a timer is a mapping with name, schedule and target"))
            continue
        entry = Entry(line, node)
        try:
            entry.timer = _value(node, (), entry, environ)
        except FileError as error:
            mistakes += error.mistakes
            continue
        name, name_line = entry.timer.get("name"), entry.line_of(["name"])
        if not name or not isinstance(name, str):
            mistakes.append(
                (name_line, "name: each timer in a file needs one, for the next apply to find it by")
            )
        elif name in first_use:
            mistakes.append((name_line, f"name: {name} is used twice: also on line {first_use[name]}"))
        else:
            first_use[name] = name_line
        entries.append(entry)
    if mistakes:
        raise FileError(mistakes)
    return entries


def _document(text: str) -> Map:
    if (document := yamltree.parse(text)) is None:
        return Map()
    if not isinstance(document, Map):
        raise FileError.at(1, "the file must hold `timers:` and, under it, a list")
    if unknown := [key for key in document if key not in TOP_KEYS and not key.startswith("x-")]:
        message = "unknown key: only `timers`, `source` and, for anchors, `x-…` stand at the top"
        raise FileError((document.lines[key], f"{key}: {message}") for key in unknown)
    return document


def _items(document: Map) -> list[tuple[int, Any]]:
    timers = document.get("timers", "")
    if isinstance(timers, List):
        return list(zip(timers.lines, timers, strict=True))
    if isinstance(timers, str) and timers in NULLS:
        return []
    raise FileError.at(document.lines["timers"], "timers: must be a list, each timer starting with `- `")


def _value(node: Any, path: tuple[str, ...], entry: Entry, environ: Mapping[str, str]) -> Any:
    if len(path) > yamltree.MAX_DEPTH:  # aliases can nest deeper than the text does
        raise FileError.at(entry.line, f"nested more than {yamltree.MAX_DEPTH} deep")
    if isinstance(node, Map):
        return {key: _value(item, (*path, key), entry, environ) for key, item in node.items()}
    if isinstance(node, List):
        return [_value(item, (*path, str(index)), entry, environ) for index, item in enumerate(node)]
    try:
        if "${" in node:
            return variables.expand(node, environ, entry.secrets)
        return _unquoted(str(node), path) if isinstance(node, Plain) else node
    except ValueError as error:
        raise FileError.at(entry.line_of(path), f"{'.'.join(path)}: {error}") from None


def _unquoted(text: str, path: tuple[str, ...]) -> Any:
    if text in NULLS:
        return None
    if path[0] in TEXT_FIELDS or ".".join(path[:2]) in TEXT_FIELDS or (path[0] == "parts" and len(path) > 1):
        return text
    if path == ("target", "expect", "text"):
        return text
    if path == ("paused",):
        return SWITCHES.get(text.lower(), text)
    if not (number := NUMBER.match(text)):
        return BOOLEANS.get(text, text)
    if math.isinf(float(text)):
        raise ValueError("too large for a number: quote it if it is text")
    return float(text) if number["fraction"] else int(text)
