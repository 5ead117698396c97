"""When an edit starts a timer afresh. The console's preview of an edit follows the same rules."""

from typing import Any

from timers.models import Phase, Timer


def starts_afresh(timer: Timer, schedule: dict[str, Any]) -> bool:
    same_instant = "at" in timer.schedule and timer.schedule["at"] == schedule.get("at")
    return schedule != timer.schedule and not same_instant


def anchor(timer: Timer | None, schedule: dict[str, Any], now: int) -> int:
    """An interval keeps its grid unless its length changes."""
    if not timer or ("fixed_delay" in schedule and timer.phase != Phase.SCHEDULED):
        return now  # it is new, or was over
    same_grid = all(schedule.get(key) == timer.schedule.get(key) for key in ("every", "cron", "fixed_delay"))
    return timer.anchor if same_grid else now
