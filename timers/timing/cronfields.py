"""The fields of a cron expression, read as each dialect reads them."""

import re
from typing import NamedTuple

from timers.messages import Message as _
from timers.messages import sentences

from .cron import Cron, MonthDay, Weekday
from .errors import TimingError, shown
from .instants import YEARS
from .wording import MONTHS, WEEKDAYS

QUARTZ_LIKE = ("quartz", "aws")
_WEEKDAY_NAMES = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTH_NAMES = tuple(name[:3].upper() for name in MONTHS)
_TERM = re.compile(r"(?:\*|(?P<low>\w+)(?:-(?P<high>\w+))?|(?=/))(?:/(?P<step>\d+))?", re.ASCII)
_LONG_NAMES = (*map(str.upper, WEEKDAYS + MONTHS), "TUES", "THUR", "THURS", "SEPT")
_LONG_NAME = re.compile(rf"\b(?:{'|'.join(name for name in _LONG_NAMES if len(name) > 3)})\b")


class Field(NamedTuple):
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()

    def number(self, text: str) -> int:
        if text in self.names:
            return self.low + self.names.index(text)
        if text.isascii() and text.isdigit() and self.low <= int(text) <= self.high:
            return int(text)
        takes = _("{} to {}").format(self.low, self.high)
        if self.names:
            takes = _("{} or {} to {}").format(takes, self.names[0], self.names[-1])
        raise TimingError(_("The {} field takes {}, not {}.").format(self.name, takes, shown(text)))


_SECOND = Field(_("second"), 0, 59)
_MINUTE = Field(_("minute"), 0, 59)
_HOUR = Field(_("hour"), 0, 23)
_DAY = Field(_("day"), 1, 31)
_MONTH = Field(_("month"), 1, 12, _MONTH_NAMES)
_YEAR = Field(_("year"), YEARS[0], YEARS[-1])
_WEEKDAY_FROM_0 = Field(_("weekday"), 0, 7, _WEEKDAY_NAMES)
_WEEKDAY_FROM_1 = Field(_("weekday"), 1, 7, _WEEKDAY_NAMES)


def is_set(day_field: str) -> bool:
    return day_field not in ("*", "?", "*/1")


def shorten_names(field: str, dialect: str | None) -> str:
    """`MONDAY` becomes `MON`."""
    if dialect == "quartz" and re.search(rf"(?:{_LONG_NAME.pattern})[-#]", field):
        raise TimingError(
            _("Quartz ignores what follows a long name, as in {}. Use three letters.").format(shown(field))
        )
    return _LONG_NAME.sub(lambda name: name[0][:3], field)


def read_fields(fields: list[str], dialect: str, days: str | None = None) -> Cron:
    """Takes all seven, in upper case: second, minute, hour, day, month, weekday and year."""
    second, minute, hour, day, month, weekday, year = fields
    wildcard = r"\*" if dialect == "unix" else r"\*|/|0+/0*[1-9]"
    both_set = is_set(day) and is_set(weekday)
    either_by_default = dialect == "unix" and day[0] not in "*?" and weekday[0] not in "*?"
    cron = Cron(
        seconds=_numbers(second, _SECOND, dialect),
        minutes=_numbers(minute, _MINUTE, dialect),
        hours=_numbers(hour, _HOUR, dialect),
        days=_days(day, dialect) if is_set(day) else (),
        months=_numbers(month, _MONTH, dialect),
        weekdays=_weekdays(weekday, dialect) if is_set(weekday) else (),
        years=_numbers(year, _YEAR, dialect) if year != "*" else (),
        either_day=days == "either" if days and both_set else either_by_default,
        follows_elapsed_time=any(re.match(wildcard, text) for text in (minute, hour)),
        written=tuple(fields),
    )
    if not (days and both_set):
        _check_day_fields(day, weekday, dialect)
    return cron


def _check_day_fields(day: str, weekday: str, dialect: str) -> None:
    if dialect == "seconds" and is_set(day) and is_set(weekday):
        raise TimingError(
            _(
                "Both the day and the weekday are set: Spring needs both to match, robfig/cron either. Set "
                "days to both or to either, or put * in one of them."
            )
        )
    if dialect not in QUARTZ_LIKE:
        return
    if (day == "?") == (weekday == "?"):
        rule = _("In the {} dialect, exactly one of the day and the weekday must be ?.").format(dialect)
        advice = (
            _("To use the two, set days to both or to either.") if is_set(day) and is_set(weekday) else ""
        )
        raise TimingError(sentences(rule, advice))
    for text, special in ((day, "[LW]"), (weekday, "[L#]")):
        if "," in text and re.search(special, text):
            raise TimingError(
                _("In the {} dialect, L, W and # cannot be in a list, as in {}.").format(dialect, shown(text))
            )


def _numbers(text: str, field: Field, dialect: str) -> tuple[int, ...]:
    return tuple(sorted({number for term in text.split(",") for number in _expand(term, field, dialect)}))


