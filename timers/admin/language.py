"""Refusals, warnings, descriptions and reasons in the viewer's language."""

from django.utils.translation import gettext

from timers.messages import worded


def translated(text: object) -> str:
    """What is no message, such as a receiver's or a plugin's text, stays as it is."""
    return worded(str(text or ""), gettext)
