from django.db import models

from timers.models.app import HOST_LENGTH, NamedInApp
from timers.models.fields import ExactText, Instant

REASON_LENGTH = 200


class Hold(NamedInApp):
    """Keeps some of an app's calls from starting. Those that fall due wait in its line, which is a lane."""

    # 0, or its own id once another row has taken its name. It then only lets its line go.
    replaced = models.BigIntegerField(default=0)
    # Null for all of the app's calls.
    host = ExactText(max_length=HOST_LENGTH, null=True)
    starts_at = Instant(null=True)
    ends_at = Instant(null=True)
    per_second = models.FloatField(null=True)
    reason = models.CharField(max_length=REASON_LENGTH, default="")
    # Released or replaced, which a clock that steps back behind `ends_at` must not undo.
    was_ended = models.BooleanField(default=False)

    # As a throttle's.
    next_start_at = models.FloatField(default=0)
    # When its line ran empty. Its rate still applies to what was ready by then, and turns up late.
    drained_at = Instant(null=True)
    # When a dispatcher must look at it, from its end on.
    step_at = Instant(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["app", "name", "replaced"], name="hold_name")]
        indexes = [models.Index(fields=["step_at"], name="hold_to_step")]

    def state(self, now: int) -> str:
        if self.was_ended or (self.ends_at is not None and self.ends_at <= now):
            return "releasing"
        return "planned" if (self.starts_at or 0) > now else "holding"
