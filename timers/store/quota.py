"""The cap on how many unfinished timers an app may have."""

from timers.errors import Conflict
from timers.models import App, Phase, Timer
from timers.store import listing


def make_room(app: App, count: int) -> None:
    """Raises Conflict unless the app may create this many more. Holds the app's lock if it has a cap."""
    if app.max_timers is None:
        return
    App.objects.select_for_update().filter(pk=app.pk).exists()
    timers = Timer.objects.filter(app=app)
    used = timers.filter(phase=Phase.SCHEDULED).count()
    used += timers.filter(listing.has_unfinished(), phase=Phase.ENDING).count()
    if used + count > app.max_timers:
        raise Conflict(f"This app may have at most {app.max_timers:,} unfinished timers, and has {used:,}.")
