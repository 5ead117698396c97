"""What the alerts remember, so that any process can take over from another. Times are Unix milliseconds."""

from django.db import models

from timers.models import App
from timers.models.fields import AsciiText, ExactText, Instant, JsonText, Link, Sealed
from timers.models.timer import HOST_LENGTH


class Incident(models.Model):
    """Something that is wrong, from when it is first seen until it is over."""

    kind = AsciiText(max_length=20)
    # Null for what concerns the whole cluster.
    app = Link(App, null=True, related_name="+")
    host = ExactText(max_length=HOST_LENGTH, default="")

    began_at = Instant()
    seen_at = Instant()
    # Null until it has lasted long enough to tell.
    told_at = Instant(null=True)
    # A destination's incident is kept for a while after this, to notice a relapse.
    ended_at = Instant(null=True)
    # Set if it ended while failures were waiting: when to look whether they still do.
    recheck_at = Instant(null=True)

    # The rest is for destinations, and counts from `began_at`.
    failed = models.BigIntegerField(default=0)
    failed_when_told = models.BigIntegerField(default=0)
    first_failed_at = Instant(null=True)
    failed_attempts = models.BigIntegerField(default=0)
    succeeded = models.BigIntegerField(default=0)
    succeeded_at = Instant(default=0)
    # How long it must go without a failure to have recovered.
    quiet_needed = models.BigIntegerField(default=0)
    # Only new counts can change it before this.
    judge_at = Instant(default=0, db_default=0)

    class Meta:
        indexes = [
            models.Index(fields=["kind", "judge_at", "app"], name="incident_to_judge"),
            models.Index(fields=["app", "host"], name="incident_at"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.host}".strip()

    @property
    def destination(self) -> tuple[int, str]:
        return self.app_id or 0, self.host


class Reading(models.Model):
    """A tally as the alerts last saw it."""

    minute = Instant()
    app = Link(App, related_name="+")
    host = ExactText(max_length=HOST_LENGTH)
    failed = models.BigIntegerField()
    failed_attempts = models.BigIntegerField()
    succeeded = models.BigIntegerField()
    read_at = Instant()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["minute", "app", "host"], name="reading_key")]

    def __str__(self) -> str:
        return f"{self.minute} {self.host}"


class Address(models.Model):
    """What is known about one of an app's alert addresses."""

    app = models.ForeignKey(App, models.CASCADE, related_name="+")
    url = Sealed()
    label = models.CharField(max_length=100, default="")
    # The latest try to send to it.
    tried_at = Instant(null=True)
    taken = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.label


class Notice(models.Model):
    """A message that some address has yet to take."""

    # Null for the operators' addresses, XTIMER_ALERT_URLS.
    app = Link(App, null=True, related_name="+")
    created_at = Instant()
    level = AsciiText(max_length=10)
    title = models.TextField()
    body = models.TextField()
    # Digests of the addresses that have it.
    sent_to = JsonText(default=list)

    def __str__(self) -> str:
        return self.title
