"""Where local times lie on the UTC time line, on the days when the clocks change too."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from .durations import DAY, HOUR, MINUTE, SECOND

_EPOCH_DAY = date(1970, 1, 1).toordinal()
_MOST_TIMES_LISTED = 100


class LocalDay(NamedTuple):
    """The time of day `t` is at `old_midnight + t` before the clocks change, `new_midnight + t` after."""

    old_midnight: int
    new_midnight: int
    change: int | None

    def place(self, time_of_day: int) -> int:
        """A skipped time lands at the end of the gap, and a repeated one on its first pass."""
        if self.change is None or self.old_midnight + time_of_day < self.change:
            return self.old_midnight + time_of_day
        return max(self.change, self.new_midnight + time_of_day)


@lru_cache(maxsize=2048)
def local_day(zone: ZoneInfo, day: date) -> LocalDay:
    midnight = (day.toordinal() - _EPOCH_DAY) * DAY
    # In a gap or a repeat, fold 0 reads the offset before the change and fold 1 the offset after it.
    old = _offset(datetime.combine(day, time(0), zone))
    new = _offset(datetime.combine(day, time(23, 59, 59, fold=1), zone))
    if old == new:
        return LocalDay(midnight - old, midnight - old, None)
    seconds = range(midnight - max(old, new), midnight + DAY - min(old, new), SECOND)
    index = bisect_left(seconds, True, key=lambda instant: _offset(to_local(instant, zone)) == new)
    return LocalDay(midnight - old, midnight - new, seconds.start + index * SECOND)


class Stretch(NamedTuple):
    """The instants [begin, end), all on one local day, whose times of day count from `midnight`.

    A `skipped` stretch holds the times that the clocks jumped over: they all happen at `begin`.
    """

    begin: int
    end: int
    midnight: int
    day: date
    skipped: bool = False


def stretches(days: Iterable[date], zone: ZoneInfo, elapsed: bool) -> Iterator[Stretch]:
    """The days in order of time: as they elapse, or else with each time of day exactly once."""
    held: list[Stretch] = []
    for day in days:
        old, new, change = local_day(zone, day)
        if change is None:
            parts = [Stretch(old, old + DAY, old, day)]
        else:
            resume = change if elapsed else max(change, change + new - old)
            parts = [
                Stretch(old, min(change, old + DAY), old, day),
                Stretch(max(resume, new), new + DAY, new, day),
            ]
            if new < old and not elapsed:
                parts.insert(1, Stretch(change, change + old - new, old, day, skipped=True))
        # Clocks set back at 00:01 return to a day after the next one has begun: that part waits its turn.
        ready = sorted(held + parts) if held else parts
        held = [ready.pop()] if change is not None and change > old + DAY else []
        yield from (part for part in ready if part.begin < part.end)
    yield from (part for part in held if part.begin < part.end)


def to_local(instant: int, zone: ZoneInfo) -> datetime:
    """The wall clock at that instant, to the second."""
    return datetime.fromtimestamp(instant // SECOND, zone)


def time_of_day(clock: datetime | time) -> int:
    return clock.hour * HOUR + clock.minute * MINUTE + clock.second * SECOND


def times_of_day(hours: tuple[int, ...], minutes: tuple[int, ...], seconds: tuple[int, ...]) -> Sequence[int]:
    """Each of these hours with each of these minutes and seconds, in order."""
    times = _NumberedTimes(hours, minutes, seconds, range(len(hours) * len(minutes) * len(seconds)))
    return tuple(times) if len(times) <= _MOST_TIMES_LISTED else times


@dataclass(frozen=True)
class _NumberedTimes(Sequence[int]):
    """Each is worked out from its number, because a list could have 86,400."""

    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, numbers=self.numbers[index])
        rest, second = divmod(self.numbers[index], len(self.seconds))
        hour, minute = divmod(rest, len(self.minutes))
        return self.hours[hour] * HOUR + self.minutes[minute] * MINUTE + self.seconds[second] * SECOND


def _offset(moment: datetime) -> int:
    offset = moment.utcoffset()
    return int(offset.total_seconds()) * SECOND if offset else 0
