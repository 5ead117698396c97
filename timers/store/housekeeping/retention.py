"""Keeping history from slowing the present. All of it works in bounded steps, beside the firing path."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from timers.background.step import BATCH, BYTES, ROW_BYTES, Item, Step
from timers.models import FINISHED, App, AuditEntry, Node, Origin, Replay, State, Tally, Uptime
from timers.models.execution import due_of, first_id_at, timer_of
from timers.models.history import ALL_TIME
from timers.store import ownership, sql
from timers.store.editing import follow_ups
from timers.store.firing import both_tables, end_notes, shared_events, tickets
from timers.store.housekeeping import chores
from timers.store.queries.pages import Condition, Scan, among
from timers.timing.durations import DAY

FAILED_ARE_KEPT_LONGER = 4
NOT_FAILED = [state for state in FINISHED if state != State.FAILED]
AUDIT_KEPT_AT_LEAST = 90 * DAY
NODES_KEPT = 600_000
# Longer than any long job may be silent.
UPTIME_KEPT = 400 * DAY
# What edits replaced, each with what it belongs to.
FORMER = {"timers_formertarget": "timer", "timers_formerendpoint": "app"}


def _delete(table: str, column: str, values: Sequence[Any]) -> int:
    return sql.execute(f"DELETE FROM {table} WHERE {column} IN {sql.marks(values)}", values) if values else 0


def _items(app_id: int, batches: Iterator[list[int]]) -> Iterator[list[Item]]:
    return ([Item(app_id, pk) for pk in ids] for ids in batches)


def _lock_timers(step: Step, condition: str) -> list[int]:
    """Those whose turn it is, among the step's timers that meet the condition under their locks."""
    locked = sql.numbers(tickets.lock_timers(set(step.ids), skip_locked=True))
    rows = sql.fetch(
        f"SELECT app_id, id FROM timers_timer t {sql.using()} WHERE id IN {locked} AND {condition}"
    )
    for _ in step.in_turns(Item(*row) for row in rows):
        step.spend(1)
    return step.taken


def ended_between(app_id: int, since: int, cutoff: int) -> Iterator[list[int]]:
    """The ids of the timers, a batch at a time. Thousands can share the instant at which they ended."""
    table, at = f"timers_timer t {sql.using('timer_ended')}", since - 1
    later = f"SELECT ended_at, id FROM {table} WHERE app_id = %s AND ended_at > %s AND ended_at < %s"
    while rows := sql.fetch(f"{later} ORDER BY ended_at, id LIMIT {BATCH}", [app_id, at, cutoff]):
        yield [pk for _, pk in rows]
        at, last = rows[-1]
        same = [("t.app_id = %s", app_id), ("t.ended_at = %s", at)]
        yield from Scan(table, [[*same, ("t.id > %s", last)]], ascending=True).in_steps(BATCH)


def _cutoff(now: int, retention: int, state: str) -> int:
    return now - retention * (FAILED_ARE_KEPT_LONGER if state == State.FAILED else 1)


def _old_executions(now: int, retention: int, app_id: int | None = None) -> Iterator[list[Item]]:
    """Of one app, or of all. Only the index for all has the state, and need not pass over failures."""
    kinds: list[list[State]] = [[s] for s in FINISHED] if app_id is None else [[*NOT_FAILED], [State.FAILED]]
    for states in kinds:
        cutoff = _cutoff(now, retention, states[0])
        served: Condition = ("t.state = %s", states[0].value) if app_id is None else ("t.app_id = %s", app_id)
        old = Scan(
            f"timers_history t {sql.using('history_by_state' if app_id is None else 'history_of_app')}",
            [[served, ("t.id < %s", first_id_at(cutoff))]],
            [among("t.state", [state.value for state in states]), ("t.finished_at < %s", cutoff)],
            ascending=True,
        )
        for ids in old.in_steps(BATCH):
            sizes = end_notes.attempt_bytes(set(map(timer_of, ids)))
            rows = sql.fetch(
                f"SELECT app_id, id FROM timers_history {sql.using()} WHERE id IN {sql.ids(ids)}"
            )
            if rows:
                yield [Item(app, pk, max(sizes.get(timer_of(pk), 0), ROW_BYTES)) for app, pk in rows]


def purge(now: int, retention: int) -> dict[str, int]:
    """`retention` is for the apps that have none of their own."""
    kept = {pk: own or retention for pk, own in App.objects.values_list("pk", "retention")}
    longest, counts = max(kept.values(), default=retention), Counter(executions=0, timers=0)
    briefer = [_old_executions(now, own, app_id) for app_id, own in kept.items() if own < longest]
    purge_executions = partial(_purge_executions, now=now, kept=kept, counts=counts)
    chores.work_off("history", purge_executions, [_old_executions(now, longest), *briefer])
    ended = [_items(app_id, ended_between(app_id, 0, now - own)) for app_id, own in kept.items()]
    chores.work_off("timers", partial(_purge_timers, now=now, kept=kept, counts=counts), ended)
    for table, owner in FORMER.items():
        purge_former = partial(_purge_former, table=table, owner=owner)
        chores.work_off(table.removeprefix("timers_"), purge_former, [_replaced_before(table, now - DAY)])
    with chores.watched("logs"):
        _purge_logs(now, retention)
    return dict(counts)


