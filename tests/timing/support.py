from django.utils import translation
from hypothesis import HealthCheck, settings

from timers.admin.language import translated
from timers.timing import Schedule, clean_schedule, format_instant, parse_instant

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
NOW = parse_instant("2027-01-01T00:00Z")


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )


def load(raw, calendar=None, now=NOW):
    return Schedule.load(clean_schedule(raw, now), now, calendar)


def upcoming(raw, after, count, calendar=None):
    """The next times, to the minute and in UTC."""
    now = parse_instant(after)
    return [format_instant(time)[:16] for time in load(raw, calendar, now).upcoming(now, count)]


def in_chinese(text):
    with translation.override("zh-hans"):
        return translated(text)
