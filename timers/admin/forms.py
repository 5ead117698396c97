"""Forms only turn text into the API's values. `timers.definition` and the store judge those."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from django import forms
from django.utils import translation
from django.utils.translation import gettext_lazy as _
from rest_framework.exceptions import ValidationError

from timers import timing
from timers.admin import refusals, zones
from timers.admin.access import Access
from timers.admin.language import translated
from timers.admin.stale_forms import MergingForm
from timers.errors import Refusal
from timers.models import App, Timer

F = TypeVar("F", bound=forms.Field)
BETWEEN_LABELS = re.compile(r"(?<![:\s])[\s,;，；]+(?=[^\s,;，；:]+\s*:)")


def text(label: Any, help_text: Any = "", example: str = "", **options: Any) -> forms.CharField:
    widget = forms.TextInput({"placeholder": example, "autocomplete": "off", "spellcheck": "false"})
    return forms.CharField(label=label, help_text=help_text, widget=widget, **{"required": False, **options})


def area(
    label: Any, help_text: Any = "", example: str = "", rows: int = 3, **options: Any
) -> forms.CharField:
    widget = forms.Textarea({"placeholder": example, "rows": rows, "spellcheck": "false"})
    return forms.CharField(label=label, help_text=help_text, widget=widget, required=False, **options)


def secret(field: F) -> F:
    """What is typed into it is kept nowhere in the browser: see `keepDraft` in `console.js`."""
    field.widget.attrs["data-secret"] = True
    return field


def choice(label: Any, choices: Any, help_text: Any = "") -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=choices, help_text=help_text, required=False)


def zone_field(help_text: Any = "", example: str = "") -> forms.CharField:
    widget = zones.Chooser({"placeholder": example})
    return forms.CharField(label=_("Time zone"), help_text=help_text, widget=widget, required=False)


class _NamesOfApps(forms.Select):
    """Each option says which apps have that name, so that the page offers only the chosen app's."""

    def __init__(self, owners: Mapping[str, list[int]]) -> None:
        super().__init__()
        self.owners = owners

    def create_option(self, name: str, value: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *arguments, **options)
        if value:
            option["attrs"]["data-apps"] = " ".join(map(str, self.owners[value]))
        return option


def name_choice(label: Any, model: Any, apps: list[App], help_text: Any = "") -> forms.ChoiceField:
    """One of these apps' calendars, throttles or the like, or none."""
    owners = defaultdict(list)
    for database in {app.database for app in apps}:
        rows = model.objects.using(database).filter(app__in=[app for app in apps if app.database == database])
        for name, app in rows.values_list("name", "app"):
            owners[name].append(app)
    choices = [("", _("None")), *((name, name) for name in sorted(owners))]
    return forms.ChoiceField(
        label=label, choices=choices, help_text=help_text, widget=_NamesOfApps(owners), required=False
    )


def operated_apps(access: Access) -> list[tuple[Any, Any]]:
    return [(pk, app.name) for pk, app in access.apps.items() if pk in access.operated]


def app_field(access: Access) -> forms.TypedChoiceField:
    """With several apps, none is chosen for the user."""
    choices = operated_apps(access)
    choices = [("", "")] * (len(choices) != 1) + choices
    return forms.TypedChoiceField(label=_("App"), choices=choices, coerce=int)


def apps_field(label: Any) -> forms.Field:
    every_app = App.objects.filter(removed_at=None).order_by("name")
    return forms.ModelMultipleChoiceField(
        every_app, label=label, required=False, widget=forms.CheckboxSelectMultiple
    )


class Bound(forms.CharField):
    """An instant or a whole day, in the viewer's zone unless it has an offset."""

    def __init__(self, label: Any, end: bool = False) -> None:
        widget = forms.TextInput({"placeholder": "2027-01-31 08:00"})
        super().__init__(label=label, required=False, widget=widget)
        self.end = end

    def clean(self, value: Any) -> int | None:
        if not (typed := super().clean(value)):
            return None
        try:
            at = timing.parse_bound(typed, zones.of_viewer(), end=self.end)
        except timing.TimingError as error:
            raise forms.ValidationError(translated(error)) from None
        # Pages show whole seconds, so a time that was copied from one takes in its milliseconds.
        return at + 999 if self.end and at % 1000 == 0 and not re.search(r":\d\d[.,]\d", typed) else at


class Form(MergingForm):
    """It saves nothing over a change that its page has not seen: see `stale_forms.py`."""

    required_css_class = "required"

    def place(self, path: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
        """The field that shows a problem at this path of the API's, and the rest of the path."""
        return (path[0], path[1:]) if path and path[0] in self.fields else (None, path)

    def zone_of_times(self) -> str:
        """In which its times are typed."""
        return zones.of_viewer()

    def _refuse(self, path: tuple[str, ...], message: str) -> None:
        field, rest = self.place(tuple(part for part in path if part != "non_field_errors"))
        labels = {name.rpartition("-")[2]: each.label for name, each in self.fields.items()}
        message = refusals.reworded(
            translated(message), labels, self.zone_of_times(), self.data.get(field or "", "")
        )
        self.add_error(field, f"{'.'.join(rest)}: {message}" if rest else message)

    @contextmanager
    def showing_refusals(self) -> Iterator[None]:
        """Ends the block at a refusal, and puts it beside the field at fault."""
        try:
            # Serializers are shared with the API, and keep a message in the language first asked for.
            with translation.override("en"):
                yield
        except ValidationError as error:
            for path, message in refusals.problems(error.detail):
                self._refuse(path, message)
        except Refusal as error:
            self._refuse(tuple(error.attr.split(".", 2)) if error.attr else (), error.detail)


class Filters(Form):
    """A list's filters, of which the first is the app."""

    app = forms.TypedChoiceField(label=_("App"), coerce=int, required=False, empty_value=None)

    def __init__(self, access: Access, data: Any) -> None:
        super().__init__(data)
        self.access = access
        apps = [(pk, app.name) for pk, app in access.apps.items()]
        self.fields["app"].choices = [("", _("All")), *apps]  # type: ignore[attr-defined]

    def clean_label(self) -> list[list[str]]:
        """For the lists that have this filter. Gives each label's key and value."""
        if not (label := self.cleaned_data["label"]):
            return []
        key, _colon, value = (part.strip() for part in label.partition(":"))
        whole = {"label_rows__key": key, "label_rows__value": value}
        if any(rows.filter(**whole).exists() for rows in self.access.tables(Timer)):
            return [[key, value]]  # a value may itself look like two labels
        several = BETWEEN_LABELS.split(label.replace("：", ":"))
        if not all(":" in each for each in several):
            raise forms.ValidationError(_("Write it as key:value."))
        return [[part.strip() for part in each.split(":", 1)] for each in several]

    def apps(self) -> list[int]:
        return self.access.chosen(self.cleaned_data["app"])
