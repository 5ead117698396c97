"""YAML or JSON as a tree that knows its lines and has not yet guessed any type.

PyYAML's own loaders read `NO` as false and `010` as 8, keep the last of two equal keys, and follow aliases
without limit. So the tree is built here, from the parser's events.
"""

import json
import re
from typing import Any

import yaml

from timerfiles.errors import FileError

MAX_DEPTH = 80
MAX_CHARACTERS = 64 * 2**20
MAX_VALUES = 2_000_000

_HINT = "Use plain spaces, not tabs or non-breaking ones. Quote a value that holds * @ { or ': '."
_JSON_ESCAPE = re.compile(r"\\ud[89ab]\w\w\\ud[c-f]\w\w|\\.|[\x7f-\x9f\u2028\u2029]", re.IGNORECASE)


class Plain(str):
    """A scalar written without quotes: whether it is text depends on its field."""

    __slots__ = ()


class Map(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str, int]


class List(list[Any]):
    __slots__ = ("lines",)
    lines: list[int]


def parse(text: str) -> Any:
    """The file's one document, or None if it has none."""
    if re.match(r'\s*\{\s*"', text):
        text = _json_as_yaml(text)
    try:
        return _Builder(text).document()
    except yaml.MarkedYAMLError as error:
        begun = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FileError.at(line, f"not valid YAML: {error.problem}{begun}. {_HINT}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise FileError.at(line, f"not valid YAML: {error.reason}") from None


def _json_as_yaml(text: str) -> str:
    """JSON is YAML, but for emoji written as two \\u escapes and a few characters that YAML wants escaped."""
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise FileError.at(
            error.lineno, f"not valid JSON: {error.msg} (no comments or trailing commas)"
        ) from None
    except RecursionError:
        raise FileError.at(1, f"nested more than {MAX_DEPTH} deep") from None

    def respell(match: re.Match[str]) -> str:
        quoted = f'"{match[0]}"'
        return match[0] if len(match[0]) == 2 else f"\\U{ord(json.loads(quoted)):08x}"

    return _JSON_ESCAPE.sub(respell, text).replace("\t", " ")


class _Builder:
    def __init__(self, text: str) -> None:
        self.events = yaml.parse(text, yaml.CSafeLoader)
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        # What the tree comes to with every alias written out.
        self.values = self.characters = 0

    def document(self) -> Any:
        found = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (node := self._node(event, 0)) != "":
                if found is not None:
                    raise FileError.at(_line(event), "a second YAML document: keep all timers in one list")
                found = node
        return found

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > MAX_DEPTH:
            raise FileError.at(_line(event), f"nested more than {MAX_DEPTH} deep")
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise FileError.at(_line(event), "YAML tags are not supported: quote a value that starts with !")
        values, characters = self.values, self.characters
        node: Any
        if isinstance(event, yaml.ScalarEvent):
            node = event.value if event.style or event.tag else Plain(event.value)
        else:
            node = self._map(depth) if isinstance(event, yaml.MappingStartEvent) else self._list(depth)
        self._count(event, 1, len(node))
        if event.anchor:
            self.anchors[event.anchor] = (node, self.values - values, self.characters - characters)
        return node

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise FileError.at(
                _line(event), f"*{event.anchor} names no earlier anchor: quote it if it is text"
            )
        node, values, characters = self.anchors[event.anchor]
        self._count(event, values, characters)
        return node

    def _count(self, event: Any, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MiB"
            raise FileError.at(_line(event), f"with its aliases written out, the file is over {limits}")

    def _list(self, depth: int) -> List:
        items = List()
        items.lines = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.lines.append(_line(event))
            items.append(self._node(event, depth + 1))
        return items

    def _map(self, depth: int) -> Map:
        pairs = Map()
        pairs.lines = {}
        merged: list[Map] = []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key, line = self._node(event, depth + 1), _line(event)
            value = self._node(next(self.events), depth + 1)
            if not isinstance(key, str):
                raise FileError.at(line, "a key must be text: quote a value that holds braces")
            if key == "<<" and isinstance(key, Plain):
                merged += value if isinstance(value, List) else [value]
                if not all(isinstance(base, Map) for base in merged):
                    raise FileError.at(line, "<< takes a mapping, or a list of them")
            elif key in pairs:
                raise FileError.at(line, f"{key} is given twice: also on line {pairs.lines[key]}")
            else:
                key = str(key)
                pairs[key], pairs.lines[key] = value, line
        for base in merged:
            for key in base:
                if key not in pairs:
                    pairs[key], pairs.lines[key] = base[key], base.lines[key]
        return pairs


def _line(event: Any) -> int:
    return event.start_mark.line + 1
