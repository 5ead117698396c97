"""When timers are due. Pure: no Django, Celery or clock.

Every instant is an int of Unix milliseconds, and every duration an int of milliseconds.
"""

from .backoff import jitter_delay, retry_delay
from .calendars import Calendar, clean_calendar, data_version
from .cleaning import Reading, clean_schedule, read_schedule
from .durations import format_duration, parse_duration, to_seconds
from .errors import TimingError
from .instants import format_instant, parse_bound, parse_instant, to_datetime, to_ms
from .mistakes import likely_mistakes
from .objections import objection
from .schedule import Missed, Schedule
from .zones import find_zone

__all__ = [
    "Calendar",
    "Missed",
    "Reading",
    "Schedule",
    "TimingError",
    "clean_calendar",
    "clean_schedule",
    "data_version",
    "find_zone",
    "format_duration",
    "format_instant",
    "jitter_delay",
    "likely_mistakes",
    "objection",
    "parse_bound",
    "parse_duration",
    "parse_instant",
    "read_schedule",
    "retry_delay",
    "to_datetime",
    "to_ms",
    "to_seconds",
]
