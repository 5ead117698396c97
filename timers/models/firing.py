"""Small tables that spare the firing path from reading, or rewriting, a backlog."""

from django.db import models

from timers.models.app import NAME_LENGTH, App
from timers.models.execution import LANE_LENGTH
from timers.models.fields import AsciiText, ExactText, Instant, Link


class Wakeup(models.Model):
    """Tells the safety net when to look at a lane. Losing one makes a rescue slower, and nothing else."""

    state = AsciiText(max_length=10)
    lane = ExactText(max_length=LANE_LENGTH)
    app = Link(App, related_name="+")
    at = Instant()

    class Meta:
        indexes = [models.Index(fields=["at"], name="wakeup_by_time")]

    def __str__(self) -> str:
        return f"{self.lane} {self.at}"


class DeferredEdit(models.Model):
    """A change of a timer that its many executions have yet to follow.

    Each number is a revision of the timer, and concerns the executions whose version is older.
    """

    timer_id = models.BigIntegerField(primary_key=True)
    app = Link(App, related_name="+")
    changed = models.IntegerField()
    paused_or_resumed = models.IntegerField()
    cancelled = models.IntegerField()
    # The executions up to this id have followed.
    done_through = AsciiText(max_length=32)

    def __str__(self) -> str:
        return f"{self.timer_id} {self.changed}"


class Fence(models.Model):
    """Goes up when what workers have read ahead of an app is outdated. A claim of a lower number fails."""

    # While the app moves its number is at least this, and no claim is tried.
    CLOSED = 1 << 40

    app_id = models.BigIntegerField(primary_key=True)
    number = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.app_id} {self.number}"


class Ending(models.Model):
    """An execution has ended, and a dispatcher has yet to do what follows from that."""

    app = Link(App, related_name="+")
    timer_id = models.BigIntegerField()
    # The execution's id without its part.
    run = AsciiText(max_length=29)
    state = AsciiText(max_length=10)
    at = Instant()
    # Either a `fixed_delay` waits for it, or its timer had these follow-ups at the time.
    moves_cursor = models.BooleanField()
    on_success = ExactText(max_length=NAME_LENGTH, null=True)
    on_failure = ExactText(max_length=NAME_LENGTH, null=True)

    class Meta:
        indexes = [
            models.Index(fields=["app", "moves_cursor", "id"], name="ending_in_line"),
            # The other parts of a due time, and retention.
            models.Index(fields=["run"], name="ending_of_run"),
        ]

    def __str__(self) -> str:
        return f"{self.run} {self.state}"


class Deadline(models.Model):
    """A planned due time must have succeeded by `at`. A dispatcher then judges it, and deletes this."""

    # The run's.
    id = AsciiText(max_length=29, primary_key=True)
    app = Link(App, related_name="+")
    at = Instant()
    parts = models.SmallIntegerField()
    # A part has failed for good or was skipped, whatever has become of it since.
    is_lost = models.BooleanField(db_default=False)

    class Meta:
        indexes = [
            models.Index(fields=["at"], name="deadline_by_time"),
            models.Index(fields=["app", "at"], name="deadline_of_app"),
        ]

    def __str__(self) -> str:
        return f"{self.id} {self.at}"


class Miss(models.Model):
    """Missed deadlines of which the alerts have yet to tell. One of them is described."""

    app = Link(App, related_name="+")
    noted_at = Instant()
    count = models.IntegerField()
    timer = ExactText(max_length=NAME_LENGTH)
    due = Instant()
    # Of its execution, when it was judged.
    state = AsciiText(max_length=10)
    reason = models.TextField()

    def __str__(self) -> str:
        return f"{self.timer} {self.due}"
