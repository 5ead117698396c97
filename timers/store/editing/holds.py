"""Setting and ending holds. Each writes a row or two, however many calls it concerns."""

from collections.abc import Collection
from typing import Any

from timers.background.stage import Found
from timers.background.step import Item, Step
from timers.errors import Conflict, Invalid
from timers.messages import Message as _
from timers.models import App, Endpoint, Hold, State
from timers.models.app import ENDPOINT_HOST
from timers.store import audit, clock, fences, ownership, sql
from timers.store.audit import Actor
from timers.store.firing import lanes, wakeups
from timers.store.firing.holds import is_at
from timers.store.queries import holds

MOST_HOLDS = 200
# Milliseconds between two looks at a hold that has ended.
STEP_EVERY = 1000
# For this long after its line ran empty, a hold's rate applies to what had gathered but was not yet in line.
KEPT = 600_000


def _lock(app_id: int) -> list[Hold]:
    """Moving the fence makes workers judge anew what they have read, and makes editors take turns."""
    fences.move(app_id)
    locked: list[Hold] = []
    # Until none is new: while this waited for a lock, a dispatcher may have renewed that hold.
    own = Hold.objects.filter(app=app_id).values_list("pk", flat=True)
    while ids := set(own.all()) - {each.pk for each in locked}:
        locked += sql.pinned(Hold.objects.filter(pk__in=ids), "PRIMARY").select_for_update()
    return locked


def _check(app: App, wanted: Hold, now: int) -> None:
    if wanted.ends_at is not None and wanted.ends_at <= max(now, wanted.starts_at or 0):
        passed = wanted.ends_at <= now
        raise Invalid(
            _("This time has passed.") if passed else _("A hold must end after it begins."), "until"
        )
    host = wanted.host or ""
    if (name := host.partition(":")[2]).isdigit():  # a port
        return
    if host.startswith(ENDPOINT_HOST) and not Endpoint.objects.filter(app=app, name=name).exists():
        raise Invalid(_("There is no endpoint named '{}'.").format(name), "host")
    if host.startswith("broker:") and not app.brokers.filter(name=name).exists():
        raise Invalid(_("This app has no broker named '{}'.").format(name), "host")


def _end(hold: Hold, now: int) -> None:
    if hold.state(now) == "planned":
        hold.starts_at, hold.per_second, hold.drained_at = None, None, now
    hold.was_ended, hold.ends_at, hold.step_at = True, min(now, hold.ends_at or now), now
    hold.save()
    _wake_line(hold, now)


def _wake_line(hold: Hold, now: int) -> None:
    wakeups.add([wakeups.Wakeup(State.PENDING.value, lanes.hold_lane(hold.pk), hold.app_id, 0)], now)


def _replace(hold: Hold, now: int) -> None:
    """Its line is let go, so each call in it is judged again, and joins the line that now applies."""
    hold.replaced = hold.pk
    _end(hold, now)


def _renew(hold: Hold, now: int) -> None:
    """For when some calls in its line may no longer have to wait."""
    same = {key: getattr(hold, key) for key in ("app_id", "name", *holds.FIELDS.values())}
    # As one for all calls, whose end renews no other.
    hold.host, hold.per_second = None, None
    _replace(hold, now)
    Hold.objects.create(**same, step_at=same["ends_at"])


def _made(app: App, name: str, given: dict[str, Any], now: int) -> Hold:
    hold = Hold(app=app, name=name, **{column: given[key] for key, column in holds.FIELDS.items()})
    _check(app, hold, now)
    return hold


def check_new(app: App, name: str, given: dict[str, Any]) -> None:
    """Raises what `put` would, and also if it would change a hold that has not ended."""
    _made(app, name, given, now := clock.now())
    if any(each.state(now) != "releasing" for each in Hold.objects.filter(app=app, name=name)):
        raise Conflict(_("'{}' has a hold named '{}' already.").format(app.name, name), "name")


