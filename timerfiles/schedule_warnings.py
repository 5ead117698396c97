"""The preview's warnings for the timers of a file. They are worked out here, to spare a request for each."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any
from urllib.parse import quote

from xtimer_client import Client

from timerfiles.reading import Entry
from timers import timing

PREVIEWED = 5


def warner(client: Client, named: dict[str, Entry], now: int) -> Callable[[dict[str, Any]], list[str]]:
    """Gives the warnings for a schedule that the service has accepted."""

    @cache
    def calendar(name: str) -> timing.Calendar:
        if entry := named.get(f"calendars/{name}"):
            days = {key: value for key, value in entry.fields.items() if key != "name"}
            return timing.Calendar.load(timing.clean_calendar(days))
        return timing.Calendar.load(client.request("GET", f"/calendars/{quote(name, safe='')}"))

    @cache
    def warnings(text: str) -> list[str]:
        raw = json.loads(text)
        try:
            stored = timing.clean_schedule(raw, now)
            days = calendar(stored["calendar"]) if "calendar" in stored else None
            schedule = timing.Schedule.load(stored, now, days)
        except timing.TimingError:  # the service is of a later version
            return []
        times = schedule.upcoming(now, PREVIEWED) if days else []
        return timing.likely_mistakes(raw, schedule, now) + schedule.warnings(times)

    return lambda schedule: warnings(json.dumps(schedule))
