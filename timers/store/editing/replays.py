"""Sending many executions again: those that have failed, or those that wait for a retry.

Starting a replay only notes what it is to send. Dispatchers then release those in small steps, each just
before its turn. So stopping loses nothing, and no downtime can pile up calls that would start at once.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile

from timers.background.stage import Found
from timers.background.step import BATCH, Item, Step
from timers.errors import Conflict, NotFound
from timers.messages import Message as _
from timers.models import App, Replay, Resent, State, Timer
from timers.models.execution import timer_of
from timers.store import audit, clock, ownership, sql
from timers.store.audit import Actor
from timers.store.editing import reruns
from timers.store.firing import tickets
from timers.store.firing.holds import Holds
from timers.store.firing.tickets import Ticket
from timers.store.firing.wakeups import SHARED_SPAN
from timers.store.queries import executions, replays
from timers.store.queries.executions import ExecutionSelection

# With a rate, a step releases the calls of this many milliseconds: several polls, so that none comes late.
STEP_SPAN = 500
# Milliseconds of calls that can be released and not started: the last step's and this one's.
RELEASED_SPAN = 2 * STEP_SPAN


def start(actor: Actor, chosen: ExecutionSelection, per_second: int | None = None) -> Replay | None:
    """`chosen` is of the actor's app, and `replayable`. Returns None if it finds nothing to send."""
    while True:
        latest, own = replays.latest_id(actor.app), replays.besides_running(chosen)
        if not (found := own.extent()):
            return None
        own = replace(own, since=found.since, until=found.until)
        if replay := _note(actor, own, found.number, per_second, latest):
            sql.transaction(_advance)(replay.pk)
            replay.refresh_from_db()
            return replay


@sql.transaction
def _note(
    actor: Actor, chosen: ExecutionSelection, total: int, per_second: int | None, latest: int
) -> Replay | None:
    """None if another has started during the count, which may then include its executions."""
    App.objects.select_for_update().only("pk").get(pk=actor.app.pk)
    if replays.latest_id(actor.app) != latest:
        return None
    now = clock.now()
    replay = Replay.objects.create(
        app=actor.app,
        started_by=actor.name[:200],
        selection=chosen.stored(),
        per_second=per_second,
        total=total,
        started_at=now,
        step_at=now,
    )
    audit.log(actor, now, "replay.start", str(replay), _described(chosen, total, per_second))
    return replay


def _described(chosen: ExecutionSelection, total: int, per_second: int | None) -> str:
    timer = chosen.timer or chosen.timer_contains
    parts = (
        (_("waiting retries: {}") if chosen.retrying else _("failures: {}")).format(total),
        _("of the timer '{}'").format(timer) if timer else "",
        _("at the host {}").format(chosen.host) if chosen.host else "",
        _("{} a second").format(per_second) if per_second else _("all at once"),
    )
    return _("{}, {}").between(parts)


@sql.transaction
def stop(actor: Actor, replay_id: int) -> Replay:
    """What it has released is still sent: with a rate, that is a second's worth at most."""
    if not (replay := Replay.objects.select_for_update().filter(pk=replay_id, app=actor.app).first()):
        raise NotFound(_("There is no such replay."))
    if replay.state == "finished":
        raise Conflict(_("This replay has already finished."))
    if replay.state == "running":
        replay.step_at, replay.ended_at, replay.stopped_by = None, clock.now(), actor.name[:200]
        replay.save()
        detail = _("{} of {} sent").format(replay.sent, replay.total)
        audit.log(actor, replay.ended_at, "replay.stop", str(replay), detail)
    return replay


def find(without: Collection[int]) -> Found:
    due = sql.fetch(
        f"SELECT app_id, id FROM timers_replay {sql.using('replay_to_step')} "
        f"WHERE step_at <= {sql.now_sql()} ORDER BY step_at"
    )
    return Found([Item(app_id, pk) for app_id, pk in due if pk not in without], is_cut=True)


@ownership.settled_step_transaction  # or it would pass over the executions that have yet to arrive
def release(step: Step) -> None:
    for item in step.in_turns(step.items):
        step.spend(_advance(item.id))


