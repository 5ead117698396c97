from django.db import models
from django.db.models import Q

from timers.models.app import App
from timers.models.cluster import NODE_NAME_LENGTH
from timers.models.fields import AsciiText, ExactText, FixedText, Instant, JsonText, Link
from timers.models.reasons import REASON_COLUMN_LENGTH, Reason, TriedList
from timers.models.timer import HOST_LENGTH, Timer

LANE_LENGTH = HOST_LENGTH + 22
# A version is the timer's revision, followed by this many bits that count the row's own changes.
CHANGE_BITS = 24
# A run's number is its timer's series if the schedule gave it. Runs of one millisecond go in this order.
SERIES_NUMBERS = range(1 << 30)
BY_HAND_NUMBERS = range(1 << 30, 1 << 31)
FOLLOW_UP_NUMBERS = range(1 << 31, 1 << 32)
# The last digits of the ids of one run.
PART_NUMBERS = range(1 << 12)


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
    RETRY = "retry"  # retried or replayed by hand
    FOLLOW_UP = "follow"


class Dismissal(models.IntegerChoices):
    """How a person gave up a failed execution."""

    NONE = 0
    RESOLVED = 1  # its work was done another way
    REPLAY_CANCELLED = 2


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


class Execution(models.Model):
    id = AsciiText(max_length=32, primary_key=True)
    app = Link(App, related_name="executions")
    timer = Link(Timer, related_name="executions")
    shard = models.SmallIntegerField()
    origin = AsciiText(max_length=8, choices=Origin)
    scheduled_for = Instant()
    # Which of its timer's due times this is, so that round robin can take turns.
    turn = models.BigIntegerField(db_default=0)
    part_index = models.SmallIntegerField(db_default=0)
    part_count = models.SmallIntegerField(null=True)
    part = models.CharField(max_length=200, null=True)
    # For this execution alone: the `body` and trace context of a run by hand, or a follow-up's `event`.
    extras = JsonText(null=True)

    # Copied from the timer. The lane is empty once finished.
    lane = ExactText(max_length=LANE_LENGTH)
    host = ExactText(max_length=HOST_LENGTH)
    # Starting it depends on other rows (a throttle, overlap, `latest`), so it is claimed under locks.
    depends_on_others = models.BooleanField(db_default=False)
    paused = models.BooleanField(db_default=False)

    state = AsciiText(max_length=10, choices=State)
    reason = Reason(max_length=REASON_COLUMN_LENGTH, db_default="")
    # Goes up with every change, also of the timer: a claim made from an older reading fails.
    version = models.BigIntegerField()
    # The due time with its jitter, or when it was sent again by hand. Expiry counts from here.
    due_at = Instant()
    # The next attempt may not start before this.
    ready_at = Instant()
    # When someone must look at this row next; null once finished, so that nothing can be forgotten.
    wake_at = Instant(null=True)
    # When set, a dispatcher has yet to tell the workers about this time.
    announce_at = Instant(null=True)
    # A long job may be silent for this long from then on, not counting the time in which the API was away.
    heard_at = Instant(null=True)
    report_within = models.BigIntegerField(null=True)
    # Waits for a resume or for another due time, and is woken by it.
    held = models.BooleanField(db_default=False)

    attempt_count = models.IntegerField(db_default=0)
    # Failed attempts that count against `retry.max_attempts`.
    failures = models.IntegerField(db_default=0)
    # Some attempt was cut off by the death of its worker.
    lost = models.BooleanField(db_default=False)
    # How many attempts in a row were cut off.
    losses = models.SmallIntegerField(db_default=0)
    # A replay made it pending, so cancelling it before its next attempt makes it failed again.
    replayed = models.BooleanField(db_default=False)
    dismissal = models.SmallIntegerField(choices=Dismissal, db_default=Dismissal.NONE.value)
    # Set while an attempt is under way: why it must not be retried.
    stop_reason = Reason(max_length=100, db_default="")
    # The latest claim. These keep their size: rows that grew would split their pages at the due instant.
    claim = models.BigIntegerField(db_default=0)
    worker = FixedText(max_length=NODE_NAME_LENGTH, db_default="")
    started_at = Instant(db_default=0)
    finished_at = Instant(null=True)
    # A bit for each outcome of its due time that has had its follow-up.
    followed = models.SmallIntegerField(db_default=0)
    # A backfill has run its due time with other parts, so its state says nothing of that run's outcome.
    left_out = models.BooleanField(db_default=False)

    class Meta:
        indexes = [
            # Claims, expired claims, calls in flight; and, as lane and wake_at are then the same in
            # every row, finished executions of one state in id order.
            models.Index(fields=["state", "lane", "wake_at", "id"], name="execution_by_state"),
            models.Index(fields=["timer", "finished_at", "id"], name="execution_unfinished"),
            models.Index(fields=["timer", "id"], name="execution_of_timer"),
            models.Index(fields=["app", "id"], name="execution_of_app"),
            models.Index(fields=["announce_at"], name="execution_to_announce"),
        ]
        constraints = [
            models.CheckConstraint(
                name="unfinished_has_wake_at",
                condition=Q(state__in=UNFINISHED, wake_at__isnull=False, finished_at__isnull=True)
                | Q(state__in=FINISHED, wake_at__isnull=True, finished_at__isnull=False),
            )
        ]

    def __str__(self) -> str:
        return self.id


class Attempt(models.Model):
    execution = Link(Execution, related_name="attempts")
    number = models.IntegerField()
    started_at = Instant()
    lateness_ms = models.BigIntegerField()
    duration_ms = models.BigIntegerField(null=True)
    status_code = models.SmallIntegerField(null=True)
    error = Reason(max_length=REASON_COLUMN_LENGTH)
    response = models.CharField(max_length=1024)
    worker = AsciiText(max_length=NODE_NAME_LENGTH)
    # The receiver took the call, or got it and may have done the work.
    may_have_acted = models.BooleanField(db_default=True)
    # What the receiver reported through the API, if it did.
    reported_ok = models.BooleanField(null=True)
    # When a long job's report came, or the wait for it was given up.
    wait_ended_at = Instant(null=True)
    # If the target has several destinations: each one that was called, as a `Tried` by its fields' names.
    tried = TriedList(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["execution", "number"], name="attempt_number")]

    def __str__(self) -> str:
        return f"{self.execution_id} #{self.number}"
