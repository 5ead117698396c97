"""A cron expression moved later, for a line that sleeps before it calls."""

from timerfiles.errors import CannotImport
from timers.timing import TimingError, clean_schedule
from timers.timing.cronfields import read_fields
from timers.timing.dialects import MACROS


def delayed(cron: str, delay: float, now_ms: int) -> dict[str, str]:
    """The schedule's `cron`, and its `dialect` if that needs seconds."""
    minutes, seconds = divmod(round(delay), 60)
    minute, *others = MACROS.get(cron.lower(), cron).split()
    refusal = CannotImport(f"one cron expression cannot say `{cron}` and {delay:g} s later")
    try:
        if minutes:
            hourly = read_fields(f"0 {minute} * * * * *".split(), "unix")
            moved = [each + minutes for each in hourly.minutes]
            if max(moved) > 59 and set(others) != {"*"}:
                raise refusal
            minute = ",".join(map(str, sorted({each % 60 for each in moved})))
        schedule = {"cron": " ".join([minute, *others])}
        if seconds:
            schedule = {"cron": f"{seconds} {schedule['cron']}", "dialect": "seconds"}
        clean_schedule(schedule, now_ms)
    except TimingError:
        raise refusal from None
    return schedule