@sql.transaction
def put(actor: Actor, name: str, given: dict[str, Any]) -> tuple[Hold, bool]:
    """`given` is as `clean_hold` returns it. Returns the hold, and whether it is new."""
    hold = _made(actor.app, name, given, now := clock.now())
    own = [each for each in _lock(actor.app.pk) if not each.replaced]
    old = next((each for each in own if each.name == name), None)
    if sum(each is not old and each.state(now) != "releasing" for each in own) >= MOST_HOLDS:
        raise Conflict(_("An app may have at most {} holds.").format(MOST_HOLDS))
    before = holds.as_given(old) if old and holds.is_listed(old, now) else None
    # Its former time may come before this commits, and calls would then join a line that stays shut.
    is_postponed = old and hold.state(now) == "planned" and (hold.starts_at or 0) > (old.starts_at or 0)
    if old and old.host == hold.host and hold.state(now) in ("holding", old.state(now)) and not is_postponed:
        hold.pk = old.pk
    elif old:
        if hold.state(now) == "holding" and (hold.host is None or is_at(old.host or "", hold.host)):
            old.per_second = None  # the new one covers all its calls
        _replace(old, now)
    hold.step_at = hold.ends_at
    hold.save()
    if before != (after := holds.as_given(hold)):
        stated = ", ".join(f"{key}: {value}" for key, value in after.items() if value)
        audit.log(actor, now, "hold.set", name, audit.changes(before, after) if before else stated)
    return hold, before is None


@sql.transaction
def release(actor: Actor, name: str, at_once: bool = False) -> None:
    named, now = [each for each in _lock(actor.app.pk) if each.name == name], clock.now()
    if not named:
        raise holds.not_found(name)
    if changed := [each for each in named if each.state(now) != "releasing" or (at_once and each.per_second)]:
        for hold in changed:
            hold.per_second = None if at_once else hold.per_second
            _end(hold, now)
        audit.log(actor, now, "hold.release", name, "at once" * at_once)


def follow_endpoint(app: App, former_host: str) -> None:
    """An endpoint has moved, so its calls may have come under a hold, or out from under one."""
    if Hold.objects.filter(app=app).exists():
        now = clock.now()
        for hold in _lock(app.pk):
            if hold.host and hold.state(now) == "holding" and is_at(former_host, hold.host):
                _renew(hold, now)


def find(without: Collection[int]) -> Found:
    due = sql.fetch(f"SELECT app_id, id FROM timers_hold WHERE step_at <= {sql.now_sql()}")
    return Found([Item(app_id, pk) for app_id, pk in due if pk not in without])


@ownership.step_transaction
def wind_down(step: Step) -> None:
    """Looks after the holds that have ended. Workers do the releasing."""
    now = clock.now()
    for item in step.in_turns(step.items):
        if hold := _free(item.id, step_at__lte=now):
            _look_at(hold, now)
            step.spend(1)


def _free(pk: int, **conditions: Any) -> Hold | None:
    rows = sql.pinned(Hold.objects.filter(pk=pk, **conditions), "PRIMARY")
    return rows.select_for_update(skip_locked=True).first()


def _renew_each(some: list[Hold], now: int) -> bool:
    """False if one is locked."""
    locked = [hold for each in some if (hold := _free(each.pk))]
    if len(locked) < len(some):
        return False
    for hold in locked:
        if hold.state(now) == "holding":
            _renew(hold, now)
    return True


def _look_at(hold: Hold, now: int) -> None:
    others = list(Hold.objects.filter(app=hold.app_id).exclude(pk=hold.pk))
    heads = holds.heads([hold, *others])
    # What it covered may still wait for another hold.
    oldest = min(heads.values(), default=now)
    # It is listed for as long as calls wait in the line of one that it has replaced.
    is_listed = any(each.name == hold.name and each.pk in heads for each in others)
    if hold.pk in heads:
        hold.drained_at = None
        _wake_line(hold, now)
    elif hold.drained_at is None:
        # A call with several `urls` may wait in another host's line, and can now go to this one.
        lined = [each for each in others if each.host and each.pk in heads and each.state(now) == "holding"]
        if hold.host and not _renew_each(lined, now):
            return
        hold.drained_at = now
    elif (
        now > hold.drained_at + KEPT and not is_listed and not (hold.per_second and oldest <= hold.drained_at)
    ):
        hold.delete()
        return
    hold.step_at = now + STEP_EVERY
    hold.save(update_fields=["drained_at", "step_at"])
