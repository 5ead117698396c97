"""Which of an app's rows are copied when, and how they are deleted again.

    before the pause   timers that have ended, because their names must be known from the first request
    in the pause       all that can still change, from one snapshot
    afterwards         history: ended executions, the audit log and old tallies

Each batch is a transaction of its own. A row that is inserted where it was once deleted locks its
neighbours in the unique indexes until the commit, and those are other apps' rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from django.db.models import Max

from timers.models import (
    App,
    Attempt,
    AuditEntry,
    FollowUp,
    FollowUpRun,
    FormerTarget,
    Label,
    OpenExecution,
    PastExecution,
    Phase,
    Stay,
    Tally,
    Timer,
    Wakeup,
)
from timers.models.execution import first_id_at
from timers.models.history import ALL_TIME
from timers.store import clock, sql
from timers.store.firing import both_tables, lanes, tickets
from timers.store.housekeeping import live_history, retention, time_data
from timers.store.moving import handover, tables
from timers.store.moving.handover import Move
from timers.store.moving.tables import BATCH, Rows, Table
from timers.store.queries import lookup
from timers.store.queries.pages import Scan

END_OF_TIME = 1 << 62
# Newer tallies can still change, and the alerts compare them with what they have read.
LIVE_TALLIES = 15 * 60_000
# The tables whose rows go wherever a timer's or an execution's goes, with the column that names it.
DETAILS: dict[Table, dict[Table, str]] = {
    Timer: {Label: "timer_id", FollowUp: "timer_id", FormerTarget: "timer_id"},
    OpenExecution: {Attempt: "execution_id", FollowUpRun: "execution_id"},
    PastExecution: {Attempt: "execution_id", FollowUpRun: "execution_id"},
}
Bundle = dict[Table, Rows]


def _small_tables() -> list[Table]:
    large = (Timer, FollowUp, FormerTarget, OpenExecution, PastExecution, AuditEntry, Tally, Wakeup)
    return [table for table in tables.with_an_app() if table not in large]


def _read(table: Table, ids: Sequence[Any]) -> Bundle:
    details = {each: tables.read_by(each, column, ids) for each, column in DETAILS.get(table, {}).items()}
    return {table: tables.read_by(table, tables.key_of(table), ids), **details}


def _write(bundle: Bundle, keep_existing: bool = False) -> None:
    for table, rows in bundle.items():
        tables.write(table, rows, keep_existing)


def _delete(table: Table, ids: Sequence[Any], app_id: int) -> None:
    tables.delete_by(table, tables.key_of(table), ids, f"app_id = {app_id:d}")
    for each, column in DETAILS.get(table, {}).items():
        tables.delete_by(each, column, ids)


@sql.transaction
def _replace_timers(bundle: Bundle, app_id: int) -> None:
    """An earlier copy may have one of these, or a timer of the same name that was deleted since."""
    name, tombstone = map(tables.columns(Timer).index, ("name", "tombstone"))
    namesakes = lookup.timer_ids(App(pk=app_id), [row[name] for row in bundle[Timer] if not row[tombstone]])
    ids = [*(row[0] for row in bundle[Timer]), *namesakes.values()]
    copied = sql.column(f"SELECT id FROM timers_timer WHERE id IN {sql.numbers(ids)} AND app_id = {app_id:d}")
    _delete(Timer, copied, app_id)
    _write(bundle)


def _copy_timers(move: Move, ids: Sequence[int]) -> int:
    with move.in_source():
        bundle = _read(Timer, ids)
    with move.in_target(Stay.ARRIVING):
        _replace_timers(bundle, move.app_id)
    return len(ids)


def copy_ended_timers(move: Move, since: int) -> Iterator[int]:
    """The source must be in use."""
    for ids in retention.ended_between(move.app_id, since, END_OF_TIME):
        yield _copy_timers(move, ids)


def _live_timer_ids(app_id: int) -> list[int]:
    rows = f"timers_timer {sql.using('timer_by_phase')}"
    live = sql.column(
        f"SELECT id FROM {rows} WHERE phase = %s AND app_id = %s", [Phase.SCHEDULED.value, app_id]
    )
    # One that has ended needs its row for as long as its calls go on.
    live += [pk for (pk,) in _unfinished(app_id, "timer_id")]
    # Being named as a follow-up changes an ended timer, but not when it ended.
    named = list(FollowUp.objects.filter(app=app_id).values_list("name", flat=True).distinct())
    followers = [pk for names in sql.chunks(named) for pk in lookup.timer_ids(App(pk=app_id), names).values()]
    return sorted({*live, *followers})


def _unfinished(app_id: int, columns: str) -> Rows:
    rows = f"timers_execution {sql.using('execution_of_app')}"
    return sql.fetch(f"SELECT {columns} FROM {rows} WHERE app_id = %s", [app_id])


def _live_execution_ids(app_id: int, now: int) -> dict[Table, list[str]]:
    """Those that have not ended, and the ended ones that firing or a rewind will look at."""
    unfinished = _unfinished(app_id, "id, timer_id, part_count, depends_on_others")
    source = live_history.Source(both_tables.PAST, "history_of_timer", tickets.ON_SCHEDULE)
    ahead = sql.column(
        f"SELECT id FROM timers_history {sql.using('history_of_app')} WHERE app_id = %s AND id >= %s",
        [app_id, first_id_at(now)],
    )
    # A deadline that is about to be judged needs all the parts of its run.
    judged = sql.column("SELECT id FROM timers_deadline WHERE app_id = %s AND at <= %s", [app_id, now])
    needed = [*unfinished, *((run, 0, 1, False) for run in judged)]
    return {
        OpenExecution: sorted(row[0] for row in unfinished),
        PastExecution: sorted({*ahead, *live_history.ids(source, [app_id], needed, now)}),
    }


def _to_be_announced(executions: Rows) -> Rows:
    """What the source's workers were told, the target's have yet to hear."""
    state, lane, held, paused, wake_at, announce_at = map(
        tables.columns(OpenExecution).index, ("state", "lane", "held", "paused", "wake_at", "announce_at")
    )
    return [
        (*row[:announce_at], row[wake_at], *row[announce_at + 1 :])
        if row[state] == "pending" and not (row[held] or row[paused] or lanes.hold_of(row[lane]))
        else row
        for row in executions
    ]


@sql.transaction
def _write_app(row: tuple[Any, ...]) -> None:
    names = tables.columns(App)
    # An app that once lived here may have been removed since, and its name taken again.
    for former in App.objects.filter(name=row[names.index("name")]).exclude(pk=row[0]):
        App.objects.filter(pk=former.pk).update(name=f"(removed #{former.pk})")
    sql.insert(App._meta.db_table, names, [row], key=["id"], replace=names[1:])


def copy_app(move: Move) -> None:
    with move.in_source():
        (row,) = tables.read_by(App, "id", [move.app_id])
    with move.in_target(Stay.ARRIVING):
        _write_app(row)


def _read_small_rows(app_id: int, now: int) -> Bundle:
    own = f"app_id = {app_id:d}"
    # New entries in the target must get higher ids than all that follow.
    latest = AuditEntry.objects.filter(app=app_id).aggregate(id=Max("pk"))["id"]
    return {
        **{table: tables.read(table, own) for table in _small_tables()},
        Tally: tables.read(Tally, f"{own} AND (minute = {ALL_TIME} OR minute >= {now - LIVE_TALLIES:d})"),
        AuditEntry: tables.read_by(AuditEntry, "id", [latest] if latest else []),
    }


def _arrive(move: Move, bundle: Bundle) -> None:
    with move.in_target(Stay.ARRIVING):
        sql.transaction(_write)(bundle)


def copy_live(move: Move, since: int, progress: Callable[[int], None]) -> int:
    """`since` is how far `copy_ended_timers` has got. Returns the time of the snapshot.

    The source's dispatchers go on meanwhile. What they do after the snapshot, the target's do again.
    """
    with move.in_source(), tables.snapshot():
        now, version = clock.now(), time_data.version_of(move.app_id)
        timer_ids, execution_ids = _live_timer_ids(move.app_id), _live_execution_ids(move.app_id, now)
        copy_app(move)
        for count in copy_ended_timers(move, since):
            progress(count)
        for some in sql.chunks(timer_ids, BATCH):
            progress(_copy_timers(move, some))
        for table, ids in execution_ids.items():
            for chunk in sql.chunks(ids, BATCH):
                bundle = _read(table, chunk)
                if table is OpenExecution:
                    bundle[table] = _to_be_announced(bundle[table])
                _arrive(move, bundle)
                progress(len(chunk))
        for table, rows in _read_small_rows(move.app_id, now).items():
            for batch in sql.chunks(rows, BATCH):
                _arrive(move, {table: batch})
    with move.in_target():
        handover.mark_ready(move, now, version)
    return now


def _ids_of(table: Table, app_id: int, *where: tuple[Any, ...]) -> Iterator[list[Any]]:
    """The newest first."""
    index = {PastExecution: "history_of_app", AuditEntry: "audit_of_app"}.get(table)
    own = ("t.app_id = %s", app_id)
    if index:
        return Scan(f"{table._meta.db_table} t {sql.using(index)}", [[own]], where).in_steps(BATCH)
    return Scan(f"{table._meta.db_table} t {sql.using()}", [[]], [own, *where]).in_steps(BATCH)


def copy_history(move: Move, copied_at: int) -> Iterator[int]:
    """What the target has of these already is newer, and stays."""
    with move.in_source():
        history: dict[Table, Iterator[list[Any]]] = {
            PastExecution: _ids_of(PastExecution, move.app_id, ("t.finished_at <= %s", copied_at)),
            AuditEntry: _ids_of(AuditEntry, move.app_id),
            Tally: _ids_of(Tally, move.app_id, ("t.minute < %s", copied_at - LIVE_TALLIES)),
        }
    for table, batches in history.items():
        for ids in batches:
            with move.in_target():  # one that came in the pause may have been sent again since
                there = both_tables.stored(ids) if table is PastExecution else ()
            with move.in_source():
                bundle = _read(table, [pk for pk in ids if pk not in there])
            with move.in_target(Stay.FILLING):
                sql.transaction(_write)(bundle, keep_existing=True)
            yield len(ids)


def _delete_each(table: Table, batches: Iterable[Sequence[Any]], app_id: int) -> Iterator[int]:
    for ids in batches:
        sql.transaction(_delete)(table, ids, app_id)
        yield len(ids)


def delete_live(app_id: int) -> Iterator[int]:
    """From a database that does not own the app. Its dispatchers and workers would keep finding these."""
    yield from _delete_each(Timer, sql.chunks(_live_timer_ids(app_id), BATCH), app_id)
    for table in _small_tables():
        ids = list(table._default_manager.filter(app=app_id).values_list("pk", flat=True))
        yield from _delete_each(table, sql.chunks(ids, BATCH), app_id)
    unfinished = [pk for (pk,) in _unfinished(app_id, "id")]
    yield from _delete_each(OpenExecution, sql.chunks(unfinished, BATCH), app_id)


def delete_all(app_id: int) -> Iterator[int]:
    """The app's own row stays, without its secrets: in the default database, it is the app's entry."""
    yield from delete_live(app_id)
    yield from _delete_each(Timer, retention.ended_between(app_id, 0, END_OF_TIME), app_id)
    for table in (PastExecution, AuditEntry, Tally):
        yield from _delete_each(table, _ids_of(table, app_id), app_id)
    sql.transaction(App.objects.filter(pk=app_id).update)(signing_secrets="", alert_urls="")
