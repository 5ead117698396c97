"""A timer as a form. A field that was not touched keeps its stored value, whatever a browser did to it."""

from contextlib import suppress
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from timers import timing
from timers.admin import plain_schedules, timer_fields, zones
from timers.admin.access import Access
from timers.admin.forms import Form, app_field, choice, text
from timers.admin.stale_forms import as_a_browser_returns
from timers.admin.timer_fields import KINDS, PLAIN_KINDS, Entry
from timers.definition.changes import changed_paths
from timers.definition.timer import DEFAULTS, Definition
from timers.errors import Invalid
from timers.models import App, Timer
from timers.sealing import WrongSecretKey
from timers.store import clock
from timers.store.editing import definitions
from timers.targets import type_names

EXPRESSION = ("every", "cron", "dialect", "days", "rrule")
LOCAL_TIMES = ("schedule-at", "schedule-start", "schedule-end")


def _blank() -> Definition:
    schedule = {"timezone": zones.of_viewer()}
    return {**DEFAULTS, "schedule": schedule, "target": {"type": "http"}}


class TimerForm(Form):
    """Its fields are named `<group>-<key>`, where a group is an object of the API's."""

    kind = choice(_("Fires"), list(KINDS.items()))

    def __init__(self, access: Access, timer: Timer | None, data: Any = None) -> None:
        super().__init__(data)
        self.timer, self.stored = timer, _blank()
        self.shows_stored_values = bool(timer)
        if timer:
            throttle = definitions.throttle_names([timer]).get(timer.throttle_id)
            self.stored = definitions.masked_definition(timer, throttle)
        else:
            self.fields["app"] = app_field(access)
            self.fields["name"] = text(_("Name"), _("Unique in the app. Left empty, it is generated."))
            self.fields["paused"] = forms.BooleanField(label=_("Create it paused"), required=False)
        apps = [access.apps[timer.app_id]] if timer else list(access.apps.values())
        schedule, target = self.stored["schedule"], self.stored["target"]
        self.groups: dict[str, tuple[list[Entry], dict[str, Any]]] = {}
        self._add("plain", timer_fields.plain(), {})
        self._add("schedule", timer_fields.schedule(schedule["timezone"], apps), schedule)
        self._add("retry", timer_fields.retry(), self.stored["retry"])
        self._add("timer", timer_fields.options(apps), self.stored)
        self.types = sorted({"http", target["type"], *type_names()}, key=lambda name: (name != "http", name))
        for name in self.types:
            self._add_target(name, target if name == target["type"] else {}, apps)
        self.fields["type"] = choice(_("Type"), [(name, name) for name in self.types])
        as_written = next((kind for kind in KINDS if kind in schedule), "after")
        kind, chosen = plain_schedules.choices(schedule) or (as_written, {})
        self.initial.update({f"plain-{k}": v for k, v in chosen.items()}, type=target["type"], kind=kind)
        if timer:
            self._stand_for_secrets(timer)

    def _stand_for_secrets(self, timer: Timer) -> None:
        with suppress(WrongSecretKey):
            for key, value in definitions.open_target(timer).items():
                if value != timer.target.get(key):
                    name = f"target-{timer.target['type']}-{key}"
                    self.unshown[name if name in self.fields else f"{name}s"] = (timer.pk, value)

    def _add(self, group: str, entries: list[Entry], stored: dict[str, Any]) -> None:
        self.groups[group] = entries, stored
        for key, field, spelling, _kinds in entries:
            self.fields[f"{group}-{key}"] = field
            if stored.get(key) is not None or (key == "json" and key in stored):
                self.initial[f"{group}-{key}"] = as_a_browser_returns(spelling.write(stored[key]))

    def _add_target(self, name: str, stored: dict[str, Any], apps: list[App]) -> None:
        entries = []
        with suppress(Invalid):  # a plugin that is gone must not lock its timers' other fields
            entries = timer_fields.target(name, apps)
        if name == "http":
            stored = {"method": "POST", **stored, **({"urls": [stored["url"]]} if "url" in stored else {})}
        self._add(f"target-{name}", entries, stored)

    def _chosen(self, name: str) -> str:
        return self.cleaned_data.get(name) or self.initial[name]

    def zone_of_times(self) -> str:
        return self.data.get("schedule-timezone", "").strip() or "UTC"

    def _moves_with_zone(self, name: str) -> bool:
        """In another zone, the same time on the clock is another instant."""
        return name in LOCAL_TIMES and self.zone_of_times() != self.initial["schedule-timezone"]

    def _read(self, group: str) -> dict[str, Any]:
        entries, stored = self.groups[group]
        values = {}
        for key, _field, spelling, kinds in entries:
            name = f"{group}-{key}"
            if name in self.errors or (kinds and self._chosen("kind") not in kinds):
                continue
            typed = as_a_browser_returns(self.data.get(name, ""))
            if typed == self.initial.get(name, "") and key in stored and not self._moves_with_zone(name):
                values[key] = stored[key]
            elif typed.strip() or (typed and key == "body"):
                try:
                    values[key] = spelling.read(typed)
                except forms.ValidationError as error:
                    self.add_error(name, error)
        return values

    def _require(self, group: str, key: str, values: dict[str, Any]) -> None:
        if key not in values and f"{group}-{key}" not in self.errors:
            self.add_error(f"{group}-{key}", forms.Field.default_error_messages["required"])

    def _target(self) -> dict[str, Any]:
        name = self._chosen("type")
        entries, stored = self.groups[f"target-{name}"]
        if not entries and stored:
            return stored
        target = {"type": name, **self._read(f"target-{name}")}
        if name == "http" and "endpoint" in target:
            target.pop("route", None)
        elif name == "http":
            self._require("target-http", "urls", target)
            urls = target.get("urls", [])
            if len(urls) == 1 and urls != self.stored["target"].get("urls"):
                target["url"] = target.pop("urls")[0]
                target.pop("route", None)
        return target

    def _plain_choices(self) -> dict[str, Any] | None:
        """None if one is wrong or missing."""
        keys = [entry.key for entry in self.groups["plain"][0] if self._chosen("kind") in entry.kinds]
        chosen = {key: value for key in keys if (value := self.cleaned_data.get(f"plain-{key}"))}
        try:
            chosen |= {"times": plain_schedules.read_times(chosen["times"])} if "times" in chosen else {}
        except forms.ValidationError as error:
            self.add_error("plain-times", error)
        for key in keys:
            self._require("plain", key, chosen)
        return None if any(f"plain-{key}" in self.errors for key in keys) else chosen

    def _expression(self, options: dict[str, Any]) -> dict[str, Any]:
        """Choices that mean what is stored keep its spelling."""
        if (chosen := self._plain_choices()) is None:
            return {}
        stored = self.stored["schedule"]
        made = plain_schedules.expression(self._chosen("kind"), chosen, options, stored)
        as_stored = {key: stored[key] for key in EXPRESSION if key in stored}
        if plain_schedules.means_the_same(made, as_stored):
            return as_stored
        if "rrule" in made and "start" not in options:
            with suppress(timing.TimingError):  # the zone's own field says so
                today = timing.to_datetime(clock.now()).astimezone(timing.find_zone(self.zone_of_times()))
                made["start"] = f"{today:%Y-%m-%d}"
        return made

    def schedule(self) -> dict[str, Any]:
        schedule = self._read("schedule")
        if self._chosen("kind") in PLAIN_KINDS:
            return schedule | self._expression(schedule)
        if self._chosen("kind") == "manual":
            schedule["manual"] = True
        self._require("schedule", self._chosen("kind"), schedule)
        return schedule

    def clean(self) -> None:
        emptied = {entry.key: DEFAULTS[entry.key] for entry in self.groups["timer"][0]}
        raw = {**emptied, **self._read("timer"), "schedule": self.schedule(), "target": self._target()}
        raw["retry"] = {"stop_on": [], **self._read("retry")}
        if self.timer:
            changed = {path[0] for path in changed_paths({key: self.stored[key] for key in raw}, raw)}
            raw = {key: raw[key] for key in changed}
        else:
            raw.update(
                {key: self.cleaned_data[key] for key in ("name", "paused") if self.cleaned_data.get(key)}
            )
        # The timer as the API takes it; of an existing one, only the top-level fields that changed.
        self.raw = raw

    def place(self, path: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
        if len(path) > 1 and path[-2] in ("urls", "stop_on", "parts") and path[-1].isdecimal():
            path = (*path[:-1], f"#{int(path[-1]) + 1}")  # people count items from 1
        head, key = (*path, "", "")[:2]
        if head == "schedule" and key in ("", *EXPRESSION) and self._chosen("kind") in PLAIN_KINDS:
            return "kind", ()
        if head == "schedule" and not key:
            kind = f"schedule-{self._chosen('kind')}"
            return kind if kind in self.fields else "kind", ()
        group = f"target-{self._chosen('type')}" if head == "target" else head
        for name in (f"{group}-{key}", f"{group}-{key}s"):  # `url` is typed into `urls`
            if name in self.fields:
                return name, path[2:]
        return (f"timer-{head}", path[1:]) if f"timer-{head}" in self.fields else super().place(path)

    def layout(self) -> dict[str, Any]:
        """Each group's bound fields, with the kinds of schedule for which they show."""
        bound = {
            group: [(self[f"{group}-{entry.key}"], " ".join(entry.kinds)) for entry in entries]
            for group, (entries, _stored) in self.groups.items()
        }
        return {**bound, "targets": [(name, bound[f"target-{name}"]) for name in self.types]}
