"""The API's refusals, in the words of the form that shows them."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from timers import timing
from timers.admin.spellings import instant_in
from timers.definition.problems import message_of

_INSTANT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")
# A field's name is quoted, has an underscore, stands before its value, or begins a sentence about it.
_TERM = re.compile(r"'(\w+)'|\b([a-z]+_\w+)\b|\b(start|end)(?= \()|^([a-z]+)(?= [a-z])")
_EXPONENT = re.compile(r"\b[0-9]e-0[0-9]\b")
_ROUTE = re.compile(r", with (PUT|POST) /.*(?=\.$)")


def problems(detail: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each message of a serializer's error, with the path of its field."""
    if isinstance(detail, dict):
        for key, inner in detail.items():
            yield from problems(inner, (*path, str(key)))
    else:
        for message in detail if isinstance(detail, list) else [detail]:
            yield path, message_of(message)


def reworded(message: str, labels: Mapping[str, object], zone: str, typed: str) -> str:
    """With labels for the API's names, and times on the zone's clocks. What was `typed` stays as it is."""

    def label(match: re.Match[str]) -> str:
        name = next(filter(None, match.groups()))
        return f"“{labels[name]}”" if name in labels and name not in typed else match[0]

    def local(match: re.Match[str]) -> str:
        try:
            return match[0] if match[0] in typed else instant_in(zone).write(match[0])
        except timing.TimingError:
            return match[0]

    message = _EXPONENT.sub(
        lambda small: small[0] if small[0] in typed else f"{Decimal(small[0]):f}", message
    )
    return _INSTANT.sub(local, _TERM.sub(label, _ROUTE.sub("", message)))
