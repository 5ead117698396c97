"""Taking executions to send.

A worker may send only what it has claimed. A claim is short and is renewed while the call lasts, so a
killed worker's calls are taken over in seconds, however long their timeout.
"""

import logging
import secrets
from collections import defaultdict
from collections.abc import Sequence

from timers.models import State
from timers.models.execution import CLAIM
from timers.sealing import WrongSecretKey, unseal
from timers.store import clock, sql
from timers.store.firing import tickets
from timers.store.firing.holds import Holds
from timers.store.firing.tickets import Ticket

log = logging.getLogger(__name__)

RENEW_EVERY = 2000
# Larger targets are read when there is room to send them, not ahead of time.
PRELOAD_MAX_BYTES = 4096
# Of a lane's overdue executions only one is announced, and it stands for them all.
BACKLOG_AFTER = 1000


def open_secrets(loaded: list[Ticket]) -> list[Ticket]:
    """Decrypt before claiming, so that a wrong key fails no execution. Returns those that it could."""
    apps: dict[int, tuple[str, ...]] = {}
    opened = []
    for ticket in loaded:
        try:
            if ticket.app_id not in apps:
                apps[ticket.app_id] = tuple(unseal(ticket.sealed_signing_secrets or "").split())
            ticket.secrets = ticket.secrets and unseal(ticket.secrets)
        except WrongSecretKey:
            continue
        ticket.signing_secrets, ticket.sealed_signing_secrets = apps[ticket.app_id], None
        opened.append(ticket)
    if len(opened) < len(loaded):
        log.error("%s", WrongSecretKey())
    return opened


def load(ids: Sequence[str], targets_where: str) -> list[Ticket]:
    """Tickets that `claim` can take. An app gets its fence with its first execution."""
    loaded = tickets.load(ids, targets_where)
    if unfenced := sorted({ticket.app_id for ticket in loaded if ticket.fence is None}):
        sql.insert("timers_fence", ("app_id", "number"), [(pk, 0) for pk in unfenced], key=["app_id"])
        loaded = tickets.load(ids, targets_where)
    return [ticket for ticket in loaded if not ticket.is_moving]


def preload(ids: Sequence[str], now: int) -> tuple[list[Ticket], list[Ticket]]:
    """Read executions before they are due.

    Returns those that `claim` can take as they are, and those whose lane must be pulled at their time.
    """
    small = f"LENGTH(t.target) + LENGTH(t.secrets) + {tickets.EXTRAS_BYTES} <= {PRELOAD_MAX_BYTES}"
    plain = f"NOT e.depends_on_others AND e.ready_at >= {now - BACKLOG_AFTER:d} AND {small}"
    pending = [ticket for ticket in load(ids, plain) if ticket.state == State.PENDING]
    ready = open_secrets([t for t in pending if t.target is not None and not t.outdated])
    if concerned := [ticket for ticket in ready if ticket.app_has_holds]:
        holds = Holds(concerned, now)
        for ticket in concerned:
            ticket.held_from = holds.first_start(ticket)
    return ready, [ticket for ticket in pending if ticket.target is None or ticket.outdated]


def _update_unchanged(due: Sequence[Ticket], assignments: str, params: Sequence[str], are_held: bool) -> int:
    """It passes over the rows that someone has locked: waiting for one would hold up all the others."""
    by_version: dict[int, list[str]] = defaultdict(list)
    for ticket in due:
        by_version[ticket.version].append(ticket.id)
    # The version and the fence prove that a row is as it was read. Only the database says what is due.
    as_read = " OR ".join(f"(id IN {sql.ids(ids)} AND version = {v:d})" for v, ids in by_version.items())
    fences = {ticket.app_id: ticket.fence for ticket in due}
    unmoved = " OR ".join(f"(app_id = {pk:d} AND number = {number:d})" for pk, number in fences.items())
    table, ready = f"timers_execution {sql.using()}", f"({as_read}) AND ready_at <= {sql.now_sql()}"
    # A limit keeps MySQL from merging these into the update, which would change their locks.
    rows = f"SELECT id AS free_id FROM {table} WHERE {ready} LIMIT {len(due)} {sql.for_update(True)}"
    apps = (
        f"SELECT app_id AS open_app FROM timers_fence {sql.using()} WHERE {unmoved} "
        f"LIMIT {len(fences)} {sql.for_share(skip_locked=True)}"
    )
    # Most often none is locked, and finding the free ones first would cost half as much again.
    direct = f"UPDATE {table} SET {assignments} WHERE {ready} AND app_id IN (SELECT * FROM ({apps}) unmoved)"
    if (changed := (sql.execute if are_held else sql.execute_unless_locked)(direct, params)) is not None:
        return changed
    return sql.execute(
        f"UPDATE ({rows}) free STRAIGHT_JOIN {table} ON id = free_id "
        f"STRAIGHT_JOIN ({apps}) unmoved ON open_app = app_id SET {assignments}",
        params,
    )


def claim(due: Sequence[Ticket], worker: str, now: int, are_held: bool = False) -> list[Ticket]:
    """Returns the tickets won. Losing one is an answer: it was claimed, changed, locked or not due yet.

    With `are_held`, the caller has locked their rows.
    """
    fences = dict(sorted({(ticket.app_id, ticket.fence) for ticket in due if not ticket.is_moving}))
    if not (due := [ticket for ticket in due if (ticket.app_id, ticket.fence) in fences.items()]):
        return []
    token = secrets.randbits(62)
    assignments = (
        "state = 'running', version = version + 1, attempt_count = attempt_count + 1, reason = NULL, "
        f"held = FALSE, announce_at = NULL, claim = {token:d}, worker = %s, started_at = {now:d}, "
        f"claimed_revision = NULL, released = NULL, wake_at = {sql.now_sql()} + {CLAIM}"
    )
    if (won := _update_unchanged(due, assignments, [worker], are_held)) < len(due):
        ids = sql.ids([ticket.id for ticket in due])
        query = f"SELECT id FROM timers_execution {sql.using()} WHERE id IN {ids} AND claim = {token:d}"
        mine = set(sql.column(query)) if won else set()
        # A repeated message can put one execution here twice; only its newest reading can have won.
        due = list({t.id: t for t in sorted(due, key=lambda t: t.version) if t.id in mine}.values())
    for ticket in due:
        ticket.state, ticket.claim, ticket.worker, ticket.started_at = "running", token, worker, now
        ticket.claimed_revision = None
        ticket.version += 1
        ticket.attempt_count += 1
    return list(due)


def renew(ids: Sequence[str], worker: str) -> int:
    """Returns a time by which none of these claims has run out, unless its worker no longer holds it."""
    began, own = clock.now(), "state = 'running' AND worker = %s"
    # Waiting for one locked row would let all the other claims run out.
    free = tickets.lock(ids, skip_locked=True)
    for chunk in sql.chunks(list(free)):
        sql.execute(
            f"UPDATE timers_execution {sql.using()} SET wake_at = {sql.now_sql()} + {CLAIM} "
            f"WHERE id IN {sql.marks(chunk)} AND {own}",
            [*chunk, worker],
        )
    passed_over = [
        runs_out
        for chunk in sql.chunks([pk for pk in ids if pk not in free])
        for runs_out in sql.column(
            f"SELECT wake_at FROM timers_execution {sql.using()} WHERE id IN {sql.marks(chunk)} AND {own}",
            [*chunk, worker],
        )
    ]
    return min([began, *(runs_out - 1 for runs_out in passed_over)])
