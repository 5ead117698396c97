"""Refusals, warnings, descriptions and reasons in the viewer's language, and in the words of the forms."""

import re

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from timers.messages import worded

# The API's fields whose names are no words. Any page may show a message that names one.
LABELS = {
    "max_runs": _("Most runs"),
    "on_day_off": _("A time on a day off"),
    "working_day": _("Working day"),
    "complete_within": _("Complete within"),
    "max_attempts": _("Most attempts"),
    "max_backoff": _("Longest wait"),
    "stop_on": _("Stop on"),
    "catch_up": _("After an outage"),
    "expires_after": _("Expires after"),
    "on_success": _("After a success, run"),
    "on_failure": _("After a final failure, run"),
}
_FIELD = re.compile(rf"'?\b({'|'.join(LABELS)})\b'?", re.ASCII)


def _own_words(message_id: str) -> str:
    return _FIELD.sub(lambda name: f"“{LABELS[name[1]]}”", gettext(message_id))


def translated(text: object) -> str:
    """What is no message, such as a receiver's or a plugin's text, stays as it is."""
    return worded(str(text or ""), _own_words)
