"""Reading timers to change them, and the one statement that inserts them or writes them back."""

from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import Any

from django.db.models import NOT_PROVIDED
from django.db.models.base import ModelState

from timers.models import Timer
from timers.models.fields import JsonText
from timers.store import sql

_FIELDS = Timer._meta.concrete_fields
_BLANK = {field.attname: field.get_default() for field in _FIELDS}
_COLUMNS = list(_BLANK)
_NEEDED = {field.attname for field in _FIELDS if not field.null and field.db_default is NOT_PROVIDED}
_JSON = {field.attname: field for field in _FIELDS if isinstance(field, JsonText)}
# These can be large or are slow to decode, and play no part in when a timer is due.
_CONTENT = ("target", "secrets", "retry", "parts", "labels")
_WITHOUT_CONTENT = [column for column in _COLUMNS if column not in _CONTENT]


def _timer(values: dict[str, Any]) -> Timer:
    # The model's constructor sets each field in turn and sends two signals, which takes ten times as long.
    timer = Timer.__new__(Timer)
    timer.__dict__, timer._state = values, ModelState()
    return timer


def new(values: dict[str, Any]) -> Timer:
    return _timer(_BLANK | values)


def _load(ids: Collection[int], columns: list[str]) -> tuple[list[Timer], int]:
    # The ORM would take longer to write this query than the server takes to answer it.
    if not ids:
        return [], 0
    timers, encoded, now = [], _JSON.keys() & columns, 0
    for now, *row in sql.fetch(  # noqa: B007
        f"SELECT {sql.now_sql()}, `{'`,`'.join(columns)}` FROM timers_timer {sql.using()} "
        f"WHERE id IN {sql.numbers(ids)} AND tombstone = 0"
    ):
        values = dict(zip(columns, row, strict=True))
        for column in encoded:
            values[column] = _JSON[column].from_db_value(values[column])
        values["paused"] = bool(values["paused"])
        timers.append(_timer(values))
    return timers, now


def load(ids: Collection[int]) -> list[Timer]:
    return _load(ids, _COLUMNS)[0]


def load_without_content(ids: Collection[int]) -> tuple[list[Timer], int]:
    """With the time, if any was found."""
    return _load(ids, _WITHOUT_CONTENT)


def _encoded(field: JsonText, values: Sequence[Any]) -> list[str | None]:
    # Timers that leave a field out share one default object.
    distinct = {id(value): value for value in values}
    texts = {key: field.get_prep_value(value) for key, value in distinct.items()}
    return [texts[id(value)] for value in values]


def save(timers: Sequence[Timer], columns: Sequence[str] = _COLUMNS[1:]) -> None:
    """Insert new timers, or write these columns of locked ones, in one statement."""
    if not timers:
        return
    names = ["id", *columns]
    rows = map(itemgetter(*names), [timer.__dict__ for timer in timers])
    values: dict[str, Sequence[Any]] = dict(zip(names, zip(*rows, strict=True), strict=True))
    for name in _JSON.keys() & columns:
        values[name] = _encoded(_JSON[name], values[name])
    # The statement needs a value for each column, also for those that it leaves as they are.
    values |= dict.fromkeys(_NEEDED - values.keys(), (0,) * len(timers))
    # New rows have no key to meet, so that a name created meanwhile is an error and not an update.
    key = ["id"] if timers[0].pk else []
    sql.insert("timers_timer", list(values), list(zip(*values.values(), strict=True)), key, replace=columns)
