"""The replays that are running, or lately were."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from timers.errors import Conflict
from timers.messages import Message as _
from timers.models import App, Replay, State, Timer
from timers.models.execution import timer_of
from timers.store import ownership, sql
from timers.store.queries.executions import ExecutionSelection

MOST_OVERLAPPING = 100
LATEST = 100


def latest_id(app: App) -> int:
    return Replay.objects.filter(app=app).order_by("-pk").values_list("pk", flat=True).first() or 0


def running(apps: Collection[int]) -> list[Replay]:
    found = sql.pinned(Replay.objects.filter(step_at__gte=0, app__in=apps), "replay_to_step")
    return sorted(found, key=lambda replay: -replay.pk)


def latest(apps: Collection[int], most: int = LATEST) -> list[Replay]:
    """All that are running, and then the latest others."""
    ended = Replay.objects.filter(app__in=apps, step_at=None).order_by("-pk")
    return [*running(apps), *ended[:most]]


def paused_throttle(replay: Replay) -> str | None:
    """The name of one behind which the calls that it has last released are waiting."""
    pending = ExecutionSelection([replay.app_id], state=State.PENDING)
    if not (replay.leader and pending.among([replay.leader])):
        return None
    timer = Timer.objects.filter(pk=timer_of(replay.leader), throttle__paused=True)
    return timer.values_list("throttle__name", flat=True).first()


def _may_overlap(one: ExecutionSelection, other: ExecutionSelection) -> bool:
    hosts = [each.host and each.host.partition(":")[0] for each in (one, other)]
    differ = (a and b and a != b for a, b in (hosts, (one.timer, other.timer)))
    return one.retrying == other.retrying and not any(differ)


def _size(selections: Sequence[ExecutionSelection]) -> int:
    return sum(1 + _size(each.besides) for each in selections)


def besides_running(chosen: ExecutionSelection) -> ExecutionSelection:
    """Without what a running replay has yet to send, so that asking twice does not double the rate."""
    for app_id in chosen.apps:  # every count of a replay begins here
        ownership.require_history(app_id)
    others = {replay.pk: ExecutionSelection.load(replay.selection) for replay in running(chosen.apps)}
    # What one left to a replay that still runs is covered by that. What it left to a stopped one is free.
    besides = [
        replace(other, replay_id=pk, besides=[each for each in other.besides if each.replay_id not in others])
        for pk, other in others.items()
        if _may_overlap(chosen, other)
    ]
    if _size(besides) > MOST_OVERLAPPING:
        raise Conflict(
            _("Over {} replays of these executions are running. Let some end first.").format(MOST_OVERLAPPING)
        )
    return replace(chosen, besides=besides)
