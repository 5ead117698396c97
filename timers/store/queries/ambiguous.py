"""Stored timers whose schedules a new timer could not have."""

from collections.abc import Iterator
from typing import NamedTuple

from django.db.models import Q, QuerySet

from timers import timing
from timers.messages import Message as _
from timers.messages import sentences
from timers.models import Calendar, Phase, Timer
from timers.store import ownership

# Rows that one statement passes over. No index knows what a schedule says.
STEP = 20_000
# Only these can meet an objection, which spares reading the others.
_IN_UTC = Q(schedule__contains='"timezone":"UTC"') & (Q(zone_given=False) | Q(zone_given=None))
_BY_CALENDAR = Q(calendar__isnull=False) & (_IN_UTC | Q(schedule__contains='"working_day":'))
_BY_RULE = Q(zone_given=None, schedule__contains='"rrule":')


class Ambiguous(NamedTuple):
    timer: Timer
    objection: timing.TimingError

    @property
    def advice(self) -> str:
        # A stored schedule says UTC already, so sending that again would change nothing.
        hint = _("If UTC is meant, write Etc/UTC.") if self.objection.field == "timezone" else ""
        return sentences(str(self.objection), hint)


def objection(timer: Timer, calendar: timing.Calendar | None, now: int) -> timing.TimingError | None:
    try:
        schedule = timing.Schedule.load(timer.schedule, timer.anchor, calendar)
    except timing.TimingError:  # it is reported as one that cannot be planned
        return None
    return timing.objection(timing.Reading.of_stored(timer.schedule, timer.zone_given), schedule, now)


def _in_steps(timers: QuerySet[Timer], condition: Q) -> Iterator[Timer]:
    ids = timers.order_by("pk").values_list("pk", flat=True)
    wanted = timers.filter(condition, phase=Phase.SCHEDULED).order_by("pk")
    wanted = wanted.only("app", "name", "schedule", "anchor", "calendar", "zone_given")
    done = 0
    while (last := ids.filter(pk__gt=done)[STEP - 1 : STEP].first()) is not None:
        yield from wanted.filter(pk__gt=done, pk__lte=last)
        done = last
    yield from wanted.filter(pk__gt=done)


def stored(now: int) -> Iterator[Ambiguous]:
    calendars: dict[int | None, timing.Calendar] = {
        pk: timing.Calendar.load(days) for pk, days in Calendar.objects.values_list("pk", "days")
    }
    copies = ownership.elsewhere()
    for timer in _in_steps(Timer.objects.all(), _BY_CALENDAR | _BY_RULE):
        if timer.app_id not in copies and (found := objection(timer, calendars.get(timer.calendar_id), now)):
            yield Ambiguous(timer, found)


def made_by(calendar: Calendar, new: timing.Calendar, now: int) -> Iterator[Ambiguous]:
    """Those that would be ambiguous with these days, and are not with the calendar's own."""
    old = timing.Calendar.load(calendar.days)
    for timer in _in_steps(Timer.objects.filter(calendar=calendar), _BY_CALENDAR):
        if (found := objection(timer, new, now)) and not objection(timer, old, now):
            yield Ambiguous(timer, found)
