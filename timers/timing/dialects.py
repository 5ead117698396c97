"""Whole cron expressions: macros, wrappers, and telling the four dialects apart."""

import re
from functools import lru_cache
from typing import NamedTuple

from timers.messages import Message as _
from timers.messages import sentences

from .cron import Cron
from .cronfields import is_set, read_fields, shorten_names
from .durations import as_number, parse_interval, tidy
from .errors import TimingError, shown
from .instants import parse_instant
from .wording import cron_in_words
from .zones import is_offset

MAX_LENGTH = 1000
LAYOUTS = {
    "unix": _("5 fields (minute hour day month weekday), as in '0 10 * * *'"),
    "quartz": _("6 or 7 fields (second minute hour day month weekday [year]), as in '0 0 10 * * ?'"),
    "seconds": _("6 or 7 fields (second minute hour day month weekday [year]), as in '0 0 10 * * *'"),
    "aws": _("6 fields (minute hour day month weekday year), as in 'cron(0 10 * * ? *)'"),
}
_ZONE = re.compile(r"UTC|GMT|Z|[A-Z]{2,}/[A-Z][-+/\w]*", re.IGNORECASE)
MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


class Expression(NamedTuple):
    """`text` is in its standard spelling. Exactly one of the last three is set."""

    text: str
    dialect: str
    cron: Cron | None = None
    interval: int | None = None
    local_time: str | None = None


def split_zone(value: object) -> tuple[str | None, str]:
    """The zone that a `CRON_TZ=` or `TZ=` prefix or a last field names, and the expression without it."""
    if not isinstance(value, str):
        raise TimingError(_("Expected text such as '0 10 * * *', not {}.").format(shown(value)))
    if len(value) > MAX_LENGTH or len(text := tidy(value)) > MAX_LENGTH:
        raise TimingError(_("A cron expression has at most {} characters.").format(MAX_LENGTH))
    if prefixed := re.fullmatch(r"(?:CRON_)?TZ ?= ?(\S+) (.*)", text, re.IGNORECASE):
        if is_offset(zone := prefixed[1].strip("'\"")) and re.search("[1-9]", zone):
            raise TimingError(
                _("In a TZ variable, {} has its sign reversed: + is west. Give timezone instead.").format(
                    shown(zone)
                )
            )
        return zone, prefixed[2]
    rest, _space, last = text.rpartition(" ")
    if rest and _ZONE.fullmatch(last):
        return last, rest
    return None, text


@lru_cache(maxsize=4096)
def parse_expression(text: str, dialect: str | None, days: str | None = None) -> Expression:
    """`days` says how the two day fields combine where both are set, in place of the dialect's rule."""
    if text.startswith("@"):
        return _macro(text.lower(), dialect)
    if wrapper := re.match(r"(cron|rate|at) ?\(", text.lower()):
        _require(dialect, ("aws",), f"{wrapper[1]}(…)")
        if not text.endswith(")"):
            raise TimingError(_("{}( lacks its closing bracket.").format(wrapper[1]))
        return _wrapped(wrapper[1], text[wrapper.end() : -1].strip(), days)
    fields = text.upper().split()
    if any(re.match(r"H\b", field) for field in fields):
        raise TimingError(
            _(
                "H is Jenkins's way to spread jobs. Write a number in its place, and spread the calls with "
                'jitter: H 2 * * * becomes {"cron": "0 2 * * *", "jitter": "1h"}.'
            )
        )
    return _read(fields, dialect, days) if dialect else _detect(fields, days)


def _require(dialect: str | None, allowed: tuple[str, ...], form: str) -> str:
    if dialect and dialect not in allowed:
        raise TimingError(
            _("{} belongs to the {} dialect, not to {}.").format(
                form, _("{} or {}").between(allowed), dialect
            )
        )
    return dialect or allowed[0]


def _macro(text: str, dialect: str | None) -> Expression:
    name, _space, duration = text.partition(" ")
    if name == "@every":
        if not duration or as_number(duration) is not None:
            raise TimingError(_("@every needs a duration with its unit, as in '@every 90s'."))
        return Expression(text, _require(dialect, ("seconds",), name), interval=parse_interval(duration))
    if text not in MACROS:
        raise TimingError(
            _("Unknown macro {}. There are {} and '@every 90s'.").format(shown(text), ", ".join(MACROS))
        )
    cron = _read(MACROS[text].split(), "unix").cron
    return Expression(text, _require(dialect, ("unix", "seconds"), text), cron)


