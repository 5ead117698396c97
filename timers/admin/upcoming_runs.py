"""What lies ahead for a timer: its next runs, and what stands in their way."""

from typing import Any

from django.utils.translation import gettext as _

from timers import timing
from timers.admin.language import translated
from timers.errors import Invalid
from timers.models import OpenExecution, Origin, State, Timer
from timers.models.execution import due_of, first_id_at
from timers.sealing import WrongSecretKey
from timers.store import heartbeats, leases
from timers.store.editing import definitions
from timers.targets import target_type

RUNS = 5


def next_runs(timer: Timer, schedule: timing.Schedule, now: int) -> list[int]:
    """Those that are planned already, then those from the timer's cursor on."""
    planned = OpenExecution.objects.filter(timer=timer, pk__gte=first_id_at(now), state=State.PENDING)
    ids = planned.filter(origin=Origin.SCHEDULE, resent=None).values_list("pk", flat=True)
    times = sorted(set(map(due_of, ids)))
    if timer.next_due is not None:
        left = schedule.max_runs - timer.runs if schedule.max_runs else RUNS
        later = [] if schedule.fixed_delay else schedule.upcoming(timer.next_due, RUNS)
        times += [timer.next_due, *later][:left]
    return times[:RUNS]


def after_a_new_delay(timer: Timer, schedule: timing.Schedule, now: int) -> list[int]:
    """A `fixed_delay` goes on counting from the end of its last run, which must first have ended."""
    if timer.awaited_due is not None and timer.awaited_due <= now:
        return []
    due = schedule.after_run(timer.last_run_ended, now) if timer.last_run_ended else schedule.first_due(now)
    return [] if due is None else [due]


def fires_once(timer: Timer) -> bool:
    return "at" in timer.schedule or timer.schedule.get("cron", "").startswith("at(")


def is_overdue(timer: Timer, now: int) -> bool:
    """Of a paused timer. A one-shot keeps its due time through a pause."""
    return timer.paused and fires_once(timer) and timer.next_due is not None and timer.next_due <= now


def _of_pause(timer: Timer, now: int) -> str:
    if is_overdue(timer, now):
        return _("This timer is overdue. It fires on Resume.")
    if timer.next_due is None:
        return _("This timer is paused. Its calls that wait go out on Resume.")
    if fires_once(timer):
        return _("This timer is paused. If its time passes meanwhile, it fires on Resume.")
    return _("This timer is paused. Due times inside a pause never run.")


def _of_target(timer: Timer) -> list[str]:
    """What would be refused if it were saved now, such as a broker that is gone."""
    try:
        target_type(timer.target["type"]).check(definitions.open_target(timer), timer.app)
    except (Invalid, WrongSecretKey) as error:
        return [_("Its calls will fail: %s") % translated(getattr(error, "detail", error))]
    return []


def obstacles(timer: Timer, state: str, now: int) -> list[Any]:
    """Why it will not fire, as far as that can be known ahead."""
    if state == "deleted":
        return [_("This timer was deleted. Its history stays, and cannot be sent again.")]
    if state == "paused":
        return [_of_pause(timer, now), *_of_target(timer)]
    if state == "finished":
        return []
    checks = (
        (timer.plan_error, _("Its next run cannot be planned: %s") % translated(timer.plan_error)),
        (timer.throttle and timer.throttle.paused, _("Its throttle is paused, so its calls wait.")),
        (timer.shard not in leases.shard_holders(now), _("No dispatcher is looking after this timer.")),
        (not heartbeats.alive(now).filter(role="worker").exists(), _("No worker is alive.")),
    )
    return [words for applies, words in checks if applies] + _of_target(timer)
