"""Working days: a country's, from the holidays library, and the user's own dates on top."""

import re
from dataclasses import dataclass
from datetime import date
from functools import cache, lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from timers.messages import Message as _

from . import place_names
from .durations import tidy
from .errors import TimingError, blame, given_fields, shown
from .instants import parse_date
from .wording import WEEKDAYS

if TYPE_CHECKING:
    from holidays import HolidayBase

MAX_DATES = 1000
# Countries whose government moves working days around its holidays, by a notice each year.
_ARRANGED_YEARLY = {"AZ", "BY", "CN", "HU", "KG", "KZ", "LV", "MM", "RU", "UZ", "VN"}
# Countries in which most people have days off that the library lists only for their region,
_REGIONAL = {"AU", "BA", "CA", "CH", "DE", "ES", "GB", "IN", "MY", "NZ"}
# or only in a further category.
_USUAL_CATEGORY = {"HK": "optional", "SE": "de_facto"}
_SHORT_WEEKDAYS = tuple(name[:3].upper() for name in WEEKDAYS)
_WEEKDAY_NUMBERS = {
    spelling: number
    for number, (name, chinese) in enumerate(zip(map(str.upper, WEEKDAYS), "一二三四五六日", strict=True))
    for spelling in (name, name[:3], name[:2], f"周{chinese}", f"星期{chinese}")
}
# Raised whenever a correction to this package moves due times, so that stored ones are worked out again.
_RULES_VERSION = 2


@dataclass(frozen=True)
class Calendar:
    country: str | None = None
    off: frozenset[date] = frozenset()
    on: frozenset[date] = frozenset()
    subdivision: str | None = None
    categories: tuple[str, ...] = ()
    weekend: frozenset[int] | None = None  # Monday is 0; None for the country's

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Calendar":
        off, on = (_dates(tuple(stored.get(key) or ())) for key in ("off", "on"))
        weekend = frozenset(map(_SHORT_WEEKDAYS.index, stored["weekend"])) if "weekend" in stored else None
        categories = tuple(stored.get("categories", ()))
        return cls(stored.get("country"), off, on, stored.get("subdivision"), categories, weekend)

    def is_weekend(self, day: date) -> bool:
        if self.weekend is not None:
            return day.weekday() in self.weekend
        return self._official(day.year).is_weekend(day) if self.country else day.weekday() >= 5

    def is_working_day(self, day: date) -> bool:
        if day in self.on or day in self.off:
            return day in self.on
        if self.country is None:
            return not self.is_weekend(day)
        official = self._official(day.year)
        return day in official.weekend_workdays if self.is_weekend(day) else day not in official

    def awaits_arrangement(self, year: int) -> bool:
        """Whether a notice that the library lacks may yet make any day of that year a working day."""
        return self.country in _ARRANGED_YEARLY and not self._is_arranged(year)

    def warning(self, year: int) -> str | None:
        """What the library does not know about that year, if anything."""
        if self.country is None:
            return None
        official = self._official(year)
        if not official.start_year <= year <= official.end_year:
            missing, effect = _("holidays"), _("only weekends count as days off")
        elif self.awaits_arrangement(year):
            missing = _("official arrangement (调休)") if self.country == "CN" else _("official arrangement")
            effect = _("bridge days and make-up workdays are missing")
        else:
            return None
        return _(
            "The holiday data has no {} for {} in {}, so {}. Upgrade the holidays package once they are "
            "published, or list them in the calendar's off and on."
        ).format(missing, self.country, year, effect)

    def estimates(self, year: int) -> str | None:
        """The year's holidays whose dates are yet to be announced, unless `off` or `on` settles them."""
        if self.country is None:
            return None
        official = self._official(year)
        # The library tells of an estimate only by its label around the holiday's name.
        mark = official.tr(getattr(official, "estimated_label", "") or "%s").strip("%s ()（）")
        estimated = {day for day, name in official.items() if mark and mark in name and day.year == year}
        if not (days := sorted(estimated - self.off - self.on)):
            return None
        return _(
            "The holiday data only estimates these days off for {} in {}: {}. Upgrade the holidays package "
            "once they are published, or list them in the calendar's off and on."
        ).format(self.country, year, ", ".join(map(str, days)))

    def likely_mistakes(self, year: int) -> list[str]:
        """Where these are probably not the working days that were meant."""
        if self.country is None:
            return []
        official, found = self._official(year), list[str]()
        if self.country in _REGIONAL and not self.subdivision:
            found.append(
                _(
                    "The calendar has only the holidays that all of {} shares, and most people there have "
                    "more. Give it a subdivision: {}."
                ).format(self.country, ", ".join(official.subdivisions))
            )
        usual = _USUAL_CATEGORY.get(self.country)
        if usual in official.supported_categories and not self.categories:
            found.append(
                _(
                    "Offices in {} also close on the holidays of the category {}, which the calendar lacks. "
                    'Give it "categories": ["public", "{}"].'
                ).format(self.country, usual, usual)
            )
        if self.categories and official.default_category not in self.categories:
            found.append(
                _(
                    "The calendar's categories leave out {}, so those holidays may count as working days. "
                    "Add it to them."
                ).format(official.default_category)
            )
        return found

    def _official(self, year: int) -> "HolidayBase":
        return _official(self.country, year, self.subdivision, self.categories)

    def _is_arranged(self, year: int) -> bool:
        """A year may happen to move no day. Then the next one shows that the data goes further."""
        years = (year, year + 1)
        return any(day.year == each for each in years for day in self._official(each).weekend_workdays)


