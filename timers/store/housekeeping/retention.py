"""Keeping history from slowing the present. All of it works in small batches, beside the firing path."""

from collections.abc import Iterator, Sequence
from typing import Any

from timers.models import FINISHED, App, AuditEntry, Node, Phase, Replay, State, Tally, Timer, Uptime
from timers.models.execution import first_id_at
from timers.models.history import ALL_TIME
from timers.store import clock, homes, sql
from timers.store.editing import follow_ups
from timers.store.firing import endings, tickets
from timers.store.queries.executions import in_state
from timers.store.queries.pages import Condition, Scan, among
from timers.store.queries.timers import HAS_UNFINISHED

BATCH = 500
FAILED_ARE_KEPT_LONGER = 4
NOT_FAILED = [state for state in FINISHED if state != State.FAILED]
DAY = 24 * 3600 * 1000
AUDIT_KEPT_AT_LEAST = 90 * DAY
NODES_KEPT = 600_000
# Longer than any long job may be silent.
UPTIME_KEPT = 400 * DAY


def _delete(table: str, column: str, values: Sequence[Any]) -> int:
    return sql.execute(f"DELETE FROM {table} WHERE {column} IN {sql.marks(values)}", values)


def _batches(scan: Scan, after: Any = None) -> Iterator[list[Any]]:
    """A window of the index at a time, so that no statement grows with the rows that it passes over."""
    while True:
        end = scan.window_end(after)
        while found := scan.matches(after, BATCH, end):
            yield [pk for _, pk in found]
            after = found[-1][0]
        if (after := end) is None:
            return


def settle() -> int:
    """Mark the timers that have nothing left to do, which starts their retention."""
    # Asked before locking too, so that timers whose retries wait are not locked again on every run.
    done = f"t.phase = 'ending' AND NOT {HAS_UNFINISHED}"
    ids = sql.column(f"SELECT id FROM timers_timer t {sql.using('timer_by_phase')} WHERE {done}")
    return sum(_settle(chunk, done) for chunk in sql.chunks(ids, BATCH))


@sql.transaction
def _settle(timer_ids: Sequence[int], done: str) -> int:
    locked = list(tickets.lock_timers(set(timer_ids), skip_locked=True))
    query = f"SELECT id FROM timers_timer t {sql.using()} WHERE id IN {sql.marks(locked)} AND {done}"
    settled = Timer.objects.filter(pk__in=sql.column(f"{query} AND {homes.owned()}", locked))
    return settled.update(phase=Phase.FINISHED, ended_at=clock.now())


def ended_between(app_id: int, since: int, cutoff: int) -> Iterator[list[int]]:
    """The ids of the timers, a batch at a time. Thousands can share the instant at which they ended."""
    table, at = f"timers_timer t {sql.using('timer_ended')}", since - 1
    later = f"SELECT ended_at, id FROM {table} WHERE app_id = %s AND ended_at > %s AND ended_at < %s"
    while rows := sql.fetch(f"{later} ORDER BY ended_at, id LIMIT {BATCH}", [app_id, at, cutoff]):
        yield [pk for _, pk in rows]
        at, last = rows[-1]
        same = [("t.app_id = %s", app_id), ("t.ended_at = %s", at)]
        yield from _batches(Scan(table, [same], ascending=True), last)


def _purge_history(now: int, retention: int, app_id: int | None = None) -> int:
    """Of one app, or of all. Only the index for all has the state, and need not pass over failures."""
    count = 0
    kinds: list[list[State]] = [[s] for s in FINISHED] if app_id is None else [[*NOT_FAILED], [State.FAILED]]
    for states in kinds:
        cutoff = now - retention * (FAILED_ARE_KEPT_LONGER if State.FAILED in states else 1)
        served: Condition = (in_state(states[0]),) if app_id is None else ("t.app_id = %s", app_id)
        old = Scan(
            f"timers_execution t {sql.using('execution_by_state' if app_id is None else 'execution_of_app')}",
            [[served, ("t.id < %s", first_id_at(cutoff))]],
            [among("t.state", [state.value for state in states]), ("t.finished_at < %s", cutoff)],
            ascending=True,
        )
        count += sum(_purge_executions(ids, cutoff) for ids in _batches(old))
    return count


def purge(now: int, retention: int) -> dict[str, int]:
    """`retention` is for the apps that have none of their own."""
    kept = {pk: own or retention for pk, own in App.objects.values_list("pk", "retention")}
    longest = max(kept.values(), default=retention)
    counts = {"executions": _purge_history(now, longest), "timers": 0}
    for app_id in homes.unsettled():
        kept.pop(app_id, None)
    for app_id, duration in kept.items():
        if duration < longest:
            counts["executions"] += _purge_history(now, duration, app_id)
        for ids in ended_between(app_id, 0, now - duration):
            counts["timers"] += _purge_timers(app_id, ids, now - duration)
    for ids in sql.id_batches(
        Tally.objects.filter(minute__gt=ALL_TIME, minute__lt=now - max(retention, DAY)), BATCH
    ):
        _delete("timers_tally", "id", ids)
    _purge_audit(now - max(retention * FAILED_ARE_KEPT_LONGER, AUDIT_KEPT_AT_LEAST))
    for ids in sql.id_batches(Replay.objects.filter(ended_at__lt=now - max(retention, DAY)), BATCH):
        _delete("timers_replay", "id", ids)
    Node.objects.filter(alive_until__lt=now - NODES_KEPT).delete()
    Uptime.objects.filter(until__lt=now - UPTIME_KEPT).delete()
    return counts


@sql.transaction
def _purge_executions(ids: list[str], cutoff: int) -> int:
    # Checked again under the locks: one may have been retried meanwhile.
    old = sql.column(
        f"SELECT id FROM timers_execution {sql.using()} WHERE id IN {sql.marks(ids)} AND finished_at < %s "
        f"AND {homes.owned()} {sql.for_update(skip_locked=True)}",
        [*ids, cutoff],
    )
    old = endings.no_longer_needed(old)
    _delete("timers_attempt", "execution_id", old)
    return _delete("timers_execution", "id", old)


@sql.transaction
def _purge_timers(app_id: int, ids: list[int], cutoff: int) -> int:
    if not homes.hold_if_settled(app_id):  # a move may have copied the timer, and not yet its history
        return 0
    locked = list(tickets.lock_timers(set(ids), skip_locked=True))
    gone = sql.column(
        f"SELECT id FROM timers_timer t {sql.using()} WHERE id IN {sql.marks(locked)} "
        f"AND phase IN ('finished', 'deleted') AND ended_at < %s AND NOT {follow_ups.IS_IN_USE} "
        "AND NOT EXISTS (SELECT 1 FROM timers_execution e WHERE e.timer_id = t.id)",
        [*locked, cutoff],
    )
    _delete("timers_label", "timer_id", gone)
    follow_ups.unlink(gone)
    return _delete("timers_timer", "id", gone)


def _purge_audit(cutoff: int) -> None:
    old = sql.pinned(AuditEntry.objects.filter(at__lt=cutoff), "audit_by_time").values_list("pk", flat=True)
    while ids := list(old[:BATCH]):
        _delete("timers_auditentry", "id", ids)
