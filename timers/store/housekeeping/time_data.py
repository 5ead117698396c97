"""Following new time zone and holiday data."""

from django.db.models import Q

from timers import timing
from timers.models import Marker, Phase, Timer
from timers.store import homes, sql
from timers.store.editing import cursors

BATCH = 500


def adopt() -> int:
    """After an upgrade of the zone or holiday data, correct stored next times. Returns their count."""
    version = timing.data_version()
    if Marker.objects.filter(name="time data", value=version).exists():
        return 0
    by_the_clock = Q(schedule__contains='"cron":') | Q(schedule__contains='"rrule":')
    local = Timer.objects.filter(by_the_clock | Q(calendar__isnull=False))
    count = 0
    for ids in sql.id_batches(local.filter(phase__in=[Phase.SCHEDULED, Phase.ENDING]), BATCH):
        own = Timer.objects.filter(pk__in=ids).exclude(app__in=homes.elsewhere()).values_list("pk", flat=True)
        cursors.transaction(cursors.replan)(list(own))
        count += len(own)
    Marker.objects.update_or_create(name="time data", defaults={"value": version})
    return count
