"""A stored schedule, ready to answer when it is due. The planner and the preview both ask it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from timers.messages import Message as _

from .calendars import Calendar
from .dialects import parse_expression
from .durations import SECOND
from .instants import LAST_INSTANT, YEARS, format_instant, parse_instant, to_ms
from .rules import load_rule
from .rulewording import rule_in_words
from .series import CronSeries, FixedDelay, Grid, Manual, Once, Recurring, RuleSeries, Series
from .wallclock import to_local
from .wording import COMMA, cron_in_words, duration, nth
from .workdays import MOVES, Workdays
from .zones import find_zone


class Missed(NamedTuple):
    dropped: int
    last_dropped: int | None
    resume_at: int


@dataclass(slots=True)
class Schedule:
    series: Series
    zone: ZoneInfo
    start: int | None
    end: int | None
    max_runs: int | None
    jitter: int
    workdays: Workdays | None
    calendar_name: str | None

    @classmethod
    def load(cls, stored: dict[str, Any], anchor: int, calendar: Calendar | None = None) -> "Schedule":
        """`stored` comes from `clean_schedule`. An interval or delay with no start counts from `anchor`."""
        zone = find_zone(stored.get("timezone", "UTC"))
        start, end = _instant(stored.get("start")), _instant(stored.get("end"))
        at, interval, cron = _instant(stored.get("at")), round(stored.get("every", 0) * SECOND), None
        if "cron" in stored:
            expression = parse_expression(stored["cron"], stored.get("dialect"), stored.get("days"))
            cron, interval = expression.cron, expression.interval or 0
            at = parse_instant(expression.local_time, zone.key) if expression.local_time else None
        move = MOVES[stored.get("on_day_off", "skip")]
        workdays = Workdays(calendar, move, stored.get("working_day")) if calendar else None
        series: Series
        if cron:
            series = CronSeries(cron, zone, workdays)
        elif at is not None:
            series = Once(at)
        elif "rrule" in stored:
            series = RuleSeries(load_rule(stored["rrule"], start, zone), zone, workdays)
        elif "fixed_delay" in stored:
            delay = round(stored["fixed_delay"] * SECOND)
            series = FixedDelay(anchor + delay if start is None else max(start, anchor), delay)
        elif "manual" in stored:
            series = Manual()
        else:
            series = Grid(anchor + interval if start is None else start, interval, zone, workdays)
        jitter = round(stored.get("jitter", 0) * SECOND)
        return cls(series, zone, start, end, stored.get("max_runs"), jitter, workdays, stored.get("calendar"))

    @property
    def one_shot(self) -> bool:
        return isinstance(self.series, Once)

    @property
    def manual(self) -> bool:
        return isinstance(self.series, Manual)

    @property
    def fixed_delay(self) -> int | None:
        return self.series.delay if isinstance(self.series, FixedDelay) else None

    @property
    def interval(self) -> int | None:
        return self.series.interval if isinstance(self.series, Grid) else None

    def first_due(self, now: int) -> int | None:
        """For a timer set or resumed at `now`. A one-shot is due even when its instant has passed."""
        if isinstance(self.series, FixedDelay):
            return self._within_bounds(max(self.series.first, now))
        return self.series.at if isinstance(self.series, Once) else self.next_after(now)

    def after_run(self, ended: int, not_before: int = 0) -> int | None:
        """The due time of a `fixed_delay` whose previous run ended then."""
        return self._within_bounds(max(ended + (self.fixed_delay or 0), not_before))

    def _within_bounds(self, earliest: int) -> int | None:
        begin, end = self._window(earliest, LAST_INSTANT)
        return begin if begin < end else None

    def next_after(self, instant: int) -> int | None:
        """Strictly later. `max_runs` is left to the caller, who counts the runs."""
        return _first(self.series, *self._window(instant + 1, LAST_INSTANT))

    def why_never(self, now: int) -> str:
        """The cause, for people, when `first_due(now)` is None."""
        if self.end is not None and self.end <= now:
            return _("Its end, {}, has passed.").format(format_instant(self.end))
        if self.end is not None and replace(self, end=None).next_after(now) is not None:
            return _("Its end, {}, comes before its next due time.").format(format_instant(self.end))
        series = self.series
        if isinstance(series, Recurring) and series.workdays:
            nth, every_day = series.workdays.nth, replace(self, series=series._replace(workdays=None))
            if every_day.next_after(now):
                which = _("working day {} of a month in").format(nth) if nth else _("a working day of")
                return _("None of its due times falls on {} its calendar.").format(which)
        if isinstance(series, RuleSeries):
            if (first := next(series.dates(date.min, date(YEARS[-1], 12, 31)), None)) is None:
                return _("The rule never matches: no time from its start on meets all of its parts.")
            if series.rule.pattern.most or series.rule.pattern.until:
                return _("The rule began on {}, and its COUNT or UNTIL has run out.").format(first)
        if isinstance(series, CronSeries) and not any(
            series.cron.dates(date(YEARS[0], 1, 1), date(YEARS[-1], 12, 31))
        ):
            return _("The months that it names have no such day. For a month's last day, write L.")
        return _("None of its due times lies between now (or its start) and the end of {}.").format(YEARS[-1])

    def upcoming(self, after: int, count: int) -> list[int]:
        if isinstance(self.series, FixedDelay) and self.series.first == after:  # its start has passed
            after -= 1
        times = chain.from_iterable(self.batches(after + 1, LAST_INSTANT))
        return list(islice(times, min(count, self.max_runs or count)))

    def count_between(self, first: int, last: int) -> int:
        return sum(map(len, self.batches(first, last)))

    def missed(self, first: int, until: int, keep: int, runs_left: int | None = None) -> Missed:
        """Of the due times in [first, until], or their first `runs_left`, drops all but the newest `keep`."""
        if keep < 1:
            raise ValueError("at least one due time must be kept, to resume at")
        # `first` counts even if new zone or holiday data would no longer choose it.
        total = 1 + self.count_between(first + 1, until)
        dropped = (total if runs_left is None else min(total, runs_left)) - keep
        if dropped <= 0:
            return Missed(0, None, first)
        return Missed(dropped, self._nth_after(first, dropped - 1), self._nth_after(first, dropped))

    def describe(self) -> str:
        series, start = self.series, self._wall_clock(self.start)
        if isinstance(series, Manual):
            return _("Only when it is run by hand or as a follow-up")
        if isinstance(series, CronSeries):
            what = cron_in_words(series.cron)
        elif isinstance(series, RuleSeries):
            what, start = rule_in_words(series.rule), str(series.rule.start)
        elif isinstance(series, FixedDelay):
            what = _("{} after the previous run has ended").format(duration(series.delay))
        elif isinstance(series, Grid):
            what = _("every {}").format(duration(series.interval))
        else:
            what = _("once, at {}").format(self._wall_clock(self.first_due(0)))
        clauses: list[str] = [_("{} ({})").format(what, self.zone.key).capitalized()]
        if self.calendar_name:
            clauses.append(self._calendar_clause())
        if start:
            clauses.append(_("from {}").format(start))
        if self.end is not None:
            clauses.append(_("until {}").format(self._wall_clock(self.end)))
        if runs := self.max_runs:
            clauses.append(_("at most {} times").format(runs) if runs > 1 else _("at most once"))
        if self.jitter:
            clauses.append(_("delayed by up to {}").format(duration(self.jitter)))
        return COMMA.between(clauses)

    def warnings(self, times: Sequence[int]) -> list[str]:
        """What the holiday data lacks, or only estimates, for the years that these times lie in."""
        if self.workdays is None:
            return []
        years = sorted({to_local(time, self.zone).year for time in times})
        calendar = self.workdays.calendar
        return [text for year in years for text in (calendar.warning(year), calendar.estimates(year)) if text]

    def _calendar_clause(self) -> str:
        if self.workdays and self.workdays.nth:
            clause = _("only on the month's {} working day in the calendar {}")
            return clause.format(nth(self.workdays.nth), self.calendar_name)
        by_direction = {
            0: _("only on working days of the calendar {}"),
            -1: _("or on the working day before if that day is off in the calendar {}"),
            1: _("or on the next working day if that day is off in the calendar {}"),
        }
        return by_direction[self.workdays.move if self.workdays else 0].format(self.calendar_name)

    def _window(self, first: int, last: int) -> tuple[int, int]:
        last = min(last, LAST_INSTANT if self.end is None else self.end)
        return max(first, self.start or 0), last + 1

    def batches(self, first: int, last: int) -> Iterator[Sequence[int]]:
        begin, end = self._window(first, last)
        return self.series.batches(begin, end) if begin < end else iter(())

    def _nth_after(self, due: int, steps: int) -> int:
        if steps == 0:
            return due
        for batch in self.batches(due + 1, LAST_INSTANT):
            if steps <= len(batch):
                return batch[steps - 1]
            steps -= len(batch)
        raise IndexError("The schedule ends before that due time.")

    def _wall_clock(self, instant: int | None) -> str | None:
        return None if instant is None else f"{to_local(instant, self.zone):%Y-%m-%d %H:%M:%S}"


@lru_cache(maxsize=4096)
def _first(series: Series, begin: int, end: int) -> int | None:
    """Timers that share a schedule come due together, and then all ask the same question."""
    return next((batch[0] for batch in series.batches(begin, end) if batch), None) if begin < end else None


def _instant(stored: str | None) -> int | None:
    return None if stored is None else to_ms(datetime.fromisoformat(stored))
