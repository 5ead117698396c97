"""The times of day of a recurrence rule, and the limit of work that is spent on them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from timers.messages import Message as _

from .durations import DAY, HOUR, MINUTE, SECOND
from .errors import TimingError
from .ruledays import pick
from .wallclock import times_of_day

# The times of day that are listed for one rule, and the days after which they repeat.
MAX_TIMES = 5000
MAX_CYCLE = 1500
_FIELDS = ((HOUR, 24), (MINUTE, 60), (SECOND, 60))

# Hours, minutes and seconds. One that is left empty allows all.
Clock = tuple[tuple[int, ...], ...]


class Cycle(NamedTuple):
    """The times of each day from a rule's first day on, until they repeat."""

    times: tuple[Sequence[int], ...]
    # The days that have so many times, as `ruledays` keeps days, up to a year beyond the cycle's end.
    days_by_count: dict[int, int]


@lru_cache(maxsize=1024)
def cycle(unit: int, step: int, phase: int, clock: Clock, positions: tuple[int, ...]) -> Cycle:
    """Periods of one `unit` begin each `step`. The clock's smaller fields fill them, and others sift them."""
    if (length := step // gcd(step, DAY)) > MAX_CYCLE:
        raise TimingError(
            _(
                "The times of day of this rule repeat only after {} days, and the limit is {}. For a fixed "
                "interval, use every."
            ).format(f"{length:,}", f"{MAX_CYCLE:,}")
        )
    if not positions and {SECOND: MINUTE, MINUTE: HOUR}.get(unit, DAY) % step == 0:
        times = [_on_the_clock(unit, step, phase, clock)]
    else:
        periods = [range((phase - day * DAY) % step, DAY, step) for day in range(length)]
        times = _filled(periods, unit, clock, positions)
    days_by_count: dict[int, int] = defaultdict(int)
    for day, each in enumerate(times):
        if each:
            days_by_count[len(each)] |= 1 << day
    repeats = sum(1 << begin for begin in range(0, length + 366, length))
    return Cycle(tuple(times), {count: days * repeats for count, days in days_by_count.items()})


def check_work(times: int, which: str = "A rule") -> None:
    if times > MAX_TIMES:
        raise TimingError(
            _(
                "{} may need a list of {} times of day, and this one needs {}. Use a larger FREQ, or cron, "
                "which has no such limit."
            ).format(which, f"{MAX_TIMES:,}", f"{times:,}")
        )


def _on_the_clock(unit: int, step: int, phase: int, clock: Clock) -> Sequence[int]:
    """For a step that begins anew with each minute, hour or day."""
    fields = tuple(
        tuple(value for value in values or range(count) if size != unit or value * size % step == phase)
        for values, (size, count) in zip(clock, _FIELDS, strict=True)
    )
    return times_of_day(*fields)


def _filled(periods: list[range], unit: int, clock: Clock, positions: tuple[int, ...]) -> list[Sequence[int]]:
    fields = list(zip(clock, _FIELDS, strict=True))
    inner = tuple(values if size < unit else (0,) for values, (size, _) in fields)
    offsets = times_of_day(*inner)
    if positions:
        offsets = [offsets[index] for index in pick(positions, len(offsets))]
    sieves = [(set(values), size, count) for values, (size, count) in fields if values and size >= unit]
    if len(offsets) == 1 and not sieves:
        return [range(each.start + offsets[0], DAY, each.step) for each in periods]
    check_work(sum(map(len, periods)) * max(len(offsets), 1))
    kept: list[Sequence[int]] = list(periods)
    for values, size, count in sieves:
        kept = [[begin for begin in each if begin // size % count in values] for each in kept]
    offsets = list(offsets)
    return [tuple(begin + offset for begin in each for offset in offsets) for each in kept]
