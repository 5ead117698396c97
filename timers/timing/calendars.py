"""Working days: a country's, from the holidays library, and the user's own dates on top."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from .errors import TimingError, blame, given_fields, shown
from .instants import parse_date

if TYPE_CHECKING:
    from holidays import HolidayBase

MAX_DATES = 1000
# The library needs milliseconds for each year, so a schedule that only ever meets days off (Sundays,
# New Year's Day) is not followed to 2199: this many years of them in a row end the search.
MAX_BARREN_YEARS = 8
# Countries whose government moves working days around its holidays, by a notice each year.
_ARRANGED_YEARLY = {"CN"}


@dataclass(frozen=True)
class Calendar:
    country: str | None = None
    off: frozenset[date] = frozenset()
    on: frozenset[date] = frozenset()

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Calendar":
        off, on = (_dates(tuple(stored.get(key) or ())) for key in ("off", "on"))
        return cls(stored.get("country"), off, on)

    def is_working_day(self, day: date) -> bool:
        if day in self.on or day in self.off:
            return day in self.on
        return _official(self.country, day.year).is_working_day(day) if self.country else day.weekday() < 5

    def working_days(
        self, candidates: Callable[[date, date], Iterator[date]], first: date, last: date
    ) -> Iterator[date]:
        """The working days among `candidates(first, last)`."""
        barren_years: set[int] = set()
        for day in candidates(first, last):
            if self.is_working_day(day):
                barren_years.clear()
                yield day
            elif day not in self.off:
                barren_years.add(day.year)
                if len(barren_years) > MAX_BARREN_YEARS:
                    for own in sorted(own for own in self.on if day < own <= last):
                        yield from candidates(own, own)
                    return

    def warning(self, year: int) -> str | None:
        """What the library does not know about that year, if anything."""
        if self.country is None:
            return None
        official = _official(self.country, year)
        if not official.start_year <= year <= official.end_year:
            missing, effect = "holidays", "only weekends count as days off"
        elif self.country in _ARRANGED_YEARLY and not any(d.year == year for d in official.weekend_workdays):
            missing, effect = "official arrangement (调休)", "bridge days and make-up workdays are missing"
        else:
            return None
        return (
            f"The holiday data has no {missing} for {self.country} in {year}, so {effect}. "
            "Upgrade the holidays package once they are published, or list them in the calendar's off and on."
        )


def clean_calendar(raw: object) -> dict[str, Any]:
    """Validates a calendar as the API takes it, and gives the form that is stored and returned."""
    given = given_fields(raw, ("country", "off", "on"), '{"country": "CN", "off": ["2027-06-18"]}')
    with blame("country"):
        country = _clean_country(given.get("country", ""))
    with blame("off"):
        off = _clean_dates(given.get("off", []))
    with blame("on"):
        on = _clean_dates(given.get("on", []))
    if both := set(off) & set(on):
        raise TimingError(f"{min(both)} is both off and on. Keep it in one list.", "on")
    return {"country": country, "off": off, "on": on}


@cache
def data_version() -> str:
    """Changes when an upgrade may have moved next times."""
    from importlib.metadata import version

    return f"tzdata {version('tzdata')}, holidays {version('holidays')}"


def _clean_country(value: object) -> str | None:
    if isinstance(value, str) and not value.strip():
        return None
    from holidays.registry import COUNTRIES

    for name, code, *aliases in COUNTRIES.values():
        if isinstance(value, str) and "".join(value.upper().split()) in (name.upper(), code, *aliases):
            return code
    raise TimingError(f"No holidays are known for {shown(value)}. Give a country code such as CN, US or DE.")


def _clean_dates(values: object) -> list[str]:
    if not isinstance(values, list | tuple):
        raise TimingError('Expected a list of dates, such as ["2027-10-01"].')
    if len(values) > MAX_DATES:
        raise TimingError(f"A list holds at most {MAX_DATES} dates.")
    filled = (value for value in values if not isinstance(value, str) or value.strip())
    return sorted({parse_date(value).isoformat() for value in filled})


@lru_cache(maxsize=128)
def _dates(stored: tuple[str, ...]) -> frozenset[date]:
    return frozenset(map(date.fromisoformat, stored))


@lru_cache(maxsize=256)
def _official(country: str, year: int) -> "HolidayBase":
    import holidays  # 10 MB, which a service without calendars never needs

    return holidays.country_holidays(country, years=year, expand=False)
