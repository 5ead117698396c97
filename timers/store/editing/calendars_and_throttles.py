"""Calendars and throttles: what an app's timers refer to by name."""

from typing import Any, TypeVar

from django.db.models import QuerySet

from timers import timing
from timers.errors import Conflict, NotFound
from timers.messages import Message as _
from timers.models import App, Calendar, Throttle, Timer
from timers.models.app import NamedInApp
from timers.store import audit, clock, sql
from timers.store.audit import Actor
from timers.store.editing import cursors, definitions, locks
from timers.store.firing import wakeups
from timers.store.queries import ambiguous

Named = TypeVar("Named", bound=NamedInApp)
REPLAN_BATCH = 1000


def get(model: type[Named], app: App, name: str, lock: bool = False) -> Named:
    rows = model._default_manager.filter(app=app, name=name)
    if lock and sql.is_mysql():  # through the index in which those who are about to use it hold their locks
        rows = sql.pinned(rows, f"{model._meta.model_name}_name").select_for_update()
    for row in rows:
        return row
    raise NotFound(_("There is no {} named '{}'.").format(_(str(model._meta.verbose_name)), name[:200]))


def load_schedule(app: App, stored: dict[str, Any], anchor: int) -> timing.Schedule:
    if (name := stored.get("calendar")) is None:
        return timing.Schedule.load(stored, anchor)
    for calendar in Calendar.objects.filter(app=app, name=name):
        return timing.Schedule.load(stored, anchor, timing.Calendar.load(calendar.days))
    raise definitions.no_such("calendar", name, "schedule.calendar")


def put_calendar(actor: Actor, name: str, days: dict[str, Any]) -> tuple[Calendar, bool]:
    """Returns the calendar, and whether it is new. Repeating it completes one that was cut off."""
    _require_fit(actor.app, name, days)
    calendar, created, replanned = _save_calendar(actor, name, days)
    if replanned is not None:
        # One transaction for them all would keep their calls waiting for its locks.
        others = [pk for pk in _by_urgency(actor.app, name) if pk not in replanned]
        for ids in sql.chunks(others, REPLAN_BATCH):
            cursors.transaction(cursors.replan)(ids)
    return calendar, created


def _require_fit(app: App, name: str, days: dict[str, Any]) -> None:
    """Before any lock is taken, because it may read all of the calendar's timers."""
    calendar = Calendar.objects.filter(app=app, name=name).first()
    if calendar is None or calendar.days == days:
        return
    for each in ambiguous.made_by(calendar, timing.Calendar.load(days), clock.now()):
        raise Conflict(
            _("Change the timer '{}' first, which uses this calendar. {}").format(
                each.timer.name, each.advice
            )
        )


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


@sql.transaction
def put_throttle(actor: Actor, name: str, limits: dict[str, Any]) -> tuple[Throttle, bool]:
    """Returns the throttle, and whether it is new."""
    throttle, created = Throttle.objects.select_for_update().get_or_create(app=actor.app, name=name)
    if created or any(getattr(throttle, key) != value for key, value in limits.items()):
        now, detail = clock.now(), audit.changes({key: getattr(throttle, key) for key in limits}, limits)
        if limits["per_second"] != throttle.per_second:
            # A raised rate must not wait out the old one's gap.
            throttle.next_start_at = min(throttle.next_start_at, now + 1000 / (limits["per_second"] or 1000))
        for key, value in limits.items():
            setattr(throttle, key, value)
        throttle.save()
        wakeups.add_for_throttle(throttle.pk, actor.app.pk, now)
        audit.log(actor, now, "throttle.set", name, detail)
    return throttle, created


@sql.transaction
def delete(model: type[Calendar] | type[Throttle], actor: Actor, name: str) -> None:
    row: Any = get(model, actor.app, name, lock=True)
    if users := list(row.timers.values_list("name", flat=True)[:3]):
        raise Conflict(
            _("Timers still use this {}, such as: {}.").format(
                _(str(model._meta.verbose_name)), ", ".join(users)
            )
        )
    row.delete()
    audit.log(actor, clock.now(), f"{model._meta.model_name}.delete", name)
