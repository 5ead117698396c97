"""Validates a schedule as the API takes it, and gives the form that is stored and returned."""

import re
from collections.abc import Collection
from datetime import time
from typing import Any, NamedTuple

from timers.messages import Message as _

from .dialects import LAYOUTS, parse_expression, split_zone
from .durations import MINUTE, as_number, parse_duration, parse_interval, tidy, to_seconds
from .errors import TimingError, blame, given_fields, shown
from .instants import check_range, format_instant, parse_bound, parse_instant, read_clock, zone_in
from .rules import load_rule
from .ruletext import Pasted, read_pasted, read_stored, write_stored
from .wallclock import local_day, time_of_day, to_local
from .workdays import MOVES
from .zones import find_zone

MAX_RUNS = 2**31 - 1
_NAME = re.compile(r"[^/\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,200}")
_KINDS = ("at", "after", "every", "cron", "rrule", "fixed_delay", "manual")
_RECURRING_ONLY = ("start", "end", "max_runs", "calendar", "on_day_off", "working_day")
_FIELDS = (*_KINDS, "dialect", "days", "timezone", *_RECURRING_ONLY, "jitter")


class Reading(NamedTuple):
    """A schedule as it is stored, and what that form no longer shows of how it was written."""

    stored: dict[str, Any]
    zone_given: bool
    floating: bool = False  # a rule whose local times nothing places
    cancelled: bool = False

    @classmethod
    def of_stored(cls, stored: dict[str, Any], zone_given: bool | None) -> "Reading":
        """Where it is not known whether a zone was given, UTC may be only the default."""
        if zone_given is not None or stored["timezone"] != "UTC":
            return cls(stored, bool(zone_given) or stored["timezone"] != "UTC")
        pasted_start = "rrule" in stored and read_stored(stored["rrule"])[1]
        return cls(stored, False, floating=bool(pasted_start) and "start" not in stored)


def clean_schedule(raw: object, now: int) -> dict[str, Any]:
    """Cleaning the result again, at any time, changes nothing. It may have no future time."""
    return read_schedule(raw, now).stored


def read_schedule(raw: object, now: int) -> Reading:
    """Refuses what is malformed. What is well formed but ambiguous is left to `objection`."""
    given = given_fields(raw, _FIELDS, _('{"after": "15m"} or {"cron": "0 10 * * *"}'))
    if "manual" in given and not _is_manual(given["manual"]):
        del given["manual"]
    kind = _kind(given)
    _refuse_meaningless(kind, given)
    with blame("timezone"):
        zone = find_zone(given["timezone"]).key if "timezone" in given else None
    clean: dict[str, Any] = {}
    interval, floating, cancelled = None, False, False
    one_shot = kind in ("at", "after")
    with blame(kind):
        if kind == "at":
            clean["at"] = format_instant(parse_instant(given["at"], zone))
            zone = zone or zone_in(given["at"])
        elif kind == "after":
            clean["at"] = format_instant(check_range(now + parse_duration(given["after"])))
        elif kind in ("every", "fixed_delay"):
            clean[kind] = to_seconds(interval := parse_interval(given[kind]))
        elif kind == "rrule":
            pasted = read_pasted(given["rrule"], zone)
            zone = _zone_of_rule(pasted, given, zone)
            clean["rrule"], cancelled = _rule(pasted, given, zone), pasted.cancelled
            floating = zone is None and _needs_zone(pasted, given)
        elif kind == "manual":
            clean["manual"] = True
        else:
            prefix, text = split_zone(given["cron"])
            zone = _agreed_zone(prefix, zone)
            days = _word(given, "days", ("both", "either"))
            expression = parse_expression(text, _dialect(given.get("dialect")), days)
            if days and not expression.cron:
                raise TimingError(
                    _("days joins two day fields, and {} has none. Remove it.").format(shown(text)), "days"
                )
            clean.update(cron=expression.text, dialect=expression.dialect, **({"days": days} if days else {}))
            interval = expression.interval
            if one_shot := expression.local_time is not None:
                parse_instant(expression.local_time, zone or "UTC")  # the zone may push it out of range
    zone = zone or _zone_of_start(given)
    clean["timezone"] = zone or "UTC"
    for key in _RECURRING_ONLY:
        if one_shot and key in given:
            raise TimingError(
                _("{} is for schedules that repeat, and this one fires once. Remove it.").format(key), key
            )
    clean |= _options(given, zone) | _calendar_options(given, interval)
    if kind == "rrule":
        with blame("rrule"):
            _check_rule(clean)
    return Reading(clean, zone is not None, floating, cancelled)


