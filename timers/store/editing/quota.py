"""The cap on how many unfinished timers an app may have.

A stored count could not stay exact: a timer finishes without its row or its app's being touched. So the
app's row has a bound, which rises with each timer that is set. Only when that reaches the cap are the timers
counted, which reads up to the cap's worth of an index.
"""

from collections.abc import Sequence

from timers.errors import Conflict
from timers.messages import Message as _
from timers.models import App, Phase, Timer
from timers.store import sql
from timers.store.queries import timers


def counts(app: App) -> bool:
    """Whether setting a timer writes the app's row."""
    return app.max_timers is not None or app.timers_at_most is not None


def is_within_bound(app: App, armed: Sequence[Timer | None]) -> bool:
    """Takes room for these timers if that needs no count; None is a new one. May hold the app's lock."""
    if not counts(app):
        return True
    if app.max_timers is None:  # the bound would be too low by the time that there is a cap again
        App.objects.filter(pk=app.pk).update(timers_at_most=None)
        return True
    more = sum(timer is None or timer.phase != Phase.SCHEDULED for timer in armed)
    raised = f"timers_at_most + {more:d}"
    statement = f"UPDATE timers_app SET timers_at_most = {raised} WHERE id = %s AND {raised} <= %s"
    return not more or bool(sql.execute(statement, [app.pk, app.max_timers]))


def make_room(app: App, armed: Sequence[Timer | None]) -> None:
    """Raises Conflict unless the app may arm these timers."""
    if is_within_bound(app, armed) or app.max_timers is None:
        return
    existing = timers.progress([timer for timer in armed if timer]).values()
    if not (count := len(armed) - sum(each.state != "finished" for each in existing)):
        return
    App.objects.select_for_update().filter(pk=app.pk).exists()
    if is_within_bound(app, armed):  # whoever had the lock has just counted
        return
    used = timers.count_unfinished(app.pk)
    if used + count > app.max_timers:
        words = _("This app may have at most {} unfinished timers, and has {}.")
        raise Conflict(words.format(f"{app.max_timers:,}", f"{used:,}"))
    App.objects.filter(pk=app.pk).update(timers_at_most=used + count)
