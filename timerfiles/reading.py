"""A timer file, read into definitions in the API's form."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from timerfiles import variables, yamltree
from timerfiles.errors import FileError
from timerfiles.variables import MASK
from timerfiles.yamltree import List, Map, Plain

# A file's lists, in the order in which they are applied. Each is also a route of the API.
KINDS = ("endpoints", "throttles", "calendars", "timers")
SOURCE = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,100}")
# Here, and below here, an unquoted value stays as typed. Elsewhere it is read as JSON would read it.
TEXT_FIELDS = {
    *("name", "labels", "throttle", "catch_up", "overlap", "on_success", "on_failure"),
    *(f"schedule.{name}" for name in ("cron", "timezone", "dialect", "calendar")),
    *(f"target.{name}" for name in ("url", "urls", "headers", "body", "broker", "task", "queue")),
    *("target.endpoint", "target.path", "target.token", "target.handler"),
    *("url", "headers", "client_certificate", "oauth2", "country", "subdivision"),
}
NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(?P<fraction>(\.[0-9]+)?([eE][-+]?[0-9]+)?)$")
NULLS = {"", "~", "null", "Null", "NULL"}
BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass
class Entry:
    """One timer of a file, or one endpoint, throttle or calendar."""

    kind: str
    line: int
    node: Map
    fields: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)  # the environment variables that it uses
    unset: set[str] = field(default_factory=set)  # those for which a stand-in was taken

    @property
    def name(self) -> str:
        """No name has a slash, so a timer's cannot be mistaken for `endpoints/orders`."""
        return self.fields["name"] if self.kind == "timers" else f"{self.kind}/{self.fields['name']}"

    def line_of(self, path: Sequence[str]) -> int:
        return self._nearest(path)[1]

    def uses_variable(self, path: Sequence[str]) -> bool:
        node = self._nearest(path)[0]
        return node is not self.node and any(
            f"${{{name}" in repr(node) for name in (*self.secrets, *self.unset)
        )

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


def read_file(text: str, environ: Mapping[str, str], may_lack_secrets: bool = False) -> TimerFile:
    """Raises FileError with every mistake that shows without asking the service."""
    document = _document(text)
    return TimerFile(_entries(document, environ, may_lack_secrets), _source(document, environ))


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


def _entries(document: Map, environ: Mapping[str, str], may_lack_secrets: bool) -> list[Entry]:
    entries, mistakes = [], []
    first_use: dict[str, int] = {}
    for kind, line, node in (item for each in KINDS for item in _items(document, each)):
        if not isinstance(node, Map):
            mistakes.append((line, f"each of the {kind} is a mapping, such as `- name: …`"))
            continue
        entry = Entry(kind, line, node)
        try:
            entry.fields = _value(node, (), entry, environ, may_lack_secrets)
        except FileError as error:
            mistakes += error.mistakes
            continue
        name, name_line = entry.fields.get("name"), entry.line_of(["name"])
        if not name or not isinstance(name, str):
            mistakes.append(
                (name_line, f"name: each of the {kind} needs one, for the next apply to find it by")
            )
        elif entry.name in first_use:
            mistakes.append((name_line, f"name: {name} is used twice: also on line {first_use[entry.name]}"))
        else:
            first_use[entry.name] = name_line
        entries.append(entry)
    if mistakes:
        raise FileError(mistakes)
    return entries


def _document(text: str) -> Map:
    if (document := yamltree.parse(text)) is None:
        return Map()
    if not isinstance(document, Map):
        raise FileError.at(1, "the file must hold `timers:` and, under it, a list")
    if unknown := [key for key in document if key not in (*KINDS, "source") and not key.startswith("x-")]:
        message = f"unknown key: only {', '.join(KINDS)}, source and, for anchors, x-… stand at the top"
        raise FileError((document.lines[key], f"{key}: {message}") for key in unknown)
    return document


def _items(document: Map, kind: str) -> list[tuple[str, int, Any]]:
    items = document.get(kind, "")
    if isinstance(items, List):
        return [(kind, line, node) for line, node in zip(items.lines, items, strict=True)]
    if isinstance(items, str) and items in NULLS:
        return []
    raise FileError.at(document.lines[kind], f"{kind}: must be a list, each item starting with `- name:`")


def _value(node: Any, path: tuple[str, ...], entry: Entry, environ: Mapping[str, str], lenient: bool) -> Any:
    if len(path) > yamltree.MAX_DEPTH:  # aliases can nest deeper than the text does
        raise FileError.at(entry.line, f"nested more than {yamltree.MAX_DEPTH} deep")
    if isinstance(node, Map):
        return {key: _value(item, (*path, key), entry, environ, lenient) for key, item in node.items()}
    if isinstance(node, List):
        return [_value(item, (*path, str(index)), entry, environ, lenient) for index, item in enumerate(node)]
    try:
        if "${" in node:
            text = variables.expand(node, environ, entry.secrets, entry.unset if lenient else None)
            # No stand-in passes for a certificate.
            return MASK if (path, text) == (("client_certificate",), variables.STAND_IN) else text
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
