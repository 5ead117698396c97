"""Column types that behave alike on MySQL, MariaDB and SQLite."""

import json
from typing import Any

from django.db import models

to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


class Instant(models.BigIntegerField):
    """Unix milliseconds: no zone can change their meaning, and they are cheap to read in bulk."""


class ExactText(models.CharField):
    """Compared exactly. MySQL's default collations treat `abc`, `ABC` and `abc ` as one key."""

    def db_type(self, connection: Any) -> str:
        column = f"varchar({self.max_length})"
        if connection.vendor != "mysql":
            return column
        collation = "utf8mb4_nopad_bin" if connection.mysql_is_mariadb else "utf8mb4_0900_bin"
        return f"{column} CHARACTER SET utf8mb4 COLLATE {collation}"


class AsciiText(models.CharField):
    """For indexed words of our own, which are cheapest to compare as bytes."""

    def db_type(self, connection: Any) -> str:
        column = f"varchar({self.max_length})"
        return f"{column} CHARACTER SET ascii COLLATE ascii_bin" if connection.vendor == "mysql" else column


class FixedText(AsciiText):
    """Takes its full length even when empty, so that filling it does not make the row grow."""

    def db_type(self, connection: Any) -> str:
        return super().db_type(connection).removeprefix("var")


class Word(models.CharField):
    """One of its `choices`. To SQL it is text, and MySQL stores and logs one byte."""

    def db_type(self, connection: Any) -> str:
        if connection.vendor != "mysql":
            return f"varchar({self.max_length})"
        words = ", ".join(f"'{word}'" for word, _ in self.flatchoices)
        return f"enum({words}) CHARACTER SET ascii COLLATE ascii_bin"


class Tiny(models.SmallIntegerField):
    """Up to 127."""

    def db_type(self, connection: Any) -> str:
        return "tinyint"


class JsonText(models.Field):
    """JSON kept as text, because MySQL's JSON type reorders keys and rounds large numbers."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else to_json(value)


# What most targets and retry policies say. Each is stored as a control character, which JSON text never has.
# Stored timers depend on this list, so it may only grow at its end.
_PHRASES = (
    '{"type":"http","url":"http',
    ',"method":"POST"',
    ',"timeout":10',
    ',"headers":{}',
    '{"max_attempts":',
    ',"backoff":1,"max_backoff":7200',
    ',"stop_on":[410]}',
)
_ABBREVIATIONS = [(phrase, chr(number)) for number, phrase in enumerate(_PHRASES, 1)]


def abbreviate(text: str) -> str:
    for phrase, short in _ABBREVIATIONS:
        text = text.replace(phrase, short)
    return text


def spell_out(stored: str) -> str:
    for phrase, short in _ABBREVIATIONS:
        stored = stored.replace(short, phrase)
    return stored


class AbbreviatedJson(JsonText):
    """For a timer, whose whole row the binary log gets twice whenever its cursor moves."""

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(spell_out(value))

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else abbreviate(to_json(value))


class Sealed(models.TextField):
    """Ciphertext from `timers.sealing`. Rotating the secret key finds these columns by their type."""


class Link(models.ForeignKey):
    """A foreign key that the database does not enforce.

    Enforcing it would make every insert lock its parent row, so one edit could stall a whole batch.
    The store keeps links whole, and each table declares the indexes that it needs.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.update(on_delete=models.DO_NOTHING, db_constraint=False, db_index=False)
        super().__init__(*args, **kwargs)


class ShortLink(Link):
    """To a table that never has two billion rows."""

    def db_type(self, connection: Any) -> str:
        return "integer"
