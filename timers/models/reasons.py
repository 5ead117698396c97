"""How reasons and attempts' errors are stored, so that they can be shown in any language later."""

import json
from contextlib import suppress
from typing import Any

from django.db import models

from timers.messages import Message, from_id, shortened
from timers.models.fields import JsonText, to_json

REASON_LENGTH = 500
# A stored message takes more room than its English.
REASON_COLUMN_LENGTH = 2000
# Begins a stored message. What earlier releases stored, and others' text, stands without it.
_MESSAGE_MARK = "\x1e"


def _tree(text: str) -> Any:
    return [text.id, *map(_tree, text.values)] if isinstance(text, Message) else text


def _message(tree: Any) -> str:
    return from_id(tree[0], map(_message, tree[1:])) if isinstance(tree, list) else tree


def dump_reason(text: str, room: int = REASON_COLUMN_LENGTH) -> str:
    """A message is stored as its id and values. The id holds its English, so it outlives any catalogue."""
    text = shortened(text, REASON_LENGTH)
    if not isinstance(text, Message) and not text.startswith(_MESSAGE_MARK):
        return text
    stored = _MESSAGE_MARK + to_json(_tree(text))
    return stored if len(stored) <= room else text.lstrip(_MESSAGE_MARK)


def load_reason(stored: str) -> str:
    """For what reads a `Reason` column with SQL of its own."""
    if stored.startswith(_MESSAGE_MARK):
        # An earlier release may have stored a receiver's text that begins so.
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            return shortened(_message(json.loads(stored[1:])), REASON_LENGTH)
    return stored


def dump_tried(tried: list[dict[str, Any]]) -> str:
    return to_json([{**each, "error": dump_reason(each["error"])} for each in tried])


def load_tried(stored: str | None) -> Any:
    return stored and [{**each, "error": load_reason(each["error"])} for each in json.loads(stored)]


class Reason(models.CharField):
    """Text that is still a message when it is read, if it was one."""

    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        return value and load_reason(value)

    def get_prep_value(self, value: str | None) -> str | None:
        return value and dump_reason(value, self.max_length or REASON_COLUMN_LENGTH)


class TriedList(JsonText):
    """Objects whose `error` is such a text."""

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return load_tried(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else dump_tried(value)
