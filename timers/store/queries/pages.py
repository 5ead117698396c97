"""Lists, a page at a time, under any mix of filters.

No index serves every mix. So a list walks the index that serves its narrowest filter, and checks the
other filters on the way.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from django.db.models import Model, QuerySet
from django.db.models.functions import Length

from timers.models import App
from timers.models.app import NamedInApp
from timers.models.fields import JsonText, Sealed
from timers.store import databases, sql

M = TypeVar("M", bound=Model)

PAGE = 50
# A search looks at the time after this many entries of an index.
WINDOW = 10_000
SEARCH_SECONDS = 0.3
# A page of the API ends early once its rows hold this much JSON.
PAGE_CHARACTERS = 2 << 20

# SQL about the row `t`, followed by its parameters.
Condition = tuple[Any, ...]


def among(column: str, values: Sequence[Any]) -> Condition:
    return (f"{column} IN {sql.marks(values)}", *values)


def contains(column: str, text: str) -> Condition:
    if not sql.is_mysql() and not text.isascii():  # SQLite knows the letter case of ASCII alone
        return (f"{column} REGEXP %s", f"(?i){re.escape(text)}")
    return (f"INSTR(LOWER({column}), %s) > 0", text.lower())


def then_join(table: str) -> str:
    """A join that reads this table second."""
    return f"{'STRAIGHT_JOIN' if sql.is_mysql() else 'CROSS JOIN'} {table}"


def _select(columns: str, source: str, where: Sequence[Condition], end: str = "") -> tuple[str, list[Any]]:
    text = " AND ".join(each[0] for each in where) or "TRUE"
    return f"SELECT {columns} FROM {source} WHERE {text} {end}", [v for each in where for v in each[1:]]


def select(columns: str, source: str, where: Sequence[Condition], end: str = "") -> Sequence[tuple[Any, ...]]:
    return sql.fetch(*_select(columns, source, where, end))


@dataclass
class Scan:
    """The rows that meet every condition in `where`, in the order of `key`, which is unique among them."""

    # With the index to use.
    table: str
    # Parts of that index which hold all those rows between them. Each is in order, and they are merged.
    ranges: Sequence[Sequence[Condition]]
    where: Sequence[Condition] = ()
    key: str = "t.id"
    ascending: bool = False
    join: str = ""
    database: str = field(default_factory=databases.current)
    id: str = "t.id"
    # Scans of other tables, in the same order. One statement reads all, so no row slips between them.
    also: Sequence["Scan"] = ()
    # Next to every entry of the ranges matches, so it needs no windows.
    is_dense: bool = False
    # For ids that are not one model's: the rows that fit on a page, and how many of the ids that covers.
    rows: Callable[[list[Any]], tuple[list[Any], int]] | None = None

    def narrowed(self, more: Sequence[Condition]) -> "Scan":
        also = [each.narrowed(more) for each in self.also]
        return replace(self, where=[*self.where, *more], also=also, is_dense=False)

    def _beyond(self, key: Any) -> Condition:
        return (f"{self.key} {'>' if self.ascending else '<'} %s", key)

    def _order(self) -> str:
        return f"{self.key} {'ASC' if self.ascending else 'DESC'}"

    def _queries(
        self, columns: str, source: str, where: Sequence[Condition], after: Any, limit: str
    ) -> list[tuple[str, list[Any]]]:
        if after is not None:
            where = [*where, self._beyond(after)]
        end = f"ORDER BY {self._order()} LIMIT {limit}"
        return [_select(columns, source, [*part, *where], end) for part in self.ranges]

    def _merged(self, queries: list[tuple[str, list[Any]]]) -> list[Any]:
        with databases.use(self.database):
            return sorted(sql.fetch_together(queries), key=itemgetter(0), reverse=not self.ascending)

    def window_end(self, after: Any) -> Any:
        """The key at which the next window ends; None if it is the last."""
        scans, last = [] if self.is_dense else [self, *self.also], f"1 OFFSET {WINDOW - 1}"
        ends = self._merged(
            [q for each in scans for q in each._queries(each.key, each.table, [], after, last)]
        )
        return ends[0][0] if ends else None

    def matches(self, after: Any, most: int, end: Any = None) -> list[tuple[Any, Any]]:
        """The key and id of each."""
        queries = []
        for each in (self, *self.also):
            inside = [] if end is None else [(f"{each.key} {'<=' if self.ascending else '>='} %s", end)]
            columns, source = f"{each.key} AS place, {each.id}", f"{each.table} {each.join}"
            queries += each._queries(columns, source, [*inside, *each.where], after, str(most))
        return self._merged(queries)[:most]

    def in_steps(self, most: int) -> Iterator[list[Any]]:
        """Ids. No statement reads more than a window of the index, however few match."""
        after = None
        while True:
            end = self.window_end(after)
            while found := self.matches(after, most, end):
                yield [pk for _, pk in found]
                after = found[-1][0]
            if (after := end) is None:
                return

    def everything(self, columns: str, end: str = "") -> list[tuple[Any, ...]]:
        """A query for each range."""
        return sql.fetch_together(
            [
                _select(columns, f"{each.table} {each.join}", [*part, *each.where], end)
                for each in (self, *self.also)
                for part in each.ranges
            ]
        )


class LatestFirst(Scan):
    """By a column that is not unique, so its keys are pairs of that and the id."""

    def _beyond(self, key: Any) -> Condition:
        return (f"{self.key} <= %s AND ({self.key} < %s OR t.id < %s)", key[0], *key)

    def _order(self) -> str:
        return f"{self.key} DESC, t.id DESC"

    def window_end(self, after: Any) -> Any:
        ends = self._merged(
            self._queries(f"{self.key}, t.id", self.table, [], after, f"1 OFFSET {WINDOW - 1}")
        )
        return ends[0] if ends else None

    def matches(self, after: Any, most: int, end: Any = None) -> list[tuple[Any, Any]]:
        where = list(self.where)
        if end is not None:
            where.append((f"{self.key} >= %s AND ({self.key} > %s OR t.id >= %s)", end[0], *end))
        rows = self._merged(
            self._queries(f"{self.key}, t.id", f"{self.table} {self.join}", where, after, str(most))
        )
        return [(row, row[1]) for row in rows[:most]]


class Interleaved(NamedTuple):
    """The descending scans of several databases, as one."""

    scans: Sequence[Scan]

    def window_end(self, after: Any) -> Any:
        return max(filter(None, (scan.window_end(after) for scan in self.scans)), default=None)

    def matches(self, after: Any, most: int, end: Any = None) -> list[tuple[Any, Any]]:
        found = [match for scan in self.scans for match in scan.matches(after, most, end)]
        return sorted(found, reverse=True)[:most]


def by_name(model: type[NamedInApp], app: App) -> Scan:
    return Scan(f"{model._meta.db_table} t", [[("t.app_id = %s", app.pk)]], key="t.name", ascending=True)


class Cursor(NamedTuple):
    scan: int = 0
    key: Any = None


class Page(NamedTuple):
    ids: list[Any]
    next: Cursor | None
    # Time ran out before the page was full.
    cut_short: bool = False
    # For each id, where to go on after it.
    cursors: Sequence[Cursor] = ()


def load(rows: QuerySet[M], ids: Sequence[Any]) -> list[M]:
    found = rows.in_bulk(ids)
    return [found[pk] for pk in ids if pk in found]


def quick_page(scans: Sequence[Scan | Interleaved], cursor: Cursor, size: int = PAGE) -> Page:
    """One scan after another. If time runs out, the page says so and where to go on."""
    deadline = time.monotonic() + SEARCH_SECONDS
    ids: list[Any] = []
    cursors: list[Cursor] = []
    while cursor.scan < len(scans):
        end = scans[cursor.scan].window_end(cursor.key)
        for key, pk in scans[cursor.scan].matches(cursor.key, size + 1 - len(ids), end):
            if len(ids) == size:
                return Page(ids, cursors[-1], cursors=cursors)
            ids.append(pk)
            cursors.append(Cursor(cursor.scan, key))
        cursor = Cursor(cursor.scan + 1) if end is None else Cursor(cursor.scan, end)
        if time.monotonic() > deadline and cursor.scan < len(scans):
            return Page(ids, cursor, cut_short=True, cursors=cursors)
    return Page(ids, None, cursors=cursors)


def _how_many_fit(model: type[Model], ids: Sequence[Any], characters: int) -> int:
    """The row that reaches so many characters of JSON is the last."""
    columns = [Length(each.name) for each in model._meta.concrete_fields if isinstance(each, JsonText)]
    if not columns:
        return len(ids)
    count = total = 0
    for chunk in sql.chunks(ids, 100):
        rows = model._default_manager.filter(pk__in=chunk).values_list("pk", *columns)
        sizes = {pk: lengths for pk, *lengths in rows}
        for pk in chunk:
            count, total = count + 1, total + sum(filter(None, sizes.get(pk, ())))
            if total >= characters:
                return count
    return count


def _fitting_rows(model: type[M], ids: list[Any]) -> tuple[list[M], int]:
    count = _how_many_fit(model, ids, PAGE_CHARACTERS)
    secrets = [each.name for each in model._meta.concrete_fields if isinstance(each, Sealed)]
    return load(model._default_manager.defer(*secrets), ids[:count]), count


def page_of_rows(model: type[Any], scan: Scan, after: Any, size: int) -> tuple[list[Any], Any]:
    """The rows, without their secrets, and the key to go on after, if more may follow."""
    page = quick_page([scan], Cursor(key=after), size)
    rows, count = scan.rows(page.ids) if scan.rows else _fitting_rows(model, page.ids)
    following = page.cursors[count - 1] if count < len(page.ids) else page.next
    return rows, following and following.key