def clean_calendar(raw: object) -> dict[str, Any]:
    """Validates a calendar as the API takes it, and gives the form that is stored and returned."""
    fields = ("country", "subdivision", "categories", "weekend", "off", "on")
    given = given_fields(raw, fields, '{"country": "CN", "off": ["2027-06-18"]}')
    place = _clean_place(given)
    with blame("weekend"):
        weekend = {"weekend": _clean_weekend(given["weekend"])} if "weekend" in given else {}
    with blame("off"):
        off = _clean_dates(given.get("off", []))
    with blame("on"):
        on = _clean_dates(given.get("on", []))
    if both := set(off) & set(on):
        raise TimingError(_("{} is both off and on. Keep it in one list.").format(min(both)), "on")
    return {**place, **weekend, "off": off, "on": on}


@cache
def data_version() -> str:
    """Changes when an upgrade may have moved next times."""
    from importlib.metadata import version

    return f"tzdata {version('tzdata')}, holidays {version('holidays')}, rules {_RULES_VERSION}"


def _clean_place(given: dict[str, Any]) -> dict[str, Any]:
    """`subdivision` and `categories` are kept only if they are set."""
    typed = given.get("country", "")
    joined = isinstance(typed, str) and re.fullmatch(r"([A-Za-z]{2}) ?[-_] ?(\w+)", tidy(typed))
    with blame("country"):
        country = _clean_country(joined[1] if joined else typed)
        subdivision = _clean_subdivision(country, joined[2]) if joined else None
    with blame("subdivision"):
        named = _clean_subdivision(country, given.get("subdivision", ""))
        if named and subdivision not in (None, named):
            raise TimingError(
                _("country says {}, but subdivision says {}. Keep one of them.").format(subdivision, named)
            )
    with blame("categories"):
        categories = _clean_categories(country, given.get("categories", []))
    details = {"subdivision": subdivision or named, "categories": categories}
    return {"country": country} | {key: value for key, value in details.items() if value}


def _clean_subdivision(country: str | None, value: object) -> str | None:
    if isinstance(value, str) and not value.strip():
        return None
    if country is None:
        raise TimingError(_("A subdivision is part of a country, and this calendar has none."))
    official = _official(country)
    codes = {code: code for code in official.subdivisions} | official.subdivisions_aliases
    typed = (
        tidy(str(value)).casefold().removeprefix(f"{country.casefold()}-")
        if type(value) in (str, int)
        else None
    )
    for name, code in chain(codes.items(), place_names.of_subdivisions(country)):
        if name.casefold() == typed and code in official.subdivisions:
            return code
    known = ", ".join(official.subdivisions) or _("none")
    raise TimingError(
        _("{} has no subdivision {} with holidays of its own. It has {}.").format(
            country, shown(value), known
        )
    )


def _clean_categories(country: str | None, value: object) -> list[str]:
    values = value.split(",") if isinstance(value, str) else value
    if not isinstance(values, list | tuple) or not all(isinstance(each, str) for each in values):
        raise TimingError(_('Expected a list of names, such as ["public", "optional"].'))
    if not (names := {"_".join(each.lower().replace("-", " ").split()) for each in values} - {""}):
        return []
    if country is None:
        raise TimingError(
            _("Categories are kinds of a country's holidays, and this calendar has no country.")
        )
    known = _official(country).supported_categories
    if unknown := names - set(known):
        raise TimingError(
            _("{} has no category {}. It has {}.").format(country, shown(min(unknown)), ", ".join(known))
        )
    return sorted(names)


def _clean_country(value: object) -> str | None:
    if isinstance(value, str) and not value.strip():
        return None
    from holidays.registry import COUNTRIES

    codes = {name: code for own, code, *aliases in COUNTRIES.values() for name in (own, code, *aliases)}
    typed = "".join(value.upper().split()) if isinstance(value, str) else None
    for name, code in chain(codes.items(), place_names.of_countries()):
        if "".join(name.upper().split()) == typed and code in codes:
            return code
    raise TimingError(
        _("No holidays are known for {}. Give a country code such as CN, US or DE.").format(shown(value))
    )


def _clean_weekend(value: object) -> list[str]:
    values = re.findall(r"[^\s,;、]+", tidy(value)) if isinstance(value, str) else value
    how = _('Write weekdays by name, such as ["SAT", "SUN"].')
    if not isinstance(values, list | tuple) or (isinstance(value, str) and not values):
        raise TimingError(_("Expected a list. {}").format(how))
    numbers = set()
    for each in values:
        if not isinstance(each, str) or (number := _WEEKDAY_NUMBERS.get(tidy(each).upper())) is None:
            raise TimingError(_("{} is not a weekday. {}").format(shown(each), how))
        numbers.add(number)
    if len(numbers) == len(WEEKDAYS):
        raise TimingError(_("A weekend of all seven days leaves no working day."))
    return [_SHORT_WEEKDAYS[number] for number in sorted(numbers)]


def _clean_dates(values: object) -> list[str]:
    if not isinstance(values, list | tuple):
        raise TimingError(_('Expected a list of dates, such as ["2027-10-01"].'))
    if len(values) > MAX_DATES:
        raise TimingError(_("A list holds at most {} dates.").format(MAX_DATES))
    filled = (value for value in values if not isinstance(value, str) or value.strip())
    return sorted({parse_date(value).isoformat() for value in filled})


@lru_cache(maxsize=128)
def _dates(stored: tuple[str, ...]) -> frozenset[date]:
    return frozenset(map(date.fromisoformat, stored))


@lru_cache(maxsize=1024)
def _official(
    country: str, year: int | None = None, subdivision: str | None = None, categories: tuple[str, ...] = ()
) -> "HolidayBase":
    import holidays  # 10 MB, which a service without calendars never needs

    return holidays.country_holidays(
        country, subdiv=subdivision, years=year, expand=False, categories=categories or None
    )
