"""Setting a throttle."""

from typing import Any

from timers.models import Throttle
from timers.store import audit, clock, sql
from timers.store.audit import Actor
from timers.store.firing import wakeups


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