def _advance(replay_id: int) -> int:
    """Returns how many rows it has changed, or 0 if it got nowhere. It waits for no lock."""
    free = Replay.objects.select_for_update(skip_locked=True).filter(pk=replay_id, ended_at=None)
    now = clock.now()
    if not (replay := free.first()) or (replay.step_at or 0) > now:
        return 0
    began, sent, replay.step_at = replay.done_through, replay.sent, now
    if (first_at := _next_start(replay, now)) is not None:
        _release_some(replay, first_at, now)
    replay.save()
    return 1 + replay.sent - sent if replay.done_through != began or replay.ended_at is not None else 0


def _step_size(per_second: int | None) -> int:
    return max(1, min(BATCH, per_second * STEP_SPAN // 1000)) if per_second else BATCH


def _next_start(replay: Replay, now: int) -> float | None:
    """None while the workers have yet to start on the last step."""
    planned: float = max(replay.next_start_at, now)
    if not replay.per_second or not (found := executions.load([replay.leader])):
        return planned
    (leader,) = found
    if leader.state == State.PENDING and leader.attempt_count == replay.leader_attempts:
        return planned if leader.held or leader.paused else None
    # After a standstill, all that was released is overdue and starts at once. That must have its time.
    if leader.started_at > replay.next_start_at and _step_size(replay.per_second) < BATCH:
        return max(planned, leader.started_at + RELEASED_SPAN)
    return planned + STEP_SPAN if now > replay.next_start_at + RELEASED_SPAN else planned


def _release_some(replay: Replay, first_at: float, now: int) -> None:
    chosen, size = ExecutionSelection.load(replay.selection), _step_size(replay.per_second)
    scan, after = chosen.oldest_first(), replay.done_through or None
    end = scan.window_end(after)
    found = [pk for _, pk in scan.matches(after, size + 1, end)]
    reached = _lock_leading(found[:size])
    # Asked again under the locks: one may have been sent, resolved or deleted meanwhile.
    still = chosen.among([ticket.id for ticket in reached])
    interval = 1000 / replay.per_second if replay.per_second else 0
    timed = [
        (ticket, int(first_at) + int(place * interval) // SHARED_SPAN * SHARED_SPAN)
        for place, ticket in enumerate(ticket for ticket in reached if ticket.id in still)
    ]
    if timed:
        _release(chosen, timed, now)
        replay.sent += len(timed)
        replay.next_start_at = first_at + len(timed) * interval
        leader = _leader([ticket for ticket, _at in timed], now)
        replay.leader, replay.leader_attempts = leader.id, leader.attempt_count
    if len(reached) == len(found) and end is None:
        replay.step_at, replay.ended_at = None, now
    elif reached or not found:
        replay.done_through = end if len(reached) == len(found) else reached[-1].id
        replay.step_at = int(first_at) if timed else now


def _leader(released: Sequence[Ticket], now: int) -> Ticket:
    """The one to wait for. Calls that gathered behind a hold or a paused throttle would all start at once."""
    timers = Timer.objects.filter(pk__in={each.timer_id for each in released}, throttle__paused=True)
    stopped, holds = set(timers.values_list("pk", flat=True)), Holds(released, now)
    waiting = [each for each in released if each.timer_id in stopped or holds.line_for(each)]
    return min(waiting or released, key=lambda each: each.depends_on_others)


def _lock_leading(ids: Sequence[str]) -> list[Ticket]:
    """With their timers, up to the first that someone else has locked."""
    owners = {pk: timer_of(pk) for pk in ids}
    timers = tickets.lock_timers(set(owners.values()), skip_locked=True)
    free = [pk for pk, timer_id in owners.items() if timer_id in timers]
    locked = {ticket.id: ticket for ticket in tickets.lock_and_load(free, skip_locked=True)}
    return [locked[pk] for pk in takewhile(locked.__contains__, ids)]


def _release(chosen: ExecutionSelection, timed: list[tuple[Ticket, int]], now: int) -> None:
    if chosen.retrying:
        for at in {at for _unused, at in timed}:
            reruns.bring_forward([ticket for ticket, own in timed if own == at], at)
    else:
        reruns.restart(timed, Resent.REPLAY, now)
