"""Setting a calendar, and replanning the timers that use it."""

from typing import Any

from django.db.models import QuerySet

from timers import timing
from timers.errors import Conflict
from timers.messages import Message as _
from timers.models import App, Calendar, Timer
from timers.store import audit, clock, sql
from timers.store.audit import Actor
from timers.store.editing import cursors, definitions, locks
from timers.store.queries import ambiguous

REPLAN_BATCH = 1000


def load_schedule(app: App, stored: dict[str, Any], anchor: int) -> timing.Schedule:
    if (name := stored.get("calendar")) is None:
        return timing.Schedule.load(stored, anchor)
    for calendar in Calendar.objects.filter(app=app, name=name):
        return timing.Schedule.load(stored, anchor, timing.Calendar.load(calendar.days))
    raise definitions.no_such("calendar", name, "schedule.calendar")


def put_calendar(actor: Actor, name: str, days: dict[str, Any]) -> tuple[Calendar, bool]:
    """Returns the calendar, and whether it is new. Repeating it completes one that was cut off."""
    require_fit(actor.app, name, days)
    calendar, created, replanned = _save_calendar(actor, name, days)
    if replanned is not None:
        # One transaction for them all would keep their calls waiting for its locks.
        others = [pk for pk in _by_urgency(actor.app, name) if pk not in replanned]
        for ids in sql.chunks(others, REPLAN_BATCH):
            cursors.transaction(cursors.replan)(ids)
    return calendar, created


def require_fit(app: App, name: str, days: dict[str, Any]) -> None:
    """Before any lock is taken, because it may read all of the calendar's timers."""
    calendar = Calendar.objects.filter(app=app, name=name).first()
    if calendar is None or calendar.days == days:
        return
    for each in ambiguous.made_by(calendar, timing.Calendar.load(days), clock.now()):
        words = _("Change the timer '{}' first, which uses this calendar. {}")
        raise Conflict(words.format(each.timer.name, each.advice))


def _by_urgency(app: App, name: str) -> QuerySet[Timer, int]:
    users = Timer.objects.filter(calendar__app=app, calendar__name=name)
    return users.order_by("plan_at").values_list("pk", flat=True)


@cursors.transaction
def _save_calendar(actor: Actor, name: str, days: dict[str, Any]) -> tuple[Calendar, bool, set[int] | None]:
    """The last result is the timers that follow it already, or None if all of them do."""
    # Timers before their calendar, which is the order in which their editors lock.
    locks.hold(urgent := list(_by_urgency(actor.app, name)[:REPLAN_BATCH]))
    calendar, created = Calendar.objects.select_for_update().get_or_create(
        app=actor.app, name=name, defaults={"days": days}
    )
    some = list(calendar.timers.values_list("pk", flat=True)[: REPLAN_BATCH + 1])
    few = len(some) <= REPLAN_BATCH
    if not created and calendar.days == days:
        return calendar, created, None if few else set()
    # Before saving, so that what is already due is planned by the old days.
    cursors.replan(some if few else urgent, {calendar.pk: timing.Calendar.load(days)})
    detail = audit.changes({} if created else calendar.days, days)
    calendar.days = days
    calendar.save()
    audit.log(actor, clock.now(), "calendar.set", name, detail)
    return calendar, created, None if few else set(urgent)
