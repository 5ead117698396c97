"""The cap on how many unfinished timers an app may have.

The timers are counted, which reads up to the cap's worth of an index. A stored count could not stay exact:
a timer finishes without its row or its app's being touched.
"""

from collections.abc import Sequence

from timers.errors import Conflict
from timers.messages import Message as _
from timers.models import App, Timer
from timers.store.queries import timers


def make_room(app: App, armed: Sequence[Timer | None]) -> None:
    """Raises Conflict unless the app may arm these timers; None is a new one. May hold the app's lock."""
    if app.max_timers is None:
        return
    existing = timers.progress([timer for timer in armed if timer]).values()
    if not (count := len(armed) - sum(each.state != "finished" for each in existing)):
        return
    App.objects.select_for_update().filter(pk=app.pk).exists()
    used = timers.count_unfinished(app.pk)
    if used + count > app.max_timers:
        raise Conflict(
            _("This app may have at most {} unfinished timers, and has {}.").format(
                f"{app.max_timers:,}", f"{used:,}"
            )
        )
