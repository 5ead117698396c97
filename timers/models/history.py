"""What happened, in the forms that are cheap to ask about."""

from django.db import models

from timers.models.app import NAME_LENGTH, App
from timers.models.fields import AbbreviatedJson, AsciiText, ExactText, Instant, JsonText, Link
from timers.models.reasons import Reason
from timers.models.timer import HOST_LENGTH, Timer

# Upper bounds in milliseconds; `late_more` takes the rest.
LATENESS_BOUNDS = (5, 10, 25, 50, 100, 250, 1000, 5000, 15000, 60000)
LATENESS_COLUMNS = (*(f"late_{bound}" for bound in LATENESS_BOUNDS), "late_more")
ALL_TIME = 0


class Tally(models.Model):
    """Counts for one minute, app and host, written in the transaction that they count.

    Each app also has one row with the minute ALL_TIME and no host, which only ever grows.
    """

    minute = Instant()
    app = Link(App, related_name="+")
    host = ExactText(max_length=HOST_LENGTH)

    succeeded = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    skipped = models.BigIntegerField(default=0)
    cancelled = models.BigIntegerField(default=0)
    attempts = models.BigIntegerField(default=0)
    failed_attempts = models.BigIntegerField(default=0)
    lost_attempts = models.BigIntegerField(default=0)
    # Attempts that the safety net started, because no message did in time.
    rescued = models.BigIntegerField(default=0)
    missed_deadlines = models.BigIntegerField(default=0, db_default=0)

    # First attempts by lateness; each is counted in one column.
    lateness_sum = models.BigIntegerField(default=0)
    late_5 = models.BigIntegerField(default=0)
    late_10 = models.BigIntegerField(default=0)
    late_25 = models.BigIntegerField(default=0)
    late_50 = models.BigIntegerField(default=0)
    late_100 = models.BigIntegerField(default=0)
    late_250 = models.BigIntegerField(default=0)
    late_1000 = models.BigIntegerField(default=0)
    late_5000 = models.BigIntegerField(default=0)
    late_15000 = models.BigIntegerField(default=0)
    late_60000 = models.BigIntegerField(default=0)
    late_more = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["minute", "app", "host"], name="tally_key")]

    def __str__(self) -> str:
        return f"{self.minute} {self.host}"


class AuditEntry(models.Model):
    at = Instant()
    app = Link(App, null=True, related_name="+")
    actor = models.CharField(max_length=200)
    action = AsciiText(max_length=40)
    # The name of the timer or other thing that was acted on.
    subject = ExactText(max_length=NAME_LENGTH)
    detail = Reason(max_length=500)

    class Meta:
        verbose_name_plural = "audit log"
        indexes = [
            models.Index(fields=["app", "id"], name="audit_of_app"),
            models.Index(fields=["subject", "app"], name="audit_of_subject"),
            # Ids are in time order only within an app, since an app that moves brings its own.
            models.Index(fields=["at"], name="audit_by_time"),
            models.Index(fields=["app", "at"], name="audit_of_app_by_time"),
        ]

    def __str__(self) -> str:
        return f"{self.action} {self.subject}"


class FormerTarget(models.Model):
    """A target that an edit replaced, with its secrets masked. Attempts may have sent it."""

    app = Link(App, related_name="+")
    timer = Link(Timer, related_name="+")
    # The timer's first revision without it.
    until_revision = models.IntegerField()
    replaced_at = Instant()
    target = AbbreviatedJson()

    class Meta:
        indexes = [models.Index(fields=["timer", "until_revision"], name="former_target_of_timer")]

    def __str__(self) -> str:
        return f"{self.timer_id} {self.until_revision}"


class FormerEndpoint(models.Model):
    """Likewise for an endpoint that was changed or deleted."""

    app = Link(App, related_name="+")
    name = ExactText(max_length=NAME_LENGTH)
    replaced_at = Instant()
    # Null if an earlier release made the change.
    masked = JsonText(null=True)

    class Meta:
        indexes = [models.Index(fields=["app", "name", "replaced_at"], name="former_endpoint_by_name")]

    def __str__(self) -> str:
        return f"{self.name} {self.replaced_at}"


class FollowUpRun(models.Model):
    """Leads from an execution to its follow-up, whose event leads back."""

    run = AsciiText(max_length=29, primary_key=True)
    execution_id = AsciiText(max_length=32)

    class Meta:
        indexes = [models.Index(fields=["execution_id"], name="follow_up_run_by_cause")]

    def __str__(self) -> str:
        return self.run
