"""Following new time zone and holiday data."""

import math
import time

from django.db.models import Exists, OuterRef, Q, QuerySet

from timers import timing
from timers.background.step import BATCH
from timers.models import Marker, OpenExecution, Phase, Timer
from timers.store import clock, ownership, sql
from timers.store.editing import cursors

# The data that a database's next times were computed with. An app that arrives brings its own, with its id.
MARKER, OF_APP = "time data", "time data:"
# Covers the hour until housekeeping runs, and a time that moves by as much.
SOON = 3 * 3600 * 1000


def _stored(name: str = MARKER) -> str | None:
    return Marker.objects.filter(name=name).values_list("value", flat=True).first()


def version_of(app_id: int) -> str:
    own = _stored(f"{OF_APP}{app_id}")
    return (_stored() or "") if own is None else own


def note_arrival(app_id: int, version: str) -> None:
    Marker.objects.update_or_create(name=f"{OF_APP}{app_id}", defaults={"value": version})


def _replan(timers: QuerySet[Timer], until: float = math.inf) -> int:
    by_the_clock = Q(schedule__contains='"cron":') | Q(schedule__contains='"rrule":')
    local = timers.filter(by_the_clock | Q(calendar__isnull=False))
    count = 0
    is_busy = Exists(OpenExecution.objects.filter(timer=OuterRef("pk")))
    unfinished = local.filter(Q(phase=Phase.SCHEDULED) | Q(is_busy, phase=Phase.FINISHED))
    for ids in sql.id_batches(unfinished, BATCH):
        rows = Timer.objects.filter(pk__in=ids).exclude(app__in=ownership.elsewhere())
        own = list(rows.values_list("pk", flat=True))
        cursors.transaction(cursors.replan)(own)
        count += len(own)
        if time.monotonic() >= until:
            break
    return count


def adopt_for_arrivals() -> int:
    """Left to a process that has the database's own data."""
    version, count = timing.data_version(), 0
    noted = Marker.objects.filter(name__startswith=OF_APP)
    arrivals = {int(marker.name.removeprefix(OF_APP)): marker for marker in noted}
    for app_id in arrivals.keys() - ownership.elsewhere() if arrivals and _stored() == version else ():
        if arrivals[app_id].value != version:
            count += _replan(Timer.objects.filter(app=app_id))
        arrivals[app_id].delete()
    return count


def is_adopted() -> bool:
    return _stored() == timing.data_version()


def adopt(seconds: float = math.inf) -> int:
    """After an upgrade of the zone or holiday data, correct stored next times. Returns their count.

    If the time runs out, those that are due soon have gone first, and the next run begins afresh.
    """
    until, count = time.monotonic() + seconds, 0
    if not is_adopted():
        soon = Q(plan_at__lte=clock.now() + SOON)
        for timers in (Timer.objects.filter(soon), Timer.objects.exclude(soon)):
            count += _replan(timers, until)
            if time.monotonic() >= until:
                return count
        Marker.objects.update_or_create(name=MARKER, defaults={"value": timing.data_version()})
    return count + adopt_for_arrivals()