def _wrapped(wrapper: str, inner: str, days: str | None) -> Expression:
    if wrapper == "cron":
        expression = _read(inner.upper().split(), "aws", days)
        return expression._replace(text=f"cron({expression.text})")
    if wrapper == "rate":
        if not re.fullmatch(r"0*[1-9][0-9]* ?(minute|hour|day)s?", inner.lower()):
            raise TimingError(
                _(
                    "rate takes a whole number above 0 and minutes, hours or days, as in 'rate(5 minutes)'. "
                    'For other intervals use every, as in {"every": "30s"}.'
                )
            )
        return Expression(f"rate({inner.lower()})", "aws", interval=parse_interval(inner))
    if not re.fullmatch(r"[-0-9]+[T ][0-9]+:[0-9]+(:[0-9]+)?", inner.upper()):
        raise TimingError(_("at takes a local time without an offset, as in 'at(2027-10-01T08:00:00)'."))
    parse_instant(inner, "UTC")
    local_time = inner.upper().replace(" ", "T")
    return Expression(f"at({local_time})", "aws", local_time=local_time)


def _read(fields: list[str], dialect: str, days: str | None = None) -> Expression:
    fields = [shorten_names(field, dialect) for field in fields]
    match dialect, len(fields):
        case "unix", 5:
            seven = ["0", *fields, "*"]
        case "aws", 6:
            seven = ["0", *fields]
        case "quartz" | "seconds", 6 | 7:
            seven = [*fields, "*"][:7]
        case _:
            raise TimingError(
                _("The {} dialect has {}; this has {}.").format(dialect, LAYOUTS[dialect], len(fields))
            )
    return Expression(" ".join(fields), dialect, read_fields(seven, dialect, days))


def _detect(fields: list[str], days: str | None) -> Expression:
    if not 5 <= len(fields) <= 7:
        raise TimingError(
            _("A cron expression has {}, or 6 or 7 with the second first; this has {}.").format(
                LAYOUTS["unix"], len(fields)
            )
        )
    if doubt := _ambiguity(fields, days):
        raise TimingError(_("This expression is ambiguous: {}. {}").format(doubt, _readings(fields, days)))
    if len(fields) == 5:
        return _read(fields, "unix", days)
    try:
        return _read(fields, "quartz")
    except TimingError as quartz_fault:
        try:
            return _read(fields, "seconds", days)
        except TimingError as seconds_fault:
            raise (quartz_fault if "?" in fields else seconds_fault) from None


def _ambiguity(fields: list[str], days: str | None) -> str | None:
    if len(fields) == 5:
        if any("?" in field for field in fields):
            return _("five fields with ? may be unix, or Quartz or AWS with a field missing")
        return None
    day, month, weekday = fields[3:6]
    if _looks_like_aws(fields):
        return _("it looks like AWS without its cron(…), minute first, but six fields put the second first")
    if is_set(day) and is_set(weekday) and not days:
        return _(
            "with both day fields set, Spring needs both to match, robfig/cron either, and Quartz refuses"
        )
    if "/" in weekday:
        return _("a step in the weekday counts from Sunday in Quartz and robfig/cron, from Monday in Spring")
    if re.search(r"(?<![#\d])\d", weekday) and (day == "?" or len(fields) == 7):
        return _("weekday 1 is Sunday in Quartz, but Monday in Spring and robfig/cron; a name (MON) is clear")
    if "?" in (day, weekday) and re.search(r"[A-Z][^,]*/", month):
        return _("Quartz ignores a step after a month's name, but Spring and robfig/cron obey it")
    return None


def _looks_like_aws(fields: list[str]) -> bool:
    return len(fields) == 6 and ("?" in (fields[2], fields[4]) or bool(re.search(r"\d{4}", fields[5])))


def _readings(fields: list[str], days: str | None) -> str:
    readings, faults = list[str](), []
    dialects = ["unix"] if len(fields) == 5 else ["aws"] if _looks_like_aws(fields) else ["quartz", "seconds"]
    for dialect in dialects:
        try:
            if cron := _read(fields, dialect, days).cron:
                readings.append(_('"{}" for "{}"').format(dialect, cron_in_words(cron)))
        except TimingError as error:
            faults.append(str(error))
    if readings:
        return _("Set dialect to {}.").format(_("{}, or to {}").between(readings))
    return _("No dialect takes it as it is. {}").format(sentences(*dict.fromkeys(faults)))
