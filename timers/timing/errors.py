"""The one error that timing raises for bad input, and what its messages share."""

import reprlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from timers.messages import Message as _


class TimingError(ValueError):
    """Says what is wrong and how to write it. `field` is the key at fault, or None for the whole."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def blame(field: str) -> Iterator[None]:
    try:
        yield
    except TimingError as error:
        error.field = error.field or field
        raise


_short = reprlib.Repr()
_short.maxstring = 60


def shown(value: object) -> str:
    """A user's value, quoted and cut short enough for a message."""
    return _short.repr(value)


def did_you_mean(typed: str, known: Collection[str]) -> str | None:
    near = get_close_matches(typed, known, n=1)
    return _("Did you mean {}?").format(near[0]) if near else None


# What `datetime` says of a time that does not exist. Its words are their own ids.
_OF_DATETIME = (
    *(_("day is out of range for month"), _("month must be in 1..12")),
    *(_("hour must be in 0..23"), _("minute must be in 0..59"), _("second must be in 0..59")),
)


def given_fields(raw: object, known: Collection[str], example: str) -> dict[str, Any]:
    """The object's keys that have a value; an unknown key is refused by name."""
    if not isinstance(raw, dict):
        raise TimingError(_("Expected an object such as {}.").format(example))
    for key in raw:
        if key not in known:
            name = str(key)[:60].encode(errors="replace").decode()
            advice = did_you_mean(name.lower(), known) or _("The fields are {}.").format(", ".join(known))
            raise TimingError(_("Unknown field {}. {}").format(shown(name), advice), name)
    return {key: value for key, value in raw.items() if value is not None}
