"""No page overwrites what it has not seen. The console's other guard is `repeated_forms.py`.

Every `forms.Form` has it. Give the form the stored values as its `initial`, on a POST too, and put
`{% guard %}` in the template, or `{% guard other_form %}` if it is not called `form`. The page then carries
a digest of each value that it showed, and when it comes back:

- a field that the person did not touch takes the value that is stored now, so saving all fields is safe;
- if any field has changed meanwhile, the form is not valid, and names those fields. It comes back with
  the new values and with what the person typed, to be saved again.
"""

import json
import re
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext as _

from timers.admin import repeated_forms

# The second names the fields that were typed into, as one may have been set to what it showed.
SEEN, TOUCHED = "seen", "touched"


def as_a_browser_returns(typed: str) -> str:
    return re.sub(r"\r\n?", "\n", typed).replace("\0", "\ufffd")


def _as_sent(field: forms.Field, value: Any) -> list[str]:
    """What a browser sends for a field that holds `value`."""
    if isinstance(field.widget, forms.CheckboxInput):
        return ["on"] if value else []
    if getattr(field.widget, "allow_multiple_selected", False):
        return sorted(map(str, value or ()))
    text = as_a_browser_returns("" if value is None else str(value))
    if isinstance(field.widget, forms.Select) and not text:
        return [str(key) for key, _label in field.widget.choices][:1]
    return [text]


def _digest(value: object) -> str:
    return repeated_forms.digest(value)[:12]


class MergingForm(forms.Form):
    # False for a form whose initial values are only suggestions.
    shows_stored_values = True

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # By field, a stored secret that it stands for and does not show.
        self.unshown: dict[str, object] = {}
        self.changed_meanwhile: list[str] = []
        self._told: list[str] = []

    def _stored(self) -> dict[str, list[str]]:
        return {
            name: _as_sent(field, field.prepare_value(self.get_initial_for_field(field, name)))
            for name, field in self.fields.items()
            if self.shows_stored_values and not field.disabled and not field.widget.is_hidden
        }

    def _digests(self, name: str, shown: list[str]) -> list[str]:
        return [_digest(shown), *([_digest(self.unshown[name])] if name in self.unshown else [])]

    def seen(self) -> str:
        self.errors  # noqa: B018 (merges)
        digests = {name: self._digests(name, value) for name, value in self._stored().items()}
        return json.dumps([digests, sorted({*self._told, *self.changed_meanwhile})], separators=(",", ":"))

    def _merge(self) -> list[str]:
        """Returns the fields that both the person and someone else have changed."""
        try:
            digests, told = json.loads(self.data[SEEN])
            seen, self._told = (
                {name: list(each) for name, each in dict(digests).items()},
                list(map(str, told)),
            )
        except (KeyError, TypeError, ValueError):
            return []
        merged, contested = QueryDict(mutable=True), []
        merged.update(self.data)
        for name, stored in self._stored().items():
            field, was, now = self.fields[name], seen.get(name), self._digests(name, stored)
            typed = _as_sent(field, field.widget.value_from_datadict(self.data, self.files, name))
            if not was or (_digest(typed) == was[0] and name not in self.data.get(TOUCHED, "").split()):
                merged.setlist(name, stored)
                # Once told is enough, or a timer that its app keeps pushing back could never be saved.
                if was and was != now and name not in self._told:
                    self.changed_meanwhile.append(name)
            elif was != now and typed != stored:
                self.changed_meanwhile.append(name)
                contested.append(name)
        self.data = merged
        return contested

    def _in_words(self, name: str) -> str:
        field, stored = self.fields[name], self._stored()[name]
        if isinstance(field.widget, forms.CheckboxInput):
            return _("ticked") if stored else _("not ticked")
        labels = {str(key): str(label) for key, label in getattr(field, "choices", ())}
        return ", ".join(labels.get(each, each) for each in stored)[:300] or "–"

    def full_clean(self) -> None:
        self.changed_meanwhile = []
        contested = self._merge() if self.is_bound else []
        super().full_clean()
        if self.changed_meanwhile:
            labels = ", ".join(str(self[name].label) for name in self.changed_meanwhile)
            text = _("Nothing was saved, as this changed while you were editing: %s. Look, and save again.")
            self.add_error(None, text % labels)
        for name in contested:
            if name in self.unshown and not any(self._stored()[name]):
                self.add_error(name, _("This was set after you opened the page. Saving again replaces that."))
            else:
                text = _("This was set to “%s” after you opened the page. Saving again replaces that.")
                self.add_error(name, text % self._in_words(name))
        for name, field in self.fields.items():
            # A password is not sent back, and an empty field would quietly keep the old one.
            if self.errors and isinstance(field.widget, forms.PasswordInput) and self.cleaned_data.get(name):
                self.add_error(name, _("Type it again."))