def _replaced_before(table: str, cutoff: int) -> Iterator[list[Item]]:
    for ids in Scan(f"{table} t", [[]], [("t.replaced_at < %s", cutoff)], ascending=True).in_steps(BATCH):
        yield [
            Item(*row) for row in sql.fetch(f"SELECT app_id, id FROM {table} WHERE id IN {sql.numbers(ids)}")
        ]


@ownership.settled_step_transaction
def _purge_former(step: Step, table: str, owner: str) -> None:
    """Those that no stored execution can have sent, since all were due later."""
    rows = sql.fetch(f"SELECT id, {owner}_id, replaced_at FROM {table} WHERE id IN {sql.numbers(step.ids)}")
    query = f"SELECT {owner}_id, id FROM {{table}} WHERE {owner}_id = %s ORDER BY id LIMIT 1"
    firsts = both_tables.fetch(query, {(row[1],) for row in rows}, f"of_{owner}")
    oldest = dict(sorted(firsts, reverse=True))
    # An edit reads the time a moment before it takes effect.
    unused = {pk for pk, of, at in rows if of not in oldest or due_of(oldest[of]) > at + 60_000}
    for _ in step.in_turns(item for item in step.items if item.id in unused):
        step.spend(1)
    _delete(table, "id", step.taken)


def _purge_logs(now: int, retention: int) -> None:
    """Small rows, of which nothing depends on any."""
    for ids in sql.id_batches(
        Tally.objects.filter(minute__gt=ALL_TIME, minute__lt=now - max(retention, DAY)), BATCH
    ):
        _delete("timers_tally", "id", ids)
    _purge_audit(now - max(retention * FAILED_ARE_KEPT_LONGER, AUDIT_KEPT_AT_LEAST))
    for ids in sql.id_batches(Replay.objects.filter(ended_at__lt=now - max(retention, DAY)), BATCH):
        _delete("timers_replay", "id", ids)
    Node.objects.filter(alive_until__lt=now - NODES_KEPT).delete()
    Uptime.objects.filter(until__lt=now - UPTIME_KEPT).delete()


@ownership.settled_step_transaction
def _purge_executions(step: Step, now: int, kept: dict[int, int], counts: Counter[str]) -> None:
    rows = sql.fetch(
        f"SELECT id, attempt_count, app_id, state, finished_at, origin FROM timers_history {sql.using()} "
        f"WHERE id IN {sql.ids(step.ids)} {sql.for_update(skip_locked=True)}"
    )
    # Checked again under the locks: one may have been retried meanwhile, or its app may have just arrived.
    attempts = {
        pk: n for pk, n, app, state, at, _ in rows if app in kept and at < _cutoff(now, kept[app], state)
    }
    followers = [row[0] for row in rows if row[-1] == Origin.FOLLOW_UP]
    free = set(end_notes.no_longer_needed(list(attempts))) - shared_events.kept_for_others(followers)
    for item in step.in_turns(item for item in step.items if item.id in free):
        most = max(BYTES // item.row_bytes, 1)
        count = min(attempts[item.id], most)
        step.spend(max(count, 1), count * item.row_bytes)
        if attempts[item.id] > most:  # too many for one step, so they go first, the oldest first
            query = f"SELECT id FROM timers_attempt WHERE execution_id = %s ORDER BY number LIMIT {most}"
            if _delete("timers_attempt", "id", sql.column(query, [item.id])) == most:
                step.left.add(item.id)
    gone = [pk for pk in step.taken if pk not in step.left]
    _delete("timers_attempt", "execution_id", gone)
    _delete("timers_followuprun", "execution_id", gone)
    counts["executions"] += sql.delete("timers_history", gone)


@ownership.settled_step_transaction  # a move may have copied the timer, and not yet its history
def _purge_timers(step: Step, now: int, kept: dict[int, int], counts: Counter[str]) -> None:
    cutoffs = " ".join(
        f"WHEN {app:d} THEN {now - kept[app]:d}" for app in {item.app_id for item in step.items}
    )
    gone = _lock_timers(
        step,
        "(phase = 'deleted' OR phase = 'finished' AND NOT keep_finished) "
        f"AND ended_at < CASE app_id WHEN 0 THEN 0 {cutoffs} END "
        f"AND NOT {follow_ups.IS_IN_USE} "
        "AND NOT EXISTS (SELECT 1 FROM timers_execution e WHERE e.timer_id = t.id) "
        "AND NOT EXISTS (SELECT 1 FROM timers_history e WHERE e.timer_id = t.id)",
    )
    _delete("timers_label", "timer_id", gone)
    _delete("timers_formertarget", "timer_id", gone)
    follow_ups.unlink(gone)
    counts["timers"] += _delete("timers_timer", "id", gone)


def _purge_audit(cutoff: int) -> None:
    old = sql.pinned(AuditEntry.objects.filter(at__lt=cutoff), "audit_by_time").values_list("pk", flat=True)
    while ids := list(old[:BATCH]):
        _delete("timers_auditentry", "id", ids)
