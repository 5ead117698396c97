"""An execution is a row in one of two tables: a small one until it has ended, and then the history.

The binary log gets each row whole, five times in all. So a column that is seldom used is null in place of
zero or no text, which takes one bit.
"""

from dataclasses import dataclass

from django.db import models

from timers.models.app import App
from timers.models.cluster import NODE_NAME_LENGTH
from timers.models.fields import (
    AsciiText,
    ExactText,
    FixedText,
    Instant,
    JsonText,
    Link,
    ShortLink,
    Tiny,
    Word,
)
from timers.models.reasons import REASON_COLUMN_LENGTH, Reason, TriedList
from timers.models.timer import HOST_LENGTH, Timer

LANE_LENGTH = HOST_LENGTH + 22
# Milliseconds for which a claim lasts unless it is renewed.
CLAIM = 8000
# With a hold's id, the lane of the executions that wait for it.
HOLD_PREFIX = "hold:"
# A version is the timer's revision, followed by this many bits that count the row's own changes.
CHANGE_BITS = 24
# A run's number is its timer's series if the schedule gave it. Runs of one millisecond go in this order.
SERIES_NUMBERS = range(1 << 30)
BY_HAND_NUMBERS = range(1 << 30, 1 << 31)
FOLLOW_UP_NUMBERS = range(1 << 31, 1 << 32)
# The last digits of the ids of one run.
PART_NUMBERS = range(1 << 12)
TURNS = 1 << 31
UNKNOWN_REVISION = -1


class State(models.TextChoices):
    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


UNFINISHED = (State.PENDING, State.RUNNING, State.WAITING)
FINISHED = (State.SUCCEEDED, State.FAILED, State.SKIPPED, State.CANCELLED)


class Origin(models.TextChoices):
    SCHEDULE = "schedule"
    RUN = "run"  # run now
    BACKFILL = "backfill"
    FOLLOW_UP = "follow_up"


class Resent(models.IntegerChoices):
    """How a person sent an execution again, after it had ended."""

    NO = 0
    RETRY = 1
    REPLAY = 2  # cancelling it before its next attempt makes it failed again


class Dismissal(models.IntegerChoices):
    """How a person gave up an execution."""

    NONE = 0
    RESOLVED = 1  # its work was done another way
    REPLAY_CANCELLED = 2
    PAUSE = 3  # it stands for the due times inside a pause


def run_id(due: int, timer_id: int, number: int) -> str:
    """A run is all the parts of one due time, run by hand or follow-up. Whoever plans it gets this id."""
    return f"{due:011x}{timer_id:010x}{number:08x}"


def execution_id(run: str, part_number: int) -> str:
    return f"{run}{part_number:03x}"


def run_of(execution_id: str) -> str:
    return execution_id[:29]


def end_of(run: str) -> str:
    """The ids of a run's executions lie between the run's own and this."""
    return f"{run}g"


def due_of(execution_id: str) -> int:
    return int(execution_id[:11], 16)


def timer_of(execution_id: str) -> int:
    return int(execution_id[11:21], 16)


def number_of(execution_id: str) -> int:
    return int(execution_id[21:29], 16)


def first_id_at(instant: int) -> str:
    """Sorts before every execution due at `instant` or later, and after all earlier ones."""
    return f"{max(instant, 0):011x}"


