"""How each kind of value in a timer is written into a form field, and read from one."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from django import forms
from django.utils.translation import gettext as _

from timers import timing


class Spelling(NamedTuple):
    write: Callable[[Any], str]
    # Raises Django's ValidationError.
    read: Callable[[str], Any] = str.strip


def lines(typed: str) -> list[str]:
    return [line.strip() for line in typed.split("\n") if line.strip()]


def _read_json(typed: str) -> Any:
    try:
        value = json.loads(typed)
        json.dumps(value, allow_nan=False)
    except json.JSONDecodeError as error:
        place = {"line": error.lineno, "column": error.colno}
        text = _("This is not valid JSON, at line %(line)d, column %(column)d. Text needs double quotes.")
        raise forms.ValidationError(text % place) from None
    except (ValueError, RecursionError):
        raise forms.ValidationError(
            _("This is not valid JSON: a number is out of range, or it nests too deep.")
        ) from None
    return value


def _read_pairs(typed: str) -> dict[str, str]:
    pairs = {}
    for number, line in enumerate(lines(typed), 1):
        key, colon, value = (part.strip() for part in line.partition(":"))
        if not colon:
            raise forms.ValidationError(_("Line %d has no colon. Write it as name: value.") % number)
        if key in pairs:
            raise forms.ValidationError(_("“%s” is given twice.") % key)
        pairs[key] = value
    return pairs


def words(typed: str) -> list[str]:
    return typed.translate(str.maketrans(",;，；、", "     ")).split()


def instant_in(zone: str) -> Spelling:
    """Without an offset, which would outlast a change of month or zone, unless the clocks show it twice."""

    def write(stored: str) -> str:
        instant = timing.parse_instant(stored)
        local = timing.to_datetime(instant).astimezone(timing.find_zone(zone))
        precision = "milliseconds" if local.microsecond else "seconds"
        on_the_clock = local.replace(tzinfo=None).isoformat(" ", precision)
        with suppress(timing.TimingError):  # at the edge of the years that there are
            if timing.parse_instant(on_the_clock, zone) == instant:
                return on_the_clock
        return local.isoformat(" ", precision)

    return Spelling(write)


PLAIN = Spelling(str)
EXACT = Spelling(str, str)
DURATION = Spelling(lambda seconds: timing.format_duration(round(seconds * 1000)))
JSON = Spelling(lambda value: json.dumps(value, ensure_ascii=False, indent=2), _read_json)
PAIRS = Spelling(lambda pairs: "\n".join(f"{key}: {value}" for key, value in pairs.items()), _read_pairs)
LINES = Spelling("\n".join, lines)
WORDS = Spelling(lambda values: ", ".join(map(str, values)), words)
