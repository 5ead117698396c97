"""Deleting locked timers, and saying truly whether that was in time."""

from collections.abc import Sequence

from timers.definition.timer import Definition
from timers.models import DeleteOutcome, Phase, State, Timer
from timers.models.execution import end_of, timer_of
from timers.store import audit, sql
from timers.store.audit import Actor
from timers.store.editing import cursors, follow_ups, timer_rows
from timers.store.firing import edit_propagation, unfinished
from timers.store.firing.tickets import Ticket

# Attempts of one run that are looked through. If it has more, one of those may have been acted on.
MOST_ATTEMPTS = 20_000
DELETED_COLUMNS = (
    *cursors.CURSOR_COLUMNS,
    "tombstone",
    "calendar_id",
    "throttle_id",
    "secrets",
    "deleted_by_key",
    "delete_outcome",
)


def _may_be_under_way(timers: Sequence[Timer], oldest: dict[int, unfinished.Row]) -> set[int]:
    """Of timers with too many executions to look at."""
    calling = {row.timer_id for row in unfinished.under_way(oldest, None)}
    return calling | {
        t.pk for t in timers if t.pk in oldest and (t.cut_off_due or -1) >= oldest[t.pk].scheduled_for
    }


def _may_have_acted(runs: set[str]) -> set[int]:
    """The timers of which an attempt in these runs may have been acted on."""
    attempts = "SELECT execution_id AS id, may_have_acted FROM timers_attempt"
    attempts += " WHERE execution_id > %s AND execution_id < %s"
    queries = (
        f"SELECT id FROM ({attempts} LIMIT {MOST_ATTEMPTS}) seen WHERE may_have_acted",
        f"SELECT id FROM ({attempts} LIMIT 1 OFFSET {MOST_ATTEMPTS}) unseen",
        f"SELECT id FROM timers_history {sql.using()} WHERE id > %s AND id < %s AND worker IS NOT NULL",
    )
    found = sql.fetch_together(
        [(f"{query} LIMIT 1", (run, end_of(run))) for run in runs for query in queries]
    )
    return {timer_of(pk) for (pk,) in found}


def _record(actor: Actor, deleted: Sequence[tuple[Timer, str]], now: int) -> None:
    corrected = []
    for timer, outcome in deleted:
        if timer.delete_outcome != (number := DeleteOutcome[outcome.upper()].value):
            timer.delete_outcome = number
            corrected.append(timer)
    timer_rows.save(corrected, ["delete_outcome"])
    entries = [
        ("timer.delete", timer.name, outcome) for timer, outcome in deleted if not timer.deleted_by_key
    ]
    audit.log_many(actor, now, entries)


def delete(actor: Actor, held: Sequence[int], saved_next: Sequence[Definition] = ()) -> dict[str, str]:
    """The outcomes, by name. A follow-up that is in use is a Conflict, unless `saved_next` ends that."""
    if not held:
        return {}
    loaded, now = timer_rows.load_without_content(held)
    timers = {timer.pk: timer for timer in loaded}
    unchanged = {timer.pk for timer in loaded if not cursors.may_have_executions(timer)}
    now = cursors.rewind(loaded, now, cancelling=True)
    outcomes = {
        pk: "cancelled" if timer.phase == Phase.SCHEDULED else "already_fired" for pk, timer in timers.items()
    }
    for timer in timers.values():
        cursors.move(timer, None)
        timer.tombstone, timer.phase, timer.ended_at = timer.pk, Phase.DELETED.value, now
        timer.calendar_id = timer.throttle_id = None
        timer.secrets = ""
        timer.deleted_by_key = actor.key_id if "at" in timer.schedule else 0
        timer.delete_outcome = DeleteOutcome[outcomes[timer.pk].upper()].value
    timer_rows.save(loaded, DELETED_COLUMNS)
    follow_ups.release(actor.app, loaded, saved_next)
    # Most were never planned, not even by the rewind, and need no search for executions.
    unplanned = {pk for pk in unchanged if not timers[pk].runs}
    edits = {
        pk: edit_propagation.Edit.at(timers[pk].revision, cancels=True) for pk in timers.keys() - unplanned
    }
    followed, deferred = edit_propagation.pass_on(actor.app.pk, edits, now)
    under_way = {ticket.timer_id for ticket in followed if ticket.state != State.PENDING or ticket.lost}
    under_way |= _may_be_under_way(loaded, deferred)
    # In this order, so that a call which ends in between is seen by its attempt.
    remaining: list[Ticket | unfinished.Row] = [*followed, *deferred.values()]
    under_way |= _may_have_acted({each.run for each in remaining if "at" in timers[each.timer_id].schedule})
    outcomes |= dict.fromkeys([*deferred, *(ticket.timer_id for ticket in followed)], "cancelled")
    outcomes |= dict.fromkeys(under_way, "in_flight")
    _record(actor, [(timer, outcomes[pk]) for pk, timer in timers.items()], now)
    return {timer.name: outcomes[pk] for pk, timer in timers.items()}
