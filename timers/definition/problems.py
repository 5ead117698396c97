"""DRF's errors, with their messages kept.

DRF copies an error at each level that it passes, and keeps only its text and its code. So the code
carries the message.
"""

from typing import Any

from rest_framework.exceptions import ErrorDetail, ValidationError
from rest_framework.fields import Field

from timers.messages import Message
from timers.messages import Message as _

# DRF's own, which it gives with the limit filled in. Each code is the field's attribute for that limit.
_LIMITS = {
    "max_value": _("Ensure this value is less than or equal to {}."),
    "min_value": _("Ensure this value is greater than or equal to {}."),
    "max_length": _("Ensure this field has no more than {} characters."),
    "min_length": _("Ensure this field has at least {} elements."),
}


class _Code(str):
    message: str


def _keeping(detail: Any, code: str) -> Any:
    if isinstance(detail, dict):
        return {key: _keeping(each, code) for key, each in detail.items()}
    if isinstance(detail, list):
        return [_keeping(each, code) for each in detail]
    if not isinstance(detail, Message):
        return detail
    carrier = _Code(code)
    carrier.message = detail
    return ErrorDetail(detail, carrier)


class Problem(ValidationError):
    def __init__(self, detail: Any, code: str = "invalid") -> None:
        super().__init__(_keeping(detail, code), code)


def of_field(field: Field, error: ValidationError) -> Any:
    """The error's detail, in which a limit that DRF itself checked is a message too."""
    for code, pattern in _LIMITS.items():
        if error.detail == [ErrorDetail(message := pattern.format(getattr(field, code, None)), code)]:
            return _keeping([message], code)
    return error.detail


def message_of(detail: ErrorDetail) -> str:
    """One of DRF's that has no values is its own id."""
    return detail.code.message if isinstance(detail.code, _Code) else Message(str(detail))
