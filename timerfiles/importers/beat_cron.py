"""A Celery crontab as a Unix cron expression with the same times."""

import re
from collections.abc import Mapping
from itertools import groupby

from celery.schedules import ParseException, crontab_parser

from timerfiles.errors import CannotImport

FIELDS = {
    "minute": range(60),
    "hour": range(24),
    "day_of_month": range(1, 32),
    "month_of_year": range(1, 13),
    "day_of_week": range(7),
}
WEEKS = {week: set(range(7 * week - 6, min(7 * week, 31) + 1)) for week in range(1, 6)}


def unix_cron(row: Mapping[str, str]) -> str:
    written, values = {}, {}
    for name, possible in FIELDS.items():
        typed = "".join(row[name].split())
        try:
            # Celery's own parser, because its ranges may wrap and its names may be spelled out.
            values[name] = crontab_parser(len(possible), possible.start).parse(typed)
        except (ValueError, ParseException) as error:
            raise CannotImport(f"beat cannot read its {name} either: {error}") from None
        if len(values[name]) == len(possible):
            written[name] = "*"
        elif re.fullmatch(r"\*/[0-9]+", typed) and len(values[name]) > 1:
            written[name] = typed
        else:
            written[name] = _ranges(values[name])
    if not (written["day_of_month"].startswith("*") or written["day_of_week"].startswith("*")):
        written["day_of_month"], written["day_of_week"] = _both(values["day_of_month"], values["day_of_week"])
    return " ".join(written.values())


def _both(days: set[int], weekdays: set[int]) -> tuple[str, str]:
    """Day fields that must both match, as in Celery. Unix cron takes either, unless one starts with `*`."""
    weeks = [week for week, its_days in WEEKS.items() if its_days <= days]
    if days == {day for week in weeks for day in WEEKS[week]}:
        return "*", ",".join(f"{weekday}#{week}" for weekday in sorted(weekdays) for week in weeks)
    if 0 in weekdays:  # */7 is Sunday alone
        return _ranges(days), f"*/7,{_ranges(weekdays - {0})}".rstrip(",")
    if 1 in days:  # */31 is the 1st alone
        return f"*/31,{_ranges(days - {1})}".rstrip(","), _ranges(weekdays)
    raise CannotImport(
        f"beat needs both the day ({_ranges(days)}) and the weekday ({_ranges(weekdays)}) to match, "
        "which cron cannot say for these; schedule it by the day, and let the task check the weekday"
    )


def _ranges(values: set[int]) -> str:
    runs = [
        [v for _, v in run] for _, run in groupby(enumerate(sorted(values)), lambda pair: pair[1] - pair[0])
    ]
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
