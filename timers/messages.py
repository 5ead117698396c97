"""Refusals, warnings, descriptions and reasons, which are made in English and shown in any language.

Import `Message as _`, which is the name that `makemessages` looks for, and write `_("No {}.").format(name)`.
An f-string, `+` or a slice would leave only the English, so use a message as a value of another, or call
`sentences` or `shortened`. A serializer raises one as a `Problem`. The Chinese numbers the values, as `{0}`.

After changing a text, run these in `timers/`, `callbacks/` and `monitoring/`, translate in between, and
commit the `.po` and `.mo` files. They need GNU gettext.

    ../.venv/bin/django-admin makemessages -l zh_Hans --no-location --no-wrap --no-obsolete
    ../.venv/bin/django-admin compilemessages
"""

from collections.abc import Callable, Iterable
from string import Formatter


class Message(str):
    """English text that remembers its gettext id and its values, each a message or someone's plain text."""

    id: str
    values: tuple[str, ...]

    def __new__(cls, english: str, id: str = "", values: tuple[str, ...] = ()) -> "Message":
        message = super().__new__(cls, english)
        message.id, message.values = id or english, values
        return message

    def __str__(self) -> str:
        """So `str(error)` is still the message that the error was raised with."""
        return self

    def format(self, *values: object, **named: object) -> "Message":
        texts = tuple(map(str, values))
        return Message(str.format(self, *texts, **named), self.id, texts)

    def capitalized(self) -> "Message":
        return Message(self[0].upper() + self[1:], self.id, self.values)

    def between(self, texts: Iterable[str]) -> str:
        """Join the texts that are not empty with this pattern for two, such as "{} or {}"."""
        some = list(filter(None, texts))
        if len(some) < 2:
            return some[0] if some else ""
        half = len(some) // 2
        return self.format(self.between(some[:half]), self.between(some[half:]))


_ = Message


def pgettext(context: str, english: str) -> Message:
    """For English that has another translation elsewhere. The id is the one that gettext gives it."""
    return Message(english, f"{context}\x04{english}")


def from_id(id: str, values: Iterable[str]) -> Message:
    pattern, values = Message(id.rpartition("\x04")[2], id), tuple(values)
    return pattern.format(*values) if values else pattern


def worded(text: str, gettext: Callable[[str], str]) -> str:
    if not isinstance(text, Message):
        return text
    pattern, values = gettext(text.id), tuple(worded(each, gettext) for each in text.values)
    if (pattern, values) == (text.id, text.values):  # in English, where it may have been capitalized
        return text
    pattern = pattern.rpartition("\x04")[2]
    return str.format(pattern, *values) if values else pattern


def sentences(*texts: str) -> str:
    return _("{} {}").between(texts)


def shortened(text: str, most: int) -> str:
    """`text[:most]`, and still a message if it was one."""
    if len(text) <= most:
        return text
    if not isinstance(text, Message) or not text.values or most <= 0:
        return text[: max(most, 0)]
    values, left = list[str](), most
    for words, field, *_rest in Formatter().parse(text.id.rpartition("\x04")[2]):
        left -= len(words)
        if field is not None:
            values.append(shortened(text.values[len(values)], max(left, 0)))
            left -= len(values[-1])
    return Message(text[:most], text.id, tuple(values))


def cleaned(text: str, clean: Callable[[str], str]) -> str:
    """`clean(text)`, and still a message if cleaning its values is enough."""
    if (whole := clean(text)) == text:
        return text
    if isinstance(text, Message):
        by_values = from_id(text.id, (cleaned(each, clean) for each in text.values))
        return by_values if by_values == whole else whole
    return whole
