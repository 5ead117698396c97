"""Removing an app: its access and its calls end at once, and its timers are deleted in small steps.

Its row stays under another name, so that its history, which retention takes later, still has an owner.
"""

import time
from collections.abc import Iterator

from django.db.models import Exists, OuterRef, QuerySet

from timers.background.step import Item, Step
from timers.errors import NotFound
from timers.messages import Message as _
from timers.models import App, Phase, Timer
from timers.models.app import NAME_LENGTH, NamedInApp
from timers.store import audit, clock, databases, fences, ownership, sql
from timers.store.accounts import directory
from timers.store.audit import Actor
from timers.store.editing import bulk, follow_ups

LIVE = (Phase.SCHEDULED, Phase.FINISHED)
BY = "the app's removal"


def live_timers(app: App) -> QuerySet[Timer]:
    return sql.pinned(Timer.objects.filter(app=app, phase__in=LIVE), "timer_by_phase")


def begin(actor: Actor) -> None:
    _end_access(actor)
    if databases.SEVERAL:
        directory.strike_removed()


@sql.transaction
def _end_access(actor: Actor) -> None:
    app, now = actor.app, clock.now()
    mark = f" (removed #{app.pk})"
    name = app.name[: NAME_LENGTH - len(mark)] + mark
    if not App.objects.filter(pk=app.pk, removed_at=None).update(name=name, removed_at=now, alert_urls=""):
        raise NotFound(_("There is no app named '{}'.").format(app.name))
    fences.move(app.pk)
    app.keys.filter(revoked_at=None).update(revoked_at=now)
    app.people.clear()
    app.operators.clear()
    app.brokers.clear()
    audit.log_outside_apps(actor.name, now, "app.delete", app.name)


def unfinished() -> QuerySet[App]:
    left = Exists(Timer.objects.filter(app=OuterRef("pk"), phase__in=LIVE))
    for model in NamedInApp.__subclasses__():
        left |= Exists(model._default_manager.filter(app=OuterRef("pk")))  # type: ignore[assignment]
    return ownership.own_apps().filter(left, removed_at__isnull=False)


def _delete_some(app: App) -> int:
    """Returns how many timers it has deleted. Once none is left, what they could name goes too."""
    if ids := list(live_timers(app).values_list("pk", flat=True)[: bulk.STEP]):
        follow_ups.forget(app, ids)
        bulk.apply_to(Actor(app, BY), "delete", ids)
    if not live_timers(app).exists():
        for model in NamedInApp.__subclasses__():
            model._default_manager.filter(app=app).delete()
    return len(ids)


def go_on(app: App, seconds: float) -> bool:
    """For the request that began it. Takes at least one step, and returns whether nothing is left."""
    deadline = time.monotonic() + seconds
    while _delete_some(app) and time.monotonic() < deadline:
        pass
    return not live_timers(app).exists()


def find() -> Iterator[list[Item]]:
    yield [Item(pk, pk) for pk in unfinished().values_list("pk", flat=True)]


@ownership.settled_step_transaction
def delete_timers(step: Step, deadline: float) -> None:
    apps = App.objects.in_bulk(step.ids)
    for item in step.in_turns(step.items):
        step.spend(deleted := _delete_some(apps[item.id]))
        if deleted and time.monotonic() < deadline:
            step.left.add(item.id)