def _kind(given: dict[str, Any]) -> str:
    kinds = [kind for kind in _KINDS if kind in given]
    if len(kinds) != 1:
        found = _("{} and {}").between(kinds) or _("none")
        known = _("{} and {}").format(", ".join(_KINDS[:-1]), _KINDS[-1])
        raise TimingError(_("A schedule needs exactly one of {}; this has {}.").format(known, found))
    if "dialect" in given and kinds != ["cron"]:
        raise TimingError(
            _("dialect says how to read cron, and this schedule has none. Remove it."), "dialect"
        )
    if "days" in given and kinds != ["cron"]:
        raise TimingError(
            _("days joins the day fields of cron, and this schedule has none. Remove it."), "days"
        )
    return kinds[0]


def _is_manual(value: object) -> bool:
    word = str(value).strip().lower() if isinstance(value, bool | str) else ""
    if word not in ("true", "false"):
        raise TimingError(_("manual is true or false, not {}.").format(shown(value)), "manual")
    return word == "true"


def _refuse_meaningless(kind: str, given: dict[str, Any]) -> None:
    for key in given:
        if kind == "manual" and key not in ("manual", "timezone"):
            raise TimingError(
                _("{} is about due times, and a manual timer has none. Remove it.").format(key), key
            )
        if kind == "fixed_delay" and key not in (kind, "timezone", "start", "end", "max_runs", "jitter"):
            raise TimingError(
                _(
                    "{} chooses among fixed due times, and those of fixed_delay depend on when each run "
                    "ends. Remove it, or use every or cron."
                ).format(key),
                key,
            )


def _agreed_zone(prefix: str | None, zone: str | None) -> str | None:
    if prefix is None:
        return zone
    named = find_zone(prefix).key
    if zone not in (None, named):
        raise TimingError(
            _("The expression says {}, but timezone says {}. Keep one of them.").format(named, zone)
        )
    return named


def _zone_of_start(given: dict[str, Any]) -> str | None:
    with blame("start"):
        return zone_in(given.get("start"))


def _zone_of_rule(pasted: Pasted, given: dict[str, Any], zone: str | None) -> str | None:
    if pasted.start and pasted.start.zone:
        return _agreed_zone(pasted.start.zone.key, zone)
    if (zone := zone or _zone_of_start(given)) or (pasted.start and pasted.start.is_placed):
        return zone
    return find_zone(pasted.calendar_zone).key if pasted.calendar_zone else None


def _needs_zone(pasted: Pasted, given: dict[str, Any]) -> bool:
    if "start" in given and read_clock(given["start"]) is None:  # it has an offset
        return False
    return not pasted.start.is_placed if pasted.start else any(each.zone for each in pasted.excluded)


def _rule(pasted: Pasted, given: dict[str, Any], zone: str | None) -> str:
    """The rule as it is stored."""
    rules = find_zone(zone or "UTC")
    clock = pasted.start.local(rules).clock if pasted.start else None
    if "start" in given:
        with blame("start"):
            start = parse_bound(given["start"], zone)
        typed = clock or read_clock(given["start"])
        placed = typed and local_day(rules, typed.date()).place(time_of_day(typed))
        if clock and placed != start:
            raise TimingError(
                _("DTSTART says {}, but start says {} in {}. Keep one of them.").format(
                    clock, f"{to_local(start, rules):%Y-%m-%d %H:%M:%S}", rules.key
                ),
                "start",
            )
        if placed == start and to_local(start, rules).replace(tzinfo=None) != typed:
            clock = typed  # the clocks skip it that day, so the instant alone would give another time of day
    # Outlook names a date of an all-day series by its midnight, in whichever zone the mailbox has.
    all_day = zone and pasted.start and pasted.start.stamp.whole_day
    excluded = [
        each.stamp._replace(utc=False) if all_day and each.stamp.clock.time() == time() else each.local(rules)
        for each in pasted.excluded
    ]
    return write_stored(pasted.rule, clock, excluded)


