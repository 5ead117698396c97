from django.db import models

from timers.models.fields import AsciiText, Instant


class Stay(models.TextChoices):
    """How far an app is in a database. `store/moving/handover.py` has the order of these."""

    HERE = "here"
    LEAVING = "leaving"
    PAUSED = "paused"
    GONE = "gone"
    ARRIVING = "arriving"
    READY = "ready"
    FILLING = "filling"
    # A restore brought it back after it had moved on.
    STALE = "stale"


# In these, the database does not own the app. Whatever rows it has are a copy.
ELSEWHERE = (Stay.GONE, Stay.ARRIVING, Stay.READY, Stay.STALE)


class Home(models.Model):
    """Whether an app lives in this database. One that has no row here does."""

    app_id = models.BigIntegerField(primary_key=True)
    state = AsciiText(max_length=10)
    # The database that it goes to or comes from.
    other = AsciiText(max_length=30, default="")
    # Names one run of a move, in both databases. What an earlier run still does is refused.
    move = AsciiText(max_length=16, default="")
    # When the app's latest move that is known here copied it. What had ended by then follows as history.
    copied_at = Instant(default=0)

    class Meta:
        indexes = [models.Index(fields=["state"], name="home_by_state")]

    def __str__(self) -> str:
        return f"{self.app_id} {self.state}"
