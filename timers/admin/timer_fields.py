"""The fields of the timer form: each stands for one field of the API."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django import forms
from django.utils import dates
from django.utils.translation import gettext_lazy as _
from rest_framework import serializers

from timers.admin import plain_schedules
from timers.admin.forms import area, choice, name_choice, secret, text, zone_field
from timers.admin.language import LABELS
from timers.admin.spellings import DURATION, EXACT, JSON, LINES, PAIRS, PLAIN, WORDS, Spelling, instant_in
from timers.definition import fields
from timers.models import App, Calendar, Endpoint, Throttle
from timers.targets import target_type

PLAIN_KINDS = {
    "interval": _("Every few minutes or hours"),
    "daily": _("Daily"),
    "working_days": _("On working days"),
    "weekly": _("Weekly"),
    "monthly": _("Monthly"),
}
KINDS = {
    "after": _("Once, after a delay"),
    "at": _("Once, at a time"),
    **PLAIN_KINDS,
    "every": _("At any interval"),
    "cron": "Cron",
    "rrule": _("By a recurrence rule"),
    "fixed_delay": _("After the previous run ended"),
    "manual": _("Only on request"),
}
ON_A_CALENDAR = ("interval", "working_days", "weekly", "monthly", "every", "cron", "rrule")
RECURRING = (*ON_A_CALENDAR, "daily", "fixed_delay")
DAYS = [("", _("As the dialect has it")), ("both", _("Both must match")), ("either", _("Either may match"))]
ON_DAY_OFF = [
    ("", _("Not chosen: leave it out")),
    ("skip", _("Leave it out")),
    ("previous", _("Move it to the working day before")),
    ("next", _("Move it to the working day after")),
]
DIALECTS = [("", _("Detect")), *((name, name) for name in ("unix", "quartz", "seconds", "aws"))]
ROUTES = [("failover", _("Failover: the next when one fails")), ("round_robin", _("Round robin"))]
REDIRECTS = [("", _("Count as a failure")), ("true", _("Follow up to 5"))]
CATCH_UP = [("all", _("Run every missed time")), ("latest", _("Run only the latest"))]
OVERLAP = [("allow", _("Run anyway")), ("skip", _("Skip this one")), ("queue", _("Wait in line"))]
# The fields of the built-in target types besides http. A plugin's are shown under their own names.
TARGET_LABELS = {
    "broker": _("Broker"),
    "task": _("Task"),
    "args": _("Arguments"),
    "kwargs": _("Keyword arguments"),
    "queue": _("Queue"),
    "exchange": _("Exchange"),
    "key": _("Message key"),
    "tag": _("Message tag"),
    "json": _("JSON body"),
    "body": _("Text body"),
}


class Entry(NamedTuple):
    key: str
    field: forms.Field
    spelling: Spelling = PLAIN
    # The kinds of schedule that it applies to; empty for all.
    kinds: tuple[str, ...] = ()


def _ticks(label: Any, choices: Any, help_text: Any = "") -> forms.Field:
    widget = forms.CheckboxSelectMultiple({"class": "x-ticks"})
    return forms.MultipleChoiceField(
        label=label, choices=choices, help_text=help_text, widget=widget, required=False
    )


def plain() -> list[Entry]:
    """These stand for no field of the API, but together make one: see `plain_schedules.py`."""
    count = forms.IntegerField(label=_("Every"), min_value=1, max_value=100_000, required=False)
    unit = choice(_("Unit"), [("minutes", _("Minutes")), ("hours", _("Hours"))])
    times = text(_("Times of day"), _("One, or several with commas."), "09:00, 17:30")
    weekdays = [(plain_schedules.WEEKDAYS[(n + 1) % 7], name) for n, name in dates.WEEKDAYS_ABBR.items()]
    days = [*((str(day), day) for day in range(1, 32)), (plain_schedules.LAST_DAY, _("Last day"))]
    too_short = _("A month that lacks a day has no run for it.")
    return [
        Entry("count", count, kinds=("interval",)),
        Entry("unit", unit, kinds=("interval",)),
        Entry("times", times, kinds=("daily", "working_days", "weekly", "monthly")),
        Entry("weekdays", _ticks(_("Weekdays"), weekdays), kinds=("weekly",)),
        Entry("days", _ticks(_("Days of the month"), days, too_short), kinds=("monthly",)),
    ]


def schedule(zone: str, apps: list[App]) -> list[Entry]:
    instant, day = instant_in(zone), _("A date or a time.")
    working = _("Only its working days. Without one, working days are Monday to Friday.")
    calendar = name_choice(_("Calendar"), Calendar, apps, working)
    rule = area(
        _("Rule"),
        _("An RRULE, which takes its time of day from Start, or the lines of a calendar's event."),
        "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU",
    )
    nth = _("Only this one of each month: 3 is the third, and -1 the last.")
    jitter = text(_("Jitter"), _("A stable delay of up to this long."))
    return [
        Entry("after", text(_("Delay"), _("From the moment you save."), "15m"), DURATION, ("after",)),
        Entry("at", text(_("Time"), "", "2027-01-31 08:00"), instant, ("at",)),
        Entry("every", text(_("Interval"), "", "1h30m"), DURATION, ("every",)),
        Entry("cron", text(_("Expression"), "", "0 10 * * MON-FRI"), PLAIN, ("cron",)),
        Entry("dialect", choice(_("Dialect"), DIALECTS), PLAIN, ("cron",)),
        Entry("days", choice(_("Day and weekday"), DAYS), PLAIN, ("cron",)),
        Entry("rrule", rule, PLAIN, ("rrule",)),
        Entry("fixed_delay", text(_("Wait between runs"), "", "30m"), DURATION, ("fixed_delay",)),
        Entry("timezone", zone_field(example="UTC")),
        Entry("start", text(_("Start"), day, "2027-03-02 09:00"), instant, RECURRING),
        Entry("end", text(_("End"), day), instant, RECURRING),
        Entry("max_runs", text(LABELS["max_runs"]), PLAIN, RECURRING),
        Entry("calendar", calendar, EXACT, ON_A_CALENDAR),
        Entry("on_day_off", choice(LABELS["on_day_off"], ON_DAY_OFF), PLAIN, ON_A_CALENDAR),
        Entry("working_day", text(LABELS["working_day"], nth), PLAIN, ON_A_CALENDAR),
        Entry("jitter", jitter, DURATION, ("after", "at", *RECURRING)),
    ]


def _http(apps: list[App]) -> list[Entry]:
    method: Any = target_type("http").fields().fields["method"]
    several = _("For failover or round robin, several: one on each line.")
    hidden = _("One on each line. Values are stored encrypted; ******** keeps the stored one.")
    report = _("After a 202 answer, wait this long for the receiver's report.")
    expect = _(
        'What a 2xx answer must also meet: json or text. {"complete": false} accepts one that is cut off.'
    )
    in_place = _("In place of a URL. Credentials then belong in the endpoint: headers here are not secret.")
    return [
        Entry("urls", area(_("URL"), several, "http://orders:8000/cancel", rows=2), LINES),
        Entry("endpoint", name_choice(_("Endpoint"), Endpoint, apps, in_place), EXACT),
        Entry("path", text(_("Path"), _("Appended to the endpoint's own path."), "/cancel")),
        Entry("method", choice(_("Method"), list(method.choices.items()))),
        Entry("route", choice(_("With several URLs"), ROUTES)),
        Entry("headers", secret(area(_("Headers"), hidden, "Authorization: Bearer …", rows=2)), PAIRS),
        Entry("json", area(_("JSON body"), "", '{"order": 1042}', rows=4), JSON),
        Entry("body", area(_("Text body"), _("In place of JSON."), rows=2, strip=False), EXACT),
        Entry("timeout", text(_("Timeout"), "", "10s"), DURATION),
        Entry("complete_within", text(LABELS["complete_within"], report), DURATION),
        Entry("expect", area(_("Expected answer"), expect, '{"json": {"code": 200}}', rows=2), JSON),
        Entry("follow_redirects", choice(_("Redirects"), REDIRECTS), Spelling(lambda _on: "true")),
    ]


def _from_serializer(serializer: serializers.Serializer) -> Iterator[Entry]:
    for key, field in serializer.fields.items():
        label, help_text = TARGET_LABELS.get(key, key), field.help_text or ""
        if field.read_only:
            continue
        if isinstance(field, fields.Body):
            yield Entry(key, area(label, help_text, strip=False), EXACT)
        elif isinstance(field, serializers.CharField | serializers.ChoiceField | fields.Duration):
            yield Entry(key, text(label, help_text))
        else:
            yield Entry(key, area(label, help_text, "JSON"), JSON)


def target(type_name: str, apps: list[App]) -> list[Entry]:
    if type_name == "http":
        return _http(apps)
    kind = target_type(type_name)
    return [
        entry._replace(field=secret(entry.field)) if entry.key in kind.secret_fields else entry
        for entry in _from_serializer(kind.fields())
    ]


def retry() -> list[Entry]:
    return [
        Entry("max_attempts", text(LABELS["max_attempts"])),
        Entry("backoff", text(_("First wait"), _("It doubles after each failure.")), DURATION),
        Entry("max_backoff", text(LABELS["max_backoff"]), DURATION),
        Entry("stop_on", text(LABELS["stop_on"], _("Status codes that are not retried.")), WORDS),
    ]


def options(apps: list[App]) -> list[Entry]:
    expiry = _("No attempt starts later than this after the due time.")
    deadline = _("A due time that has not succeeded this long after it was due raises an alert.")
    parts = _("A number, or names: one on each line. Each due time makes one execution for each part.")
    follow_up = _("The name of another timer of this app.")
    return [
        Entry("catch_up", choice(LABELS["catch_up"], CATCH_UP)),
        Entry("overlap", choice(_("While an earlier run goes on"), OVERLAP)),
        Entry("expires_after", text(LABELS["expires_after"], expiry), DURATION),
        Entry("succeed_within", text(_("Must succeed within"), deadline), DURATION),
        Entry("throttle", name_choice(_("Throttle"), Throttle, apps), EXACT),
        Entry("parts", area(_("Parts"), parts, rows=2), Spelling(_write_parts, _read_parts)),
        Entry("on_success", text(LABELS["on_success"], follow_up)),
        Entry("on_failure", text(LABELS["on_failure"], follow_up)),
        Entry("labels", area(_("Labels"), _("One on each line."), "team: payments", rows=2), PAIRS),
    ]


def _write_parts(parts: int | list[str]) -> str:
    return str(parts) if isinstance(parts, int) else LINES.write(parts)


def _read_parts(typed: str) -> str | list[str]:
    return typed.strip() if typed.strip().isdecimal() else LINES.read(typed)