class _Stored(models.Model):
    """What both tables have."""

    id = AsciiText(max_length=32, primary_key=True)
    app = ShortLink(App, related_name="+")
    timer = Link(Timer, related_name="+")
    origin = Word(max_length=10, choices=Origin)
    resent = Tiny(choices=Resent, null=True)
    # Which of its timer's due times this is, so that round robin can take turns.
    turn = models.IntegerField(db_default=0)
    part_index = models.SmallIntegerField(null=True)
    part_count = models.SmallIntegerField(null=True)
    part = models.CharField(max_length=200, null=True)
    # For this execution alone: the `body` and trace context of a run by hand, or a follow-up's `event`.
    extras = JsonText(null=True)

    reason = Reason(max_length=REASON_COLUMN_LENGTH, null=True)
    # Goes up with every change, also of the timer: a claim made from an older reading fails.
    version = models.BigIntegerField()
    # The due time with its jitter, or when it was sent again by hand. Expiry counts from here.
    due_at = Instant()
    attempt_count = models.IntegerField(db_default=0)
    # Of the latest attempt.
    started_at = Instant(db_default=0)
    # A bit for each outcome of its due time that has had its follow-up.
    followed = Tiny(null=True)
    # A backfill has run its due time with other parts, so its state says nothing of that run's outcome.
    left_out = models.BooleanField(null=True)
    missed_deadline = models.BooleanField(null=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.id


class OpenExecution(_Stored):
    """One that has not ended. Its destination is its timer's."""

    state = Word(max_length=10, choices=[(state.value, state.label) for state in UNFINISHED])
    # Copied from the timer.
    shard = Tiny()
    lane = ExactText(max_length=LANE_LENGTH)
    # Starting it depends on other rows (a throttle, overlap, `latest`), so it is claimed under locks.
    depends_on_others = models.BooleanField(db_default=False)
    paused = models.BooleanField(db_default=False)

    # The next attempt may not start before this.
    ready_at = Instant()
    # When someone must look at this row next. Every row has one, so that nothing can be forgotten.
    wake_at = Instant()
    # When set, a dispatcher has yet to tell the workers about this time.
    announce_at = Instant(null=True)
    # A long job may be silent for this long from then on, not counting the time in which the API was away.
    heard_at = Instant(null=True)
    report_within = models.BigIntegerField(null=True)
    # Waits for a resume or for another due time, and is woken by it.
    held = models.BooleanField(db_default=False)
    # It has had its turn in a hold's release, and now waits for its throttle.
    released = models.BooleanField(null=True)

    # Failed attempts that count against `retry.max_attempts`.
    failures = models.IntegerField(null=True)
    # Some attempt was cut off by the death of its worker.
    lost = models.BooleanField(null=True)
    # How many attempts in a row were cut off.
    losses = Tiny(null=True)
    # Set while an attempt is under way: why it must not be retried.
    stop_reason = Reason(max_length=100, null=True)
    # The latest claim. These keep their size: rows that grew would split their pages at the due instant.
    claim = models.BigIntegerField(db_default=0)
    worker = FixedText(max_length=NODE_NAME_LENGTH, db_default="")
    # The timer's revision at that claim, if `version` has followed an edit since.
    claimed_revision = models.IntegerField(null=True)

    class Meta:
        db_table = "timers_execution"
        indexes = [
            # Claims, expired claims and calls in flight.
            models.Index(fields=["state", "lane", "wake_at", "id"], name="execution_by_state"),
            models.Index(fields=["timer", "id"], name="execution_of_timer"),
            models.Index(fields=["app", "id"], name="execution_of_app"),
            models.Index(fields=["announce_at"], name="execution_to_announce"),
        ]


class PastExecution(_Stored):
    """One that has ended."""

    state = Word(max_length=10, choices=[(state.value, state.label) for state in FINISHED])
    host = ExactText(max_length=HOST_LENGTH)
    finished_at = Instant()
    dismissal = Tiny(choices=Dismissal, null=True)

    # If its last attempt simply succeeded, as most do, that is here and has no row of its own.
    worker = AsciiText(max_length=NODE_NAME_LENGTH, null=True)
    lateness_ms = models.BigIntegerField(null=True)
    duration_ms = models.IntegerField(null=True)
    status_code = models.SmallIntegerField(null=True)
    response = models.CharField(max_length=1024, null=True)
    revision = models.IntegerField(null=True)

    class Meta:
        db_table = "timers_history"
        indexes = [
            models.Index(fields=["state", "id"], name="history_by_state"),
            models.Index(fields=["timer", "id"], name="history_of_timer"),
            models.Index(fields=["app", "id"], name="history_of_app"),
        ]


@dataclass(slots=True)
class Execution:
    """One as it is shown, from either table."""

    pk: str
    app_id: int
    timer_id: int
    timer_name: str
    timer_is_deleted: bool
    origin: str
    resent: int
    part_index: int
    part_count: int | None
    part: str | None
    state: str
    reason: str
    due_at: int
    attempt_count: int
    started_at: int
    missed_deadline: bool
    followed: int | None
    host: str
    worker: str | None
    # Until it has ended:
    lane: str
    ready_at: int
    held: bool
    paused: bool
    failures: int
    stop_reason: str
    # From then on:
    finished_at: int | None
    dismissal: int
    # Of the attempt that it carries:
    lateness_ms: int | None
    duration_ms: int | None

    @property
    def scheduled_for(self) -> int:
        return due_of(self.pk)

    @property
    def is_held(self) -> bool:
        """Nobody knows when its next attempt will be."""
        return self.held or self.lane.startswith(HOLD_PREFIX)

    def __str__(self) -> str:
        return self.pk


class Attempt(models.Model):
    """One that has ended, and that its execution does not carry."""

    execution_id = AsciiText(max_length=32)
    number = models.IntegerField()
    started_at = Instant()
    lateness_ms = models.BigIntegerField()
    duration_ms = models.BigIntegerField(null=True)
    status_code = models.SmallIntegerField(null=True)
    error = Reason(max_length=REASON_COLUMN_LENGTH)
    response = models.CharField(max_length=1024)
    worker = AsciiText(max_length=NODE_NAME_LENGTH)
    # It sent the target that its timer had at this revision. Null if an earlier release kept too little.
    revision = models.IntegerField(null=True)
    # The receiver took the call, or got it and may have done the work.
    may_have_acted = models.BooleanField(db_default=True)
    # What the receiver reported through the API, if it did.
    reported_ok = models.BooleanField(null=True)
    # When a long job's report came, or the wait for it was given up.
    wait_ended_at = Instant(null=True)
    # If the target has several destinations: each one that was called, as a `Tried` by its fields' names.
    tried = TriedList(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["execution_id", "number"], name="attempt_number")]

    def __str__(self) -> str:
        return f"{self.execution_id} #{self.number}"
