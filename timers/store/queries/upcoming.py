"""The due times that have no execution yet, and what stands in the way of planning them."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet

from timers import timing
from timers.models import App, Calendar, Timer
from timers.store import ownership, sql
from timers.store.firing import planning
from timers.store.queries import counting
from timers.store.queries.counting import Count, Rows
from timers.timing.durations import DAY

# Up to this many timers of all apps are read in one go. With more, each app is asked by itself.
FEW = 2000
MOST_UNPLANNABLE = 100_000
SAMPLED_FOR_A_CALENDAR = 5000
CALENDAR_NOTICE = 30 * DAY


def _soonest(until: int) -> list[tuple[int, int, int]] | None:
    """The time, id and app of each timer to plan by then; None unless they are few."""
    rows = sql.fetch(
        f"SELECT plan_at, id, app_id, plan_error FROM timers_timer {sql.using('timer_to_plan')} "
        f"WHERE plan_at <= {until:d} ORDER BY plan_at LIMIT {FEW}"
    )
    return [row[:3] for row in rows if not row[3]] if len(rows) < FEW else None


def _of_app(app: int, until: int) -> str:
    table = f"timers_timer {sql.using('timer_of_app_to_plan')}"
    return f"FROM {table} WHERE app_id = {app:d} AND plan_at <= {until:d} AND plan_error = ''"


def unplanned(until: int, most: int, apps: Collection[int] | None = None) -> dict[int, Count]:
    """By app: the timers that have a due time to plan by then."""
    if (soonest := _soonest(until)) is None:
        asked = App.objects.values_list("pk", flat=True) if apps is None else apps
        parts = [Rows(app, f"SELECT plan_at AS at {_of_app(app, until)} ORDER BY plan_at") for app in asked]
        return counting.by_app(parts, most)
    counts: dict[int, Count] = {}
    for at, _, app in soonest:
        if apps is None or app in apps:
            counts[app] = counts.get(app, Count()) + Count(1, since=at)
    return counts


def coming(apps: Collection[int], until: int, listed: int) -> tuple[Count, list[int]]:
    """How many timers have a due time to plan by then, and the ids of the first few."""
    counts = unplanned(until, counting.MOST_COUNTED, apps)
    # The first few timers belong to the first few apps.
    leading = sorted(counts, key=lambda app: counts[app].since or 0)[:listed]
    first: list[tuple[int, ...]] = []
    for app in leading:
        most = min(listed, counts[app].number)
        first += sql.fetch(f"SELECT plan_at, id {_of_app(app, until)} ORDER BY plan_at LIMIT {most:d}")
    return sum(counts.values(), Count()), [pk for _, pk in sorted(first)[:listed]]


class Unplannable(NamedTuple):
    app_id: int
    name: str
    error: str


def unplannable(now: int) -> list[Unplannable]:
    """Planning such a timer is tried again every minute. One that is paused or far from due is left out."""
    rows = sql.fetch(
        f"SELECT app_id, name, plan_error FROM timers_timer {sql.using('timer_unplannable')} "
        f"WHERE plan_error > '' AND plan_at <= %s LIMIT {MOST_UNPLANNABLE}",
        [now + planning.RETRY_UNPLANNABLE + 15_000],
    )
    copies = ownership.elsewhere() if rows else []
    return [Unplannable._make(row) for row in rows if row[0] not in copies]


def _sample(timers: QuerySet[Timer], days: timing.Calendar) -> Iterator[tuple[Timer, timing.Schedule]]:
    """Of the newest, those that are due first and last."""
    newest = timers.order_by("-pk").values_list("next_due", "pk")[:SAMPLED_FOR_A_CALENDAR]
    dues = sorted((due, pk) for due, pk in newest if due is not None)
    for timer in Timer.objects.filter(pk__in=[pk for _, pk in dues[:20] + dues[-20:]], plan_error=""):
        yield timer, timing.Schedule.load(timer.schedule, timer.anchor, days)


def calendar_warnings(now: int) -> Iterator[tuple[Calendar, str]]:
    """What the holiday data lacks for the next due times of timers with a calendar, or for a month on."""
    for calendar in Calendar.objects.select_related("app").order_by("pk"):
        if not calendar.days.get("country"):
            continue
        warnings: dict[str, None] = {}
        for timer, schedule in _sample(calendar.timers.all(), timing.Calendar.load(calendar.days)):
            later = None if schedule.one_shot else schedule.next_after(now + CALENDAR_NOTICE)
            warnings |= dict.fromkeys(schedule.warnings([time for time in (timer.next_due, later) if time]))
        yield from ((calendar, warning) for warning in warnings)


def without_holiday_data(now: int) -> dict[int, tuple[str, str]]:
    """By app: a running timer that is due in a year without data, and what is missing.

    A year counts from a month before it begins.
    """
    years = {timing.to_datetime(at).year for at in (now, now + CALENDAR_NOTICE)}
    found: dict[int, tuple[str, str]] = {}
    for calendar in Calendar.objects.exclude(app__in=ownership.elsewhere()).order_by("pk"):
        days = timing.Calendar.load(calendar.days)
        for year in sorted(years):
            if calendar.app_id in found or not (warning := days.warning(year)):
                continue
            running = calendar.timers.filter(paused=False, next_due__isnull=False)
            for timer, schedule in _sample(running, days):
                begins, ends = (
                    timing.to_ms(datetime(y, 1, 1, tzinfo=schedule.zone)) for y in (year, year + 1)
                )
                due = timer.next_due if (timer.next_due or 0) >= begins else schedule.next_after(begins - 1)
                if due is not None and due < ends:
                    found[calendar.app_id] = timer.name, warning
    return found
