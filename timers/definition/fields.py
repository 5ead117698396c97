"""Serializer fields for the contract's values. Target types build their own fields from these."""

import difflib
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError as DjangoValidationError
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.fields import SkipField, empty, get_error_detail

from timers import timing
from timers.definition.problems import Problem, of_field
from timers.messages import Message as _
from timers.messages import cleaned, shortened
from timers.models.app import NAME_LENGTH
from timers.models.fields import to_json

MAX_BODY_BYTES = 256 * 1024
MAX_DEPTH = 64
# Of one object or list, so that a refusal stays short.
MAX_PROBLEMS = 20
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")
# Not `oneOf`: generated Java can read a number as text too, and would then refuse it for matching twice.
NUMBER_OR_TEXT = {"anyOf": [{"type": "number"}, {"type": "string"}]}


def printable(text: object, most: int = 100) -> str:
    """Users' text, made short and safe enough to quote in an error."""
    return cleaned(shortened(str(text), most), lambda each: each.encode(errors="replace").decode())


def require_unicode(text: str) -> None:
    if LONE_SURROGATE.search(text):
        raise Problem(_("Contains half of a surrogate pair, which is not valid Unicode."))


def timing_problem(error: timing.TimingError) -> Any:
    """The error as a ValidationError's detail."""
    details = [printable(error, 5000)]  # one may hold lines to paste
    return {printable(error.field): details} if error.field else details


class Strict(serializers.Serializer):
    # Refuses unknown fields by name, and ignores read-only ones. A docstring here would be shown as
    # the description of every subclass.
    default_error_messages = {"invalid": _("Must be a JSON object.")}

    @cached_property
    def _steps(self) -> dict[str, tuple[Any, Any, bool]]:
        """By name: the field, its `validate_` method, and whether its absence needs looking at."""
        return {
            name: (
                field,
                getattr(self, f"validate_{name}", None),
                field.required or field.default is not empty,
            )
            for name, field in self.fields.items()
        }

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return super().to_internal_value(data)
        if unknown := [key for key in data if key not in self._steps]:
            raise Problem(
                {printable(key): [self._unknown(key)] for key in unknown[:MAX_PROBLEMS]}, "unknown_field"
            )
        # As DRF does it, but that raises an exception for each absent field: batches go a third slower.
        values: dict[str, Any] = {}
        problems: dict[str, Any] = {}
        for name, (field, validate, is_needed) in self._steps.items():
            if (is_needed or name in data) and not field.read_only:
                try:
                    value = field.run_validation(field.get_value(data))
                    self.set_value(values, field.source_attrs, validate(value) if validate else value)
                except ValidationError as error:
                    problems[name] = of_field(field, error)
                except DjangoValidationError as error:
                    problems[name] = get_error_detail(error)
                except SkipField:
                    pass
        if problems:
            raise Problem(problems)
        return values

    def run_validators(self, value: Any) -> None:
        if self.validators:  # or DRF would gather defaults for nobody
            super().run_validators(value)

    def _unknown(self, key: str) -> str:
        near = difflib.get_close_matches(printable(key).lower(), list(self.fields), n=1)
        advice = (
            _("Did you mean '{}'?").format(near[0])
            if near
            else _("The fields are: {}.").format(", ".join(self.fields))
        )
        return _("Unknown field. {}").format(advice)