def _expand(term: str, field: Field, dialect: str) -> list[int]:
    match = _TERM.fullmatch(term)
    if not match or (term.startswith("/") and dialect not in QUARTZ_LIKE):
        raise TimingError(
            _(
                "Cannot read {} in the {} field. Write *, a value, a range ({}-{}), a step (*/2), or a list "
                "of those with commas and no spaces."
            ).format(shown(term), field.name, field.low, field.low + 4)
        )
    if dialect == "quartz" and match["step"] and not int(match["step"]):
        # Quartz takes a step of 0 for none, and then also drops the end of a range.
        return _expand(match["low"] or "*", field, dialect)
    step = _step(match["step"], field, dialect)
    if step and match["low"] in field.names and dialect in QUARTZ_LIKE:
        if dialect == "aws":
            raise TimingError(
                _("In the aws dialect, write {} with numbers, or list the names.").format(shown(term))
            )
        step = None  # Quartz ignores a step that follows a name
    low = field.number(match["low"]) if match["low"] else field.low
    high = field.number(match["high"]) if match["high"] else low if match["low"] and not step else field.high
    if field is _WEEKDAY_FROM_0 and low > high:  # Sunday stands at both ends of the week
        low, high = low % 7, 7 if high == 0 and low < 7 else high
    if low <= high:
        return list(range(low, high + 1, step or 1))
    if dialect not in QUARTZ_LIKE or field is _YEAR:
        raise TimingError(
            _(
                "The {} range {} runs backwards. Put the lower value first, or split it in two: {}-{},{}-{}."
            ).format(field.name, shown(term), low, field.high, field.low, high)
        )
    return [*range(low, field.high + 1), *range(field.low, high + 1)][:: step or 1]


def _step(text: str | None, field: Field, dialect: str) -> int | None:
    if text is None:
        return None
    size = 7 if field is _WEEKDAY_FROM_0 else field.high - field.low + 1
    largest = min(size, field.high) if dialect in QUARTZ_LIKE else size
    if not 1 <= int(text) <= largest:
        raise TimingError(
            _(
                "A step in the {} field must be 1 to {}, not {}: it cannot reach beyond its field. For a "
                'fixed interval use every, as in {{"every": "90m"}}.'
            ).format(field.name, largest, shown(int(text)))
        )
    return int(text)


def _days(text: str, dialect: str) -> tuple[MonthDay, ...]:
    days: set[MonthDay] = set()
    for term in text.split(","):
        special = re.fullmatch(r"L(?:-(?P<back>\d+))?W?|(?P<day>\d+)W", term, re.ASCII)
        if not special:
            days.update(map(MonthDay, _expand(term, _DAY, dialect)))
        elif dialect == "unix" and term not in ("L", "LW"):
            raise TimingError(
                _("The unix dialect has no {}. Use the seconds dialect, as in '0 0 9 15W * *'.").format(
                    shown(term)
                )
            )
        elif special["day"]:
            days.add(MonthDay(_DAY.number(special["day"]), nearest_weekday=True))
        else:
            back = Field(_("L-n of the day"), 0, 30).number(special["back"] or "0")
            days.add(MonthDay(back, from_end=True, nearest_weekday=term.endswith("W")))
    return tuple(sorted(days))


def _weekdays(text: str, dialect: str) -> tuple[Weekday, ...]:
    field = _WEEKDAY_FROM_1 if dialect in QUARTZ_LIKE else _WEEKDAY_FROM_0
    weekdays: set[Weekday] = set()
    for term in text.split(","):
        if term == "L" and dialect in QUARTZ_LIKE:
            numbers, nth = [field.number("SAT")], 0  # alone, it is the week's last day
        elif special := re.fullmatch(r"(\d+|[A-Z]{3})(?:L|#(.*))", term):
            nth = -1 if special[2] is None else Field(_("#n of the weekday"), 1, 5).number(special[2])
            numbers = [field.number(special[1])]
        else:
            numbers, nth = _expand(term, field, dialect), 0
            if dialect == "seconds":
                _check_weekday_step(term, numbers)
        weekdays.update(Weekday((number - field.low) % 7, nth) for number in numbers)
    return tuple(sorted(weekdays))


def _check_weekday_step(term: str, numbers: list[int]) -> None:
    """An open step runs over Monday to Sunday in Spring, and over Sunday to Saturday in robfig/cron."""
    start, _slash, step = term.partition("/")
    if not step or "-" in start:
        return
    robfig = {number for number in numbers if number < 7}
    spring = {number % 7 for number in range({"*": 1, "SUN": 7}.get(start, numbers[0]), 8, int(step))}
    if robfig != spring:
        first, second = (",".join(_WEEKDAY_NAMES[day] for day in sorted(days)) for days in (spring, robfig))
        raise TimingError(
            _("The weekday {} is {} in Spring but {} in robfig/cron. List the days that you mean.").format(
                shown(term), first, second or _("invalid")
            )
        )
