"""Finding timers, and how far each has come."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from timers.models import Calendar, Phase, Throttle, Timer
from timers.models.app import BY_NAME, ENDPOINT_HOST, HOST_LENGTH
from timers.models.execution import first_id_at
from timers.store import clock, sql
from timers.store.firing import tickets, unfinished
from timers.store.queries.pages import WINDOW, Condition, Scan, among, contains, then_join

LAST_CHARACTER = "\U0010ffff"
HAS_UNFINISHED = "EXISTS (SELECT 1 FROM timers_execution e WHERE e.timer_id = t.id)"
_GOES_ON = f"(t.phase = 'scheduled' OR {HAS_UNFINISHED})"
HAS_LABEL = "t.id IN (SELECT timer_id FROM timers_label WHERE `key` = %s AND value = %s)"


class _Stored(NamedTuple):
    """How the timers in one public state are stored."""

    phases: Sequence[Phase]
    paused: Sequence[bool]
    condition: str


STATES = {
    "active": _Stored((Phase.SCHEDULED, Phase.FINISHED), [False], _GOES_ON),
    "paused": _Stored((Phase.SCHEDULED, Phase.FINISHED), [True], _GOES_ON),
    "finished": _Stored((Phase.FINISHED,), [False, True], f"NOT {HAS_UNFINISHED}"),
    "deleted": _Stored((Phase.DELETED,), [False, True], "TRUE"),
}


def starts_with(prefix: str, row: str = "t") -> Condition:
    # A range, because LIKE ignores letter case on SQLite.
    return (f"{row}.name BETWEEN %s AND %s", prefix, prefix + LAST_CHARACTER * 2)


def at_host(host: str, row: str = "t") -> Condition:
    """Of timers or executions: with any port, if it has none, and through endpoints that are there now."""
    host = host.strip()
    if not host.startswith(BY_NAME):  # a name's letter case counts
        host = host.lower()
    matches = "({0}.host = %s OR {0}.host > %s AND {0}.host < %s)".format
    direct = matches(row)
    if f"{host}:" in BY_NAME:  # a real host that is called so: what follows must be a port, not a name
        direct += f" AND {row}.host REGEXP '^[a-z]+(:[0-9]+)?$'"
    length, values = len(ENDPOINT_HOST), (host[:HOST_LENGTH], f"{host}:", f"{host};")
    through_endpoint = (
        f"SUBSTR({row}.host, 1, {length}) = '{ENDPOINT_HOST}' AND EXISTS (SELECT 1 FROM timers_endpoint r "
        f"WHERE r.app_id = t.app_id AND r.name = SUBSTR({row}.host, {length + 1}) AND {matches('r')})"
    )
    return (f"({direct} OR {through_endpoint})", *values, *values)


def _with_unfinished(app: int) -> str:
    """The app's timers that have an unfinished execution, as `t`."""
    own = f"timers_execution {sql.using('execution_of_app')} WHERE app_id = {app:d}"
    timer = then_join(f"timers_timer t {sql.using()} ON t.id = busy.timer_id")
    return f"(SELECT DISTINCT timer_id FROM {own}) busy {timer}"


def _has_backlog(app: int) -> bool:
    own = f"timers_execution {sql.using('execution_of_app')} WHERE app_id = {app:d}"
    return bool(sql.fetch(f"SELECT 1 FROM {own} LIMIT 1 OFFSET {WINDOW}"))


def _refers_to(kind: str, name: str) -> Condition:
    return (f"EXISTS (SELECT 1 FROM timers_{kind} r WHERE r.id = t.{kind}_id AND r.name = %s)", name)


