"""Keeping the targets that edits replace, so that attempts still show what they sent."""

from collections.abc import Sequence

from timers.models import Timer
from timers.models.fields import abbreviate, to_json
from timers.store import ownership, sql
from timers.store.firing import both_tables
from timers.targets import Target


def keep(replaced: Sequence[tuple[Timer, Target]], now: int) -> None:
    """Each locked timer has its new revision, and comes with its former target, masked."""
    if not replaced:
        return
    query = "SELECT timer_id FROM {table} WHERE timer_id = %s LIMIT 1"
    used = {pk for (pk,) in both_tables.fetch(query, [[timer.pk] for timer, _ in replaced], "of_timer")}
    # The others have sent nothing, unless their history has yet to arrive.
    if apps := {timer.app_id for timer, _ in replaced if timer.pk not in used}:
        waiting = ownership.lacking_history(apps)
        used.update(timer.pk for timer, _ in replaced if timer.app_id in waiting)
    rows = [
        (timer.app_id, timer.pk, timer.revision, now, abbreviate(to_json(target)))
        for timer, target in replaced
        if timer.pk in used
    ]
    sql.insert("timers_formertarget", ("app_id", "timer_id", "until_revision", "replaced_at", "target"), rows)
