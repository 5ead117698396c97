"""Dates and times written with words, in English or Chinese, put into the digits that `instants` reads."""

import re
from contextlib import suppress
from datetime import date

from timers.messages import Message as _

from .errors import TimingError, shown
from .wording import MONTHS, WEEKDAYS

_CHINESE_WEEKDAYS = {name: min(number, 6) for number, name in enumerate("一二三四五六日天")}
_WEEKDAY = r"(?:(?P<weekday>[A-Z]{3,9}),? )?"
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:ST|ND|RD|TH)?", r"(?P<month>[A-Z]{3,9})\.?", r"(?P<year>\d{4})"
_DATES = [
    re.compile(rf"{pattern}(?:,? AT |,? |T)?(?P<rest>.*)", re.ASCII)
    for pattern in (
        rf"{_YEAR}(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\d)",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?=T)",
        rf"{_YEAR} ?年 ?(?P<month>\d\d?) ?月 ?(?P<day>\d\d?) ?[日号號]"
        r"(?: ?\(?(?:星期|[周週])(?P<weekday>.)\)?)?",
        rf"{_WEEKDAY}{_DAY}[- ]{_MONTH},?[- ]{_YEAR}\b",
        rf"{_WEEKDAY}{_MONTH} {_DAY},? {_YEAR}\b",
    )
]
_CLOCKS = [
    re.compile(rf"(?P<before>凌晨|早上|上午|中午|下午|晚上)? ?{pattern}(?P<rest>.*)", re.ASCII)
    for pattern in (
        r"(?P<hour>\d\d?) ?[点點时時]"
        r"(?:整|(?P<half>半)| ?(?P<minute>\d\d?) ?分?(?: ?(?P<second>\d\d?) ?秒)?)?",
        r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?)? ?(?P<after>[AP])\.?M\.?",
        r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?",
        r"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)",
    )
]
# The hours that can follow each word. 晚上12点 could be either end of the day, so it is not among them.
_HOURS = {
    "A": {12: 0} | {hour: hour for hour in range(12)},
    "P": {hour: hour % 12 + 12 for hour in range(1, 13)},
    "凌晨": {hour: hour for hour in range(7)},
    **dict.fromkeys(("早上", "上午"), {hour: hour for hour in range(1, 12)}),
    "中午": {11: 11, 12: 12, 1: 13, 13: 13},
    "下午": {hour: hour % 12 + 12 for hour in range(1, 24)},
    "晚上": {hour: hour % 12 + 12 for hour in (*range(5, 12), *range(17, 24))},
}
# GMT+0800 (China Standard Time), as JavaScript prints it, or UTC+8.
_OFFSET = re.compile(r" ?(?:GMT|UTC)? ?([-+])(\d\d?)(?::?(\d\d))?(?: \(.*\))?$", re.ASCII)


def in_digits(text: str) -> str:
    """Takes tidy text in upper case. What it does not know comes back as it was."""
    if not (day := _first_match(_DATES, text)):
        return text
    month = int(day["month"]) if day["month"].isdigit() else _number(day["month"], MONTHS) + 1
    if not month:
        return text
    if weekday := day.get("weekday"):
        _check_weekday(weekday, int(day["year"]), month, int(day["day"]))
    written = f"{day['year']}-{month:02}-{day['day']:0>2}"
    if not day["rest"]:
        return written
    if not (clock := _first_match(_CLOCKS, day["rest"])):
        return text
    hour = int(clock["hour"])
    if word := clock.get("before") or clock.get("after"):
        if hour not in _HOURS[word]:
            raise TimingError(
                _("The hour in {} is unclear. Write it on the 24-hour clock.").format(shown(text))
            )
        hour = _HOURS[word][hour]
    minute = "30" if "half" in clock else clock.get("minute", "")
    rest = _OFFSET.sub(lambda offset: f"{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}", clock["rest"])
    return f"{written} {hour}:{minute:0>2}:{clock.get('second', ''):0>2}{rest}"


def _first_match(patterns: list[re.Pattern[str]], text: str) -> dict[str, str]:
    match = next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None)
    return {name: part for name, part in match.groupdict().items() if part is not None} if match else {}


def _number(word: str, names: tuple[str, ...]) -> int:
    return next((number for number, name in enumerate(names) if name.upper().startswith(word)), -1)


def _check_weekday(word: str, year: int, month: int, day: int) -> None:
    real = None
    with suppress(ValueError):  # that there is no such date is said later
        real = date(year, month, day)
    if real and real.weekday() != _CHINESE_WEEKDAYS.get(word, _number(word, WEEKDAYS)):
        raise TimingError(_("{} is a {}, not {}.").format(real, WEEKDAYS[real.weekday()], shown(word)))