@dataclass(frozen=True)
class TimerSelection:
    """Some timers of these apps. A filter is a field here and a clause in `conditions`, and no more."""

    apps: Sequence[int]
    # Deleted timers are found only by their state.
    state: str = ""
    prefix: str = ""
    # Anywhere in the name, in any letter case.
    search: str = ""
    source: str | None = None
    # Each is a key and a value.
    labels: Sequence[Sequence[str]] = ()
    host: str = ""
    # Each is a name.
    endpoint: str = ""
    throttle: str = ""
    calendar: str = ""

    def conditions(self) -> Iterator[Condition]:
        yield among("t.app_id", self.apps)
        if self.prefix:
            yield starts_with(self.prefix)
        if self.search:
            yield contains("t.name", self.search)
        if self.source is not None:
            yield ("t.source = %s", self.source)
        for label in self.labels:
            yield (HAS_LABEL, *label)
        if self.host:
            yield at_host(self.host)
        if self.endpoint:
            yield ("t.host = %s", ENDPOINT_HOST + self.endpoint)
        if self.throttle:
            yield _refers_to("throttle", self.throttle)
        if self.calendar:
            yield _refers_to("calendar", self.calendar)
        if self.state:
            phases, paused, condition = STATES[self.state]
            yield from (among("t.phase", [p.value for p in phases]), among("t.paused", paused), (condition,))
        else:
            yield ("t.tombstone = 0",)

    def _by_name(self, app: int, *more: Condition) -> Scan:
        of_app = [("t.app_id = %s", app), *([starts_with(self.prefix)] if self.prefix else [])]
        where, also = [*replace(self, apps=[app]).conditions(), *more], []
        if self.state:
            index, (phases, paused, _) = sql.using("timer_by_phase"), STATES[self.state]
            # Few of those that have ended are still busy, and their executions lead to them.
            if Phase.SCHEDULED in phases and not _has_backlog(app):
                phases, ended = [Phase.SCHEDULED], [("t.phase = %s", Phase.FINISHED.value)]
                also.append(Scan(_with_unfinished(app), [ended], where, "t.name", ascending=True))
            ranges = [
                [*of_app, ("t.phase = %s AND t.paused = %s", phase.value, each)]
                for phase in phases
                for each in paused
            ]
        else:  # SQLite has no name for this index, and picks it by itself
            index, ranges = sql.using("timer_name") if sql.is_mysql() else "", [of_app]
        if self.labels:  # only the database knows whether a label is rare enough to start from
            index = ""
        return Scan(f"timers_timer t {index}", ranges, where, "t.name", ascending=True, also=also)

    def in_name_order(self) -> Scan:
        """Names are unique only among the live timers of one app."""
        (app,) = self.apps
        return self._by_name(app)

    def in_quickest_order(self) -> list[Scan]:
        """In whichever order an index gives them without sorting."""
        if self.labels:
            return [
                Scan(
                    f"timers_label l {sql.using('label_search')}",
                    [[("l.`key` = %s AND l.value = %s", *self.labels[0])]],
                    list(replace(self, labels=self.labels[1:]).conditions()),
                    key="l.timer_id",
                    join=then_join("timers_timer t ON t.id = l.timer_id"),
                )
            ]
        if self.throttle or self.calendar:
            model, name = (Throttle, self.throttle) if self.throttle else (Calendar, self.calendar)
            kind, named = model._meta.model_name, model.objects.filter(app__in=self.apps, name=name)
            ranges = [[(f"t.{kind}_id = %s", pk)] for pk in named.values_list("pk", flat=True)]
            return [Scan(f"timers_timer t {sql.using(f'timer_by_{kind}')}", ranges, list(self.conditions()))]
        if self.state == "deleted":
            return [Scan(f"timers_timer t {sql.using()}", [[]], list(self.conditions()))]
        if not self.search or self.prefix:
            return [self._by_name(app) for app in self.apps]
        # Names that start with the search come first, because the index finds those at once.
        starting, (starts, *bounds) = replace(self, prefix=self.search), starts_with(self.search)
        return [
            *(starting._by_name(app) for app in self.apps),
            *(self._by_name(app, (f"NOT ({starts})", *bounds)) for app in self.apps),
        ]


def ids_named(apps: Sequence[int], name: str) -> list[int]:
    """Deleted timers of that name too."""
    return sql.column(
        f"SELECT id FROM timers_timer WHERE app_id IN {sql.numbers(apps)} AND name = %s", [name]
    )


def count_unfinished(app: int) -> int:
    scheduled = f"timers_timer {sql.using('timer_by_phase')} WHERE phase = 'scheduled' AND app_id = {app:d}"
    ended = f"{_with_unfinished(app)} WHERE t.phase = 'finished'"
    return sql.column(f"SELECT (SELECT COUNT(*) FROM {scheduled}) + (SELECT COUNT(*) FROM {ended})")[0]


class Progress(NamedTuple):
    state: str  # active, paused or finished
    next_run_at: int | None


def _planned_ahead(timers: Sequence[Timer]) -> dict[int, int | None]:
    """By timer with unfinished executions, the due time of the first that is still ahead."""
    if not (busy := unfinished.oldest([timer.pk for timer in timers if timer.runs or timer.revision], 1)):
        return {}
    now, jitter = clock.now(), max(timer.schedule.get("jitter", 0) for timer in timers if timer.pk in busy)
    ahead = (
        f"id >= '{first_id_at(now - round(jitter * 1000))}' AND due_at > {now:d} AND {tickets.ON_SCHEDULE}"
    )
    firsts = unfinished.oldest(busy, 1, ahead)
    return {pk: firsts[pk][0].scheduled_for if pk in firsts else None for pk in busy}


def progress(timers: Sequence[Timer]) -> dict[int, Progress]:
    """Executions are planned ahead, so the next run is often one of them, and not at the cursor."""
    planned = _planned_ahead(timers)
    return {timer.pk: progress_of(timer, timer.pk in planned, planned.get(timer.pk)) for timer in timers}


def progress_of(timer: Timer, has_unfinished: bool = False, planned_for: int | None = None) -> Progress:
    if timer.phase != Phase.SCHEDULED and not has_unfinished:
        return Progress("finished", None)
    return Progress("paused", None) if timer.paused else Progress("active", planned_for or timer.next_due)