def _check_rule(clean: dict[str, Any]) -> None:
    start = parse_instant(clean["start"]) if "start" in clean else None
    rule = load_rule(clean["rrule"], start, find_zone(clean["timezone"]))
    if MOVES[clean.get("on_day_off", "skip")]:
        rule.require_few_times(_("A rule with on_day_off"))


def _word(given: dict[str, Any], key: str, words: Collection[str]) -> str | None:
    if key not in given:
        return None
    if isinstance(given[key], str) and (word := given[key].strip().lower()) in words:
        return word
    raise TimingError(_("{} is one of {}, not {}.").format(key, ", ".join(words), shown(given[key])), key)


def _dialect(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, str) and (dialect := value.strip().lower()) in LAYOUTS:
        return dialect
    raise TimingError(
        _(
            "Unknown dialect {}. There are unix (crontab, Kubernetes), quartz (Quartz, XXL-JOB), seconds "
            "(Spring, robfig/cron) and aws (EventBridge)."
        ).format(shown(value)),
        "dialect",
    )


def _options(given: dict[str, Any], zone: str | None) -> dict[str, Any]:
    clean: dict[str, Any] = {}
    for key in ("start", "end"):
        if key in given:
            with blame(key):
                clean[key] = format_instant(parse_bound(given[key], zone, end=key == "end"))
    if "start" in clean and "end" in clean and clean["end"] < clean["start"]:
        raise TimingError(_("end ({}) is before start ({}).").format(clean["end"], clean["start"]), "end")
    if "max_runs" in given:
        clean["max_runs"] = _max_runs(given["max_runs"])
    if "jitter" in given:
        with blame("jitter"):
            clean["jitter"] = to_seconds(parse_duration(given["jitter"]))
    return clean


def _calendar_options(given: dict[str, Any], interval: int | None) -> dict[str, Any]:
    if "calendar" not in given:
        for key in ("on_day_off", "working_day"):
            if key in given:
                raise TimingError(
                    _("{} needs a calendar, which says what the working days are.").format(key), key
                )
        return {}
    if not isinstance(given["calendar"], str) or not _NAME.fullmatch(given["calendar"]):
        raise TimingError(_("Expected the name of one of the app's calendars."), "calendar")
    clean: dict[str, Any] = {"calendar": given["calendar"]}
    if move := _word(given, "on_day_off", MOVES):
        clean["on_day_off"] = move
        if MOVES[move] and "working_day" in given:
            raise TimingError(
                _(
                    "working_day keeps only times on a working day, so on_day_off has none to move. Remove "
                    "one."
                ),
                "on_day_off",
            )
        if MOVES[move] and interval and interval < MINUTE:
            raise TimingError(
                _("on_day_off moves the times of an interval of 1 minute or more."), "on_day_off"
            )
    if "working_day" in given:
        clean["working_day"] = _working_day(given["working_day"])
    return clean


def _working_day(value: object) -> int:
    nth = as_number(tidy(value) if isinstance(value, str) else value)
    if nth is None or not 1 <= abs(nth) <= 31 or nth != int(nth):
        raise TimingError(
            _(
                "working_day counts a month's working days: 1 to 31, or -1 for the last, -2 for the one "
                "before."
            ),
            "working_day",
        )
    return int(nth)


def _max_runs(value: object) -> int:
    runs = as_number(value.strip() if isinstance(value, str) else value)
    if runs is None or not 1 <= runs <= MAX_RUNS or runs != int(runs):
        raise TimingError(
            _("max_runs is a whole number from 1 to {}. For no limit, leave it out.").format(MAX_RUNS),
            "max_runs",
        )
    return int(runs)
