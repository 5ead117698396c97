"""A target's `expect`, held against the body of a 2xx answer as it arrives."""

import json
from typing import Any

import webencodings

from timers.messages import Message as _
from timers.models.fields import to_json

MOST_BYTES = 1 << 20
LONGEST_QUOTE = 100


def reads_body(expect: dict[str, Any]) -> bool:
    return "json" in expect or "text" in expect


def _same(wanted: Any, found: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(found, dict):
        return wanted.keys() == found.keys() and all(_same(wanted[key], found[key]) for key in wanted)
    if isinstance(wanted, list) and isinstance(found, list):
        return len(wanted) == len(found) and all(map(_same, wanted, found))
    return isinstance(wanted, bool) == isinstance(found, bool) and wanted == found


def _quoted(value: Any, otherwise: str) -> str:
    """Whole or not at all, since half of an echoed secret would not be recognised."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_QUOTE else otherwise


def _unmet_in(found: Any, wanted: dict[str, Any]) -> str:
    if not isinstance(found, dict):
        return _("its JSON is not an object")
    for key, value in wanted.items():
        if key not in found:
            return _("its JSON has no {}").format(to_json(key))
        if not _same(value, found[key]):
            given, asked = _quoted(found[key], _("a long value")), _quoted(value, _("the expected one"))
            return _("its {} is {}, not {}").format(to_json(key), given, asked)
    return ""


class Expectation:
    def __init__(self, expect: dict[str, Any]) -> None:
        self._json, self._text = expect.get("json"), expect.get("text")
        self.keeps_body = self._json is not None
        self.unmet = ""  # known once the answer is whole
        self.found: dict[str, Any] = {}  # the JSON object, if it meets `json`
        self._body, self._size = bytearray(), 0
        self._tail = ""

    def begin(self, encoding: Any) -> None:
        self._encoding, self._decoder = encoding, webencodings.IncrementalDecoder(encoding)

    def feed(self, data: bytes) -> None:
        room, self._size = MOST_BYTES - self._size, self._size + len(data)
        if room > 0:
            self._look_for_text(data[:room])
            if self.keeps_body:
                self._body += data[:room]

    def _look_for_text(self, data: bytes, final: bool = False) -> None:
        if self._text:
            seen = self._tail + self._decoder.decode(data, final)
            self._tail = seen[-len(self._text) :]
            if self._text in seen:
                self._text = None

    def judge(self) -> None:
        self._look_for_text(b"", final=True)
        if self._text:
            where = _("its first 1 MiB") if self._size > MOST_BYTES else _("its body")
            self.unmet = _("{} does not contain {}").format(
                where, _quoted(self._text, _("the expected text"))
            )
        elif self._json is not None and self._size > MOST_BYTES:
            self.unmet = _("its body is over 1 MiB, which is too long to check as JSON")
        elif self._json is not None:
            try:
                found = json.loads(webencodings.decode(bytes(self._body), self._encoding)[0])
                self.unmet = _unmet_in(found, self._json)
                self.found = {} if self.unmet else found
            except (ValueError, RecursionError):
                self.unmet = _("its body is not JSON")
        self._body = bytearray()