class Text(serializers.CharField):
    """One line of text, kept exactly as given."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(trim_whitespace=False, **kwargs)
        self.validators = []  # DRF's walk the text in Python; these checks are the same, and quick

    def to_internal_value(self, data: Any) -> str:
        text = super().to_internal_value(data)
        if self.max_length is not None and len(text) > self.max_length:
            raise Problem(_("At most {} characters.").format(f"{self.max_length:,}"), code="max_length")
        if CONTROL_CHARACTER.search(text):
            raise Problem(_("May not contain line breaks or other control characters."))
        require_unicode(text)
        return text


class Name(Text):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(max_length=NAME_LENGTH, **kwargs)

    def to_internal_value(self, data: Any) -> str:
        name = super().to_internal_value(data)
        if "/" in name or name in (".", ".."):
            raise Problem(_("A name is part of a URL: it may not contain '/', nor be '.' or '..'."))
        return name


class Word(serializers.ChoiceField):
    """One of a few words, in any letter case."""

    def __init__(self, words: Iterable[str], **kwargs: Any) -> None:
        self.words = {word.lower(): word for word in words}
        super().__init__(list(self.words.values()), **kwargs)

    def to_internal_value(self, data: Any) -> str:
        if isinstance(data, str) and (word := self.words.get(data.strip().lower())):
            return word
        raise Problem(_("Must be one of: {}.").format(", ".join(self.words.values())), code="invalid_choice")


@extend_schema_field({**NUMBER_OR_TEXT, "description": "Seconds, or text such as 500ms, 15m, 1h30m, PT15M."})
class Duration(serializers.Field):
    """Cleaned to seconds, the form in which it is stored and returned."""

    def __init__(self, at_least: int = 1, at_most: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.at_least, self.at_most = at_least, at_most

    def to_internal_value(self, data: Any) -> float:
        try:
            duration = timing.parse_duration(data)
        except timing.TimingError as error:
            raise Problem(printable(error, 1000)) from None
        if duration < self.at_least:
            raise Problem(_("Must be at least {}.").format(timing.format_duration(self.at_least)))
        if self.at_most is not None and duration > self.at_most:
            raise Problem(_("Must be at most {}.").format(timing.format_duration(self.at_most)))
        return timing.to_seconds(duration)


@extend_schema_field({**NUMBER_OR_TEXT, "description": "RFC 3339 with an offset, or Unix seconds."})
class Instant(serializers.Field):
    """Cleaned to Unix milliseconds."""

    def to_internal_value(self, data: Any) -> int:
        try:
            return timing.parse_instant(data)
        except timing.TimingError as error:
            raise Problem(printable(error, 1000)) from None


def _require_body_size(text: str) -> None:
    require_unicode(text)
    if len(text.encode()) > MAX_BODY_BYTES:
        raise Problem(_("A body may have at most {} KiB.").format(MAX_BODY_BYTES // 1024), code="max_length")


@extend_schema_field({"type": "string"})
class Body(serializers.Field):
    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            raise Problem(_("Must be text. For any other value use 'json'."))
        _require_body_size(data)
        return data


@extend_schema_field({"description": "Any JSON value."})
class Json(serializers.Field):
    def to_internal_value(self, data: Any) -> Any:
        level = [data]
        for _level in range(MAX_DEPTH + 1):
            containers = [item for item in level if isinstance(item, dict | list)]
            if not containers:
                _require_body_size(to_json(data))
                return data
            level = [item for box in containers for item in (box.values() if isinstance(box, dict) else box)]
        raise Problem(_("JSON may be nested at most {} deep.").format(MAX_DEPTH))


class Pairs(serializers.DictField):
    """A bounded object of text values, whose keys match a pattern."""

    def __init__(self, most: int, key: str, key_rule: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.most, self.key, self.key_rule = most, re.compile(key), key_rule

    def to_internal_value(self, data: Any) -> dict[str, str]:
        if isinstance(data, dict):
            if len(data) > self.most:
                raise Problem(
                    _("At most {} {}.").format(self.most, _(str(self.field_name))), code="max_length"
                )
            for key in data:
                if not self.key.fullmatch(key):
                    raise Problem({printable(key): [self.key_rule]})
        return super().to_internal_value(data)


class BoundedList(serializers.ListField):
    """Checks the length before the items, so that a huge list is refused at once."""

    def to_internal_value(self, data: Any) -> list[Any]:
        if isinstance(data, list) and self.max_length is not None and len(data) > self.max_length:
            raise Problem(_("At most {} items.").format(f"{self.max_length:,}"), code="max_length")
        return super().to_internal_value(data)

    def run_child_validation(self, data: Any) -> list[Any]:
        items, problems = [], {}
        for position, item in enumerate(data):
            try:
                items.append(self.child.run_validation(item))
            except ValidationError as error:
                problems[str(position)] = of_field(self.child, error)
                if len(problems) == MAX_PROBLEMS:
                    break
        if problems:
            raise Problem(problems)
        return items
