from django.db import models

from timers.models.app import HOST_LENGTH, NAME_LENGTH, App, Calendar, Throttle
from timers.models.fields import AbbreviatedJson, AsciiText, ExactText, Instant, JsonText, Link, Sealed

SHARDS = 64
# As much as W3C Trace Context asks everyone to pass on.
TRACESTATE_LENGTH = 512


class Phase(models.TextChoices):
    """How far a timer has come. Its public state is derived, so that a finishing call need not lock it."""

    SCHEDULED = "scheduled"  # has due times that are not planned yet, or is manual
    FINISHED = "finished"  # all planned, though some execution may be unfinished
    DELETED = "deleted"


class DeleteOutcome(models.IntegerChoices):
    CANCELLED = 0
    IN_FLIGHT = 1
    ALREADY_FIRED = 2


class Timer(models.Model):
    app = Link(App, related_name="timers")
    name = ExactText(max_length=NAME_LENGTH)
    # 0 while the timer lives, its own id once deleted: that frees the name and keeps the history.
    tombstone = models.BigIntegerField(default=0)

    schedule = JsonText()
    # The `after` that was asked for, to recognise the same request when it is sent again.
    after = models.BigIntegerField(null=True)
    # Whether its `timezone` was given, or is the default. Null if an earlier release stored the schedule.
    zone_given = models.BooleanField(null=True)
    calendar = Link(Calendar, null=True, related_name="timers")
    # The target with its secrets masked; `secrets` holds the fields that masking changed.
    target = AbbreviatedJson()
    secrets = Sealed(default="")
    retry = AbbreviatedJson()
    expires_after = models.BigIntegerField(null=True)
    succeed_within = models.BigIntegerField(null=True)
    catch_up = AsciiText(max_length=8)
    overlap = AsciiText(max_length=8)
    throttle = Link(Throttle, null=True, related_name="timers")
    parts = JsonText(null=True)
    labels = JsonText()
    source = ExactText(max_length=100, null=True)
    keep_finished = models.BooleanField(default=False, db_default=False)
    paused = models.BooleanField(default=False)
    on_success = ExactText(max_length=NAME_LENGTH, null=True)
    on_failure = ExactText(max_length=NAME_LENGTH, null=True)
    # Another timer names it in one of those, or once did.
    is_follow_up = models.BooleanField(default=False, db_default=False)
    # Of the request that set a one-shot.
    traceparent = AsciiText(max_length=55, null=True)
    tracestate = AsciiText(max_length=TRACESTATE_LENGTH, null=True)

    # Derived from the definition, so that planning and claiming need not read the target.
    host = ExactText(max_length=HOST_LENGTH)
    weight = models.SmallIntegerField(default=1)
    shard = models.SmallIntegerField()
    # Null for a one-shot or a manual timer.
    repeats = models.BooleanField(null=True)

    phase = AsciiText(max_length=10, choices=Phase)
    # Counts changes and runs by hand.
    revision = models.IntegerField(default=0)
    # In the id of each due time. It is drawn anew with the schedule or the parts, and is no count, because
    # after a restore every count goes through its numbers again.
    series = models.IntegerField(default=0)
    # Where the grid of an interval without a `start` begins.
    anchor = Instant()
    # The planning cursor: the first due time that has no execution yet, and how many came before it.
    next_due = Instant(null=True)
    runs = models.BigIntegerField(default=0)
    # A `fixed_delay` has no cursor while it waits for the run of this due time to end.
    awaited_due = Instant(null=True)
    last_run_ended = Instant(null=True)
    # When a dispatcher must look at this timer; null while paused or without a next due time.
    plan_at = Instant(null=True)
    plan_error = models.CharField(max_length=300, default="")
    # The latest due time of which an attempt was cut off, so that a delete need not search for one.
    cut_off_due = Instant(null=True)

    created_at = Instant()
    updated_at = Instant()
    # When it was deleted, or last changed with no due time left to plan.
    ended_at = Instant(null=True)
    # In place of audit entries, for a one-shot: the ids of the API keys that did it, or 0.
    created_by_key = models.IntegerField(default=0, db_default=0)
    deleted_by_key = models.IntegerField(default=0, db_default=0)
    delete_outcome = models.SmallIntegerField(default=0, db_default=0)

    class Meta:
        # Also serves lists in name order and prefix searches.
        constraints = [models.UniqueConstraint(fields=["app", "name", "tombstone"], name="timer_name")]
        indexes = [
            models.Index(fields=["plan_at", "shard"], name="timer_to_plan"),
            # Planning one app beside another's backlog.
            models.Index(fields=["app", "plan_at", "shard"], name="timer_of_app_to_plan"),
            # Lists by state, and an app's quota.
            models.Index(fields=["phase", "app", "paused", "name"], name="timer_by_phase"),
            # Retention.
            models.Index(fields=["app", "ended_at"], name="timer_ended"),
            # Alerts and metrics; and the repeating timers among many one-shots, for what is upcoming.
            models.Index(fields=["plan_error", "repeats"], name="timer_unplannable"),
            # Re-planning after a calendar changes, and refusing to delete what is in use.
            models.Index(fields=["calendar"], name="timer_by_calendar"),
            models.Index(fields=["throttle"], name="timer_by_throttle"),
        ]

    def __str__(self) -> str:
        return self.name


class Label(models.Model):
    """A copy of `Timer.labels` that can be searched by index."""

    timer = Link(Timer, related_name="label_rows")
    key = ExactText(max_length=63)
    value = ExactText(max_length=200)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["timer", "key"], name="label_of_timer")]
        indexes = [models.Index(fields=["key", "value", "timer"], name="label_search")]

    def __str__(self) -> str:
        return f"{self.key}:{self.value}"


class FollowUp(models.Model):
    """A copy of `Timer.on_success` or `on_failure` that can be searched by index."""

    timer = Link(Timer, related_name="+")
    field = AsciiText(max_length=10)
    app = Link(App, related_name="+")
    name = ExactText(max_length=NAME_LENGTH)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["timer", "field"], name="follow_up_of_timer")]
        # Refusing to delete what is in use.
        indexes = [models.Index(fields=["app", "name"], name="follow_up_by_name")]

    def __str__(self) -> str:
        return f"{self.field}: {self.name}"
